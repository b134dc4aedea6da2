"""A form's text parts as the values of the request's fields, by what their schema says."""

import contextlib
from collections.abc import Iterable
from typing import Any

from pydantic_core import from_json

from unbraid_service.problems import Refusal
from unbraid_service.schemas import Fields

Schema = dict[str, Any]


def _by_type(schema: Schema) -> dict[str, Schema]:
    """What a schema allows, under each JSON type. Only objects are defined by reference."""
    return {each.get("type", "object"): each for each in schema.get("anyOf", [schema])}


_FIELDS = {name: _by_type(each) for name, each in Fields.model_json_schema()["properties"].items()}
# For OpenAPI: how each list and object is sent.
ENCODING = {
    name: {"contentType": "application/json"} if "object" in {*types, *items} else {"explode": True}
    for name, types in _FIELDS.items()
    for items in [_by_type(types.get("array", {}).get("items", {"type": "null"}))]
    if {"array", "object"} & types.keys()
}


def values(parts: Iterable[tuple[str, bytes]]) -> dict[str, Any]:
    """A list may come as a part for each item, or as JSON text in one part."""
    texts: dict[str, list[bytes]] = {}
    for name, text in parts:
        if text:  # a browser sends the boxes that were left empty too
            texts.setdefault(name, []).append(text)
    return {name: _field(name, own) for name, own in texts.items()}


def _field(name: str, texts: list[bytes]) -> Any:
    types, (first, *more) = _FIELDS.get(name, {}), texts
    if not more and (first == b"null" or ("array" in types and first.lstrip().startswith(b"["))):
        return json_value(first, f"The field {name[:40]}")
    if "array" in types and (more or "string" not in types):
        items = types["array"].get("items") or types["array"]["prefixItems"][0]
        return [_value(name, text, _by_type(items)) for text in texts]
    if more:
        raise Refusal("invalid_request", f"The form has {name[:40]!r} twice. Send it once.")
    return _value(name, first, types)


def _value(name: str, text: bytes, types: dict[str, Schema]) -> Any:
    """Text that is not of its type stays text, for the field's own validation to refuse."""
    if "object" in types:
        return json_value(text, f"The field {name}")
    with contextlib.suppress(ValueError):
        if "number" in types:
            return float(text)
        if "integer" in types:
            return int(text)
    return text.decode(errors="replace")


def json_value(text: bytes, what: str) -> Any:
    try:
        return from_json(text, allow_inf_nan=True)
    except ValueError as error:
        detail = (
            f"{what} is not valid JSON: {error}. Send complete JSON in UTF-8, with names and text "
            "in double quotes."
        )
        raise Refusal("malformed_request", detail) from None
