"""A request's body to a `Submission`. Whatever could be slow or could crash runs aside."""

import asyncio
import codecs
import re
import tempfile
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats import read_array, read_files, read_setups
from unbraid_core.types.record import Record
from unbraid_service import forms
from unbraid_service.intake import SMALL_TEXT, Body
from unbraid_service.pool import Pool
from unbraid_service.problems import Refusal, invalid
from unbraid_service.schemas import Fields, Row
from unbraid_store.job import JobOptions, Submission

PLAIN_NPY = re.compile(rb"\x93NUMPY\x01\x00..\{'descr': '[<>|][fiu]\d',", re.DOTALL)

Model = TypeVar("Model", bound=BaseModel)

_ROW: TypeAdapter[Any] = TypeAdapter(Row)
_ROWS: TypeAdapter[Any] = TypeAdapter(Annotated[list[Row], Field(fail_fast=True)])


async def submission_from(body: Body, pool: Pool) -> Submission:
    texts = [body.document, *(text for _, text in body.fields)]
    short = not any(isinstance(text, Path) for text in texts)
    alone = len(body.files) <= 1 and not body.attached
    if not (short and alone and all(_is_plain_npy(path) for _, path in body.files)):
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


def parse(body: Body) -> Submission:
    records, fields = _read_form(body) if body.document is None else _read_json(body.document)
    sent = fields.model_fields_set & JobOptions.model_fields.keys()
    options = JobOptions(**{name: getattr(fields, name) for name in sent})
    if body.attached:
        from unbraid_core.campaign.files import with_files  # only the pool needs its libraries

        options = with_files(options, records, **body.attached)
    return Submission(tuple(records), options, ", ".join(name for name, _ in body.files)[:200])


def _read_json(document: bytearray | Path) -> tuple[list[Record], Fields]:
    given = forms.json_value(_bytes(document), "The body")
    if not isinstance(given, dict) or "signals" not in given:
        detail = 'The record is missing. Send an object such as {"signals": [[…], […]]}.'
        raise Refusal("invalid_request", detail)
    signals = given.pop("signals")
    fields = _fields(given)
    if fields.setups:
        raise Refusal("invalid_request", "setups needs a form, with a `file` for each set-up.")
    return [read_array(_numbers(signals), fields)], fields


def _read_form(body: Body) -> tuple[list[Record], Fields]:
    if not body.files:
        detail = "The record is missing. Send it as the form's `file` (curl -F file=@a.csv)."
        raise Refusal("invalid_request", detail)
    fields = form_fields(body)
    if fields.setups:
        return read_setups(body.files, fields), fields
    return [read_files(body.files, fields)], fields


def form_fields(body: Body) -> Fields:
    return _fields(forms.values((name, _bytes(text)) for name, text in body.fields))


def json_object(text: bytearray | Path) -> dict[str, Any]:
    if not isinstance(given := forms.json_value(_bytes(text), "The body"), dict):
        raise Refusal("invalid_request", "The body must be a JSON object. /docs lists its fields.")
    return given


def _bytes(text: bytearray | Path) -> bytes:
    content = text.read_bytes() if isinstance(text, Path) else bytes(text)
    return content.removeprefix(codecs.BOM_UTF8)


def _fields(given: dict[str, Any]) -> Fields:
    # Clients write null for what they leave out.
    given = {k: v for k, v in given.items() if v is not None or k not in Fields.model_fields}
    return validated(Fields, given)


def validated(model: type[Model], given: dict[str, Any]) -> Model:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise invalid(error.errors(include_input=False, include_url=False), given) from None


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
