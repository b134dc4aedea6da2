"""Whatever dies, an accepted job ends once."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import psutil
import pytest

from tests.running import Service, eventually, is_gone
from tests.service.records import ENDLESS, QUICK, cancel, metric, mixed, refused, running
from unbraid_core.pipeline.parallel import most_processes
from unbraid_core.simulation import building

SUCCEEDED = 'jobs_ended_total{status="succeeded"}'


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with Service(
        tmp_path_factory.mktemp("kills"), lease_seconds=3, worker_memory="200MB"
    ) as service:
        yield service


@pytest.fixture
def victim(started):
    started.wait_until_ready()
    yield started
    for job in started.http.get("/jobs").json()["jobs"]:
        started.http.delete(f"/jobs/{job['id']}")


def caught_in_the_act(service):
    """A job of about a second whose worker is frozen on it."""
    child = service.pool_child()
    for steps in (300, 1000, 3000):
        job = service.submit(mixed(9), model=ENDLESS | {"steps": steps}).json()
        eventually(lambda: service.job(job)["status"] != "queued")  # noqa: B023
        child.suspend()
        if service.job(job)["status"] == "running":
            return job
        child.resume()
    pytest.fail("every job ended before its worker could be frozen")


def kill(process):
    process.kill()
    eventually(lambda: is_gone(process))


@pytest.mark.skipif(most_processes() < 2, reason="needs two cores")
@pytest.mark.parametrize("who", ["forked", "pool child"])
def test_windows_are_run_again_after_sigkill_and_no_process_is_left(victim, who):
    child = victim.pool_child()
    signals = np.tile(building(samples=3000).signals, 40)
    job = victim.submit(signals, sample_rate=50, every=60).json()
    forked = eventually(lambda: len(both := child.children()) > 1 and both)

    kill(forked[0] if who == "forked" else child)

    eventually(lambda: all(map(is_gone, forked)))
    ended = victim.wait(job)
    assert (ended["status"], ended["attempts"]) == ("succeeded", 2)
    assert len(ended["summary"]["windows"]) == 40


@pytest.mark.parametrize("who", ["pool child", "worker", "api", "redis", "all"])
def test_jobs_end_once_after_sigkill(victim, who):
    job, child = caught_in_the_act(victim), victim.pool_child()
    before = metric(victim, SUCCEEDED)
    keys = {seed: {"Idempotency-Key": f"{who} {seed}"} for seed in (1, 2, 3)}
    waiting = {seed: victim.submit(mixed(seed), keys[seed], model=QUICK).json() for seed in keys}

    if who == "all":
        victim.kill()
        victim.start()
    elif who in ("api", "redis"):
        kill(victim.child(who))
        child.resume()
    else:
        kill(child if who == "pool child" else victim.child(who))
        eventually(lambda: is_gone(child))
    victim.wait_until_ready()

    for seed, each in {9: job, **waiting}.items():
        ended = victim.wait(each)
        assert ended["status"] == "succeeded"
        np.testing.assert_allclose(ended["summary"]["offsets"], seed, atol=0.5)
        assert victim.result(each, "npz").status_code == 200
    assert victim.submit(mixed(3), keys[3], model=QUICK).json()["id"] == waiting[3]["id"]
    assert metric(victim, SUCCEEDED) == before + 4
    assert all(line.startswith("{") for line in victim.log_file.read_text().splitlines())
    assert who in ("api", "redis") or victim.job(job)["attempts"] >= 2


def test_while_redis_is_away_callers_are_told_to_retry(victim):
    job = victim.separate(mixed(), model=QUICK)
    redis = victim.redis()
    redis.bgrewriteaof()  # so that it also comes back from a rewritten log
    eventually(lambda: not redis.info()["aof_rewrite_in_progress"])
    victim.process.suspend()  # so that it cannot start Redis again
    try:
        kill(victim.child("redis"))
        replies = [victim.submit(mixed()), victim.result(job), victim.http.get("/readyz")]
        assert victim.http.get("/healthz").status_code == 200
    finally:
        victim.process.resume()

    for reply in replies:
        refused(reply, 503, "store_unavailable")
        assert int(reply.headers["Retry-After"]) > 0
    victim.wait_until_ready()
    assert victim.job(job) == job
    assert victim.result(job, "npz").status_code == 200
    victim.separate(mixed(), model=QUICK)


def test_a_job_that_runs_out_of_memory_fails_after_three_attempts(victim):
    child = victim.pool_child()
    limits = child.rlimit(psutil.RLIMIT_DATA)
    child.rlimit(psutil.RLIMIT_DATA, (child.memory_info().data + 50 * 10**6, limits[1]))
    try:
        # As float32 it takes 128 MB, but so steady a record takes little room in Redis.
        signals = np.zeros((32, 1_000_000), np.int8)
        signals[:, :100] = mixed(samples=100, channels=32).T
        greedy = victim.submit(signals, model=QUICK)
        ended = victim.wait(greedy.raise_for_status().json())
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            child.rlimit(psutil.RLIMIT_DATA, limits)

    assert (ended["status"], ended["attempts"]) == ("failed", 3)
    assert "memory" in ended["error"]["detail"]
    victim.separate(mixed(), model=QUICK)


def test_a_job_that_passes_the_cap_on_memory_fails_at_once(victim):
    signals = np.zeros((32, 1_200_000), np.int8)  # 150 MB as float32
    signals[:, :100] = mixed(samples=100, channels=32).T

    ended = victim.wait(victim.submit(signals, model=QUICK).raise_for_status().json())

    assert (ended["error"]["code"], ended["attempts"]) == ("out_of_memory", 1)
    assert "UNBRAID_WORKER_MEMORY" in ended["error"]["detail"]
    victim.separate(mixed(), model=QUICK)


@pytest.mark.parametrize("who", ["pool child", "worker"])
def test_a_frozen_worker_is_replaced(victim, who):
    frozen = victim.pool_child() if who == "pool child" else victim.child(who)
    frozen.suspend()

    victim.separate(mixed(), model=QUICK)

    assert is_gone(frozen)


def test_with_redis_frozen_callers_get_an_answer(victim):
    redis = victim.child("redis")
    redis.suspend()
    try:
        with ThreadPoolExecutor(2) as pool:
            replies = list(
                pool.map(lambda path: victim.http.get(path, timeout=25), ["/readyz", "/jobs"])
            )
    finally:
        redis.resume()

    for reply in replies:
        refused(reply, 503, "store_unavailable")


def test_sigterm_hands_the_job_back_answers_who_waits_and_stops_everything(victim):
    job = running(victim, victim.submit(mixed(), model=ENDLESS).json())
    family, api = victim.family(), victim.child("api")
    with ThreadPoolExecutor(1) as pool, httpx.Client(trust_env=False, timeout=90) as http:
        sent = []
        trace = {"trace": lambda event, _: sent.append(event)}
        address = f"{victim.url}/jobs/{job['id']}"
        wait = pool.submit(http.get, address, headers={"Prefer": "wait=60"}, extensions=trace)
        eventually(lambda: "http11.send_request_body.complete" in sent)
        for _ in range(3):  # the API takes requests in turn, so it has that one by now
            victim.job(job)

        victim.process.terminate()

        assert victim.process.wait(120) == 0
        assert wait.result().status_code == 200
    eventually(lambda: all(map(is_gone, [api, *family])))
    victim.workers = 0
    victim.start()
    after = victim.job(job)
    assert (after["status"], after["attempts"]) == ("queued", job["attempts"] - 1)
    cancel(victim, job)


def test_no_child_outlives_the_supervisor(tmp_path):
    with Service(tmp_path, workers=0) as service:
        service.submit(("a.pdf", b"%PDF-1.4"))  # starts a reader
        family = service.family()
        assert len(family) == 4

        service.process.kill()

        eventually(lambda: all(map(is_gone, family)))
