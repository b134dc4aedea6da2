"""Each kind of job through `core`, HTTP, the client and the command line, at two sizes."""

import json
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import numpy as np

from benchmarks.modes import recorded
from benchmarks.speed.fits import RATE, SEED, holed, shaken, sound
from benchmarks.speed.interfaces import WAIT, command
from benchmarks.speed.measuring import print_header, print_row, seconds_and_megabytes
from unbraid_cli.launch import temporary_service
from unbraid_client import Client
from unbraid_core import separate
from unbraid_core.simulation import building, voices

SUMMARY = {"keep": "summary"}


@dataclass(frozen=True)
class Job:
    """Each of `records` maps its channels' names to their samples."""

    name: str
    records: list[dict[str, np.ndarray]]
    rate: float = RATE
    fields: dict[str, Any] = field(default_factory=dict)

    def saved(self, folder: Path) -> list[Path]:
        paths = [folder / f"{place}.npz" for place in range(len(self.records))]
        for path, record in zip(paths, self.records, strict=True):
            np.savez(path, **{name: row.astype(np.float32) for name, row in record.items()})
        return paths


def named(signals: np.ndarray) -> list[dict[str, np.ndarray]]:
    return [{f"sensor {place}": row for place, row in enumerate(signals)}]


def roving(setups: int) -> list[dict[str, np.ndarray]]:
    """The top floor stays, and three other sensors move."""
    floors = [[8, *(1 + (3 * setup + np.arange(3)) % 7).tolist()] for setup in range(setups)]
    made = (building(SEED + setup, 30_000, 8, own).signals for setup, own in enumerate(floors))
    return [
        {f"floor {floor}": row for floor, row in zip(own, signals, strict=True)}
        for own, signals in zip(floors, made, strict=True)
    ]


def simulated(times: int) -> Iterator[Job]:
    yield Job("Modes", named(shaken(4, 30_000 * times)), fields=SUMMARY)
    yield Job("Modes and responses", named(shaken(4, 30_000 * times)))
    yield Job("The same, 3% missing", named(holed(30_000 * times)))
    yield Job("Three voices", named(sound(64_000 * times)), voices.SAMPLE_RATE)
    yield Job("Windows of 30,000", named(shaken(2, 420_000 * times)), fields={"every": 600})
    yield Job("Set-ups", roving(2 * times), fields={"setups": True})


def real(folder: Path) -> Iterator[Job]:
    """The smallest record and the largest, with no settings."""
    cases = [case for case in recorded(folder) if case.load != "sensor pairs"]
    for extreme in (min, max):
        case = extreme(cases, key=lambda case: case.signals.size)
        yield Job("Recorded, with responses", named(case.signals), case.sample_rate)


def ways(job: Job, paths: list[Path], http: httpx.Client) -> list[Callable[[], object]]:
    fields, given = job.fields | {"sample_rate": job.rate}, paths if len(paths) > 1 else paths[0]

    def post() -> None:
        files = [("file", (path.name, path.read_bytes())) for path in paths]
        form = {name: x if isinstance(x, str) else json.dumps(x) for name, x in fields.items()}
        reply = http.post("/separate", files=files, data=form, headers=WAIT)
        assert reply.json()["status"] == "succeeded", reply.text

    options = [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in fields.items()
    ]
    return [
        partial(separate, given, **fields),
        post,
        partial(Client(str(http.base_url)).separate, given, **fields),
        partial(command, "separate", *paths, *options),
    ]


def run(records: Path | None) -> None:
    title = "Kinds of job: seconds, and the peak in megabytes"
    print_header(title, "Job", "Record", "Core", "HTTP", "Client", "Command line")
    jobs = [job for pair in zip(simulated(1), simulated(10), strict=True) for job in pair]
    with temporary_service() as http, tempfile.TemporaryDirectory() as folder:
        for job in [*jobs, *(real(records) if records else ())]:
            rows, count = list(job.records[0].values()), len(job.records)
            size = f"{count} of " * (count > 1) + f"{len(rows[0]):,} × {len(rows)}"
            figures = map(seconds_and_megabytes, ways(job, job.saved(Path(folder)), http))
            print_row(job.name, size, *(f"{time:.2f} ({peak:.0f})" for time, peak in figures))
