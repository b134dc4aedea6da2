"""Submit, watch, list, cancel and delete jobs."""

import contextlib
import logging
import re
from typing import Annotated

from fastapi import APIRouter, Header, Path, Query, Request, Response
from redis import RedisError

from unbraid_service import context, intake, openapi, parsing, problems, schemas, submitting
from unbraid_store.errors import JobNotFound
from unbraid_store.job import BaselineName, JobView, Status

log = logging.getLogger("unbraid.api")
router = APIRouter(tags=["Jobs"], responses=openapi.problems(422))

LONGEST_WAIT = 60
LARGE_BODY = 32 * 10**6
WAIT = re.compile(r'(?:^|,)\s*wait\s*=\s*"?(\d+(?:\.\d+)?)', re.IGNORECASE | re.ASCII)
PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via")
NOT_FOUND = openapi.problems(404)

JobId = Annotated[str, Path(alias="id", description="The job's id.")]
Prefer = Annotated[
    list[str] | None,
    Header(alias="Prefer", description="`wait=N`: answer when the job ends, within N ≤ 60 s."),
]
Key = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="A repeat with the same key gives the first job.",
    ),
]


@router.post(
    "/separate",
    status_code=202,
    response_model_exclude_unset=True,
    response_description="The job is stored, and will end once, with a result or a reason.",
    responses={
        200: {"model": JobView, "description": "The job ended within the wait."},
        **openapi.problems(400, 408, 413, 415, 429),
    },
    openapi_extra=openapi.SEPARATE,
)
async def separate(
    request: Request, response: Response, prefer: Prefer = None, key: Key = None
) -> JobView:
    """Split a record into its sources. Send JSON, or a form with the record as `file`."""
    app, owner = context.of(request)
    async with intake.received(request, app.spool) as body:
        large = body.disk_bytes > LARGE_BODY
        async with app.large_records if large else contextlib.nullcontext():
            # Not named, so that the record's memory is free during the wait.
            job = await submitting.submit(
                app, owner, await parsing.submission_from(body, app.pool), key
            )
    log.info("job accepted", extra={"job": job.id, "owner": owner})
    if seconds := _wait_seconds(prefer):
        # Whatever happens now, the caller must learn the id of the job that it has made.
        with contextlib.suppress(RedisError, JobNotFound):
            job = await app.waiter.wait(owner, job.id, seconds)
    response.status_code = 200 if seconds and job.ended else 202
    # A proxy may have cut a prefix off the path, and a relative address is right under any.
    proxied = any(name.startswith(PROXY_HEADERS) for name in request.headers)
    response.headers["Location"] = f"jobs/{job.id}" if proxied else f"/jobs/{job.id}"
    return job.view()


@router.get("/jobs/{id}", response_model_exclude_unset=True, responses=NOT_FOUND)
async def read_job(request: Request, job_id: JobId, prefer: Prefer = None) -> JobView:
    """The job. With `Prefer: wait=N`, as soon as it ends or after N seconds."""
    app, owner = context.of(request)
    if seconds := _wait_seconds(prefer):
        return (await app.waiter.wait(owner, job_id, seconds)).view()
    return (await app.jobs.get(owner, job_id)).view()


def _wait_seconds(preferences: list[str] | None) -> float:
    """RFC 7240: a preference that is not understood is ignored."""
    asked = WAIT.search(",".join(preferences or ()))
    return min(float(asked[1]), LONGEST_WAIT) if asked else 0


@router.get("/jobs", response_model_exclude_unset=True)
async def list_jobs(
    request: Request,
    status: Status | None = None,
    baseline: Annotated[BaselineName | None, Query()] = None,
    finished_after: Annotated[
        schemas.GivenTime | None,
        Query(description="RFC 3339. Also orders the list by when jobs ended."),
    ] = None,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
    cursor: Annotated[int | None, Query(ge=0, le=2**53, description="From `next`.")] = None,
) -> schemas.JobPage:
    """Your jobs, newest first. For more, repeat the request with `next` as `cursor`."""
    app, owner = context.of(request)
    problems.refuse_other_filters(
        request, "status", "baseline", "finished_after", "limit", "cursor"
    )
    jobs, cursor = await app.jobs.page(owner, limit, cursor, status, finished_after, baseline)
    following = None if cursor is None else str(cursor)
    return schemas.JobPage(jobs=[job.view() for job in jobs], next=following)


@router.post("/jobs/{id}/cancel", response_model_exclude_unset=True, responses=NOT_FOUND)
async def cancel_job(request: Request, job_id: JobId) -> JobView:
    """Stop the job and free its worker. A job that has ended stays as it is."""
    app, owner = context.of(request)
    job = await app.jobs.cancel(owner, job_id)
    log.info("job asked to stop", extra={"job": job.id, "owner": owner})
    return job.view()


@router.delete("/jobs/{id}", status_code=204, responses=NOT_FOUND)
async def delete_job(request: Request, job_id: JobId) -> None:
    """Stop the job, and forget it and its data."""
    app, owner = context.of(request)
    await app.jobs.delete(owner, job_id)
    log.info("job deleted", extra={"job": job_id, "owner": owner})
