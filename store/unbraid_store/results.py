"""Read what a job that succeeded left behind. These calls block, so the API runs them aside."""

import numpy as np

from unbraid_core.types.result import FittedModel, Sketch
from unbraid_store import bundles, packing
from unbraid_store.connection import key, shared
from unbraid_store.errors import ArraysGone, JobNotFound
from unbraid_store.job import Job, checked_id


def job(url: str, owner: str, job_id: str) -> Job:
    return Job.of_owner(shared(url).hgetall(key("job", checked_id(job_id))), owner, job_id)


def arrays(url: str, job: Job) -> tuple[np.ndarray, np.ndarray | None]:
    """The means and the variances."""
    if (bundle := _part(url, job, "arrays")) is not None:
        return bundle.arrays["means"], bundle.arrays.get("variances")
    expired = job.time("arrays_expire_at")
    cause = f"expired at {expired:%Y-%m-%dT%H:%M:%SZ}" if expired else "were not kept"
    raise ArraysGone(
        f"The means and variances {cause}. The job's summary, report and format=modes-csv "
        'remain. For the arrays, submit the record again with keep "all".'
    )


def model(url: str, job: Job) -> FittedModel:
    if (bundle := _part(url, job, "model")) is None:
        raise JobNotFound(job.id)
    return packing.unpack_model(bundle)


def sketch(url: str, job: Job) -> Sketch:
    if (bundle := _part(url, job, "sketch")) is None:
        raise JobNotFound(job.id)
    return packing.unpack_sketch(bundle)


def _part(url: str, job: Job, name: str) -> bundles.ArrayBundle | None:
    return bundles.fetch(shared(url), key("job", job.id, name))
