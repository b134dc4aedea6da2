"""Read `geometry` and `reference_modes` from files: JSON, tables or UFF."""

import contextlib
import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any, TypeVar

import charset_normalizer
from pydantic import ValidationError

from unbraid_core.campaign import geometry_tables, reference_table, uff
from unbraid_core.campaign.tables import Table, tidy
from unbraid_core.campaign.validation import all_channels
from unbraid_core.errors import InvalidSpec, UnbraidError
from unbraid_core.formats.readers.text import ENCODINGS
from unbraid_core.types.error_text import error_text
from unbraid_core.types.messages import listing, quote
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
        with _named("geometry", geometry):
            options = _with(options, "geometry", _geometry(geometry, channels))
    if reference_modes:
        with _named("reference_modes", reference_modes):
            found = [mode for file in reference_modes for mode in _modes(file, channels, options)]
            options = _with(options, "reference_modes", found)
    return options


def _with(options: Options, field: str, value: Any) -> Options:
    if getattr(options, field) is not None:
        raise InvalidSpec("It came as JSON text too. Send one or the other.")
    given = {name: getattr(options, name) for name in options.model_fields_set} | {field: value}
    try:
        return options.model_validate(given)
    except ValidationError as error:
        raise InvalidSpec(error_text(error.errors(), given)) from None


@contextlib.contextmanager
def _named(field: str, files: Sequence[File]) -> Iterator[None]:
    where = f"{field} from {listing((quote(name) for name, _ in files), 150)}"
    try:
        yield
    except UnbraidError as error:
        raise type(error)(f"{where}: {error}") from None
    except (MemoryError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # libraries raise anything on a damaged file
        cause = ascii(str(error))[1:-1][:200]
        raise InvalidSpec(f"{where}: It is damaged, or no JSON, table or UFF ({cause}).") from None


def _geometry(files: Sequence[File], channels: list[str]) -> Any:
    (_, first), *more = files
    if not more and (kind := _kind(first)) in ("JSON", "UFF"):
        return json.loads(first.read_bytes()) if kind == "JSON" else uff.geometry(first, channels)
    tables = {title: table for file in files for title, table in _tables(file).items()}
    return geometry_tables.read(tables, channels)


def _modes(file: File, channels: list[str], options: RunOptions) -> list[Any]:
    _, path = file
    if (kind := _kind(path)) == "UFF":
        return uff.reference_modes(path, channels, options.geometry)
    if kind == "JSON":
        found = json.loads(path.read_bytes())
        return found if isinstance(found, list) else [found]
    return reference_table.read(next(filter(None, _tables(file).values()), []), channels)


def _kind(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(4096)
    return next((kind for kind, sign in SIGNATURES.items() if re.match(sign, head)), "text")


def _tables(file: File) -> dict[str, Table]:
    """A workbook's sheets by their titles, or a text table under its file's name."""
    name, path = file
    if _kind(path) == "workbook":
        from python_calamine import CalamineWorkbook

        with path.open("rb") as opened, CalamineWorkbook.from_filelike(opened) as book:
            return {
                title: tidy(book.get_sheet_by_name(title, load_merged_cells=False).to_python())
                for title in book.sheet_names
            }
    text = str(charset_normalizer.from_path(path, cp_isolation=ENCODINGS, threshold=1).best())
    header = text.lstrip("\r\n").partition("\n")[0]
    separator = next((each for each in "\t;" if each in header), ",")
    return {PurePath(name).stem: tidy(csv.reader(io.StringIO(text, None), delimiter=separator))}
