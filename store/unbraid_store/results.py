"""Read what a job that succeeded left, in Redis or in the archive. These calls block.

A part is written to the archive before it leaves Redis, so looking in that order finds it.
"""

from typing import Any

import numpy as np

from unbraid_core.types.result import FittedModel, Sketch
from unbraid_store import bundles, packing
from unbraid_store.archive import Archive
from unbraid_store.archiver import saved_attempt
from unbraid_store.connection import key, shared
from unbraid_store.errors import ArraysGone, JobNotFound, ResultLost
from unbraid_store.job import EPOCH, Job, checked_id


def job(url: str, owner: str, job_id: str) -> Job:
    fields = shared(url).hgetall(key("job", checked_id(job_id)))
    return with_summary(url, Job.of_owner(fields, owner, job_id))


def summary_is_archived(job: Job) -> bool:
    return job.status == "succeeded" and b"summary" not in job.fields


def with_summary(url: str, job: Job) -> Job:
    if not summary_is_archived(job):
        return job
    return Job(job.fields | {b"summary": _archived(shared(url), job, "summary")["json"]})


def arrays(url: str, job: Job) -> tuple[np.ndarray, np.ndarray | None]:
    """The means and the variances."""
    expiry = job.time("arrays_expire_at")

    def are_kept() -> bool:
        seconds, microseconds = shared(url).time()
        return (expiry or EPOCH).timestamp() > seconds + microseconds / 1e6

    try:
        if are_kept():
            found = _part(url, job, "arrays").arrays
            return found["means"], found.get("variances")
    except ResultLost:
        if are_kept():
            raise
    cause = f"expired at {expiry:%Y-%m-%dT%H:%M:%SZ}" if expiry else "were not kept"
    raise ArraysGone(
        f"The means and variances {cause}. The job's summary, report and format=modes-csv "
        'remain. For the arrays, submit the record again with keep "all".'
    )


def model(url: str, job: Job) -> FittedModel:
    return packing.unpack_model(_part(url, job, "model"))


def sketch(url: str, job: Job) -> Sketch:
    return packing.unpack_sketch(_part(url, job, "sketch"))


def _part(url: str, job: Job, name: str) -> bundles.ArrayBundle:
    redis = shared(url)
    if (bundle := bundles.fetch(redis, key("job", job.id, name))) is None:
        blob = _archived(redis, job, name)
        bundle = bundles.assemble(lambda fields: map(blob.get, fields))
    assert bundle is not None
    return bundle


def _archived(redis: Any, job: Job, part: str) -> dict[str, bytes]:
    archive = Archive.of(redis)
    if archive and (blob := archive.read(saved_attempt(job), part)):
        return blob
    raise (ResultLost if redis.exists(key("job", job.id)) else JobNotFound)(job.id)
