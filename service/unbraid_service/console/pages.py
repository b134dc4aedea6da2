"""The pages that hold no data, and their scripts and styles. They need no key.

Every address in them is relative, so that they also work behind a proxy's path prefix.
"""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from jinja2 import ChoiceLoader, PackageLoader

from unbraid_core.report.pages import templates as report_templates

router = APIRouter(include_in_schema=False)
templates = report_templates.overlay(
    loader=ChoiceLoader([PackageLoader(__package__), PackageLoader("unbraid_core.report")])
)

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; "
    "media-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'"
)


class Static(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        """Browsers must ask each time, or after an upgrade they would mix old and new scripts."""
        response = super().file_response(*args, **kwargs)
        response.headers["Cache-Control"] = "no-cache"
        return response


@router.get("/docs")
async def docs(request: Request) -> Response:
    # The address is a first guess: only the browser knows a proxy's prefix.
    return _page("docs.html", address=str(request.base_url))


def _page(name: str, **values: Any) -> Response:
    html = templates.get_template(name).render(values)
    return HTMLResponse(html, headers={"Content-Security-Policy": POLICY})
