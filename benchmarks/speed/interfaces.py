"""One job through each interface, and each thing that can be asked of it, beside `core`."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import orjson

from benchmarks.speed.fits import RATE, SEED
from benchmarks.speed.measuring import print_header, print_row, seconds, seconds_and_megabytes
from unbraid_cli.launch import temporary_service
from unbraid_client import Client
from unbraid_core import make_record, separate
from unbraid_core.simulation import building

WAIT = {"Prefer": "wait=60"}
SAMPLES = 30_000
HISTORY = 12


def post(http: httpx.Client, path: Path, **fields: str) -> str:
    with path.open("rb") as file:
        fields |= {"sample_rate": str(RATE)}
        reply = http.post("/separate", files={"file": file}, data=fields, headers=WAIT)
    assert reply.json()["status"] == "succeeded", reply.text
    return reply.json()["id"]


def get(http: httpx.Client, path: str) -> None:
    http.get(path).raise_for_status()


def command(*arguments: object) -> None:
    words = [sys.executable, "-m", "unbraid_cli", *map(str, arguments)]
    subprocess.run(words, check=True, capture_output=True)


def ways_in(http: httpx.Client, folder: Path, samples: int) -> dict[str, Callable[[], object]]:
    signals = building(SEED, samples, floors=(1, 3, 5)).signals
    np.save(npy := folder / "record.npy", signals)
    np.savetxt(csv := folder / "record.csv", signals.T, "%.6f", ",")
    body = orjson.dumps({"signals": signals.round(6).tolist(), "sample_rate": RATE})
    headers = WAIT | {"Content-Type": "application/json"}
    job, client = post(http, npy), Client(str(http.base_url))
    formats = ("npz", "json", "csv", "modes-csv")
    return {
        "core": lambda: separate(make_record(signals, RATE)),
        "HTTP, .npy": partial(post, http, npy),
        "HTTP, .csv": partial(post, http, csv),
        "HTTP, JSON": lambda: http.post(
            "/separate", content=body, headers=headers
        ).raise_for_status(),
        "HTTP, from_job": partial(post, http, npy, model=f'{{"from_job": "{job}"}}'),
        "client, with the arrays": partial(client.separate, signals, sample_rate=RATE),
        "command line, with its start": partial(command, "separate", npy, "--sample-rate", RATE),
        **{
            f"result as {kind}": partial(get, http, f"/jobs/{job}/result?format={kind}")
            for kind in formats
        },
        "report": partial(get, http, f"/jobs/{job}/report"),
    }


def monitoring(http: httpx.Client, folder: Path, records: int) -> dict[str, Callable[[], object]]:
    """A baseline of `HISTORY` records, with a history of `records`."""
    path, url, jobs = folder / "watched.npy", f"/baselines/of-{records}", []
    for index in range(HISTORY):
        np.save(path, building(SEED + index).signals)
        jobs.append(post(http, path, keep="summary"))
    http.put(url, json={"jobs": jobs}).raise_for_status()
    compare = partial(post, http, path, keep="summary", baseline=f"of-{records}")
    for _ in range(records):
        compare()
    return {
        "a record, not compared": partial(post, http, path, keep="summary"),
        "a record, compared": compare,
        "making the baseline": lambda: http.put(url, json={"jobs": jobs}).raise_for_status(),
        "history as JSON": partial(get, http, f"{url}/history"),
        "history as CSV": partial(get, http, f"{url}/history?format=csv"),
        "its report": partial(get, http, f"{url}/report"),
        "the fleet": partial(get, http, "/baselines"),
    }


def print_table(title: str, prepare: Callable[[int], dict], size: int) -> None:
    print_header(title, "What", "Size", "Seconds", "Peak MB", "Times the first row")
    for each in (size, 10 * size):
        first = 0.0
        for name, action in prepare(each).items():
            ours, megabytes = seconds_and_megabytes(action)
            first = first or ours
            print_row(name, f"{each:,}", ours, round(megabytes), ours / first)


def run() -> None:
    print_header("Start-up", "What", "Seconds")
    bare = partial(subprocess.run, [sys.executable, "-c", "import torch"], check=True)
    print_row("import torch", seconds(bare))
    print_row("unbraid --help", seconds(partial(command, "--help")))
    began = time.perf_counter()
    with temporary_service() as http, tempfile.TemporaryDirectory() as folder:
        print_row("unbraid serve, until a worker is warm", time.perf_counter() - began)
        print_table(
            "Interfaces, by samples of 3 channels", partial(ways_in, http, Path(folder)), SAMPLES
        )
        print_table(
            "Baselines, by records of history", partial(monitoring, http, Path(folder)), HISTORY
        )
