"""What FastAPI cannot put in the OpenAPI document itself: streamed bodies, and our errors."""

import math
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from unbraid_service import forms, schemas
from unbraid_service.guard import PROBES
from unbraid_service.problems import MEDIA_TYPE, STATUS

REF = "#/components/schemas/{model}"
EXAMPLE = {
    "signals": [[round(math.sin(0.5 * n) + math.sin(f * n), 2) for n in range(48)] for f in (1, 2)],
    "sample_rate": 100,
    "model": {"sources": 3},
}


def _schema(model: type[BaseModel]) -> dict[str, Any]:
    return {"$ref": REF.format(model=model.__name__)}


def _definitions(*models: type[BaseModel]) -> dict[str, Any]:
    _, found = models_json_schema([(each, "validation") for each in models], ref_template=REF)
    return found["$defs"]


def _body(content: dict[str, Any], *models: type[BaseModel]) -> dict[str, Any]:
    """`document` moves the definitions to where the references point."""
    return {"requestBody": {"required": True, "content": content}, "$defs": _definitions(*models)}


def json_body(*models: type[BaseModel]) -> dict[str, Any]:
    """`openapi_extra` for a route that reads one of these models from the stream itself."""
    schema = {"anyOf": list(map(_schema, models))} if len(models) > 1 else _schema(models[0])
    return _body({"application/json": {"schema": schema}}, *models)


SEPARATE = _body(
    {
        "application/json": {"schema": _schema(schemas.JsonRequest), "example": EXAMPLE},
        "multipart/form-data": {"schema": _schema(schemas.FormRequest), "encoding": forms.ENCODING},
    },
    schemas.JsonRequest,
    schemas.FormRequest,
)


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """The `responses` entries for these errors, each with the codes that it can carry."""
    return {
        status: {
            "description": f"{HTTPStatus(status).phrase}: "
            + ", ".join(code for code in STATUS if STATUS[code] == status),
            "content": {MEDIA_TYPE: {"schema": _schema(schemas.Problem)}},
        }
        for status in statuses
    }


def document(app: FastAPI) -> dict[str, Any]:
    found = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    components = found["components"]
    components["schemas"] = _definitions(schemas.Problem) | components["schemas"]
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    for path, operations in found["paths"].items():
        for operation in operations.values():
            components["schemas"] = operation.pop("$defs", {}) | components["schemas"]
            statuses = (503,) if path in PROBES else (401, 403, 503)
            operation["responses"] |= {str(k): v for k, v in problems(*statuses).items()}
            if path not in PROBES:
                operation["security"] = [{"key": []}, {}]
    return found
