"""Frequencies from other tools, given as rows or as a table in a file."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, ValidationError

from unbraid_core.formats import open_file
from unbraid_core.formats.contents import Column
from unbraid_core.limits import MOST_SOURCES
from unbraid_core.monitoring.baseline import InvalidBaseline
from unbraid_core.monitoring.observation import (
    Conditions,
    Observation,
    ObservedMode,
    Time,
    Unit,
    digest_of,
)
from unbraid_core.types.messages import listing, quote
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.spec import Strict

# Headings, in lower case, that plainly name a frequency or the weather.
FREQUENCY = re.compile(
    r"(f|fn|freq|frequency|m|mode)[ _#-]*\d*([ _-]*(f|freq|frequency))?\W*(_?hz)?\W*"
)
WEATHER = re.compile(r"temp|humid|wind|°[cf]|^t\W*$|^rh\b")
FEWEST_TO_SHOW_ROUNDING = 8


class Row(Strict):
    """A record whose modes another tool has found."""

    recorded_at: Time
    frequencies: list[Annotated[float, Field(ge=1e-9, le=1e12, strict=True)] | None] = Field(
        min_length=1,
        max_length=MOST_SOURCES,
        description="One place for each mode; null if not seen.",
    )
    conditions: Conditions = Field({})


def observations_in(
    rows: Sequence[Row], columns: Sequence[str], unit: Unit, chosen: Iterable[int] | None = None
) -> list[Observation]:
    """Of all rows, or those `chosen`. `columns` has the mode_id of each of a row's frequencies."""
    for number, row in enumerate(rows):
        if len(row.frequencies) != len(columns):
            raise InvalidBaseline(
                f"Observation {number} has {len(row.frequencies)} frequencies, and needs one for "
                f"each of {listing(columns)}. Write null for a mode that was not seen."
            )
    error = _rounding_error([each for row in rows for each in row.frequencies if each is not None])
    return [
        Observation(
            recorded_at=row.recorded_at,
            digest=digest_of([repr((row.recorded_at.isoformat(), row.frequencies)).encode()]),
            conditions=row.conditions,
            unit=unit,
            channels={},
            modes=[
                ObservedMode(frequency=frequency, frequency_sd=error, mode_id=mode_id)
                for mode_id, frequency in zip(columns, row.frequencies, strict=True)
                if frequency is not None
            ],
        )
        for row in (rows if chosen is None else (rows[number] for number in chosen))
    ]


def _rounding_error(frequencies: Sequence[float]) -> float | None:
    """Frequencies that were written with few digits scatter by at least their rounding.

    A few may be round by chance, and so show nothing."""
    values = np.array(frequencies)
    for digits in range(5):
        if len(values) >= FEWEST_TO_SHOW_ROUNDING and (values.round(digits) == values).all():
            return float(f"{10**-digits / 12**0.5:.2g}")
    return None


def read_rows(
    name: str,
    path: Path,
    frequencies: Sequence[str] | None = None,
    conditions: Sequence[str] | None = None,
    expected: Collection[str] = (),
) -> Iterator[Row]:
    """`frequencies` and `conditions` name columns. Without them, the headings must say which is
    which. `expected` has the conditions that the baseline already knows."""
    found = open_file(name, path, RecordOptions(time_axis=0)).columns
    dates = next((each.values for each in found if each.values.dtype.kind == "M"), None)
    if dates is None:
        raise InvalidBaseline("The table needs a column of times, such as 2025-03-01T12:00:00Z.")
    numeric = {c.name: c for c in found if c.values.dtype.kind in "fiu" and c.role != "text"}
    frequencies, conditions = _roles(numeric, frequencies, conditions, expected)
    hertz = zip(*(numeric[each].values.tolist() for each in frequencies), strict=True)
    weather = {each: numeric[each].values.tolist() for each in conditions}
    for at, (date, cells) in enumerate(zip(dates.astype("M8[us]").tolist(), hertz, strict=True)):
        try:
            # Tools write 0 or -1 for a mode that they did not find.
            given = [float(cell) if cell > 0 else None for cell in cells]
            known = {key: values[at] for key, values in weather.items() if np.isfinite(values[at])}
            yield Row(recorded_at=date, frequencies=given, conditions=known)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InvalidBaseline(f"Row {at + 1}, {fault['loc'][0]}: {fault['msg']}.") from None


def _roles(
    columns: dict[str, Column],
    frequencies: Sequence[str] | None,
    conditions: Sequence[str] | None,
    expected: Collection[str],
) -> tuple[Sequence[str], Sequence[str]]:
    choices = f"The table's columns of numbers are {listing(map(quote, columns))}."
    if absent := [
        each for each in (*(frequencies or ()), *(conditions or ())) if each not in columns
    ]:
        raise InvalidBaseline(f"There is no column {listing(map(quote, absent))}. {choices}")
    frequencies = frequencies or [each for each in columns if FREQUENCY.fullmatch(each.lower())]
    if not frequencies:
        raise InvalidBaseline(f"Name the frequencies, with ?frequencies=NAME for each. {choices}")
    if conditions is None:
        conditions = [each for each in columns if each not in frequencies]
        # A damping ratio or a count, taken for a condition, could explain damage away.
        if unclear := [
            each
            for each in conditions
            if each not in expected and not WEATHER.search(f"{each} {columns[each].unit}".lower())
        ]:
            raise InvalidBaseline(
                f"It is not clear what the columns {listing(map(quote, unclear))} hold. Name those "
                "to use, with ?frequencies=NAME and &conditions=NAME for each, or &conditions=."
            )
    return frequencies, conditions
