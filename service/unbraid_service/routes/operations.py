"""What the service can do, and how it is doing."""

import asyncio

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from unbraid_core.types.catalogue import COMMON_OPTIONS, METHODS
from unbraid_core.types.spec import Spec
from unbraid_service import context, metrics, monitoring_metrics, schemas
from unbraid_service.problems import Refusal
from unbraid_store.errors import StoreFull, StoreUnavailable

router = APIRouter(tags=["Service"])

PROBE_SECONDS = 5


@router.get("/methods")
async def list_methods() -> schemas.Methods:
    """Each method: what it assumes and needs, and which fields of `model` it takes."""
    methods = [
        method.model_copy(update={"options": (*COMMON_OPTIONS, *method.options)})
        for method in METHODS.values()
    ]
    return schemas.Methods(methods=methods, options=Spec.model_json_schema())


@router.get("/healthz", response_model=schemas.Health)
async def alive() -> Response:
    """The API is alive. Needs no key."""
    return Response(b'{"status":"ok"}', media_type="application/json")


@router.get("/readyz")
async def ready(request: Request) -> schemas.Health:
    """Redis answers and has room, and a warm worker is there. Needs no key."""
    app, _ = context.of(request)
    try:
        figures = (await asyncio.wait_for(app.jobs.stats(), PROBE_SECONDS)).figures
    except TimeoutError:
        raise StoreUnavailable(f"Redis did not answer within {PROBE_SECONDS} s.") from None
    if figures["full"]:
        raise StoreFull(
            "The store's memory or disk is full, so new records are refused. Jobs can still be "
            "read and deleted."
        )
    if not (workers := figures["workers"]):
        raise Refusal(
            "no_worker",
            "No worker is ready, so jobs are accepted and wait. One may be starting; "
            "if not, run `unbraid worker`.",
        )
    return schemas.Health(status="ready", workers=int(workers))


@router.get("/metrics", response_class=PlainTextResponse)
async def read_metrics(request: Request) -> Response:
    """Prometheus metrics of the whole store, and the state of each of your own baselines."""
    app, owner = context.of(request)
    await app.refusals.save()
    text = metrics.exposition(await app.jobs.stats(), app.settings.redis_dir)
    text += await asyncio.to_thread(monitoring_metrics.exposition, app, owner)
    return Response(text, media_type=CONTENT_TYPE_LATEST)
