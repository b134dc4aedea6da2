"""Nobody but the owner gets at a job, and the defaults let nobody in."""

import stat
import subprocess

import httpx
import pytest

from tests.running import PATIENCE, UNBRAID, Service, environment
from tests.service.records import QUICK, mixed, refused
from unbraid_cli import embedded, serving
from unbraid_store import settings
from unbraid_store.settings import CannotStart, Settings

OLD, NEW, OTHER = ("o" * 32, "n" * 32, "x" * 32)


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    keys = f"city:{OLD}, city:{NEW},rail:{OTHER}"
    with Service(tmp_path_factory.mktemp("keyed"), workers=0, key=OLD, api_keys=keys) as service:
        yield service


def test_only_the_owner_gets_at_a_job(keyed):
    job = keyed.submit(mixed()).json()
    path = f"/jobs/{job['id']}"
    calls = [("GET", path), ("GET", f"{path}/result"), ("GET", f"{path}/report")]

    for call in [*calls, ("POST", f"{path}/cancel"), ("DELETE", path)]:
        refused(keyed.http.request(*call, headers=bearer(OTHER)), 404, "job_not_found")
        for wrong in ("", "Bearer x", f"Basic {OLD}", f"Bearer {OLD[:-1]}"):
            reply = keyed.http.request(*call, headers={"Authorization": wrong})
            refused(reply, 401, "unauthorized")
            assert reply.headers["WWW-Authenticate"] == "Bearer"

    borrowed = keyed.submit(mixed(), bearer(OTHER), model={"from_job": job["id"]})
    refused(borrowed, 422, "invalid_spec", "no job")
    assert job["id"] not in keyed.http.get("/jobs", headers=bearer(OTHER)).text
    assert keyed.http.get(path, headers=bearer(NEW)).json()["status"] == "queued"


def test_owners_do_not_share_idempotency_keys(keyed):
    jobs = [keyed.submit(mixed(), bearer(key) | {"Idempotency-Key": "a"}) for key in (OLD, OTHER)]

    assert jobs[0].json()["id"] != jobs[1].json()["id"]


def test_only_probes_and_pages_need_no_key(keyed):
    def status(path):
        return keyed.http.get(path, headers={"Authorization": ""}).status_code

    assert [status(path) for path in ("/healthz", "/", "/docs", "/openapi.json")] == [200] * 4
    assert status("/static/console.js") == 200
    assert status("/static/%2e%2e/session.py") == 404
    assert status("/readyz") == 503
    for path in ("/metrics", "/methods", "/jobs", "/session", "/console/fleet", "/other"):
        assert status(path) == 401


def signed_in(service, key):
    """A client that has a session's cookie and no key."""
    browser = httpx.Client(base_url=service.url, timeout=PATIENCE, trust_env=False)
    browser.post("/session", headers=bearer(key)).raise_for_status()
    return browser


def test_a_session_serves_only_its_owner_and_its_own_pages(keyed):
    job = keyed.submit(mixed()).json()
    city, rail = signed_in(keyed, NEW), signed_in(keyed, OTHER)
    cancel = f"/jobs/{job['id']}/cancel"

    refused(rail.post(cancel), 404, "job_not_found")
    refused(rail.get(f"/console/jobs/{job['id']}"), 404, "job_not_found")
    refused(city.post(cancel, headers=bearer("wrong")), 401, "unauthorized")
    for foreign in ({"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "same-site"}):
        refused(city.post(cancel, headers=foreign), 403, "forbidden_origin")
    [(name, own)], [other] = city.cookies.items(), rail.cookies.values()
    spliced = f"{name}={other.partition('.')[0]}.{own.partition('.')[2]}"
    refused(city.post(cancel, headers={"Cookie": spliced}), 401, "unauthorized")
    answer = city.post(cancel, headers={"Origin": keyed.url})
    assert answer.json()["status"] == "cancelled"
    assert answer.headers["Cache-Control"] == "no-store"


def test_a_session_outlasts_a_restart_but_not_its_key(tmp_path):
    with Service(tmp_path, workers=0, api_keys=f"city:{OLD},city:{NEW}") as service:
        old, new = signed_in(service, OLD), signed_in(service, NEW)
        service.kill()
        service.settings["api_keys"] = f"city:{NEW}"
        service.start()

        refused(old.get("/session"), 401, "unauthorized", "Sign in again")
        assert new.get("/session").json() == {"owner": "city"}


def test_keys_are_neither_stored_nor_logged_and_the_data_is_private(keyed):
    keyed.submit(mixed(), model=QUICK).raise_for_status()
    signed_in(keyed, OLD)
    paths = [keyed.data_dir, *keyed.data_dir.rglob("*")]

    for path in filter(lambda path: path.is_file(), [*paths, keyed.log_file]):
        assert OLD.encode() not in path.read_bytes()
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths)
    assert not keyed.child("redis").net_connections("inet")


def test_without_keys_another_site_cannot_use_the_service(service):
    def get(**headers):
        return service.http.get(
            "/jobs", headers={k.replace("_", "-"): v for k, v in headers.items()}
        )

    for origin in ("https://evil.example", "null", "http://127.0.0.1:1"):
        refused(service.submit(mixed(), {"Origin": origin}), 403, "forbidden_origin")
    for host in ("evil.example", "127.0.0.1.evil.example:80", "localhost@evil.example"):
        refused(get(Host=host, Origin=f"http://{host}"), 403, "forbidden_host")
    refused(get(Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="script"), 403, "forbidden_origin")
    for host in ("localhost:8000", "[::1]:8000", "127.0.0.1"):
        assert get(Host=host, Origin=f"http://{host}").status_code == 200


def test_beyond_loopback_it_needs_keys_or_plain_words():
    with pytest.raises(CannotStart, match="UNBRAID_API_KEYS"):
        serving.check_exposure("0.0.0.0", Settings(api_keys=None, allow_anyone=False))
    serving.check_exposure("127.0.0.1", Settings(api_keys=None))
    serving.check_exposure("0.0.0.0", Settings(api_keys=f"city:{OLD}"))
    serving.check_exposure("0.0.0.0", Settings(allow_anyone=True))


def test_a_data_directory_that_cannot_be_used_is_named(tmp_path):
    (tmp_path / "file").touch()

    with pytest.raises(CannotStart, match=r"file: .*--data-dir"):
        embedded.claim(tmp_path / "file")


def test_a_second_service_cannot_take_the_data_directory(keyed):
    command = [*UNBRAID, "serve", "--port=0", f"--data-dir={keyed.data_dir}"]

    done = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=120)

    assert done.returncode == 1
    assert "Another `unbraid serve` is using" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "keys", ["secret-1", "a:secret-1,", "a b:secret-1", "a:secret-1,b:secret-1"]
)
def test_malformed_keys_are_refused_and_not_shown(monkeypatch, keys):
    monkeypatch.setenv("UNBRAID_API_KEYS", keys)

    with pytest.raises(CannotStart, match="UNBRAID_API_KEYS: Entry") as caught:
        settings.load()

    assert "secret" not in str(caught.value)
