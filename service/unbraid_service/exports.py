"""Turn what a job left in the store into a download. Runs in a thread or in the pool."""

from pathlib import Path

from unbraid_core.formats import export
from unbraid_store import results
from unbraid_store.job import Job

WRITERS = {"json": export.to_json, "npz": export.to_npz, "csv": export.to_csv}


def result(url: str, job: Job, kind: str) -> bytes:
    if kind == "modes-csv":
        return export.modes_csv(job.summary)
    return WRITERS[kind](job.summary, *results.arrays(url, job))


def write_result(url: str, job: Job, kind: str, path: Path) -> None:
    path.write_bytes(result(url, job, kind))


def report(url: str, job: Job) -> str:
    from unbraid_core.report import render  # the API's own process never needs the plots

    spec = job.spec
    if spec.from_job is not None:
        spec = results.model(url, job).spec.model_copy(update={"from_job": spec.from_job})
    return render(job.summary, results.sketch(url, job), spec, job.title)
