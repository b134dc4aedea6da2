"""Turn what a job left in the store into a download. Runs in a thread or in the pool."""

import contextlib
from pathlib import Path

from unbraid_core.formats import export
from unbraid_core.types.result import Summary
from unbraid_store import results
from unbraid_store.errors import ArraysGone
from unbraid_store.job import Job


def _to_uff(summary: Summary) -> bytes:
    from unbraid_core.campaign.uff import to_uff  # few need pyuff, so the API starts without it

    return to_uff(summary)


OF_SUMMARY = {"modes-csv": export.modes_csv, "uff": _to_uff}
OF_ARRAYS = {
    "json": export.to_json,
    "npz": export.to_npz,
    "csv": export.to_csv,
    "wav": export.to_wav,
}


def result(url: str, job: Job, kind: str) -> bytes:
    if kind in OF_SUMMARY:
        return OF_SUMMARY[kind](job.summary)
    if not job.options.setups and job.options.every is None:
        return OF_ARRAYS[kind](job.summary, *results.arrays(url, job))
    if kind in ("json", "npz"):
        return OF_ARRAYS[kind](job.summary, None, None)
    raise ArraysGone(
        f"A job with setups or every keeps no samples to write as {kind}. Use json or modes-csv."
    )


def write_result(url: str, job: Job, kind: str, path: Path) -> None:
    path.write_bytes(result(url, job, kind))


def report(url: str, job: Job, interactive: bool = False) -> str:
    from unbraid_core.report import is_sound, render  # the API's own process never needs the plots

    summary, spec, means = job.summary, job.spec, None
    if spec.from_job is not None and summary.windows is None:
        spec = results.model(url, job).spec.model_copy(update={"from_job": spec.from_job})
    if is_sound(summary):
        with contextlib.suppress(ArraysGone):
            means = results.arrays(url, job)[0]
    return render(
        summary, results.sketch(url, job), spec, job.title, means, interactive=interactive
    )
