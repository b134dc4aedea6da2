"""A baseline's history as JSON or CSV, piece by piece, since it may span years."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from unbraid_core.formats.export import table_csv

MEASURED = ("frequency", "frequency_sd", "damping_ratio")
COMPARED = ("expected_frequency", "low", "high", "frequency_shift", "damping_shift", "mac")


def to_json(start: bytes, entries: Iterable[bytes]) -> Iterator[bytes]:
    """The JSON object `start`, with the entries as its `history`."""
    yield start[:-1] + b',"history":['
    for place, entry in enumerate(entries):
        yield b"," + entry if place else entry
    yield b"]}"


def to_csv(entries: Iterable[dict[str, Any]], conditions: Sequence[str]) -> Iterator[bytes]:
    """A row for each mode of each record. A new mode has no id."""
    named = (f"condition {name}" for name in conditions)
    yield table_csv([["recorded_at", "mode_id", "state", *MEASURED, *COMPARED, "job", *named]])
    for entry in entries:
        new = ({"source": source} for source in entry["new_modes"])
        shared = [entry["job"], *map(entry["conditions"].get, conditions)]
        yield table_csv(
            [entry["recorded_at"], *_cells(mode, entry["modes"]), *shared]
            for mode in (*entry["comparison"], *new)
        )


def _cells(mode: dict[str, Any], found: list[dict[str, Any]]) -> list[object]:
    seen = {} if mode["source"] is None else found[mode["source"]]
    if "mode_id" not in mode:
        state = "new"
    else:
        state = "changed" if mode["changed"] else "ok" if seen else "not seen"
    return [mode.get("mode_id"), state, *map(seen.get, MEASURED), *map(mode.get, COMPARED)]
