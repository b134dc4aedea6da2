"""The calls of the service."""

import io
import math
import time
import uuid
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Literal, Self, Unpack
from urllib.parse import quote

import httpx
import numpy as np

from unbraid_client.answers import Job, Result, Status
from unbraid_client.baselines import Baselines
from unbraid_client.connection import Connection
from unbraid_client.errors import JobFailed, StillRunning
from unbraid_client.request import Options, Record, as_text, form

# Seconds that the service holds one request: less than a proxy usually allows.
HOLD = 25

Format = Literal["json", "npz", "csv", "wav", "modes-csv", "uff"]


class Client:
    """Safe to share between threads. A `job` argument is a `Job` or its id.

    A call that meets a busy or absent service is retried for `retry_for` seconds.
    `request_timeout` is how long the service may stay silent within one request.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        key: str | None = None,
        *,
        retry_for: float = 120,
        request_timeout: float = 300,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        if not url.lower().startswith(("http://", "https://")):
            raise ValueError("Start the url with http:// or https://.")
        http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {key.strip()}"} if key else None,
            timeout=httpx.Timeout(request_timeout, connect=min(10, request_timeout)),
            transport=transport,
        )
        self._connection = Connection(http, retry_for)
        self.baselines = Baselines(self._connection)
        self._hold = max(1, min(HOLD, int(request_timeout / 2)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.http.close()

    def separate(
        self,
        record: Record,
        *,
        timeout: float | None = None,
        progress: Callable[[Job], object] | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[Options],
    ) -> Result:
        """Submit, wait and fetch the result."""
        job = self.submit(record, idempotency_key=idempotency_key, **options)
        return self.result(self.wait(job, timeout=timeout, progress=progress))

    def submit(
        self, record: Record, *, idempotency_key: str | None = None, **options: Unpack[Options]
    ) -> Job:
        """Queue an array, a file, or several files that are the channels of one record.

        With `setups=True`, `record` is a list of set-ups: files, data frames or arrays.
        Retries make one job. Give your own `idempotency_key` to have that across restarts too.
        """
        # As bytes, since httpx takes only ASCII text and a key is often a file's name.
        headers = {"Idempotency-Key": (idempotency_key or uuid.uuid4().hex).encode()}
        with form(record, options) as (fields, files):
            answer = self._connection.request(
                "POST", "/separate", data=fields, files=files, headers=headers
            )
        return Job.parse(answer.json())

    def job(self, job: Job | str) -> Job:
        """The job as it is now."""
        return self._read(job, hold=0)

    def wait(
        self,
        job: Job | str,
        *,
        timeout: float | None = None,
        progress: Callable[[Job], object] | None = None,
    ) -> Job:
        """The job once it has ended, however it did. `progress` sees it about once a second."""
        end = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            hold = min(end - time.monotonic(), 1 if progress else self._hold)
            job = self._read(job, max(0, math.ceil(hold)))
            if progress:
                progress(job)
            if job.ended:
                return job
            if time.monotonic() >= end:
                raise StillRunning(job)

    def result(self, job: Job | str, *, arrays: bool = True) -> Result:
        """With `arrays=False`, without means and variances, which expire before the rest."""
        if isinstance(job, str) or not job.ended:
            job = self.job(job)
        if not job.ended:
            raise StillRunning(job)
        if job.status != "succeeded" or job.summary is None:
            raise JobFailed(job)
        if not arrays or job.keep == "summary" or job.every or job.setups:
            return Result.of_job(job.id, job.summary, {})
        with np.load(io.BytesIO(self.download(job, "npz")), allow_pickle=False) as npz:
            return Result.of_job(job.id, job.summary, npz)

    def download(self, job: Job | str, format: Format) -> bytes:
        """The result as a file's content."""
        path = f"{_path(job)}/result"
        return self._connection.request("GET", path, params={"format": format}).content

    def report(self, job: Job | str) -> str:
        """The report, one self-contained HTML page."""
        return self._connection.request("GET", f"{_path(job)}/report").text

    def cancel(self, job: Job | str) -> Job:
        return Job.parse(self._connection.request("POST", f"{_path(job)}/cancel").json())

    def delete(self, job: Job | str) -> None:
        """Stop the job, and forget it and its data."""
        self._connection.request("DELETE", _path(job))

    def jobs(
        self,
        *,
        status: Status | None = None,
        baseline: str | None = None,
        finished_after: datetime | str | None = None,
    ) -> Iterator[Job]:
        """The key owner's jobs, newest first. Pages are fetched as they are needed."""
        filters = {"status": status, "baseline": baseline, "finished_after": finished_after}
        params = {name: as_text(value) for name, value in filters.items() if value is not None}
        while True:
            page = self._connection.request("GET", "/jobs", params=params).json()
            yield from map(Job.parse, page["jobs"])
            if page["next"] is None:
                return
            params["cursor"] = page["next"]

    def _read(self, job: Job | str, hold: int) -> Job:
        headers = {"Prefer": f"wait={hold}"} if hold else None
        return Job.parse(self._connection.request("GET", _path(job), headers=headers).json())


def _path(job: Job | str) -> str:
    return f"/jobs/{quote(job if isinstance(job, str) else job.id, safe='')}"
