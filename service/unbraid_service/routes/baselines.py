"""Baselines, their histories and their pages."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable, Coroutine
from datetime import UTC, datetime
from typing import Annotated, Any, Literal
from urllib.parse import quote

import orjson
from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel

from unbraid_core.monitoring.status import Standing
from unbraid_core.report.monitoring import render_fleet
from unbraid_service import baseline_schemas as schemas
from unbraid_service import context, downloads, intake, monitoring, openapi, parsing, problems
from unbraid_service.monitoring import BaselineRef, Document, Stretch, TableFile
from unbraid_service.problems import Refusal
from unbraid_service.schemas import BaselineName, GivenTime

log = logging.getLogger("unbraid.api")

JSON, CSV = "application/json", "text/csv"
OF_ONE = openapi.problems(404, 413)
WITH_BODY = openapi.problems(400, 404, 408, 413, 415)


class _BoundedRoute(APIRoute):
    """FastAPI would read a declared body of any size and type, and wait for it for ever."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def bounded(request: Request) -> Response:
            if not _has_type(request, JSON):
                raise Refusal("unsupported_media_type", f"Send JSON, with Content-Type: {JSON}.")
            async with intake.received(request, context.of(request)[0].spool) as body:
                if not isinstance(body.document, bytearray):
                    raise Refusal("too_large", "This route takes a short JSON object.")
                text = json.dumps(parsing.json_object(body.document)).encode()

            async def receive() -> dict[str, Any]:
                return {"type": "http.request", "body": text}

            return await handle(Request(request.scope, receive))

        return bounded if self.body_field else handle


router = APIRouter(tags=["Monitoring"], responses=openapi.problems(422), route_class=_BoundedRoute)


def _has_type(request: Request, *kinds: str) -> bool:
    return request.headers.get("content-type", "").lower().startswith(kinds)


async def _ref(request: Request, name: Annotated[BaselineName, Path()]) -> BaselineRef:
    app, owner = context.of(request)
    return BaselineRef(app.settings.url, owner, name, app.settings.disk_free())


async def _stretch(
    request: Request,
    first: Annotated[GivenTime | None, Query(alias="from", description=schemas.FROM)] = None,
    last: Annotated[schemas.Until | None, Query(alias="to", description=schemas.TO)] = None,
) -> Stretch:
    # A misspelt bound would otherwise mean all of the history, also for DELETE.
    problems.refuse_other_filters(request, "from", "to", "format")
    if first and last and first > last:
        raise Refusal("invalid_request", "from is later than to. Put the earlier time first.")
    return first, last


async def _large_body(
    request: Request,
    frequencies: Annotated[
        list[str] | None, Query(description="For a table: the column of each mode, in order.")
    ] = None,
    conditions: Annotated[
        list[str] | None, Query(description="For a table: the conditions' columns. Empty is none.")
    ] = None,
) -> AsyncIterator[Document | TableFile]:
    """Unparsed: it may hold years of records, so it is read in the pool."""
    problems.refuse_other_filters(request, "frequencies", "conditions")
    named = frequencies, conditions and [name for name in conditions if name]
    if _has_type(request, JSON, CSV, "multipart/form-data"):
        async with intake.received(request, context.of(request)[0].spool, CSV.encode()) as body:
            if body.document is not None:
                is_table = _has_type(request, CSV)
                yield TableFile("table.csv", body.document, *named) if is_table else body.document
                return
            if len(body.files) == 1 and not body.fields:
                yield TableFile(*body.files[0], *named)
                return
    detail = f"Send {JSON}, or a table: as {CSV}, or as a form that has only its `file`."
    raise Refusal("unsupported_media_type", detail)


def _json_or_table(*models: type[BaseModel]) -> dict[str, Any]:
    extra, file = openapi.json_body(*models), {"type": "string", "format": "binary"}
    form = {"type": "object", "properties": {"file": file}, "required": ["file"]}
    extra["requestBody"]["content"] |= {
        CSV: {"schema": file},
        "multipart/form-data": {"schema": form},
    }
    return extra


Large = Annotated[Document | TableFile, Depends(_large_body)]
Named = Annotated[BaselineRef, Depends(_ref)]
Between = Annotated[Stretch, Depends(_stretch)]


@router.get(
    "/baselines", response_model=schemas.Fleet, responses={200: {"content": {"text/html": {}}}}
)
async def list_baselines(
    request: Request, kind: Annotated[Literal["json", "html"] | None, Query(alias="format")] = None
) -> Response:
    """Each structure's state and the time of its last record. A browser gets the console."""
    if kind is None and problems.from_browser(request):
        return RedirectResponse("./#/fleet", 303, {"Vary": "Accept"})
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
    openapi_extra=_json_or_table(schemas.BaselineRequest, schemas.Export),
)
async def put_baseline(request: Request, ref: Named, body: Large) -> Response:
    """Learn a healthy state from `jobs` or `observations`, or import what `GET` gave.

    A baseline that exists keeps its history, its settings and the id of each mode that remains.
    """
    app, _ = context.of(request)
    await app.pool.run(monitoring.put, ref, body, app.settings.webhook_hosts)
    _log("baseline saved", ref)
    return await _head(ref)


@router.post(
    "/baselines/{name}/observations",
    response_model=schemas.History,
    responses=WITH_BODY,
    openapi_extra=_json_or_table(schemas.ObservationsRequest),
)
async def compare_observations(request: Request, ref: Named, body: Large) -> Response:
    """Compare frequencies that another tool found, and enter them in the history."""
    app, _ = context.of(request)
    return await downloads.written(app, JSON, {}, monitoring.observe, ref, body)


@router.get("/baselines/{name}", response_model=schemas.Export, responses=OF_ONE)
async def read_baseline(request: Request, ref: Named, history: bool = False) -> Response:
    """The baseline and the structure's state. With `history=true`, all there is to export."""
    # A misspelt parameter would otherwise give a backup without the history.
    problems.refuse_other_filters(request, "history")
    if history:
        app, _ = context.of(request)
        return await downloads.written(app, JSON, {}, monitoring.write_export, ref)
    return await _head(ref)


async def _head(ref: BaselineRef, **more: Any) -> Response:
    def text() -> bytes:
        return orjson.dumps(monitoring.head(ref) | more)

    return Response(await asyncio.to_thread(text), media_type=JSON)


def _log(event: str, ref: BaselineRef) -> None:
    log.info(event, extra={"baseline": ref.name, "owner": ref.owner})


@router.delete("/baselines/{name}", status_code=204, responses=OF_ONE)
async def delete_baseline(ref: Named) -> Response:
    """Forget the baseline and its history."""
    await asyncio.to_thread(ref.store.delete, ref.name)
    _log("baseline deleted", ref)
    return Response(status_code=204)


@router.post("/baselines/{name}/healthy", response_model=schemas.Adopted, responses=WITH_BODY)
async def adopt_healthy(request: Request, ref: Named, body: schemas.HealthyRequest) -> Response:
    """Add a stretch of the history to the healthy records, and say how each band changed."""
    app, _ = context.of(request)
    adoption = await app.pool.run(monitoring.adopt, ref, body)
    _log("history adopted", ref)
    return await _head(ref, **adoption.model_dump())


@router.post("/baselines/{name}/acknowledge", responses=WITH_BODY)
async def acknowledge_alarm(ref: Named, body: schemas.AcknowledgeRequest) -> Standing:
    """Mark the standing alarm as seen. The state and the bands stay as they are."""
    standing = await asyncio.to_thread(ref.store.acknowledge, ref.name, body.note)
    _log("alarm acknowledged", ref)
    return standing


@router.get(
    "/baselines/{name}/history",
    response_model=schemas.History,
    responses={200: {"content": {CSV: {}}}, **OF_ONE},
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
    form = (CSV, {"Content-Disposition": saved}) if kind == "csv" else (JSON, {})
    return await downloads.written(app, *form, monitoring.write_history, ref, stretch, kind)


@router.delete("/baselines/{name}/history", status_code=204, responses=OF_ONE)
async def delete_history(ref: Named, stretch: Between) -> Response:
    """Forget a stretch of the history. The baseline's healthy records stay as they are."""
    if stretch == (None, None):
        raise Refusal("invalid_request", "Say which stretch to forget, with from, to or both.")
    await asyncio.to_thread(ref.store.delete, ref.name, stretch)
    _log("history deleted", ref)
    return Response(status_code=204)


@router.get("/baselines/{name}/report", response_class=HTMLResponse, responses=OF_ONE)
async def read_history_report(request: Request, ref: Named, stretch: Between) -> Response:
    """One self-contained page: each mode over time, with its band and alarms."""
    app, _ = context.of(request)
    return downloads.page(await app.pool.run(monitoring.report, ref, stretch))
