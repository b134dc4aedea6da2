"""A request's body to an `Order`. Whatever could be slow or could crash runs aside."""

import asyncio
import codecs
import re
import tempfile
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from pydantic_core import from_json

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats import read_array, read_files
from unbraid_service.intake import SMALL_TEXT, Body
from unbraid_service.pool import Pool
from unbraid_service.problems import Refusal, invalid
from unbraid_service.schemas import Fields, Row
from unbraid_store.job import Order

# In a form, these are JSON text, like their examples. So is `labels`, unless it names a column.
JSON_FIELDS = {
    "model": '{"sources": 3}',
    "channels": '["roof", "floor 3"]',
    "columns": '["roof", 2]',
    "window": "[60, 660]",
    "conditions": '{"temperature": 4.5}',
    "metadata": '{"bridge": 12}',
    "time_axis": "0",
}
PLAIN_NPY = re.compile(rb"\x93NUMPY\x01\x00..\{'descr': '[<>|][fiu]\d',", re.DOTALL)

Model = TypeVar("Model", bound=BaseModel)

_ROW: TypeAdapter[Any] = TypeAdapter(Row)
_ROWS: TypeAdapter[Any] = TypeAdapter(Annotated[list[Row], Field(fail_fast=True)])


async def order_from(body: Body, pool: Pool) -> Order:
    short = not any(isinstance(text, Path) for text in (body.document, *body.fields.values()))
    if not short or len(body.files) > 1 or not all(_is_plain_npy(p) for _, p in body.files):
        return await pool.run(parse, body)
    # A plain .npy is a header and the numbers themselves: it can neither swell nor crash us.
    if body.disk_bytes > SMALL_TEXT:
        return await asyncio.to_thread(parse, body)
    return parse(body)


def warm_up(folder: Path) -> None:
    """Load the code that the first upload would otherwise wait for."""
    with tempfile.NamedTemporaryFile(dir=folder) as file:
        np.save(file, np.random.default_rng(0).random((64, 2)))
        file.flush()
        parse(Body(files=[("record.npy", Path(file.name))]))


def _is_plain_npy(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(PLAIN_NPY.match(file.read(64)))


def parse(body: Body) -> Order:
    if body.document is not None:
        given = _json(_bytes(body.document), "The body")
        if not isinstance(given, dict) or "signals" not in given:
            detail = 'The record is missing. Send an object such as {"signals": [[…], […]]}.'
            raise Refusal("invalid_request", detail)
        signals = given.pop("signals")
        fields = _fields(given)
        record = read_array(_numbers(signals), fields)
    else:
        if not body.files:
            detail = "The record is missing. Send it as the form's `file` (curl -F file=@a.csv)."
            raise Refusal("invalid_request", detail)
        texts = {name: _bytes(text) for name, text in body.fields.items()}
        # A browser sends the boxes that were left empty too.
        fields = _fields({name: _value(name, text) for name, text in texts.items() if text})
        record = read_files(body.files, fields)
    title = ", ".join(name for name, _ in body.files)[:200]
    return Order(
        record,
        fields.model,
        fields.keep,
        fields.deadline,
        fields.metadata,
        title,
        baseline=fields.baseline,
    )


def json_object(text: bytearray | Path) -> dict[str, Any]:
    if not isinstance(given := _json(_bytes(text), "The body"), dict):
        raise Refusal("invalid_request", "The body must be a JSON object. /docs lists its fields.")
    return given


def _bytes(text: bytearray | Path) -> bytes:
    content = text.read_bytes() if isinstance(text, Path) else bytes(text)
    return content.removeprefix(codecs.BOM_UTF8)


def _json(text: bytes, what: str, example: str | None = None) -> Any:
    try:
        return from_json(text, allow_inf_nan=True)
    except ValueError as error:
        wanted = f"JSON such as {example}" if example else "complete JSON"
        detail = f"{what} is not valid JSON: {error}. Send {wanted}, in UTF-8."
        raise Refusal("malformed_request", detail) from None


def _value(name: str, text: bytes) -> Any:
    if name in JSON_FIELDS or text == b"null" or (name == "labels" and text.startswith(b"[")):
        return _json(text, f"The field {name[:40]}", JSON_FIELDS.get(name))
    return text.decode(errors="replace")


def _fields(given: dict[str, Any]) -> Fields:
    # Clients write null for what they leave out.
    given = {k: v for k, v in given.items() if v is not None or k not in Fields.model_fields}
    return validated(Fields, given)


def validated(model: type[Model], given: dict[str, Any]) -> Model:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise invalid(error.errors(include_input=False, include_url=False)) from None


def _numbers(signals: Any) -> Any:
    """Checked before numpy sees them, which would make every cell as wide as the longest text."""
    nested = isinstance(signals, list) and bool(signals) and isinstance(signals[0], list)
    try:
        return (_ROWS if nested else _ROW).validate_python(signals, strict=True)
    except ValidationError as error:
        place = "".join(f"[{index}]" for index in error.errors(include_input=False)[0]["loc"])
        raise InvalidRecord(
            f"signals{place} is not what belongs there. Send a list of numbers for one channel, "
            "or a list of such lists: two axes at most, no text, and null for a missing sample."
        ) from None
