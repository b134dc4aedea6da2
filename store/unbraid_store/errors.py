"""Why the store refuses a request."""

from unbraid_core.errors import UnbraidError


class JobNotFound(UnbraidError):
    code = "job_not_found"

    def __init__(self, job_id: str) -> None:
        super().__init__(job_id)

    def __str__(self) -> str:
        return (
            f"There is no job {self.args[0][:64]!r}: it expired, was deleted, or belongs to "
            "another owner. Check the id, or submit the record again."
        )


class ResultLost(JobNotFound):
    def __str__(self) -> str:
        return (
            f"The result of job {self.args[0]} is missing from the archive, or damaged "
            "there. Delete the job, and submit the record again."
        )


class BaselineNotFound(UnbraidError):
    code = "baseline_not_found"

    def __str__(self) -> str:
        return (
            f"There is no baseline {self.args[0]!r}. GET /baselines lists yours, and "
            "PUT /baselines/{name} makes one."
        )


class NoResult(UnbraidError):
    code = "no_result"


class ArraysGone(UnbraidError):
    code = "arrays_gone"


class KeyReused(UnbraidError):
    code = "idempotency_key_reused"


class QueueFull(UnbraidError):
    code = "queue_full"


class StoreFull(UnbraidError):
    code = "store_full"


class StoreUnavailable(UnbraidError):
    code = "store_unavailable"


class ArchiveUnavailable(StoreUnavailable):
    pass
