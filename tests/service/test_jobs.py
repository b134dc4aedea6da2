"""A job's life as a caller sees it."""

import csv
import io
import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from urllib.parse import urljoin

import numpy as np
import pytest

from tests.running import eventually, npy
from tests.service.records import ENDLESS, QUICK, cancel, metric, mixed, refused, running
from unbraid_core import simulation
from unbraid_core.types.catalogue import METHODS

WAIT = {"Prefer": "wait=60"}


@pytest.fixture(scope="module")
def building():
    return simulation.building(samples=6000)


@pytest.fixture(scope="module")
def fitted(service, building):
    names = ["<b>first</b>", "roof"]
    return service.separate(building.signals, sample_rate=50, channels=names, model={"sources": 5})


@pytest.fixture
def busy(service):
    """The one worker is taken until this job is cancelled."""
    job = service.submit(mixed(), model=ENDLESS).json()
    yield running(service, job)
    service.http.delete(f"/jobs/{job['id']}")


def test_two_sensors_come_back_as_five_modes(service, building, fitted):
    result = service.result(fitted).json()

    found = [source["frequency"] for source in result["sources"]]
    np.testing.assert_allclose(found, building.frequencies, rtol=0.03)
    rebuilt = np.array(result["mixing"]) @ result["means"] + np.c_[result["offsets"]]
    assert (rebuilt - building.signals).std() < 0.3 * building.signals.std()
    assert np.array(result["variances"]).min() > 0
    assert {name: result[name] for name in fitted["summary"]} == fitted["summary"]


def test_every_format_holds_the_same_result(service, fitted):
    means = np.array(service.result(fitted).json()["means"], np.float32)

    arrays = np.load(io.BytesIO(service.result(fitted, "npz").content))
    table = np.loadtxt(io.StringIO(service.result(fitted, "csv").text), delimiter=",", skiprows=1)
    modes = list(csv.reader(io.StringIO(service.result(fitted, "modes-csv").text)))

    np.testing.assert_array_equal(arrays["means"], means)
    np.testing.assert_allclose(table[:, 1], means[0], atol=1e-5)
    assert len(modes) == 1 + 5
    refused(service.result(fitted, "xml"), 422, "invalid_request", "modes-csv")


def test_the_report_names_channels_as_text(service, fitted):
    reply = service.http.get(f"/jobs/{fitted['id']}/report")

    assert "&lt;b&gt;first" in reply.text
    assert "<b>first" not in reply.text
    assert "default-src 'none'" in reply.headers["Content-Security-Policy"]


def test_json_with_gaps_and_every_field(service):
    signals = mixed().T.tolist()
    signals[0][5], signals[1][9] = None, float("nan")
    body = {
        "signals": signals,
        "sample_rate": 10,
        "time_axis": 1,
        "channels": ["Süd", "roof"],
        "window": [0, 50],
        "recorded_at": "2024-03-09T12:00:00",
        "conditions": {"temperature": 4.5},
        "metadata": {"bridge": [12, {"span": "north"}], "huge": 2**80},
        "deadline": 600,
        "model": {"sources": 1},
    }
    headers = {"Content-Type": "application/json; charset=utf-8"}

    reply = service.http.post("/separate", content=json.dumps(body), headers=headers)

    assert reply.status_code == 202
    job = service.wait(service.http.get(reply.headers["Location"]).json())
    assert (job["status"], job["progress"], job["attempts"]) == ("succeeded", 1, 1)
    for name in ("metadata", "conditions", "deadline", "model"):
        assert job[name] == body[name]
    assert job["recorded_at"] == "2024-03-09T12:00:00+00:00"
    assert job["summary"]["diagnostics"]["channels"] == ["Süd", "roof"]
    assert job["summary"]["diagnostics"]["samples"] in (500, 501)
    assert all(health["missing"] > 0 for health in job["summary"]["channel_health"])
    at = {name: datetime.fromisoformat(job[name]) for name in job if name.endswith("_at")}
    assert at["created_at"] < at["started_at"] < at["finished_at"]
    assert at["arrays_expire_at"] - at["finished_at"] == timedelta(hours=24)
    assert at["expires_at"] - at["finished_at"] == timedelta(days=30)


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
def test_a_record_of_many_chunks_makes_the_trip_unharmed(service, layout):
    signals = layout(mixed(samples=600_000))

    job = service.separate(signals, model=QUICK)

    arrays = np.load(io.BytesIO(service.result(job, "npz").content))
    rebuilt = arrays["mixing"] @ arrays["means"] + arrays["offsets"][:, None]
    np.testing.assert_allclose(rebuilt.T, signals, atol=1e-2)
    assert not list((service.data_dir / "spool").iterdir())


def test_a_long_json_body_is_read_aside(service):
    signals = mixed(3, samples=20_000)

    reply = service.http.post("/separate", json={"signals": signals.tolist(), "model": QUICK})

    np.testing.assert_allclose(service.wait(reply.json())["summary"]["offsets"], 3, atol=1e-4)


def test_several_files_are_the_channels_of_one_record(service):
    def table(name, values):
        rows = (f"{index / 50:.2f},{value:.5f}" for index, value in enumerate(values))
        return f"{name}.csv", "\n".join([f"time,{name}", *rows]).encode()

    job = service.separate(list(map(table, ("north", "south"), mixed().T)), model=QUICK)

    assert job["summary"]["diagnostics"]["channels"] == ["north", "south"]
    assert job["summary"]["diagnostics"]["sample_rate"] == pytest.approx(50)


def test_keep_summary_stores_no_arrays(service):
    job = service.separate(mixed(), model=QUICK, keep="summary")

    assert job["arrays_expire_at"] is None
    refused(service.result(job), 410, "arrays_gone", "not kept")
    assert service.result(job, "modes-csv").status_code == 200


def test_a_record_with_no_sources_has_every_format(service):
    job = service.separate(np.random.default_rng(0).standard_normal((2000, 2)))

    assert job["summary"]["sources"] == service.result(job).json()["means"] == []
    assert np.load(io.BytesIO(service.result(job, "npz").content))["means"].shape == (0, 2000)
    assert service.result(job, "csv").status_code == 200
    assert service.http.get(f"/jobs/{job['id']}/report").status_code == 200


def test_a_fit_that_fails_gives_its_reason(service):
    twins = np.repeat(mixed(channels=1), 2, axis=1)

    job = service.submit(twins, WAIT, model=QUICK | {"sources": 2}).json()

    job = service.wait(job)
    assert (job["status"], job["error"]["retryable"]) == ("failed", False)
    assert "neither dead nor a copy" in job["error"]["detail"]
    refused(service.result(job), 409, "no_result", "failed")


def test_a_model_is_copied_into_the_job_that_applies_it(service):
    first, key = service.separate(mixed(1), model=QUICK), {"Idempotency-Key": uuid.uuid4().hex}
    blocker = running(service, service.submit(mixed(), model=ENDLESS).json())
    model = {"from_job": first["id"]}
    second = service.submit(2 * mixed(2), key, model=model).json()
    refused(service.submit(mixed(), model=model, sample_rate=7), 422, "invalid_spec", "same rate")
    refused(
        service.submit(mixed(), model={"from_job": second["id"]}), 422, "invalid_spec", "queued"
    )

    service.http.delete(f"/jobs/{first['id']}").raise_for_status()
    cancel(service, blocker)

    np.testing.assert_allclose(
        service.wait(second)["summary"]["mixing"], first["summary"]["mixing"]
    )
    assert service.http.get(f"/jobs/{second['id']}/report").status_code == 200
    assert service.submit(2 * mixed(2), key, model=model).json()["id"] == second["id"]
    refused(service.submit(mixed(), model=model), 422, "invalid_spec", "no job")


def test_a_repeated_key_gives_the_first_job_however_the_content_is_spelt(service):
    signals, key = mixed().astype(np.float32), {"Idempotency-Key": uuid.uuid4().hex}
    with ThreadPoolExecutor(8) as pool:
        ids = set(
            pool.map(lambda _: service.submit(signals, key, model=QUICK).json()["id"], range(8))
        )
    body = {"model": {"seed": 0, **QUICK}, "signals": signals.T.tolist(), "keep": "all"}

    assert {service.http.post("/separate", json=body, headers=key).json()["id"]} == ids
    refused(service.submit(signals + 1, key, model=QUICK), 422, "idempotency_key_reused")
    refused(service.submit(signals, key, model=QUICK, deadline=9), 422, "idempotency_key_reused")
    service.http.delete(f"/jobs/{min(ids)}").raise_for_status()
    assert service.submit(signals + 1, key, model=QUICK).status_code == 202


def test_waiting_gives_200_when_the_job_ends_and_202_when_it_does_not(service, busy):
    late = service.submit(mixed(), {"Prefer": "respond-async, wait=1"}, model=QUICK)
    assert (late.status_code, late.json()["status"]) == (202, "queued")
    refused(service.result(late.json()), 409, "no_result", "queued")

    cancel(service, busy)

    reply = service.submit(mixed(), WAIT, model=QUICK)
    assert (reply.status_code, reply.json()["status"]) == (200, "succeeded")


def test_waiting_callers_hold_no_thread(service, busy):
    api = service.child("api")
    threads, sockets = api.num_threads(), len(api.net_connections("tcp"))
    with ThreadPoolExecutor(60) as pool:
        waits = [pool.submit(service.job, busy, wait=60) for _ in range(60)]
        eventually(lambda: len(api.net_connections("tcp")) >= max(sockets, 60))
        assert api.num_threads() <= threads
        cancel(service, busy)

    assert {wait.result()["status"] for wait in waits} == {"cancelled"}


def test_cancel_frees_the_worker_and_spares_a_job_that_has_ended(service, busy):
    waiting, dropped = (service.submit(mixed(), model=QUICK).json() for _ in range(2))

    assert cancel(service, dropped)["status"] == cancel(service, busy)["status"] == "cancelled"

    assert service.wait(waiting)["status"] == cancel(service, waiting)["status"] == "succeeded"
    assert service.job(dropped)["attempts"] == 0
    assert service.job(busy)["status"] == "cancelled"


def test_a_job_shows_progress_and_fails_at_its_deadline(service):
    job = service.submit(mixed(), model=ENDLESS | {"steps": 30_000}).json()
    eventually(lambda: 0 < service.job(job)["progress"] < 1)
    late = service.submit(mixed(), model=ENDLESS, deadline=0.5).json()
    cancel(service, job)

    assert service.wait(late)["error"]["code"] == "deadline_exceeded"


def test_delete_leaves_nothing_behind(service, busy):
    service.http.delete(f"/jobs/{busy['id']}").raise_for_status()
    done = service.separate(mixed(), model=QUICK)
    assert not service.redis().exists(f"unbraid:job:{done['id']}:input")

    assert service.http.delete(f"/jobs/{done['id']}").status_code == 204

    for job in (busy, done):
        refused(service.http.get(f"/jobs/{job['id']}"), 404, "job_not_found")
        assert not service.redis().keys(f"*{job['id']}*")
        assert job["id"] not in service.http.get("/jobs").text
    assert metric(service, "store_reserved_bytes") == 0


def test_lists_are_newest_first_filtered_and_paged(service):
    before = service.separate(mixed(), model=QUICK)
    stopped = cancel(service, service.submit(mixed(), model=ENDLESS).json())
    done = [service.separate(mixed(seed), model=QUICK)["id"] for seed in range(3)][::-1]

    def pages(**filters):
        page = service.http.get("/jobs", params={"limit": 2, **filters}).json()
        yield [job["id"] for job in page["jobs"]]
        if page["next"]:
            yield from pages(**filters | {"cursor": page["next"]})

    since = {"finished_after": before["finished_at"]}
    assert next(pages()) == done[:2]
    assert next(pages(status="cancelled"))[0] == stopped["id"]
    assert list(pages(**since)) == [done[:2], [done[2], stopped["id"]]]
    assert list(pages(**since, status="cancelled")) == [[stopped["id"]]]
    refused(service.http.get("/jobs?state=failed"), 422, "invalid_request", "status")


def test_operators_see_counts_durations_and_job_ids(service):
    names = ["jobs_submitted_total", 'jobs_ended_total{status="succeeded"}']
    names += ["job_wait_seconds_count", 'job_run_seconds_bucket{le="4096.0"}']
    service.separate(mixed(), model=QUICK)
    before = [metric(service, name) for name in names]

    job = service.separate(("a.npy", npy(mixed())), model=QUICK)

    assert [metric(service, name) - 1 for name in names] == before
    assert (metric(service, "workers"), metric(service, "queue_depth")) == (1, 0)
    assert 0 < metric(service, "store_used_bytes") < metric(service, "store_limit_bytes")
    events = {"job accepted", "job started", "job ended"}
    eventually(lambda: {x["message"] for x in service.log() if x.get("job") == job["id"]} == events)


def test_location_is_right_behind_a_path_prefix(service):
    reply = service.submit(mixed(), {"X-Forwarded-For": "10.0.0.1"}, model=QUICK)

    followed = urljoin("https://site.example/unbraid/separate", reply.headers["Location"])
    assert followed == f"https://site.example/unbraid/jobs/{reply.json()['id']}"


def test_a_list_is_a_part_for_each_item_or_json_text(service):
    files = {"file": ("a.npy", npy(mixed(channels=3)))}
    common = {"model": json.dumps(QUICK), "sample_rate": "10."}
    parts = {"columns": ["2", "0"], "channels": ["101", "roof"], "window": ["0", "50"]}
    texts = {"columns": "[2, 0]", "channels": '["101", "roof"]', "window": "[0, 50]"}
    key = {"Idempotency-Key": "lists"}

    first, second = (
        service.http.post("/separate", files=files, data=common | form, headers=key).json()
        for form in (parts, texts)
    )

    assert first["id"] == second["id"]
    found = service.wait(first)["summary"]["diagnostics"]
    assert (found["channels"], found["samples"]) == (["101", "roof"], 500)


def test_the_methods_are_listed_with_their_options(service):
    methods = service.http.get("/methods").json()["methods"]

    assert [method["name"] for method in methods] == list(METHODS)
    assert {"sources", "band"} <= set(methods[0]["options"])


def test_the_api_never_loads_torch(service, fitted):
    def has_torch(process):
        return any("libtorch" in mapped.path for mapped in process.memory_maps())

    assert not has_torch(service.child("api"))
    assert any(map(has_torch, service.child("worker").children()))
