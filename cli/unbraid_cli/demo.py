"""`unbraid demo`: one job through the real service, as a pipeline would send it."""

import io
from pathlib import Path
from typing import Any

import httpx
import numpy as np

from unbraid_cli import display
from unbraid_cli.launch import temporary_service
from unbraid_core import simulation
from unbraid_core.errors import FitFailed
from unbraid_core.types.result import Summary


def run(report: Path) -> None:
    building = simulation.building()
    sensors, samples = building.signals.shape
    display.print_note("Starting the API, Redis and a worker.")
    with temporary_service() as http:
        display.print_note(
            f"POST /separate: {samples / building.sample_rate / 60:.0f} minutes of a simulated "
            f"building, from {sensors} sensors, with no settings."
        )
        np.save(file := io.BytesIO(), building.signals)
        reply = http.post(
            "/separate",
            files={"file": ("building.npy", file.getvalue())},
            data={"sample_rate": building.sample_rate},
        )
        job = _follow(http, reply.raise_for_status().json())
        path = f"/jobs/{job['id']}"
        display.print_summary(Summary.model_validate(job["summary"]))
        result = http.get(f"{path}/result", params={"format": "npz"}).raise_for_status()
        arrays = np.load(io.BytesIO(result.content))
        report.write_bytes(http.get(f"{path}/report").raise_for_status().content)
    frequencies = ", ".join(f"{frequency:.3f}" for frequency in building.frequencies)
    display.print_note(f"The building's true frequencies are {frequencies} Hz.")
    display.print_note(
        "GET /jobs/{id}/result gave means and variances for "
        f"{len(arrays['means'])} sources of {arrays['variances'].shape[1]:,} samples."
    )
    display.print_note(f"The report is in {report}.")


def _follow(http: httpx.Client, job: dict[str, Any]) -> dict[str, Any]:
    with display.progress_bar("Separating") as progress:
        while job["finished_at"] is None:
            reply = http.get(f"/jobs/{job['id']}", headers={"Prefer": "wait=1"})
            job = reply.raise_for_status().json()
            progress(job["progress"])
    if job["error"]:
        raise FitFailed(job["error"]["detail"])
    return job
