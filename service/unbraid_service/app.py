"""The FastAPI app, and the chores that run beside it."""

import asyncio
import contextlib
import functools
import logging
from collections.abc import AsyncIterator

from fastapi import FastAPI
from redis import RedisError

from unbraid_core.version import __version__
from unbraid_service import console, openapi, page, problems
from unbraid_service.context import Context
from unbraid_service.guard import Guard
from unbraid_service.routes import baselines, jobs, operations, results
from unbraid_store.jobs import Jobs

log = logging.getLogger("unbraid.api")


def create_app(context: Context) -> FastAPI:
    app = FastAPI(
        title="Unbraid",
        version=__version__,
        description="Post mixed signals, and get their sources back with variances and modes.",
        lifespan=_lifespan,
        docs_url=None,  # FastAPI's own pages load from a CDN
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.context = context
    app.include_router(jobs.busy)
    for module in (jobs, results, baselines, operations, page):
        app.include_router(module.router)
    console.mount(app)
    app.add_middleware(Guard, settings=context.settings)
    problems.handle_errors(app)
    app.openapi = functools.cache(lambda: openapi.document(app))  # type: ignore[method-assign]
    return app


@contextlib.asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    context: Context = app.state.context
    chores = list(map(asyncio.create_task, (context.endings.listen(), _reap(context.jobs))))
    yield
    for chore in chores:
        chore.cancel()
    context.pool.close()
    await context.jobs.close()


async def _reap(store: Jobs) -> None:
    """Every API process does this. The script makes it safe in parallel."""
    while True:
        try:
            for job_id in await store.reap():
                log.warning("job lost its worker", extra={"job": job_id})
        except RedisError as error:
            log.debug("the reaper cannot reach Redis: %s", error)
        except Exception:
            log.exception("the reaper met an error")
        await asyncio.sleep(min(0.5, store.settings.lease_seconds / 10))
