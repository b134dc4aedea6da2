"""A job's result in each format, and its report."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse

from unbraid_service import context, downloads, exports, openapi, schemas
from unbraid_service.context import Context
from unbraid_service.routes.jobs import JobId
from unbraid_store.errors import NoResult
from unbraid_store.job import Job

router = APIRouter(tags=["Results"], responses=openapi.problems(404, 409, 422))

Format = Literal["json", "npz", "csv", "wav", "modes-csv", "uff"]
# Each format's media type, and how its file's name ends.
FORMATS = {
    "json": ("application/json", ".json"),
    "npz": ("application/octet-stream", ".npz"),
    "csv": ("text/csv", ".csv"),
    "wav": ("audio/wav", ".wav"),
    "modes-csv": ("text/csv", "-modes.csv"),
    "uff": ("text/plain", ".uff"),
}
# Results with more means than this are written by the pool, to a file.
SMALL_RESULT = 200_000


@router.get(
    "/jobs/{id}/result",
    response_model=schemas.Result,
    responses={
        200: {"content": {media_type: {} for media_type, _ in FORMATS.values()}},
        **openapi.problems(410, 413),
    },
)
async def read_result(
    request: Request, job_id: JobId, kind: Annotated[Format, Query(alias="format")] = "json"
) -> Response:
    """The result with its means and variances, or with `modes-csv` and `uff` its modes alone."""
    app, job = await _succeeded(request, job_id)
    media_type, ending = FORMATS[kind]
    headers = {}
    if kind != "json":
        headers["Content-Disposition"] = f'attachment; filename="{job.id}{ending}"'
    summary = job.summary
    means = len(summary.sources) * summary.diagnostics.samples
    if kind in exports.OF_SUMMARY or means <= SMALL_RESULT:
        content = await asyncio.to_thread(exports.result, app.settings.url, job, kind)
        return Response(content, 200, headers, media_type)
    return await downloads.written(
        app, media_type, headers, exports.write_result, app.settings.url, job, kind
    )


@router.get("/jobs/{id}/report", response_class=HTMLResponse)
async def read_report(request: Request, job_id: JobId) -> Response:
    """One self-contained page. It lasts as long as the job, also after the arrays have gone."""
    app, job = await _succeeded(request, job_id)
    return downloads.page(await app.pool.run(exports.report, app.settings.url, job))


async def _succeeded(request: Request, job_id: str) -> tuple[Context, Job]:
    app, owner = context.of(request)
    job = await app.jobs.get(owner, job_id)
    if job.status != "succeeded":
        fix = "Submit it again" if job.ended else "Wait for it with Prefer: wait=60"
        raise NoResult(f"The job's status is {job.status}, so it has no result. {fix}.")
    return app, job
