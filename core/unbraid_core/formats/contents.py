"""What every reader gives back, and the checks and choices that readers share."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from unbraid_core.errors import InvalidRecord, TooLarge
from unbraid_core.limits import FEWEST_SAMPLES, MOST_CHANNELS, MOST_UPLOAD_BYTES, check_values
from unbraid_core.types.messages import listing, quote
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.result import Notice

# Room beside the channels for times, counters, labels and conditions.
SPARE_COLUMNS = 24
# An array or sheet that is this many times longer than every other is plainly the record.
DOMINANCE = 5
# About how many values are held at a time, when a file is read in parts.
PART_VALUES = 4_000_000

Role = Literal["sensor", "time", "counter", "ramp", "setting", "events", "text", "empty"]


class NoRecord(InvalidRecord):
    """The file is whole, but holds no samples to speak of. In an archive it is passed over."""


class SeveralDatasets(InvalidRecord):
    """Any of `names` could be the record."""

    names: Sequence[str] = ()

    @classmethod
    def among(cls, names: Iterable[str], kind: str, described: str) -> "SeveralDatasets":
        error = cls(
            f"More than one {kind} could be the record: {described}. Set dataset to one of them"
            f"{', or columns to those that are its channels' if kind == 'array' else ''}. "
            "If they are the set-ups of a roving test, set setups."
        )
        error.names = list(names)
        return error


@dataclass(eq=False)
class Column:
    """One column, variable or channel, as the file has it.

    `values` are numbers, datetime64 or timedelta64; text is held as one number per distinct word.
    `role` is None until it is known. `start` is when the first value was taken, and `offset` the
    same in seconds on an axis that has no date. `positions` is each value's place in samples after
    the first, where there are gaps. `fault` is raised if the column is used: its file states a
    timing that cannot be.
    """

    name: str
    values: np.ndarray
    unit: str = ""
    role: Role | None = None
    rate: float | None = None
    start: np.datetime64 | None = None
    offset: float | None = None
    positions: np.ndarray | None = None
    fault: InvalidRecord | None = None


@dataclass
class Contents:
    """`dataset` names the sheet, group, array or run that was read.

    `named_by_columns` is set where the reader has already applied the `columns` option. Of an
    archive's members, only those of the lowest `rank` are used.
    """

    columns: list[Column]
    notices: list[Notice] = field(default_factory=list)
    dataset: str | None = None
    file: str = ""
    named_by_columns: bool = False
    rank: int = 0


def part_count(values: float) -> int:
    return max(1, math.ceil(values / PART_VALUES))


def row_ranges(rows: int, columns: int, in_parts: bool) -> list[range]:
    """All of a table's rows: at once, or in equal parts of at most `PART_VALUES`."""
    count = min(part_count(rows * columns), max(rows, 1)) if in_parts else 1
    return [range(rows * part // count, rows * (part + 1) // count) for part in range(count)]


def left_out(names: Iterable[str], why: str) -> Notice:
    return Notice(code="left_out", message=f"Left out {listing(map(quote, names))}: {why}.")


def without_markers(values: np.ndarray, markers: ArrayLike) -> np.ndarray:
    """NaN in place of each value that stands for a missing sample."""
    if not (markers := np.ravel(markers)).size:
        return values
    if values.dtype.kind == "f":
        # -999.9 is another number in float32 than in float64, also once it has been widened.
        with np.errstate(over="ignore"):
            markers = np.concatenate([markers, markers.astype(np.float32)])
    marked = np.isin(values, markers)
    return np.where(marked, np.float32(np.nan), values) if marked.any() else values


def check_shape(samples: int, columns: int, options: RecordOptions) -> None:
    """Refuse a table by its declared size, before its memory is spent."""
    check_values(samples * columns)
    if options.columns is None and columns > MOST_CHANNELS + SPARE_COLUMNS:
        raise TooLarge(
            f"The record has {columns:,} channels and the limit is {MOST_CHANNELS}. "
            "Pick some with columns, or set time_axis if the axes were swapped."
        )


def check_unpacked(size: int) -> None:
    if size > MOST_UPLOAD_BYTES:
        raise TooLarge(
            f"It unpacks to more than the limit of {MOST_UPLOAD_BYTES / 1e9:g} GB. "
            "Send fewer channels or a shorter stretch."
        )


def cut_short(sign: str) -> InvalidRecord:
    return InvalidRecord(f"The file is cut short: {sign}. Copy or export it again.")


def read_in_part(sign: str) -> Notice:
    message = f"The file is cut short or damaged: {sign}. What is whole was read."
    return Notice(code="cut_short", message=message)


def choose(
    lengths: Mapping[str, int],
    kind: str,
    dataset: str | None,
    details: Mapping[str, str] | None = None,
) -> tuple[str, list[Notice]]:
    """Which of a file's sheets, groups or runs is the record, given the samples in each."""
    choices = listing(
        f"{quote(name)} ({length:,} samples{f' {details[name]}' if details else ''})"
        for name, length in lengths.items()
    )
    if dataset is not None:
        if dataset not in lengths:
            raise InvalidRecord(f"There is no {kind} {quote(dataset)}. Set dataset to {choices}.")
        return dataset, []
    longest, *others = sorted(lengths, key=lambda name: -lengths[name])
    rivals = [name for name in others if lengths[name] >= FEWEST_SAMPLES]
    if rivals and DOMINANCE * lengths[rivals[0]] > lengths[longest]:
        usable = (name for name in lengths if lengths[name] >= FEWEST_SAMPLES)
        raise SeveralDatasets.among(usable, kind, choices)
    why = f"{quote(longest)} is much longer. Set dataset to read another {kind}"
    return longest, [left_out(rivals, why)] if rivals else []
