"""The OpenAPI document, for the parts that routes read by hand."""

import math
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic.json_schema import models_json_schema

from unbraid_service import schemas
from unbraid_service.guard import PROBES
from unbraid_service.problems import MEDIA_TYPE, STATUS

REF = "#/components/schemas/{model}"
EXAMPLE = {
    "signals": [[round(math.sin(0.5 * n) + math.sin(f * n), 2) for n in range(48)] for f in (1, 2)],
    "sample_rate": 100,
    "model": {"sources": 3},
}


def _parameter(name: str, place: str, description: str) -> dict[str, Any]:
    facts = {"required": place == "path", "schema": {"type": "string"}}
    return {"name": name, "in": place, "description": description, **facts}


def _schema(model: str) -> dict[str, Any]:
    return {"schema": {"$ref": REF.format(model=model)}}


JOB_ID = _parameter("id", "path", "The job's id.")
PREFER = _parameter("Prefer", "header", "`wait=N`: answer when the job ends, within N ≤ 60 s.")
SEPARATE = {
    "parameters": [
        PREFER,
        _parameter("Idempotency-Key", "header", "A repeat with the same key gives the first job."),
    ],
    "requestBody": {
        "required": True,
        "content": {
            "application/json": _schema("JsonRequest") | {"example": EXAMPLE},
            "multipart/form-data": _schema("FormRequest"),
        },
    },
}


def _json_body(schema: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {"application/json": schema}}}


PUT_BASELINE = _json_body(
    {"schema": {"anyOf": [_schema(model)["schema"] for model in ("BaselineRequest", "Export")]}}
)
HEALTHY = _json_body(_schema("HealthyRequest"))


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """The `responses` entries for these errors, each with the codes that it can carry."""
    return {
        status: {
            "description": f"{HTTPStatus(status).phrase}: "
            + ", ".join(code for code in STATUS if STATUS[code] == status),
            "content": {MEDIA_TYPE: _schema("Problem")},
        }
        for status in statuses
    }


def document(app: FastAPI) -> dict[str, Any]:
    found = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    by_hand = (
        schemas.JsonRequest,
        schemas.FormRequest,
        schemas.BaselineRequest,
        schemas.HealthyRequest,
        schemas.Problem,
    )
    _, extra = models_json_schema([(model, "validation") for model in by_hand], ref_template=REF)
    components = found["components"]
    components["schemas"] = extra["$defs"] | components["schemas"]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    # Routes are matched busiest first. A reader wants to begin where a job does.
    found["paths"] = {"/separate": None} | found["paths"]
    for path, operations in found["paths"].items():
        for operation in operations.values():
            statuses = (503,) if path in PROBES else (401, 403, 503)
            operation["responses"] |= {str(k): v for k, v in problems(*statuses).items()}
            if path not in PROBES:
                operation["security"] = [{"key": []}, {}]
    return found
