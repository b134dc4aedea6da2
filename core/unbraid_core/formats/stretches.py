"""A file of any length as consecutive records, each small enough to hold in memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

import numpy as np

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats.contents import Contents
from unbraid_core.formats.detect import unpacked
from unbraid_core.formats.files import read_members
from unbraid_core.formats.time.alignment import Grid, occupied
from unbraid_core.formats.to_record import Selection, select
from unbraid_core.limits import FEWEST_SAMPLES
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.record import Record


@dataclass(frozen=True)
class _Part:
    """`begin` is in seconds from the file's start, and `start` is the date there."""

    selection: Selection
    begin: float
    start: np.datetime64 | None

    @property
    def grid(self) -> Grid:
        return self.selection.grid


def read_stretches(name: str, path: Path, options: RecordOptions) -> Iterator[Record]:
    """Each record's `origin.window` is its place in the file. Long gaps lie between records.

    A stretch in which nothing varies, or that is too short to be a record, is such a gap.
    """
    begin, end = options.window or (0.0, math.inf)
    refusal, found = None, False
    for part in _parts(name, path, options.model_copy(update={"window": None})):
        if part.begin >= end:
            break
        rate = part.grid.rate or 1.0
        for rows in occupied(part.grid):
            low, high = (np.ceil((edge - part.begin) * rate - 1e-6) for edge in (begin, end))
            rows = range(int(max(rows.start, low)), int(min(rows.stop, high)))
            try:
                record = _record(part, rows, options) if len(rows) >= FEWEST_SAMPLES else None
            except InvalidRecord as error:
                record, refusal = None, refusal or error
            if record is not None:
                found = True
                yield record
    if not found:
        raise refusal or InvalidRecord(
            f"No stretch of the file has {FEWEST_SAMPLES} samples. Check it, and window."
        )


def _parts(name: str, path: Path, options: RecordOptions) -> Iterator[_Part]:
    with unpacked(name, path, options, limited=False) as members:
        if len(members) > 1:  # Channels in separate files can only be aligned as a whole.
            selection = select(read_members(members), options, name)
            yield _Part(selection, 0.0, selection.grid.start)
            return
        contents: Contents | None = None
        part = None
        for following in members[0].parts():
            if contents is not None:
                if max(len(column.values) for column in following.columns) < FEWEST_SAMPLES:
                    continue
                _keep_roles(contents, following)
            contents = following
            selection = select([contents], options, name, trim=False)
            part = _after(part, selection) if part else _Part(selection, 0.0, selection.grid.start)
            yield part


def _keep_roles(earlier: Contents, later: Contents) -> None:
    """A sensor that is silent for a whole part is still a channel."""
    for before, column in zip(earlier.columns, later.columns, strict=False):
        if before.role == "sensor" and len(column.values):
            column.role = "sensor"


def _after(previous: _Part, selection: Selection) -> _Part:
    """Place a part by its own times. Where it has only the file's start, it follows directly."""
    before, grid = previous.grid, selection.grid
    seconds = before.length / (before.rate or 1.0)
    is_dated = grid.start is not None and (before.start is None or grid.start > before.start)
    if grid.start is not None and before.start is not None and is_dated:
        seconds = float((grid.start - before.start) / np.timedelta64(1, "s"))
    elif grid.offset is not None and before.offset is not None and grid.offset > before.offset:
        seconds = grid.offset - before.offset
    start = grid.start if is_dated else None
    if start is None and previous.start is not None:
        start = previous.start + np.timedelta64(round(seconds * 1e6), "us")
    return _Part(selection, previous.begin + seconds, start)


def _record(part: _Part, rows: range, options: RecordOptions) -> Record:
    rate = part.grid.rate or 1.0
    window = (part.begin + rows.start / rate, part.begin + rows.stop / rate)
    dated = replace(part.selection, grid=replace(part.grid, start=part.start))
    record = dated.record(rows)
    recorded_at = record.recorded_at
    if options.recorded_at is not None and recorded_at is not None:
        recorded_at += timedelta(seconds=window[0] - (options.window or (0,))[0])
    origin = record.origin.model_copy(update={"window": window})
    return replace(record, recorded_at=recorded_at, origin=origin)
