"""What the console needs beyond the API: the pages with their charts' data, and a file's columns.

These routes change with the console's scripts, so they are not in the OpenAPI document.
"""

import asyncio
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from fastapi import APIRouter, Request, Response

from unbraid_core.errors import UnbraidError
from unbraid_core.formats import build_record, open_files, read_setups
from unbraid_core.formats.contents import Column
from unbraid_core.report.monitoring import render_fleet, render_history
from unbraid_service import context, downloads, exports, intake, monitoring, parsing
from unbraid_service.routes.baselines import Between, Named
from unbraid_store.errors import NoResult

router = APIRouter(prefix="/console", include_in_schema=False)


@router.get("/jobs/{job_id}")
async def job_page(request: Request, job_id: str) -> Response:
    app, owner = context.of(request)
    job = await app.jobs.get(owner, job_id)
    if job.status != "succeeded":
        raise NoResult(f"The job's status is {job.status}, so it has no report.")
    return downloads.page(await app.pool.run(exports.report, app.settings.url, job, True))


@router.get("/fleet")
async def fleet_page(request: Request) -> Response:
    app, owner = context.of(request)
    fleet = await asyncio.to_thread(app.baselines(owner).fleet)
    now = datetime.now(UTC)
    return downloads.page(await asyncio.to_thread(render_fleet, fleet, now, interactive=True))


@router.get("/structures/{name}")
async def structure_page(request: Request, named: Named, stretch: Between) -> Response:
    app, _ = context.of(request)
    return downloads.page(await app.pool.run(_structure_page, named, stretch))


def _structure_page(named: monitoring.BaselineRef, stretch: monitoring.Stretch) -> str:
    standing, baseline = named.store.standing(named.name), named.store.baseline(named.name)
    return render_history(standing, baseline, monitoring.entries(named, stretch), interactive=True)


@router.post("/preview")
async def preview(request: Request) -> dict[str, Any]:
    """How the files of a form like that of /separate would be read. No job is made."""
    app, _ = context.of(request)
    async with intake.received(request, app.spool) as body:
        return await app.pool.run(_preview, body)


def _preview(body: intake.Body) -> dict[str, Any]:
    """A record that cannot be built still has columns, which may be how to mend it."""
    options = parsing.form_fields(body)
    if options.setups:  # each has columns of its own, so there is no one list
        rated = all(record.sample_rate for record in read_setups(body.files, options))
        return {"has_rate": rated, "columns": []}
    files = open_files(body.files, options)
    try:
        read: dict[str, Any] = {"has_rate": bool(build_record(files, options).sample_rate)}
    except UnbraidError as error:
        read = {"problem": str(error)}
    columns = {each["key"]: each for contents in files for each in _choices(contents.columns)}
    return read | {"columns": list(columns.values())}


def _choices(columns: list[Column]) -> list[dict[str, Any]]:
    """`key` names a column in a request: its name or, where that does not tell, its index."""
    uses = Counter(column.name for column in columns)
    return [
        {
            "key": column.name if column.name and uses[column.name] == 1 else index,
            "name": column.name or f"column {index}",
            "usual": column.role == "sensor",
        }
        for index, column in enumerate(columns)
        if column.role in ("sensor", "ramp", None)
    ]
