"""The whole service with a real worker on a GPU. `make test-gpu` runs this."""

import io
import os

import numpy as np
import pytest

from tests.running import Service, eventually, is_gone
from tests.service.records import ENDLESS, cancel, mixed, running
from unbraid_core import make_record, separate
from unbraid_core.simulation import building, voices

DEVICE = os.environ.get("TEST_DEVICE")
pytestmark = pytest.mark.skipif(DEVICE is None, reason="run by make test-gpu")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("gpu"), device=DEVICE, lease_seconds=5) as started:
        yield started


def test_the_worker_finds_the_modes_that_the_cpu_finds(service):
    made = building()
    on_cpu = separate(make_record(made.signals, sample_rate=made.sample_rate), device="cpu")

    summary = service.separate(made.signals, sample_rate=made.sample_rate)["summary"]

    assert summary["diagnostics"]["device"] == DEVICE
    found = [source["frequency"] for source in summary["sources"]]
    np.testing.assert_allclose(found, [s.frequency for s in on_cpu.summary.sources], rtol=1e-3)


def test_the_worker_separates_three_voices_in_two_channels(service):
    made = voices.mix(voices.voices(3), 2)

    job = service.separate(made.signals, sample_rate=voices.SAMPLE_RATE)

    assert job["summary"]["diagnostics"]["device"] == DEVICE
    means = np.load(io.BytesIO(service.result(job, "npz").content))["means"]
    assert voices.matched_decibels(means, made.sources).mean() > 6


def test_a_job_whose_worker_is_killed_is_run_again(service):
    child = service.pool_child()
    job = service.submit(mixed(7), model=ENDLESS | {"steps": 10_000}).raise_for_status().json()
    eventually(lambda: service.job(job)["progress"] > 0 or service.job(job)["finished_at"])
    child.suspend()
    assert service.job(job)["status"] == "running", "it ended before it could be killed"

    service.child("worker").kill()

    eventually(lambda: is_gone(child))
    ended = service.wait(job)
    assert (ended["status"], ended["attempts"]) == ("succeeded", 2)
    assert ended["summary"]["diagnostics"]["device"] == DEVICE
    np.testing.assert_allclose(ended["summary"]["offsets"], 7, atol=0.5)
    assert service.result(job, "npz").status_code == 200


def test_a_cancel_frees_the_worker(service):
    cancel(service, running(service, service.submit(mixed(), model=ENDLESS).json()))

    assert service.separate(mixed(), model={"method": "pca"})["attempts"] == 1
