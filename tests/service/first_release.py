"""What tests/service/format-1 holds. `python -m tests.service.first_release` writes it anew.

Run that only until format 1 is released. From then on the directory stands for what users have
on their disks, and a new format gets a directory of its own.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np

from tests.running import Service
from tests.service.records import QUICK, mixed
from unbraid_core.simulation import vibrate

FOLDER = Path(__file__).parent / "format-1"
CENTURY = 100 * 365 * 86400
BEAM = {"sample_rate": 20, "channels": ["middle", "quarter"], "keep": "summary"}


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
        body = {"jobs": healthy, "persistence": 1}
        service.http.put("/baselines/beam", json=body).raise_for_status()
        beam_job(service, 6, baseline="beam")
        beam_job(service, 7, 0.7, baseline="beam")
        signals, once = mixed(1, samples=64), {"Idempotency-Key": "one"}
        done = service.submit(signals, once, model=QUICK, metadata={"bridge": 12}).json()
        assert service.wait(done)["status"] == "succeeded"
    with Service(folder, workers=0, **periods) as service:
        service.submit(signals, model={"from_job": done["id"]}).raise_for_status()
    shutil.rmtree(FOLDER, ignore_errors=True)
    shutil.copytree(service.data_dir / "redis/appendonlydir", FOLDER / "redis/appendonlydir")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(scratch)
