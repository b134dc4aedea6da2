"""From the columns of one or more files to a `Record`, as the options ask."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats.contents import Column, Contents, check_shape, left_out, without_markers
from unbraid_core.formats.roles import assign_roles
from unbraid_core.formats.selection import channel_names, find
from unbraid_core.formats.time.alignment import Aligned, align
from unbraid_core.formats.time.streams import Stream, find_streams
from unbraid_core.formats.vocabulary import is_time
from unbraid_core.limits import FEWEST_SAMPLES
from unbraid_core.types.messages import listing, quote
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.record import Record, make_record
from unbraid_core.types.result import Notice

# After a separator that ends each line, and LabVIEW's two.
USUALLY_EMPTY = ("", "X_Value", "Comment")
WHY_LEFT_OUT = {
    "text": "text, not numbers",
    "ramp": "it only goes in equal steps. Name it in columns to use it",
    "time": "a time column is not a channel",
    "counter": "a row counter is not a channel",
    "setting": "it gives the sample rate",
    "empty": "it holds no values",
}


def build_record(files: Sequence[Contents], options: RecordOptions) -> Record:
    for contents in files:
        _refuse_short(contents)
        assign_roles(contents.columns)
    notices = [notice for contents in files for notice in contents.notices]
    labels = _one(files, options.labels, "labels") if isinstance(options.labels, str) else None
    conditions = {
        name: _one(files, value, "conditions") if isinstance(value, str) else value
        for name, value in (options.conditions or {}).items()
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
    aligned = align(streams, options, labels)
    if aligned.rate is None:
        _refuse_unread_time(files)

    return make_record(
        np.stack([aligned.values[column] for column in channels]),
        aligned.rate,
        channels=channel_names(files, channels) if options.channels is None else options.channels,
        time_axis=1,
        labels=_labels(labels, options, aligned),
        recorded_at=options.recorded_at or _as_datetime(aligned.start),
        conditions={name: _condition(value, aligned) for name, value in conditions.items()},
        warnings=list({each.message: each for each in notices + aligned.notices}.values()),
    )


def _refuse_short(contents: Contents) -> None:
    """So few rows cannot be told apart as times and sensors; `make_record` says how few."""
    longest = max((len(column.values) for column in contents.columns), default=0)
    if longest < FEWEST_SAMPLES:
        try:
            make_record(np.zeros(longest))
        except InvalidRecord as error:
            where = f"{quote(contents.file)}: " if contents.file else ""
            raise InvalidRecord(f"{where}{error}") from None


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
        remark: tuple[str, ...] = ("text", "ramp", "empty")
    else:
        found = [column for each in options.columns for column in find(files, each, "columns")]
        asked = [column for column in dict.fromkeys(found) if column not in extras]
        channels = [column for column in asked if column.role in ("sensor", "ramp")]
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


def _labels(column: Column | None, options: RecordOptions, aligned: Aligned) -> np.ndarray | None:
    if column is not None:
        # A label holds until the next one, so that gaps and sparse markers have one too.
        values = aligned.values[column]
        known = ~np.isnan(values)
        latest = np.maximum.accumulate(np.where(known, np.arange(len(values)), np.argmax(known)))
        return values[latest]
    if options.labels is None:
        return None
    given, window = np.asarray(options.labels), aligned.window
    return given[window.start : window.stop] if len(given) == aligned.full_length else given


def _condition(value: Column | float, aligned: Aligned) -> float:
    if not isinstance(value, Column):
        return value
    values = aligned.values.get(value, value.values)
    present = values[np.isfinite(values)]
    if len(present) == 0:
        raise InvalidRecord(
            f"conditions names {quote(value.name)}, which has no value inside the window. "
            "Give a number in its place."
        )
    return float(present.mean(dtype=np.float64))


def _as_datetime(start: np.datetime64 | None) -> datetime | None:
    # A logger whose clock was never set counts from 1904 or 1970.
    if start is None or not np.datetime64("1971") < start < np.datetime64("2200"):
        return None
    return (start + np.timedelta64(500, "ns")).astype("datetime64[us]").item()
