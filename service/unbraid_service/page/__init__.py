"""`GET /`: a page to drop a file on. It holds no data, and calls the API like any client."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from unbraid_core.report.pages import templates
from unbraid_core.types.catalogue import METHODS

router = APIRouter()


@router.get("/", include_in_schema=False)
async def page() -> HTMLResponse:
    html, policy = _built()
    return HTMLResponse(html, headers={"Content-Security-Policy": policy})


@cache
def _built() -> tuple[str, str]:
    """The page, and a policy under which only its own script runs and nothing is fetched."""
    template, style, script = (
        files(__name__).joinpath(f"page.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    html = templates.from_string(template).render(
        title="What is in this record?", style=style, script=script, methods=METHODS.values()
    )
    digest = b64encode(sha256(script.encode()).digest()).decode()
    return html, (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; "
        "img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    )
