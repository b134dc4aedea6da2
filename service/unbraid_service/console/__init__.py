"""What a browser gets: the console at `/` and Swagger UI at `/docs`."""

from fastapi import FastAPI

from unbraid_service.console import pages


def mount(app: FastAPI) -> None:
    app.include_router(pages.router)
    app.mount("/static/swagger", pages.Static(packages=[("fastapi_offline", "static")]))
    app.mount("/static", pages.Static(packages=[(__name__, "static")]))
