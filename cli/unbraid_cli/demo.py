"""`unbraid demo`: voices and a building through the real service, as a pipeline would send them."""

import io
from pathlib import Path
from typing import Any

import httpx
import numpy as np

from unbraid_cli import display
from unbraid_cli.launch import temporary_service
from unbraid_core import simulation
from unbraid_core.errors import FitFailed
from unbraid_core.simulation import voices
from unbraid_core.types.result import Summary


def run(report: Path) -> None:
    """The building's report goes to `report`, and that of the voices beside it."""
    display.print_note("Starting the API, Redis and a worker.")
    with temporary_service() as http:
        _voices(http, report.with_stem(f"{report.stem}-voices"))
        _building(http, report)


def _voices(http: httpx.Client, report: Path) -> None:
    mixture = voices.mix(voices.voices(3), channels=2)
    display.print_note("POST /separate: 3 synthesised voices in 2 channels, with no settings.")
    means = _separate(http, mixture.signals, voices.SAMPLE_RATE, report)
    before, after = (
        voices.matched_decibels(rows, mixture.sources).mean() for rows in (mixture.signals, means)
    )
    display.print_note(
        f"A voice stands {after:.0f} dB above all else in its source, and {before:.0f} dB in its "
        f"best channel. Listen to them in {report}."
    )


def _building(http: httpx.Client, report: Path) -> None:
    building = simulation.building()
    sensors, samples = building.signals.shape
    display.print_note(
        f"POST /separate: {samples / building.sample_rate / 60:.0f} minutes of a simulated "
        f"building, from {sensors} sensors, with no settings."
    )
    _separate(http, building.signals, building.sample_rate, report)
    frequencies = ", ".join(f"{frequency:.3f}" for frequency in building.frequencies)
    display.print_note(f"The building's true frequencies are {frequencies} Hz.")
    display.print_note(f"The report is in {report}.")


def _separate(
    http: httpx.Client, signals: np.ndarray, sample_rate: float, report: Path
) -> np.ndarray:
    """Run one job, show its summary and save its report. Gives the means."""
    np.save(file := io.BytesIO(), signals)
    reply = http.post(
        "/separate",
        files={"file": ("record.npy", file.getvalue())},
        data={"sample_rate": sample_rate},
    )
    job = _follow(http, reply.raise_for_status().json())
    path = f"/jobs/{job['id']}"
    display.print_summary(Summary.model_validate(job["summary"]))
    result = http.get(f"{path}/result", params={"format": "npz"}).raise_for_status()
    means: np.ndarray = np.load(io.BytesIO(result.content))["means"]
    display.print_note(
        "GET /jobs/{id}/result gave means and variances for "
        f"{len(means)} sources of {means.shape[1]:,} samples."
    )
    report.write_bytes(http.get(f"{path}/report").raise_for_status().content)
    return means


def _follow(http: httpx.Client, job: dict[str, Any]) -> dict[str, Any]:
    with display.progress_bar("Separating") as progress:
        while job["finished_at"] is None:
            reply = http.get(f"/jobs/{job['id']}", headers={"Prefer": "wait=1"})
            job = reply.raise_for_status().json()
            progress(job["progress"])
    if job["error"]:
        raise FitFailed(job["error"]["detail"])
    return job
