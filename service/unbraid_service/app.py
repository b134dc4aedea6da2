"""The FastAPI app: its routes, its guard and its errors."""

import functools

from fastapi import FastAPI

from unbraid_core.version import __version__
from unbraid_service import openapi, problems
from unbraid_service.console import pages, session, views
from unbraid_service.context import Context
from unbraid_service.guard import Guard
from unbraid_service.routes import baselines, jobs, operations, results, webhooks


def create_app(context: Context) -> FastAPI:
    app = FastAPI(
        title="Unbraid",
        version=__version__,
        description="Post mixed signals, and get their sources back with variances and modes.",
        lifespan=lambda _: context.running(),
        docs_url=None,  # FastAPI's own pages load from a CDN
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.context = context
    for module in (jobs, results, baselines, webhooks, operations, pages, session, views):
        app.include_router(module.router)
    pages.mount_static(app)
    app.add_middleware(Guard, context=context)
    problems.handle_errors(app)
    app.openapi = functools.cache(lambda: openapi.document(app))  # type: ignore[method-assign]
    return app
