"""Group a file's columns by the clock that they share, and work out each group's timing."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats import vocabulary
from unbraid_core.formats.contents import Column
from unbraid_core.formats.time.clocks import best_clock, settle_unit
from unbraid_core.formats.time.epochs import UNIX_SECONDS
from unbraid_core.formats.time.grid import BrokenClock, fit_timing
from unbraid_core.formats.time.units import UnknownUnit, simplest
from unbraid_core.types.messages import quote
from unbraid_core.types.result import Notice


@dataclass(frozen=True)
class Stream:
    """Columns sampled together. `rows`, `positions` and `longest_step` are as in `Timing`."""

    columns: list[Column]
    rate: float | None = None
    start: np.datetime64 | None = None
    offset: float | None = None
    rows: np.ndarray | None = None
    positions: np.ndarray | None = None
    longest_step: float = 1.5
    notices: list[Notice] = field(default_factory=list)

    @property
    def length(self) -> int:
        """Samples from the first to the last, gaps included."""
        if self.positions is not None:
            return round(float(self.positions[-1])) + 1
        return len(self.columns[0].values if self.rows is None else self.rows)


def find_streams(table: list[Column], used: list[Column], given: float | None) -> list[Stream]:
    """`table` is all of a file's columns and `used` those wanted; `given` is the caller's rate."""
    groups = defaultdict(list)
    own = _own_clocks(table)
    for column in used:
        timing = (column.rate, column.start, column.offset, id(column.positions))
        groups[own.get(column), len(column.values), timing].append(column)
    streams = []
    for (clock, length, (rate, start, offset, _)), columns in groups.items():
        beside = [column for column in table if len(column.values) == length]
        clocks = [clock] if clock else [c for c in beside if c.role in ("time", "counter")]
        stream = _with_gaps(Stream(columns, rate, start, offset), columns[0].positions)
        if clocks and stream.positions is None:
            stream = _timed(stream, clocks, beside, given)
        for fault in filter(None, (column.fault for column in columns)):
            if not (isinstance(fault, UnknownUnit) and (given or stream.rate)):
                raise fault
        streams.append(stream)
    return streams


def _with_gaps(stream: Stream, positions: np.ndarray | None) -> Stream:
    """Where segments overlap, the earlier one is kept."""
    if positions is None:
        return stream
    fresh = np.r_[True, positions[1:] > np.maximum.accumulate(positions)[:-1]]
    if fresh.all():
        return replace(stream, positions=positions)
    message = f"{(~fresh).sum():,} samples have the times of earlier ones, and were left out."
    notices = [Notice(code="rows_repaired", message=message)]
    return replace(stream, rows=np.flatnonzero(fresh), positions=positions[fresh], notices=notices)


def _own_clocks(table: list[Column]) -> dict[Column, Column]:
    """Each sensor's clock, in a table that repeats: time, sensor, time, sensor."""
    own: dict[Column, Column] = {}
    clock = None
    for column in table:
        if column.role == "time":
            if clock is None or _stem(column) == _stem(clock):
                clock = column
        elif clock is not None and len(column.values) == len(clock.values):
            own[column] = clock
    in_use = {clock for column, clock in own.items() if column.role == "sensor"}
    return own if len(in_use) > 1 else {}


def _stem(column: Column) -> str:
    """What "Time 1 [s]" and "Time 2 [ms]" have in common."""
    parts = vocabulary.words(vocabulary.leaf(column.name))
    return next((word for word in parts if word in vocabulary.TIME_WORDS), " ".join(parts))


def _timed(
    stream: Stream, clocks: list[Column], beside: list[Column], given: float | None
) -> Stream:
    clock, start = best_clock(clocks)
    start = stream.start if start is None else start

    def same(these: np.ndarray, those: np.ndarray) -> np.ndarray:
        pairs = ((c.values[these], c.values[those]) for c in beside if c.role == "sensor")
        equal = np.ones(len(these), bool)
        for a, b in pairs:
            equal &= (a == b) | (np.isnan(a) & np.isnan(b))
        return equal

    _refuse_stacked(clock.times, beside)
    try:
        timing = fit_timing(clock.times, clock.noise, same)
    except BrokenClock as fault:
        return _untimed(replace(stream, start=start), clock.column, str(fault), given)
    rows, positions, longest_step = timing.rows, timing.positions, timing.longest_step
    if clock.column.role == "counter":
        # A counter shows where rows are missing, and nothing else.
        skips = positions is not None and positions.dtype.kind == "i"
        return replace(stream, rows=rows, positions=positions) if skips else stream
    unit, notices = clock.unit, list(timing.notices)
    if unit is None:
        unit, remarks = settle_unit(clock, timing, stream.rate or given)
        notices += remarks
    rate = simplest(1 / (timing.step * unit), timing.relative_error)
    if stream.rate and abs(stream.rate / rate - 1) < 1e-4:
        rate = stream.rate
    elif stream.rate and abs(stream.rate / rate - 1) > 0.01 and not given:
        message = (
            f"The file states {stream.rate:g} Hz, but its times give {rate:g} Hz, which was "
            "used. If that is wrong, set sample_rate."
        )
        notices.append(Notice(code="sample_rate_differs", message=message))
    if clock.start is not None and abs(timing.first * unit) < UNIX_SECONDS[1]:
        start = clock.start + np.timedelta64(round(timing.first * unit * 1e9), "ns")
    offset = None if clock.start is not None else (clock.zero + timing.first) * unit
    return Stream(stream.columns, rate, start, offset, rows, positions, longest_step, notices)


def _untimed(stream: Stream, clock: Column, fault: str, given: float | None) -> Stream:
    """Fall back on the order of the rows, if the rate is known some other way."""
    if clock.role == "counter":
        return stream
    problem = f"The time column {quote(clock.name)} cannot be used: {fault}."
    if not (given or stream.rate):
        raise InvalidRecord(
            f"{problem} Send one recording at a time, or set sample_rate to take the rows as "
            "evenly spaced."
        )
    notice = Notice(code="times_ignored", message=f"{problem} Rows were taken as evenly spaced.")
    return replace(stream, notices=[notice])


def _refuse_stacked(times: np.ndarray, table: list[Column]) -> None:
    """Rows that take turns between sensors would read as one fast, meaningless signal."""
    for column in table:
        named = set(vocabulary.words(column.name)) & {"sensor", "channel", "node", "device", "id"}
        if not (column.role == "text" or (column.role == "sensor" and named)):
            continue
        head = column.values[:1000]
        kinds = len(np.unique(head))
        shared = np.mean(np.diff(times[:1000]) == 0) > 0.4
        takes_turns = 1 < kinds <= len(head) / 10 and np.mean(head[1:] != head[:-1]) > 0.9
        if takes_turns and (shared or (named and column.role == "text")):
            raise InvalidRecord(
                f"The rows take turns between {kinds} values of {quote(column.name)}, so sensors "
                "are stacked in one column. Save one column per sensor, or one file for each."
            )
