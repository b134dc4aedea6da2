"""What tests/service/format-N holds. `python -m tests.service.stored_formats` adds the current one.

A released directory stands for what users have on their disks, and is never written again.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from tests.running import Service
from tests.service.records import QUICK, mixed
from unbraid_core.simulation import vibrate
from unbraid_store.archiver import Archiver
from unbraid_store.connection import FORMAT

CENTURY = 100 * 365 * 86400
BEAM = {"sample_rate": 20, "channels": ["middle", "quarter"], "keep": "summary"}


def folder_of(number):
    return Path(__file__).parent / f"format-{number}"


def beam(seed, stiffness=1.0):
    frequencies, shapes = np.array([2, 6]) * stiffness**0.5, np.array([[1, 0.2], [0.7, 1]])
    return vibrate(frequencies, 0.01, shapes, seed=seed, samples=1500, sample_rate=20)


def beam_job(service, day, stiffness=1.0, **fields):
    facts = {"recorded_at": f"2025-01-{day:02}T00:00:00Z", "conditions": {"temperature": day % 4}}
    return service.separate(beam(day, stiffness).signals.astype("f4"), **BEAM, **facts, **fields)


def write(folder):
    periods = {"arrays_seconds": CENTURY, "job_seconds": CENTURY}
    with Service(folder, **periods) as service:
        healthy = [beam_job(service, day)["id"] for day in range(1, 6)]
        Archiver(service.redis()).make_room(10**9)  # later results stay in Redis
        body = {"jobs": healthy, "persistence": 1}
        service.http.put("/baselines/beam", json=body).raise_for_status()
        beam_job(service, 6, baseline="beam")
        beam_job(service, 7, 0.7, baseline="beam")
        signals, once = mixed(1, samples=64), {"Idempotency-Key": "one"}
        done = service.submit(signals, once, model=QUICK, metadata={"bridge": 12}).json()
        assert service.wait(done)["status"] == "succeeded"
    with Service(folder, workers=0, **periods) as service:
        service.submit(signals, model={"from_job": done["id"]}).raise_for_status()
    for part in ("redis/appendonlydir", "archive"):
        shutil.copytree(service.data_dir / part, folder_of(FORMAT) / part)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(scratch)
