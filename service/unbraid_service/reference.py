"""`GET /docs`: the OpenAPI document as one page, with no script and nothing from elsewhere."""

import json
from importlib.resources import files
from typing import Any

import jinja2
from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse
from markupsafe import Markup, escape

router = APIRouter()

POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


@router.get("/docs", include_in_schema=False)
def reference(request: Request) -> HTMLResponse:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"type": _type, "prose": _prose}
    template = files("unbraid_service").joinpath("reference.html").read_text("utf-8")
    page = environment.from_string(template).render(request.app.openapi())
    return HTMLResponse(page, headers={"Content-Security-Policy": POLICY})


def _type(schema: dict[str, Any]) -> Markup:
    """A JSON Schema in a few words, with links to the objects that it names."""
    if "$ref" in schema:
        return Markup('<a href="#{0}">{0}</a>').format(schema["$ref"].rpartition("/")[2])
    if "anyOf" in schema:
        return Markup(" | ").join(map(_type, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return escape(" | ".join(map(json.dumps, schema.get("enum") or [schema["const"]])))
    if "prefixItems" in schema:
        return Markup("[{}]").format(Markup(", ").join(map(_type, schema["prefixItems"])))
    if "items" in schema:
        return Markup("[{}, …]").format(_type(schema["items"]))
    bounds = [f"{sign} {schema[name]:g}" for name, sign in BOUNDS.items() if name in schema]
    return escape(" ".join([schema.get("format") or schema.get("type", ""), *bounds]))


def _prose(text: str) -> Markup:
    """Text between backticks becomes code."""
    return Markup().join(
        Markup("<code>{}</code>").format(part) if place % 2 else part
        for place, part in enumerate(str(text).split("`"))
    )
