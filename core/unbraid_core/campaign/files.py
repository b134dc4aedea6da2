"""Read `geometry` and `reference_modes` from files: JSON, tables or UFF."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any, TypeVar

from pydantic import ValidationError
from python_calamine import CalamineWorkbook

from unbraid_core.campaign import geometry_tables, reference_table, uff
from unbraid_core.campaign.tables import Table, tidy
from unbraid_core.campaign.validation import all_channels
from unbraid_core.errors import InvalidSpec
from unbraid_core.formats.detect import failures_named
from unbraid_core.formats.readers.excel import check_dimensions
from unbraid_core.formats.readers.text import encoding_of
from unbraid_core.types.error_text import error_text
from unbraid_core.types.record import Record
from unbraid_core.types.request import RunOptions

File = tuple[str, Path]
"""A file's name as the user knows it, and where it lies."""
Options = TypeVar("Options", bound=RunOptions)

SIGNATURES = {
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "UFF": rb"\s*-1 *\r?\n *\d+[b \r\n]",
    "JSON": rb"(\xef\xbb\xbf)?\s*[\[{]",
}


def with_files(
    options: Options,
    records: Sequence[Record],
    geometry: Sequence[File] = (),
    reference_modes: Sequence[File] = (),
) -> Options:
    """The options, with `geometry` and `reference_modes` read from those files, if any."""
    channels = all_channels(records)
    if geometry:
        options = _with(options, "geometry", _geometry(geometry, channels))
    if reference_modes:
        found = [mode for file in reference_modes for mode in _modes(file, channels, options)]
        options = _with(options, "reference_modes", found)
    return options


def _with(options: Options, field: str, value: Any) -> Options:
    if getattr(options, field) is not None:
        raise InvalidSpec(f"{field} came as a file and as JSON text. Send one or the other.")
    given = {name: getattr(options, name) for name in options.model_fields_set} | {field: value}
    try:
        return options.model_validate(given)
    except ValidationError as error:
        raise InvalidSpec(error_text(error.errors(), given)) from None


def _geometry(files: Sequence[File], channels: list[str]) -> Any:
    tables: dict[str, Table] = {}
    for name, path in files:
        with failures_named(name, path, kind := _kind(path)):
            if kind in ("workbook", "text"):
                tables |= _tables(name, path)
            elif len(files) > 1:
                raise InvalidSpec("It is a whole geometry. Only tables can be sent together.")
            elif kind == "UFF":
                return uff.geometry(path, channels)
            else:
                return json.loads(path.read_bytes())
    try:
        return geometry_tables.read(tables, channels)
    except InvalidSpec as error:
        raise InvalidSpec(f"geometry: {error}") from None


def _modes(file: File, channels: list[str], options: RunOptions) -> list[Any]:
    name, path = file
    with failures_named(name, path, kind := _kind(path)):
        if kind == "UFF":
            return uff.reference_modes(path, channels, options.geometry)
        if kind == "JSON":
            found = json.loads(path.read_bytes())
            return found if isinstance(found, list) else [found]
        return reference_table.read(next(filter(None, _tables(name, path).values()), []), channels)


def _kind(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(4096)
    return next((kind for kind, sign in SIGNATURES.items() if re.match(sign, head)), "text")


def _tables(name: str, path: Path) -> dict[str, Table]:
    """A workbook's sheets by their titles, or a text table under its file's name."""
    if _kind(path) == "workbook":
        if zipfile.is_zipfile(path):
            check_dimensions(path)
        with path.open("rb") as opened, CalamineWorkbook.from_filelike(opened) as book:
            return {
                title: tidy(book.get_sheet_by_name(title, load_merged_cells=False).to_python())
                for title in book.sheet_names
            }
    content = path.read_bytes()
    text = content.decode(encoding_of(content)).removeprefix("\ufeff")
    header = text.lstrip("\r\n").partition("\n")[0]
    separator = next((each for each in "\t;" if each in header), ",")
    return {PurePath(name).stem: tidy(csv.reader(io.StringIO(text, None), delimiter=separator))}
