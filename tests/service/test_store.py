"""Leases, fairness, room and retention, on a real API and Redis. The tests play the workers."""

import asyncio
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.running import Service, environment, eventually
from tests.service.acting import solve, submit_with, worker
from tests.service.records import QUICK, cancel, metric, mixed, refused, running
from unbraid_store import bundles, inspection
from unbraid_store.connection import FORMAT, WAKE_QUEUE, WAKE_TASK
from unbraid_store.errors import StoreFull
from unbraid_store.jobs import Jobs
from unbraid_store.leases import Leases
from unbraid_store.settings import CannotStart, Settings
from unbraid_worker.broker import celery_app

KEY, OTHER = "a" * 32, {"Authorization": f"Bearer {'b' * 32}"}
DEAF_WORKER = """
import time
from unbraid_store import leases, settings
from unbraid_worker import heartbeat

heartbeat.GRACE_SECONDS = 0
store = leases.Leases(settings.load(), "deaf")
with heartbeat.Heartbeat(store, None).keeping(store.claim()):
    time.sleep(120)
"""


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    settings = {"api_keys": f"a:{KEY},b:{'b' * 32}", "queue_depth": 5, "redis_memory": "60MB"}
    folder = tmp_path_factory.mktemp("store")
    with Service(folder, workers=0, key=KEY, lease_seconds=1, **settings) as service:
        yield service


@pytest.fixture
def api(started):
    started.redis().flushall()
    return started


def test_of_workers_that_race_for_one_job_one_wins(api):
    api.submit(mixed(), model=QUICK)

    with ThreadPoolExecutor(8) as pool:
        leases = list(pool.map(Leases.claim, [worker(api) for _ in range(8)]))

    assert sum(lease is not None for lease in leases) == 1


def test_only_the_live_token_can_end_a_job(api, monkeypatch):
    job, slow, fresh = api.submit(mixed(), model=QUICK).json(), worker(api, 1), worker(api)
    stale = slow.claim()
    result = solve(slow, stale)
    live = eventually(fresh.claim)

    assert not slow.renew(stale, 0.5)
    assert not slow.succeed(stale, result)
    assert not slow.fail(stale, "late", "Too late.")
    assert api.job(job)["status"] == "running"
    assert fresh.succeed(live, result)
    for leases in (slow, fresh):  # as if room was found before the job ended
        monkeypatch.setattr(leases, "_find_place", lambda *_: b"redis")
    assert not slow.succeed(stale, result)
    assert fresh.succeed(live, result), "a write whose answer was lost is repeated"
    assert api.job(job)["attempts"] == 2
    assert api.result(job).status_code == 200
    assert metric(api, 'jobs_ended_total{status="succeeded"}') == 1
    assert not api.redis().keys("unbraid:staged:*")


def test_a_job_that_kills_three_workers_fails_and_blocks_nobody(api):
    poison, healthy = (api.submit(mixed(), model=QUICK).json() for _ in range(2))

    for _ in range(3):
        assert worker(api, 1).claim().job.id == poison["id"]
        eventually(lambda: api.job(poison)["status"] != "running")

    ended = api.job(poison)
    assert (ended["status"], ended["attempts"]) == ("failed", 3)
    assert ended["error"]["code"] == "worker_lost"
    assert metric(api, "job_retries_total") == 2
    assert worker(api).claim().job.id == healthy["id"]


def test_a_lease_that_ran_out_while_redis_was_away_is_extended(api):
    job, leases = api.submit(mixed(), model=QUICK).json(), worker(api)
    leases.claim()
    redis, reaper = api.redis(), api.child("api")
    reaper.suspend()
    try:
        # As Redis finds things after an hour away. This reaper grants ten minutes.
        an_hour_ago = int((time.time() - 3600) * 1e6)
        redis.ping()
        redis.pipeline().set("unbraid:pulse", an_hour_ago).zadd(
            "unbraid:leases", {job["id"]: an_hour_ago}
        ).execute()
        jobs = Jobs(Settings(redis_url=api.redis_url, lease_seconds=600))
        assert asyncio.run(jobs.reap()) == []
    finally:
        reaper.resume()

    assert redis.zscore("unbraid:leases", job["id"]) > an_hour_ago + 3600e6


def test_a_fit_that_ignores_a_cancel_goes_with_its_process(api):
    job = api.submit(mixed(), model=QUICK).json()
    command = [sys.executable, "-c", DEAF_WORKER]
    with subprocess.Popen(command, env=environment(redis_url=api.redis_url)) as deaf:
        running(api, job)

        cancel(api, job)

        assert deaf.wait() == 1


def test_a_worker_is_ready_only_while_it_is_subscribed_and_reports(api):
    leases = worker(api)
    with leases.subscribe():
        assert leases.report()
        assert metric(api, "workers") == 1
        (name,) = api.redis().zrange("unbraid:workers", 0, -1)
        api.redis().zadd("unbraid:workers", {name: time.time() * 1e6 - 1})  # frozen since
        refused(api.http.get("/readyz"), 503, "no_worker")
        leases.report()

    eventually(lambda: metric(api, "workers") == 0, 10)


def test_a_long_queue_does_not_starve_another_owner(api):
    mine = [api.submit(mixed()).json()["id"] for _ in range(5)]
    full = api.submit(mixed())
    leases = worker(api)
    first = leases.claim().job.id
    theirs = [api.submit(mixed(), OTHER).json()["id"] for _ in range(2)]

    order = [first, *(leases.claim().job.id for _ in range(6))]

    assert order == [mine[0], theirs[0], mine[1], theirs[1], *mine[2:]]
    refused(full, 429, "queue_full")
    assert int(full.headers["Retry-After"]) > 0


def test_a_full_store_refuses_new_work_says_so_and_keeps_the_old(api):
    signals, key = mixed(samples=1_100_000), {"Idempotency-Key": "first"}  # 18 MB
    kept = [api.submit(signals, key).json(), api.submit(signals, OTHER).json()]

    full = api.submit(signals)

    refused(full, 503, "store_full", "memory")
    assert int(full.headers["Retry-After"]) > 0
    refused(api.submit(np.tile(signals, (3, 1))), 413, "too_large", "empty")
    assert api.submit(signals, key).json()["id"] == kept[0]["id"]
    assert metric(api, "queue_depth") == 2
    assert metric(api, "queue_age_seconds") > 0
    assert metric(api, "store_input_bytes") == pytest.approx(2 * signals.nbytes, rel=0.01)
    cancel(api, kept[0])
    eventually(lambda: api.submit(signals).status_code == 202)


def test_one_owner_cannot_take_the_room_of_another(api):
    signals = mixed(samples=600_000)  # 9.6 MB, of room for about 46

    mine = [api.submit(signals) for _ in range(4)]

    assert [reply.status_code for reply in mine[:3]] == [202] * 3
    refused(mine[3], 429, "queue_full", "share")
    assert api.submit(signals, OTHER).status_code == 202


def test_every_refusal_is_logged_and_counted(api):
    api.http.get("/metrics")  # saves the counts of earlier tests
    api.redis().delete("unbraid:stats")

    api.submit(mixed(), {"Authorization": "Bearer wrong"})
    reply = [api.submit(mixed()) for _ in range(7)][-1]

    assert metric(api, 'refusals_total{code="unauthorized"}') == 1
    assert metric(api, 'refusals_total{code="queue_full"}') == 2
    assert metric(api, 'refusals_total{code="store_full"}') == 0
    line = [line for line in api.log() if line["message"] == "request refused"][-1]
    assert (line["owner"], line["request"], line["level"]) == ("a", "POST /separate", "warning")
    assert line["detail"] == reply.json()["detail"]


def test_a_store_with_no_room_is_not_ready(api):
    for place in range(46):
        api.redis().set(f"filling {place}", bytes(10**6))

    refused(api.http.get("/readyz"), 503, "store_full")
    assert metric(api, "store_full") == 1


@pytest.mark.parametrize("deadline", [None, 3600])
def test_no_job_runs_longer_than_the_operator_allows(api, deadline):
    job, leases = submit_with(api, deadline, deadline_seconds=0.01), worker(api)
    lease = leases.claim()

    eventually(lambda: not leases.renew(lease, 0.5))

    error = api.job(job)["error"]
    assert error["code"] == "deadline_exceeded"
    assert "UNBRAID_DEADLINE_SECONDS" in error["detail"]


def test_the_message_that_lua_writes_is_the_one_that_celery_would(api):
    api.submit(mixed())
    with celery_app(api.redis_url) as app, app.connection_for_read() as connection:
        app.send_task(WAKE_TASK)
        queue = connection.SimpleQueue(WAKE_QUEUE, no_ack=True)
        ours, theirs = queue.get(timeout=10), queue.get(timeout=10)

    assert ours.headers["id"].isdigit()
    assert ours.decode()[:2] == theirs.decode()[:2]
    assert not any(theirs.decode()[2].values())  # what ours leaves null
    assert (ours.content_type, ours.content_encoding) == (theirs.content_type, "utf-8")
    assert [name for name in ours.headers if ours.headers[name] != theirs.headers[name]] == ["id"]
    assert ours.properties.keys() <= theirs.properties.keys()
    assert ours.delivery_info == theirs.delivery_info


def test_a_full_disk_refuses_new_work(api):
    with pytest.raises(StoreFull, match="disk"):
        submit_with(api, redis_dir="/proc")  # a file system with no space free


def test_the_arrays_go_first_and_the_job_later(api):
    brief = submit_with(api, arrays_seconds=0.05, job_seconds=0.1)
    lasting = submit_with(api, arrays_seconds=0.05)
    leases = worker(api)
    for lease in iter(leases.claim, None):
        leases.succeed(lease, solve(leases, lease))

    eventually(lambda: api.result(lasting).status_code == 410)
    eventually(lambda: api.redis().zcard("unbraid:list:a:all") == 1)

    refused(api.result(lasting, "npz"), 410, "arrays_gone", "expired at")
    assert api.http.get(f"/jobs/{lasting['id']}/report").status_code == 200
    assert api.submit(mixed(), model={"from_job": lasting["id"]}).status_code == 202
    refused(api.result(brief), 404, "job_not_found")
    assert not api.redis().keys(f"*{brief['id']}*")


def test_bundles_keep_every_kind_of_array(api):
    rng = np.random.default_rng(0)
    steady = np.full((3, 200_000), 0.25, np.float32)
    steady[:, :50], steady[1, 99_000] = rng.random((3, 50)), np.nan
    arrays = {
        "steady": steady,
        "constant": np.zeros(5000),
        "turned": rng.random((300_000, 4)).T,
        "strided": rng.random((50, 6))[:, ::2],
        "complex": rng.random(3) * 1j,
        "empty": np.zeros((0, 100), np.float32),
        "scalar": np.array(7),
        "flags": np.ones(4099, bool),
        "words": np.array(["mode", "smooth"]),
    }
    fields, redis = bundles.ArrayBundle({"a": 1}, arrays).fields(), api.redis()
    pipeline = redis.pipeline()
    for _ in bundles.stage(pipeline, {"bundle": fields}):
        pipeline.execute()
    pipeline.execute()

    fetched = bundles.fetch(redis, "bundle")

    assert fetched.facts == {"a": 1}
    for name, array in arrays.items():
        np.testing.assert_array_equal(fetched.arrays[name], array, strict=True)
    assert sum(map(len, fields.values())) < arrays["turned"].nbytes + steady.nbytes / 100


def test_data_of_a_later_format_is_left_alone(api):
    api.redis().set("unbraid:format", FORMAT + 1)

    with pytest.raises(CannotStart, match="Upgrade"):
        inspection.inspect(api.redis_url)
    refused(api.submit(mixed()), 503, "store_unavailable")
