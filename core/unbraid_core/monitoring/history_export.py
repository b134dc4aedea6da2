"""A baseline's history as JSON or CSV, piece by piece, since it may span years."""

import codecs
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import orjson

from unbraid_core.formats.export import table_csv

MEASURED = ("frequency", "frequency_sd", "damping_ratio")
COMPARED = ("expected_frequency", "low", "high", "frequency_shift", "damping_shift", "mac")


def to_json(fields: Mapping[str, Any], entries: Iterable[dict[str, Any]]) -> Iterator[bytes]:
    """An object of `fields`, with the entries as its `history`."""
    yield b"{"
    for name, value in fields.items():
        yield b"%b:%b," % (orjson.dumps(name), orjson.dumps(value))
    yield b'"history":['
    for number, entry in enumerate(entries):
        yield b"," * (number > 0) + orjson.dumps(entry, option=orjson.OPT_UTC_Z)
    yield b"]}"


def to_csv(entries: Iterable[dict[str, Any]], conditions: Sequence[str]) -> Iterator[bytes]:
    """A row for each mode of each record. A new mode has no id."""
    headings = ["recorded_at", "mode_id", "state", *MEASURED, *COMPARED, "job"]
    headings += [*(f"condition {name}" for name in conditions), "cause", "adopted"]
    # Without this mark, Excel reads other letters in the system's own code page.
    yield codecs.BOM_UTF8 * (not "".join(conditions).isascii()) + table_csv([headings])
    for entry in entries:
        new = ({"source": source} for source in entry["new_modes"])
        shared = [entry["job"], *map(entry["conditions"].get, conditions)]
        yield table_csv(
            [
                entry["recorded_at"],
                *_cells(mode, entry["modes"]),
                *shared,
                mode.get("cause"),
                entry["adopted"],
            ]
            for mode in (*entry["comparison"], *new)
        )


def _cells(mode: dict[str, Any], found: list[dict[str, Any]]) -> list[object]:
    seen = {} if mode["source"] is None else found[mode["source"]]
    if "mode_id" not in mode:
        state = "new"
    else:
        state = "changed" if mode["changed"] else "ok" if seen else "not seen"
    return [mode.get("mode_id"), state, *map(seen.get, MEASURED), *map(mode.get, COMPARED)]
