"""From the columns of one or more files to a `Record`, as the options ask."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats.contents import (
    Column,
    Contents,
    NoRecord,
    check_shape,
    left_out,
    without_markers,
)
from unbraid_core.formats.roles import assign_roles
from unbraid_core.formats.selection import LONGEST_NAME, channel_names, find
from unbraid_core.formats.time.alignment import Grid, place, shared_grid
from unbraid_core.formats.time.streams import Stream, find_streams
from unbraid_core.formats.time.units import not_in_time
from unbraid_core.formats.vocabulary import is_other_axis, is_time
from unbraid_core.limits import FEWEST_SAMPLES
from unbraid_core.types.messages import listing, quote
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.record import Origin, Record, make_record
from unbraid_core.types.result import Notice

# After a separator that ends each line, and LabVIEW's two.
USUALLY_EMPTY = ("", "X_Value", "Comment")
# A condition's course is kept as this many means, for the windows of a long record.
CONDITION_PARTS = 2048
# Samples of each channel that fit in the processor's cache together.
BLOCK = 4096
WHY_LEFT_OUT = {
    "text": "text, not numbers",
    "ramp": "it only goes in equal steps. Name it in columns to use it",
    "time": "a time column is not a channel",
    "counter": "a row counter is not a channel",
    "setting": "it gives the sample rate",
    "events": "it holds event codes. Name it in columns or labels to use it",
    "empty": "it holds no values",
}


@dataclass(frozen=True)
class Selection:
    """The columns that the options ask for, and the grid that they share."""

    channels: list[Column]
    names: list[str]
    labels: Column | None
    conditions: dict[str, Column | float]
    grid: Grid
    options: RecordOptions
    origin: Origin
    notices: list[Notice]

    def record(self, window: range) -> Record:
        """These samples of the grid."""
        notices = [*self.notices, *self.grid.notices]
        values = place(self.grid, window, self.labels, notices)
        series = {
            name: _in_window(column, values, window, self.grid.length)
            for name, column in self.conditions.items()
            if isinstance(column, Column)
        }
        given = {
            name: each for name, each in self.conditions.items() if not isinstance(each, Column)
        }
        means = given | {
            name: float(np.nanmean(each, dtype=np.float64)) for name, each in series.items()
        }
        seconds = tuple(edge / (self.grid.rate or 1.0) for edge in (window.start, window.stop))
        facts = {
            "window": seconds if self.options.window else None,
            "condition_series": {name: _part_means(each) for name, each in series.items()},
        }
        return make_record(
            _stack([values[column] for column in self.channels]),
            self.grid.rate,
            channels=self.names,
            time_axis=1,
            labels=self._labels(values, window),
            recorded_at=self.options.recorded_at or _as_datetime(self.grid.date_at(window.start)),
            conditions={name: means[name] for name in self.conditions},
            warnings=list({each.message: each for each in notices}.values()),
            origin=self.origin.model_copy(update=facts),
        )

    def _labels(self, values: dict[Column, np.ndarray], window: range) -> np.ndarray | None:
        if self.labels is not None:
            # A label holds until the next one, so that gaps and sparse markers have one too.
            own = values[self.labels]
            known = ~np.isnan(own)
            return own[
                np.maximum.accumulate(np.where(known, np.arange(len(own)), np.argmax(known)))
            ]
        if self.options.labels is None:
            return None
        given = np.asarray(self.options.labels)
        return given[window.start : window.stop] if len(given) == self.grid.length else given


def build_record(files: Sequence[Contents], options: RecordOptions, name: str = "") -> Record:
    selection = select(files, options, name)
    grid = selection.grid
    if options.window and grid.rate is None:
        message = (
            "There is no sample rate, so window was taken in samples and not in seconds. "
            "Set sample_rate."
        )
        selection.notices.append(Notice(code="window_in_samples", message=message))
    return selection.record(grid.window(options.window))


def select(
    files: Sequence[Contents], options: RecordOptions, name: str, trim: bool = True
) -> Selection:
    """`trim` keeps only the stretch that all channels share, where that is most of the record."""
    refuse_short(files)
    for contents in files:
        assign_roles(contents.columns)
        if options.columns is None:
            _refuse_spectrum(contents.columns)
    notices = [notice for contents in files for notice in contents.notices]
    labels = _one(files, options.labels, "labels") if isinstance(options.labels, str) else None
    conditions = {
        key: _one(files, value, "conditions") if isinstance(value, str) else value
        for key, value in (options.conditions or {}).items()
    }
    extras = [each for each in (labels, *conditions.values()) if isinstance(each, Column)]
    channels = _channels(files, options, extras, notices)
    check_shape(0, len(channels), options)

    for column in channels + extras:
        column.values = without_markers(column.values, options.missing_values or [])

    # A condition that was logged at another rate needs no place on the grid.
    lengths = {len(column.values) for column in channels}
    used = channels + [each for each in extras if each is labels or len(each.values) in lengths]
    streams: list[Stream] = []
    for contents in files:
        own = [column for column in dict.fromkeys(used) if column in contents.columns]
        streams += find_streams(contents.columns, own, options.sample_rate)
    grid = shared_grid(streams, options.sample_rate, trim)
    if grid.rate is None:
        _refuse_unread_time(files)
    if not all(stream.start is not None for stream in streams):
        notices += _repeated_names(files, channels)
    units = [_unit(column) for column in channels]
    datasets = dict.fromkeys(contents.dataset for contents in files if contents.dataset)
    origin = Origin(
        name=name[:LONGEST_NAME],
        dataset=", ".join(datasets)[:LONGEST_NAME] or None,
        units=units if any(units) else None,
    )
    names = channel_names(files, channels) if options.channels is None else options.channels
    return Selection(channels, names, labels, conditions, grid, options, origin, notices)


def refuse_short(files: Sequence[Contents]) -> None:
    """So few rows cannot be told apart as times and sensors; `make_record` says how few."""
    for contents in files:
        longest = max((len(column.values) for column in contents.columns), default=0)
        if longest < FEWEST_SAMPLES:
            try:
                make_record(np.zeros(longest))
            except InvalidRecord as error:
                where = f"{quote(contents.file)}: " if contents.file else ""
                raise NoRecord(f"{where}{error}") from None


def _refuse_spectrum(columns: list[Column]) -> None:
    if not any(column.role == "time" for column in columns):
        for column in columns:
            if column.role in ("ramp", "counter") and is_other_axis(column.name, column.unit):
                error = not_in_time(f"{column.name} {column.unit}".strip())
                raise InvalidRecord(f"{error} If they are in time, name the channels in columns.")


def _repeated_names(files: Sequence[Contents], channels: list[Column]) -> list[Notice]:
    """Set-ups that each count time from zero look like simultaneous files."""
    uses = Counter(
        name
        for contents in files
        for name in {column.name for column in contents.columns if column in channels}
    )
    if not (repeated := [quote(name) for name, count in uses.items() if name and count > 1]):
        return []
    message = (
        f"Several files have {listing(repeated, 200)}, and no dates show that they were recorded "
        "at the same time. They were read as if they were. If they are the set-ups of a roving "
        "test, set setups."
    )
    return [Notice(code="taken_as_simultaneous", message=message)]


def _unit(column: Column) -> str:
    """From the unit row or the file's properties, else from brackets that end the name."""
    unit = column.unit or "".join(re.findall(r"[(\[][^()\[\]]*[)\]]$", column.name))
    return unit.strip(" ()[]")[:40]


def _refuse_unread_time(files: Sequence[Contents]) -> None:
    for column in (column for contents in files for column in contents.columns):
        if column.role == "text" and is_time(column.name):
            raise InvalidRecord(
                f"The time column {quote(column.name)} is neither numbers nor dates and times. "
                "Write it as seconds or as 2024-03-09 23:59:30.250, or set sample_rate."
            )


def _one(files: Sequence[Contents], name: str, field: str) -> Column:
    column = find(files, name, field)[0]
    is_text = column.role == "text" and field != "labels"
    if is_text or column.values.dtype.kind in "Mm" or np.isnan(column.values).all():
        raise InvalidRecord(f"{field} names {quote(name)}, which holds no numbers. Name another.")
    return column


def _channels(
    files: Sequence[Contents], options: RecordOptions, extras: list[Column], notices: list[Notice]
) -> list[Column]:
    every = [column for contents in files for column in contents.columns]
    if options.columns is None or all(contents.named_by_columns for contents in files):
        asked = [column for column in every if column not in extras]
        channels = [c for c in asked if c.role == "sensor" and len(c.values) >= FEWEST_SAMPLES]
        asked = [c for c in asked if c.role != "empty" or c.name not in USUALLY_EMPTY]
        remark: tuple[str, ...] = ("text", "ramp", "events", "empty")
    else:
        found = [column for each in options.columns for column in find(files, each, "columns")]
        asked = [column for column in dict.fromkeys(found) if column not in extras]
        channels = [column for column in asked if column.role in ("sensor", "ramp", "events")]
        remark = ("text", "time", "counter", "setting", "empty")
    for role in remark:
        if names := [c.name or f"column {every.index(c)}" for c in asked if c.role == role]:
            notices.append(left_out(names, WHY_LEFT_OUT[role]))
    if not channels:
        why = listing(
            f"{quote(column.name)} ({WHY_LEFT_OUT.get(str(column.role), 'too short')})"
            for column in asked
        )
        raise InvalidRecord(
            f"No column is left to be a channel: {why or 'none was chosen'}. "
            "Check the file, and columns, labels and conditions."
        )
    return channels


def _stack(rows: list[np.ndarray]) -> np.ndarray:
    """A block at a time: rows that lie interleaved in a file would each pass over all of it."""
    stacked = np.empty((len(rows), len(rows[0])), np.result_type(*{row.dtype for row in rows}))
    for start in range(0, len(rows[0]), BLOCK):
        np.stack(
            [row[start : start + BLOCK] for row in rows], out=stacked[:, start : start + BLOCK]
        )
    return stacked


def _in_window(
    column: Column, placed: dict[Column, np.ndarray], window: range, length: int
) -> np.ndarray:
    """A condition's values. One that was logged at another rate is taken to span the record."""
    share = len(column.values) / length
    own = column.values[math.floor(window.start * share) : math.ceil(window.stop * share)]
    values = placed.get(column, own)
    if not np.isfinite(values).any():
        raise InvalidRecord(
            f"conditions names {quote(column.name)}, which has no value inside the window. "
            "Give a number in its place."
        )
    return np.where(np.isfinite(values), values, np.nan)


def _part_means(values: np.ndarray) -> list[float | None]:
    edges = np.linspace(0, len(values), min(len(values), CONDITION_PARTS), False).astype(np.int64)
    sums = np.add.reduceat(np.nan_to_num(values), edges, dtype=np.float64)
    counts = np.add.reduceat(~np.isnan(values), edges, dtype=np.int64)
    return [float(total / n) if n else None for total, n in zip(sums, counts, strict=True)]


def _as_datetime(start: np.datetime64 | None) -> datetime | None:
    # A logger whose clock was never set counts from 1904 or 1970.
    if start is None or not np.datetime64("1971") < start < np.datetime64("2200"):
        return None
    return (start + np.timedelta64(500, "ns")).astype("datetime64[us]").item()
