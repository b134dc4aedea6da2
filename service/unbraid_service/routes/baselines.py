"""Baselines, their histories and their pages."""

import asyncio
import logging
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.responses import HTMLResponse

from unbraid_core.report.monitoring import render_fleet
from unbraid_service import context, downloads, intake, monitoring, openapi, problems, schemas
from unbraid_service.monitoring import BaselineRef, Stretch
from unbraid_service.problems import Refusal
from unbraid_service.schemas import GivenTime

log = logging.getLogger("unbraid.api")
router = APIRouter(tags=["Monitoring"], responses=openapi.problems(422))

JSON = "application/json"
OF_ONE = openapi.problems(404, 413)
WITH_BODY = openapi.problems(400, 404, 408, 413, 415)


async def _ref(request: Request, name: Annotated[schemas.BaselineName, Path()]) -> BaselineRef:
    app, owner = context.of(request)
    return BaselineRef(app.settings.url, owner, name, app.jobs.disk_free())


async def _stretch(
    request: Request,
    first: Annotated[
        GivenTime | None, Query(alias="from", description="RFC 3339, included.")
    ] = None,
    last: Annotated[GivenTime | None, Query(alias="to", description="RFC 3339, included.")] = None,
) -> Stretch:
    # A misspelt bound would otherwise mean all of the history, also for DELETE.
    problems.refuse_other_filters(request, "from", "to", "format")
    if first and last and first > last:
        raise Refusal("invalid_request", "from is later than to. Put the earlier time first.")
    return first, last


Named = Annotated[BaselineRef, Depends(_ref)]
Between = Annotated[Stretch, Depends(_stretch)]


@router.get(
    "/baselines", response_model=schemas.Fleet, responses={200: {"content": {"text/html": {}}}}
)
async def list_baselines(
    request: Request, kind: Annotated[Literal["json", "html"] | None, Query(alias="format")] = None
) -> Response:
    """Each structure's state and the time of its last record. A browser gets a page."""
    app, owner = context.of(request)
    fleet = await asyncio.to_thread(app.baselines(owner).fleet)
    if kind == "html" or (kind is None and "text/html" in request.headers.get("accept", "")):
        answer = downloads.page(await asyncio.to_thread(render_fleet, fleet, datetime.now(UTC)))
    else:
        answer = Response(schemas.Fleet(baselines=fleet).model_dump_json(), media_type=JSON)
    answer.headers["Vary"] = "Accept"
    return answer


@router.put(
    "/baselines/{name}",
    response_model=schemas.Export,
    responses=WITH_BODY,
    openapi_extra=openapi.PUT_BASELINE,
)
async def put_baseline(request: Request, ref: Named) -> Response:
    """Keep the modes that recur in `jobs` as a healthy state, or import what `GET` gave.

    A baseline that exists keeps its history, its settings and the id of each mode that remains.
    """
    return await _changed(request, ref, monitoring.put)


@router.get("/baselines/{name}", response_model=schemas.Export, responses=OF_ONE)
async def read_baseline(request: Request, ref: Named, history: bool = False) -> Response:
    """The baseline and the structure's state. With `history=true`, all there is to export."""
    # A misspelt parameter would otherwise give a backup without the history.
    problems.refuse_other_filters(request, "history")
    if history:
        app, _ = context.of(request)
        return await downloads.written(app, JSON, {}, monitoring.write_export, ref)
    return await _head(ref)


async def _head(ref: BaselineRef) -> Response:
    return Response(await asyncio.to_thread(monitoring.head, ref), media_type=JSON)


@router.delete("/baselines/{name}", status_code=204, responses=OF_ONE)
async def delete_baseline(ref: Named) -> Response:
    """Forget the baseline and its history."""
    await asyncio.to_thread(ref.store.delete, ref.name)
    log.info("baseline deleted", extra={"baseline": ref.name, "owner": ref.owner})
    return Response(status_code=204)


@router.post(
    "/baselines/{name}/healthy",
    response_model=schemas.Export,
    responses=WITH_BODY,
    openapi_extra=openapi.HEALTHY,
)
async def adopt_healthy(request: Request, ref: Named) -> Response:
    """Add a stretch of the history to the healthy records, and clear its alarms."""
    return await _changed(request, ref, monitoring.adopt)


async def _changed(request: Request, ref: BaselineRef, change: Callable[..., None]) -> Response:
    app, _ = context.of(request)
    if not request.headers.get("content-type", "").lower().startswith(JSON):
        raise Refusal("unsupported_media_type", f"Send JSON, with Content-Type: {JSON}.")
    async with intake.received(request, app.spool) as body:
        await app.pool.run(change, ref, body.document)
    log.info("baseline saved", extra={"baseline": ref.name, "owner": ref.owner})
    return await _head(ref)


@router.get(
    "/baselines/{name}/history",
    response_model=schemas.History,
    responses={200: {"content": {"text/csv": {}}}, **OF_ONE},
)
async def read_history(
    request: Request,
    ref: Named,
    stretch: Between,
    kind: Annotated[Literal["json", "csv"], Query(alias="format")] = "json",
) -> Response:
    """The records compared so far, oldest first. CSV has a row for each mode of each."""
    app, _ = context.of(request)
    saved = f"attachment; filename*=UTF-8''{quote(ref.name, safe='')}-history.csv"
    form = ("text/csv", {"Content-Disposition": saved}) if kind == "csv" else (JSON, {})
    return await downloads.written(app, *form, monitoring.write_history, ref, stretch, kind)


@router.delete("/baselines/{name}/history", status_code=204, responses=OF_ONE)
async def delete_history(ref: Named, stretch: Between) -> Response:
    """Forget a stretch of the history. The baseline's healthy records stay as they are."""
    if stretch == (None, None):
        raise Refusal("invalid_request", "Say which stretch to forget, with from, to or both.")
    await asyncio.to_thread(ref.store.delete, ref.name, stretch)
    log.info("history deleted", extra={"baseline": ref.name, "owner": ref.owner})
    return Response(status_code=204)


@router.get("/baselines/{name}/report", response_class=HTMLResponse, responses=OF_ONE)
async def read_history_report(request: Request, ref: Named, stretch: Between) -> Response:
    """One self-contained page: each mode over time, with its band and alarms."""
    app, _ = context.of(request)
    return downloads.page(await app.pool.run(monitoring.report, ref, stretch))
