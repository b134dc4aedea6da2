"""The pages that hold no data, and their scripts and styles. They need no key.

Every address in them is relative, so that they also work behind a proxy's path prefix.
"""

from base64 import b64encode
from hashlib import sha256
from http import HTTPStatus
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from jinja2 import ChoiceLoader, PackageLoader

from unbraid_core.report.pages import templates as report_templates

router = APIRouter(include_in_schema=False)
templates = report_templates.overlay(
    loader=ChoiceLoader([PackageLoader(__package__), PackageLoader("unbraid_core.report")])
)

# Preact's hooks import Preact by its bare name.
IMPORT_MAP = '{"imports": {"preact": "./static/vendor/preact/preact.js"}}'
IMPORT_MAP_HASH = b64encode(sha256(IMPORT_MAP.encode()).digest()).decode()
# The console shows names from users' files, so only its own scripts run, and only from here.
POLICY = (
    f"default-src 'none'; script-src 'self' 'sha256-{IMPORT_MAP_HASH}'; "
    "style-src 'self' 'unsafe-inline'; img-src data:; media-src data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
IN_WORDS = {
    "not_found": "There is no page at this address.",
    "unauthorized": "This address needs a key.",
}


class _Static(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        """Browsers must ask each time, or after an upgrade they would mix old and new scripts."""
        response = super().file_response(*args, **kwargs)
        response.headers["Cache-Control"] = "no-cache"
        return response


def mount_static(app: FastAPI) -> None:
    app.mount("/static/swagger", _Static(packages=[("fastapi_offline", "static")]))
    app.mount("/static", _Static(packages=[(__package__, "static")]))


@router.get("/")
async def console() -> Response:
    return _page("console.html", import_map=IMPORT_MAP)


@router.get("/docs")
async def docs(request: Request) -> Response:
    # The address is a first guess: only the browser knows a proxy's prefix.
    return _page("docs.html", address=str(request.base_url))


def error(request: Request, status: HTTPStatus, code: str, detail: str) -> Response:
    """An error for a person who opened an address, with a way back to the console."""
    path, query = request.scope["raw_path"].decode("latin-1"), request.url.query
    return _page(
        "error.html",
        status,
        title=status.phrase,
        detail=IN_WORDS.get(code, detail),
        root="../" * (path.count("/") - 1) or "./",
        wanted=code == "unauthorized" and path[1:] + (query and f"?{query}"),
    )


def _page(name: str, status: int = 200, **values: Any) -> Response:
    html = templates.get_template(name).render(values)
    return HTMLResponse(html, status, {"Content-Security-Policy": POLICY})
