"""What a call can raise."""

from unbraid_client.answers import Job


class UnbraidError(Exception):
    """`code` is stable, for programs. `detail` names the cause and the fix."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code, self.detail = code, detail

    def __reduce__(self) -> tuple[object, ...]:
        # So that an error can come back from a process pool, whatever its constructor takes.
        return type(self).__new__, (type(self), *self.args), {"args": self.args, **vars(self)}


class Refused(UnbraidError):
    """The service answered with an error. `retry_after` is in seconds."""

    def __init__(self, code: str, detail: str, status: int, retry_after: float | None) -> None:
        super().__init__(code, detail)
        self.status, self.retry_after = status, retry_after


class Unreachable(UnbraidError):
    """No answer came, however often we asked."""


class JobFailed(UnbraidError):
    """The job failed or was cancelled."""

    def __init__(self, job: Job) -> None:
        error = job.error or {"code": "cancelled", "detail": f"Job {job.id} was cancelled."}
        super().__init__(error["code"], error["detail"])
        self.job, self.retryable = job, bool(error.get("retryable"))


class StillRunning(UnbraidError):
    """The wait is over and the job is not. It goes on: wait for `job` again, or cancel it."""

    def __init__(self, job: Job) -> None:
        super().__init__("still_running", f"Job {job.id} is still {job.status}.")
        self.job = job
