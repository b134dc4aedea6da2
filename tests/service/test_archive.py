"""Results that leave Redis, for a folder and for S3. The tests play the workers."""

import contextlib
import io
import os
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

from tests.running import Service, eventually
from tests.service.acting import result_of, small, submit_with, worker
from tests.service.records import QUICK, metric, mixed, refused
from tests.service.seaweed import seaweed
from unbraid_store import archive
from unbraid_store.archive import Archive
from unbraid_store.archiver import Archiver
from unbraid_store.settings import CannotStart

KEY = "a" * 32


class Killed(BaseException):
    """Passes every handler, as a kill would."""


@contextlib.contextmanager
def serving(folder, **settings):
    settings |= {"api_keys": f"a:{KEY}", "redis_memory": "30MB", "purge_seconds": 0.1}
    with Service(folder, workers=0, key=KEY, lease_seconds=2, **settings) as service:
        yield service


@pytest.fixture(scope="module")
def on_folder(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("folder")) as service:
        service.root = service.data_dir / "archive"
        service.blobs = lambda: sorted(path.name for path in service.root.glob("*/*"))
        yield service


@pytest.fixture(scope="module")
def on_s3(tmp_path_factory):
    if not (program := shutil.which("weed")):
        pytest.skip("needs seaweedfs")
    with (
        seaweed(program, tmp_path_factory.mktemp("weed")) as (_, variables),
        pytest.MonkeyPatch.context() as patch,
    ):
        for name in [
            name for name in os.environ if name.startswith("AWS_") or "proxy" in name.lower()
        ]:
            patch.delenv(name)
        for name, value in variables.items():
            patch.setenv(name, value)
        with serving(tmp_path_factory.mktemp("s3"), archive_url="s3://results/fleet") as service:
            eventually(lambda: Archive.of(service.redis()))
            bucket = archive.S3Store.from_url(
                "s3://results/fleet", client_options={"allow_http": True}
            )
            service.blobs = lambda: sorted(
                Path(each["path"]).name for each in bucket.list().collect() if "/" in each["path"]
            )
            yield service


def emptied(service):
    yield service
    for job in service.redis().zrange("unbraid:list:a:all", 0, -1):
        service.http.delete(f"/jobs/{job.decode()}")
    hurry(service)
    eventually(lambda: not service.redis().exists("unbraid:blobs"))
    assert service.blobs() == [], "deleting every job must leave nothing"


@pytest.fixture(params=["on_folder", "on_s3"])
def api(request):
    yield from emptied(request.getfixturevalue(request.param))


@pytest.fixture
def local(on_folder):
    yield from emptied(on_folder)


def hurry(api):
    """Skip the seconds that the store allows a writer which may still be alive."""
    redis = api.redis()
    for entry in redis.zrangebyscore("unbraid:blobs", 0, (redis.time()[0] + 100) * 10**6):
        redis.zadd("unbraid:blobs", {entry: 0}, xx=True)
    for job in redis.zrange("unbraid:resident", 0, -1):
        redis.hdel(b"unbraid:job:" + job, "moving_until")


def finish(api, result, **settings):
    job, leases = submit_with(api, **settings), worker(api)
    assert leases.succeed(leases.claim(), result)
    return job


def means_of(api, job):
    return np.load(io.BytesIO(api.result(job, "npz").raise_for_status().content))["means"]


def archive_all(api):
    Archiver(api.redis()).make_room(10**12)
    eventually(lambda: metric(api, "results_in_redis") == 0)


def test_callers_see_no_difference(api):
    key = {"Idempotency-Key": "once"}
    job, leases = api.submit(mixed(), key, model=QUICK).json(), worker(api)
    leases.succeed(leases.claim(), small())

    def answers():
        path = f"/jobs/{job['id']}"
        reads = (path, "/jobs", f"{path}/result", f"{path}/result?format=csv", f"{path}/report")
        replies = [api.http.get(each) for each in reads]
        replies += [api.http.post(f"{path}/cancel"), api.submit(mixed(), key, model=QUICK)]
        return [reply.raise_for_status().content for reply in replies]

    before = answers()
    assert api.blobs() == []

    archive_all(api)

    assert api.redis().keys("unbraid:job:*") == [f"unbraid:job:{job['id']}".encode()]
    assert api.redis().memory_usage(f"unbraid:job:{job['id']}") < 1000
    assert api.redis().ttl(f"unbraid:job:{job['id']}") > 0
    assert len(api.blobs()) == 4
    assert answers() == before
    assert api.submit(mixed(), model={"from_job": job["id"]}).status_code == 202


def test_more_results_than_memory_and_one_larger_than_all_of_it(api):
    sizes = [4] * 9 + [35]

    jobs = [finish(api, result_of(size, seed)) for seed, size in enumerate(sizes)]

    for seed, job in enumerate(jobs):
        np.testing.assert_array_equal(means_of(api, job), result_of(sizes[seed], seed).means)
    eventually(lambda: metric(api, "store_used_bytes") < 15e6)
    assert metric(api, "store_reserved_bytes") == 0


def test_results_make_way_for_a_record(local):
    job = finish(local, result_of(10))
    assert local.blobs() == []

    assert local.submit(mixed(samples=1_100_000)).status_code == 202  # 18 MB

    np.testing.assert_array_equal(means_of(local, job), result_of(10).means)


def test_arrays_and_jobs_expire_from_the_archive(api):
    brief = finish(api, result_of(25), job_seconds=0.1)
    lasting = finish(api, result_of(25), arrays_seconds=0.1)

    eventually(lambda: [name.rpartition(".")[2] for name in api.blobs()] == ["model", "sketch"])

    refused(api.result(lasting, "npz"), 410, "arrays_gone", "expired at")
    refused(api.result(brief), 404, "job_not_found")
    assert api.http.get(f"/jobs/{lasting['id']}/report").status_code == 200


def after_puts(monkeypatch, count, then):
    """Call `then` once, when so many blobs have been written."""
    written = []
    for backend in (archive.Folder, archive.Bucket):

        def put(self, name, content, real=backend.put):
            real(self, name, content)
            written.append(name)
            if len(written) == count:
                then(self, name)

        monkeypatch.setattr(backend, "put", put)


def die(backend, name):
    if isinstance(backend, archive.Folder):
        os.truncate(backend._root / name, 10)  # in the middle of the write
    raise Killed


@pytest.mark.parametrize("written", [1, 4])
def test_a_move_that_is_killed_is_done_again(api, monkeypatch, written):
    job = finish(api, small())
    after_puts(monkeypatch, written, die)

    with pytest.raises(Killed):
        archive_all(api)

    np.testing.assert_array_equal(means_of(api, job), small().means)
    hurry(api)
    archive_all(api)
    np.testing.assert_array_equal(means_of(api, job), small().means)
    assert api.job(job)["summary"]["mixing"] == small().summary.mixing
    assert len(api.blobs()) == 4


@pytest.mark.parametrize("killed", [False, True])
def test_a_job_that_is_deleted_while_it_moves_leaves_nothing(local, monkeypatch, killed):
    job = finish(local, small())

    def delete(backend, name):
        local.http.delete(f"/jobs/{job['id']}").raise_for_status()
        if killed:
            die(backend, name)
        hurry(local)
        eventually(lambda: not local.redis().exists("unbraid:blobs"))  # the sweep comes first

    after_puts(monkeypatch, 2, delete)
    with contextlib.suppress(Killed):
        archive_all(local)

    hurry(local)
    eventually(lambda: local.blobs() == [])


def test_the_blobs_of_a_worker_that_is_killed_are_swept(api, monkeypatch):
    job, dying, next_one = submit_with(api), worker(api), worker(api)
    after_puts(monkeypatch, 2, die)
    with pytest.raises(Killed):
        dying.succeed(dying.claim(), result_of(25))
    hurry(api)
    Archiver(api.redis()).sweep()
    assert len(api.blobs()) == 2, "for all that the store knows, it is still writing"

    api.redis().zadd("unbraid:leases", {job["id"]: 0})
    lease = eventually(next_one.claim)
    assert next_one.succeed(lease, result_of(25, seed=1))

    hurry(api)
    eventually(lambda: all(lease.token in name for name in api.blobs()))
    np.testing.assert_array_equal(means_of(api, job), result_of(25, seed=1).means)


def test_while_the_archive_is_away_nothing_is_lost(local):
    old = finish(local, small())
    archive_all(local)
    away = local.root.rename(local.root.with_name("away"))  # as a disk that is not mounted
    try:
        refused(local.result(old), 503, "store_unavailable", "archive")
        with pytest.raises(CannotStart, match="not that archive"):
            archive.attach(local.redis(), str(local.root))
        fits = finish(local, result_of(20))
        large, leases = submit_with(local, deadline_seconds=1), worker(local)
        saving = threading.Thread(target=leases.succeed, args=(leases.claim(), result_of(25)))
        saving.start()
        eventually(lambda: local.redis().hexists(f"unbraid:job:{large['id']}", "saving"))
        saving.join(1.5)
        assert local.job(large)["status"] == "running"
        assert not local.root.exists()
    finally:
        away.rename(local.root)

    saving.join()
    for job, result in ((old, small()), (fits, result_of(20)), (large, result_of(25))):
        np.testing.assert_array_equal(means_of(local, job), result.means)


def test_a_result_that_is_missing_or_damaged_spoils_no_other(local):
    lost, kept = finish(local, small()), finish(local, small())
    archive_all(local)

    next(local.root.glob(f"*/{lost['id']}*.summary")).unlink()
    arrays = next(local.root.glob(f"*/{kept['id']}*.arrays"))
    arrays.write_bytes(arrays.read_bytes().replace(small().means.tobytes()[:4], b"flip"))

    refused(local.result(lost), 404, "job_not_found", "missing from the archive")
    refused(local.result(kept), 404, "job_not_found", "damaged")
    assert [job["id"] for job in local.http.get("/jobs").json()["jobs"]] == [kept["id"]]


def test_a_deleted_job_leaves_the_log_of_redis(local):
    def logged():
        with contextlib.suppress(FileNotFoundError):  # a rewrite has just ended
            logs = (local.data_dir / "redis/appendonlydir").iterdir()
            return sum(path.read_bytes().count(b"confidential") for path in logs)

    job = local.submit(mixed(), metadata={"site": "confidential"}).json()
    eventually(logged)

    local.http.delete(f"/jobs/{job['id']}")

    eventually(lambda: logged() == 0)
    eventually(lambda: not local.redis().exists("unbraid:erasures"))


def test_without_an_archive_a_result_waits_for_room_or_is_refused(local, tmp_path):
    with Service(tmp_path, workers=0, redis_url=f"{local.redis_url}?db=1") as bare:
        leases = worker(bare)
        first, second, huge = (bare.submit(mixed()).json() for _ in range(3))
        assert leases.succeed(leases.claim(), result_of(18))
        saving = threading.Thread(target=leases.succeed, args=(leases.claim(), result_of(18)))
        saving.start()
        eventually(lambda: bare.redis().hexists(f"unbraid:job:{second['id']}", "saving"))

        bare.http.delete(f"/jobs/{first['id']}")

        assert bare.wait(second)["status"] == "succeeded"
        assert not leases.succeed(leases.claim(), result_of(35))
        assert "UNBRAID_ARCHIVE_URL" in bare.job(huge)["error"]["detail"]
        assert "UNBRAID_ARCHIVE_URL" in bare.log_file.read_text()
        bare.redis().flushdb()
