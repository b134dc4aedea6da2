"""A fleet's month in a small Redis, at speed.

    python -m benchmarks.fleet [--days 30] [--structures 40] [--memory 1GB]

A few simulated records with ten modes are fitted and compared for real. Their results are then
replayed through the store's own submit, claim and succeed, beside a real API that archives them.
Only the last day has whole records and results. Earlier days, whose arrays would have expired,
send a short record and leave the traces out of their reports. What stays in Redis is the same.
"""

import argparse
import asyncio
import io
import random
import tempfile
import uuid
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import numpy as np

from unbraid_cli.launch import temporary_service
from unbraid_core import Record, Result, make_record, separate
from unbraid_core.simulation import vibrate
from unbraid_core.types.result import Sketch
from unbraid_store import entries
from unbraid_store.connection import connect
from unbraid_store.job import JobOptions, Submission
from unbraid_store.jobs import IdempotencyKey, Jobs
from unbraid_store.leases import Leases
from unbraid_store.settings import Settings
from unbraid_worker.watching import Watch

OWNER, A_DAY, FITS, CHANNELS = "local", 144, 6, 8
STEP = timedelta(days=1) / A_DAY


def fit(seed: int) -> tuple[Record, Result]:
    shapes = np.random.default_rng(0).standard_normal((CHANNELS, 10))
    signals = vibrate(np.linspace(1.5, 19.5, 10), 0.01, shapes, seed=seed).signals.astype("f4")
    record = make_record(signals, sample_rate=50, conditions={"temperature": 5.0 + seed})
    return record, separate(record, device="cpu", needs_modes=True)


def shortened(record: Record, result: Result) -> tuple[Record, Result]:
    sketch = Sketch(result.sketch.frequencies, result.sketch.measured)
    return (
        replace(record, signals=record.signals[:, :32].copy()),
        replace(result, means=None, variances=None, sketch=sketch),
    )


class Fleet:
    def __init__(self, settings: Settings) -> None:
        self.jobs, self.leases = Jobs(settings), Leases(settings, uuid.uuid4().hex[:16])
        self.ids: list[str] = []
        self._compared: dict[tuple[str, int], tuple[Result, entries.Compared]] = {}

    async def send(self, record: Record, result: Result, name: str | None, which: int) -> str:
        """One job, as a pipeline sends it and a worker ends it. A refusal raises."""
        options = JobOptions(baseline=name, metadata={"logger": f"{name}-01"})
        submission = Submission((record,), options, f"{name}-{len(self.ids):07}.csv")
        once = IdempotencyKey(uuid.uuid4().hex, 2 * uuid.uuid4().hex)
        await self.jobs.submit(OWNER, submission, once)
        lease, compared = self.leases.claim(), None
        if name is not None:
            if (name, which) not in self._compared:
                self._compared[name, which] = Watch(self.leases, lease.job, record).compare(result)
            first, compared = self._compared[name, which]
            own = {"recorded_at": record.recorded_at, "job": lease.job.id}
            entry = compared.entries[0].model_copy(update=own | {"digest": lease.job.id[:16]})
            result = replace(result, summary=first.summary)
            compared = replace(compared, entries=[entry])
        assert self.leases.succeed(lease, result, compared)
        self.ids.append(lease.job.id)
        return lease.job.id


async def replay(http: httpx.Client, settings: Settings, days: int, names: list[str]) -> list[str]:
    fleet, redis = Fleet(settings), connect(settings.url)
    whole = [fit(seed) for seed in range(FITS)]
    short = [shortened(*pair) for pair in whole]
    print(f"modes found: {[sum(s.kind == 'mode' for s in r.summary.sources) for _, r in whole]}")
    healthy = [await fleet.send(*pair, None, 0) for pair in whole]
    for name in names:
        http.put(f"/baselines/{name}", json={"jobs": healthy}).raise_for_status()
    start = datetime.now(UTC) - timedelta(days=days)
    for step in range(days * A_DAY):
        record, result = (whole if step // A_DAY == days - 1 else short)[step % FITS]
        record = replace(record, recorded_at=start + step * STEP)
        for name in names:
            await fleet.send(record, result, name, step % FITS)
        if (step + 1) % A_DAY == 0:
            used = redis.info()["used_memory"] / 1e6
            print(f"day {(step + 1) // A_DAY:3}: Redis holds {used:.0f} MB", flush=True)

    means = np.load(io.BytesIO(read(http, fleet.ids[-1], "npz")))["means"]
    assert np.array_equal(means, result.means)
    fleet.jobs.archiver.make_room(10**15)
    await fleet.jobs.close()
    return fleet.ids


def read(http: httpx.Client, job: str, kind: str) -> bytes:
    return http.get(f"/jobs/{job}/result", params={"format": kind}).raise_for_status().content


def report(http: httpx.Client, settings: Settings, archive: Path, ids: list[str]) -> None:
    redis = connect(settings.url)
    for job in random.Random(0).sample(ids, 100):
        read(http, job, "modes-csv")
    info = redis.info()
    listed = http.get("/baselines").raise_for_status().json()["baselines"]
    history = sum(
        redis.memory_usage(name, samples=0)
        for each in listed
        for name in redis.scan_iter(f"{entries.baseline_key(OWNER, each['name'])}:*", 10**5)
    )
    sizes: Counter[str] = Counter()
    for job in ids[-100:]:
        sizes.update({p.suffix: p.stat().st_size for p in archive.glob(f"{job[:2]}/{job}*")})
    print(f"{len(ids):,} jobs accepted and none refused; 100 at random read back")
    print(f"Redis at its peak              {info['used_memory_peak'] / 1e6:8.0f} MB")
    print(f"Redis with all results moved   {info['used_memory'] / 1e6:8.0f} MB")
    print(f"  history, for each record     {history / len(ids) / 1e3:8.2f} kB")
    print(
        f"  the rest, for each job       {(info['used_memory'] - history) / len(ids) / 1e3:8.2f} kB"
    )
    for part, size in sizes.items():
        print(f"archive, a whole job's {part[1:]:<8}{size / 100e3:8.1f} kB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--structures", type=int, default=40)
    parser.add_argument("--memory", default="1GB")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(prefix="unbraid-") as folder:
        data = Path(folder, "data")
        settings = Settings(redis_url=f"unix://{data}/redis/redis.sock", lease_seconds=3600)
        with temporary_service(0, data, redis_memory=options.memory) as http:
            names = [f"bridge-{number}" for number in range(options.structures)]
            ids = asyncio.run(replay(http, settings, options.days, names))
            report(http, settings, data / "archive", ids)


if __name__ == "__main__":
    main()
