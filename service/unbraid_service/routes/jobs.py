"""Submit, watch, list, cancel and delete jobs."""

import asyncio
import contextlib
import dataclasses
import logging
import re
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Query, Request, Response
from fastapi.routing import APIRoute
from redis import RedisError

from unbraid_core import checks
from unbraid_core.errors import InvalidSpec
from unbraid_core.monitoring import validation as modal_checks
from unbraid_core.monitoring.baseline import InvalidBaseline
from unbraid_service import context, intake, openapi, parsing, problems, schemas
from unbraid_service.context import Context
from unbraid_service.problems import Refusal
from unbraid_store import results
from unbraid_store.errors import BaselineNotFound, JobNotFound
from unbraid_store.job import Job, Order, Status
from unbraid_store.jobs import INLINE_BYTES, Once

log = logging.getLogger("unbraid.api")
router = APIRouter(tags=["Jobs"])

JSON = "application/json"
LONGEST_WAIT = 60
LONGEST_KEY = 255
LARGE_BODY = 32 * 10**6
WAIT = re.compile(r'(?:^|,)\s*wait\s*=\s*"?(\d+(?:\.\d+)?)', re.IGNORECASE | re.ASCII)


class _Bare(APIRoute):
    """Calls its function with the request alone: FastAPI's own work would add a third to a read."""

    def get_route_handler(self) -> Any:
        return self.endpoint


busy = APIRouter(tags=["Jobs"], route_class=_Bare)


@busy.get(
    "/jobs/{id}",
    response_model=schemas.Job,
    responses=openapi.problems(404),
    openapi_extra={"parameters": [openapi.JOB_ID, openapi.PREFER]},
)
async def read_job(request: Request) -> Response:
    """The job. With `Prefer: wait=N`, as soon as it ends or after N seconds."""
    app, owner = context.of(request)
    job_id = request.path_params["id"]
    if seconds := _patience(request):
        job = await app.endings.wait(owner, job_id, seconds)
    else:
        job = await app.jobs.get(owner, job_id)
    return Response(job.to_json(), media_type=JSON)


@busy.post(
    "/separate",
    status_code=202,
    response_model=schemas.Job,
    response_description="The job is stored, and will end once, with a result or a reason.",
    responses={
        200: {"model": schemas.Job, "description": "The job ended within the wait."},
        **openapi.problems(400, 408, 413, 415, 422, 429),
    },
    openapi_extra=openapi.SEPARATE,
)
async def separate(request: Request) -> Response:
    """Split a record into its sources. Send JSON, or a form with the record as `file`."""
    app, owner = context.of(request)
    key = request.headers.get("idempotency-key")
    if key is not None and not 0 < len(key) <= LONGEST_KEY:
        raise Refusal("invalid_request", f"Give Idempotency-Key 1 to {LONGEST_KEY} characters.")
    async with intake.received(request, app.spool) as body:
        large = body.disk_bytes > LARGE_BODY
        async with app.large_records if large else contextlib.nullcontext():
            job = await _submit(app, owner, await parsing.order_from(body, app.pool), key)
    log.info("job accepted", extra={"job": job.id, "owner": owner})
    if seconds := _patience(request):
        # Whatever happens now, the caller must learn the id of the job that it has made.
        with contextlib.suppress(RedisError, JobNotFound):
            job = await app.endings.wait(owner, job.id, seconds)
    status = 200 if seconds and job.ended else 202
    return Response(job.to_json(), status, {"Location": f"/jobs/{job.id}"}, JSON)


async def _submit(app: Context, owner: str, order: Order, key: str | None) -> Job:
    async def aside_if_large(function: Any, *args: Any) -> Any:
        large = order.record.signals.nbytes > INLINE_BYTES
        return await asyncio.to_thread(function, *args) if large else function(*args)

    once = None if key is None else Once(key, await aside_if_large(order.digest))
    # A repeat must find its job even if the model's own job, or the baseline, has gone since.
    depends = order.spec.from_job is not None or order.baseline is not None
    if depends and once and (first := await app.jobs.first_with(owner, once)):
        return first
    if order.baseline is not None:
        await _check_baseline(app, owner, order, order.baseline)
    if order.spec.from_job is not None:
        order = await _with_model(app, owner, order, order.spec.from_job)
    await aside_if_large(checks.check, order.record, order.spec, order.keep, order.model)
    return await app.jobs.submit(owner, order, once)


async def _check_baseline(app: Context, owner: str, order: Order, name: str) -> None:
    try:
        outline = await asyncio.to_thread(app.baselines(owner).outline, name)
    except BaselineNotFound as error:
        raise InvalidBaseline(f"baseline: {error}") from None
    modal_checks.check(order.record, order.spec, outline)


async def _with_model(app: Context, owner: str, order: Order, job_id: str) -> Order:
    try:
        source = await app.jobs.get(owner, job_id)
        if source.status != "succeeded":
            raise InvalidSpec(
                f"model.from_job: that job's status is {source.status}, so it has no model. "
                "Name a job that has succeeded."
            )
        model = await asyncio.to_thread(results.model, app.settings.url, source)
    except JobNotFound as error:
        raise InvalidSpec(f"model.from_job: {error}") from None
    return dataclasses.replace(order, model=model)


def _patience(request: Request) -> float:
    """RFC 7240: a preference that is not understood is ignored."""
    asked = WAIT.search(",".join(request.headers.getlist("prefer")))
    return min(float(asked[1]), LONGEST_WAIT) if asked else 0


@router.get("/jobs", response_model=schemas.JobPage, responses=openapi.problems(422))
async def list_jobs(
    request: Request,
    status: Status | None = None,
    baseline: Annotated[schemas.BaselineName | None, Query()] = None,
    finished_after: Annotated[
        schemas.GivenTime | None,
        Query(description="RFC 3339. Also orders the list by when jobs ended."),
    ] = None,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
    cursor: Annotated[int | None, Query(ge=0, le=2**53, description="From `next`.")] = None,
) -> Response:
    """Your jobs, newest first. For more, repeat the request with `next` as `cursor`."""
    app, owner = context.of(request)
    problems.refuse_other_filters(
        request, "status", "baseline", "finished_after", "limit", "cursor"
    )
    jobs, cursor = await app.jobs.page(owner, limit, cursor, status, finished_after, baseline)
    page = {
        "jobs": [orjson.Fragment(job.to_json()) for job in jobs],
        "next": cursor and str(cursor),
    }
    return Response(orjson.dumps(page), media_type=JSON)


@router.post(
    "/jobs/{id}/cancel",
    response_model=schemas.Job,
    responses=openapi.problems(404),
    openapi_extra={"parameters": [openapi.JOB_ID]},
)
async def cancel_job(request: Request) -> Response:
    """Stop the job and free its worker. A job that has ended stays as it is."""
    app, owner = context.of(request)
    job = await app.jobs.cancel(owner, request.path_params["id"])
    log.info("job asked to stop", extra={"job": job.id, "owner": owner})
    return Response(job.to_json(), media_type=JSON)


@router.delete(
    "/jobs/{id}",
    status_code=204,
    responses=openapi.problems(404),
    openapi_extra={"parameters": [openapi.JOB_ID]},
)
async def delete_job(request: Request) -> Response:
    """Stop the job, and forget it and its data."""
    app, owner = context.of(request)
    await app.jobs.delete(owner, request.path_params["id"])
    log.info("job deleted", extra={"job": request.path_params["id"], "owner": owner})
    return Response(status_code=204)
