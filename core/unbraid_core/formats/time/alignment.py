"""Put streams on one even grid: their shared stretch, the window, gaps and resampling."""

import math
from dataclasses import dataclass

import numpy as np

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats.contents import Column
from unbraid_core.formats.time.grid import ON_GRID
from unbraid_core.formats.time.streams import Stream
from unbraid_core.limits import check_values
from unbraid_core.types.messages import listing, quote
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.result import Notice

# Clocks of one nominal rate differ by less than this.
SAME_RATE = 0.02
# A record with more missing samples than this for each one present is several recordings.
SPARSEST = 20


@dataclass(frozen=True)
class Aligned:
    """`window` is the part of the `full_length` samples that `values` holds."""

    values: dict[Column, np.ndarray]
    rate: float | None
    start: np.datetime64 | None
    window: range
    full_length: int
    notices: list[Notice]


def align(streams: list[Stream], options: RecordOptions, labels: Column | None = None) -> Aligned:
    own_rate = _shared_rate(streams)
    rate = options.sample_rate or own_rate
    notices = [notice for stream in streams for notice in stream.notices]
    if own_rate and rate and abs(rate / own_rate - 1) > 1e-4:
        message = (
            f"The file gives {own_rate:.7g} Hz, but the given sample_rate, {rate:g}, was used."
        )
        notices.append(Notice(code="sample_rate_differs", message=message))
    pace = own_rate or rate
    scales = [pace / stream.rate if pace and stream.rate else 1.0 for stream in streams]
    begins = _begins(streams, pace, notices)
    ends = [b + (s.length - 1) * scale for s, b, scale in zip(streams, begins, scales, strict=True)]
    first, length = _stretch(streams, begins, ends, notices)
    window = _window(options.window, length, rate)
    count = window.stop - window.start
    values: dict[Column, np.ndarray] = {}
    for stream, begin, scale in zip(streams, begins, scales, strict=True):
        shift = begin - first - window.start
        values |= _place(stream, shift, scale, count, labels, notices)
        check_values(count * len(values))
    start = streams[0].start
    if start is not None and pace:
        later = (first + window.start - begins[0]) / pace
        start = start + np.timedelta64(round(later * 1e9), "ns") if abs(later) < 1e9 else None
    return Aligned(values, rate, start, window, length, notices)


def _describe(stream: Stream) -> str:
    return listing((quote(column.name) for column in stream.columns), 80)


def _shared_rate(streams: list[Stream]) -> float | None:
    rates = [stream.rate for stream in streams if stream.rate]
    if rates and max(rates) > (1 + SAME_RATE) * min(rates):
        found = listing((f"{_describe(s)} at {s.rate:.6g} Hz" for s in streams if s.rate), 600)
        raise InvalidRecord(
            f"The channels have different sample rates: {found}. Set columns to those of one rate."
        )
    return rates[0] if rates else None


def _begins(streams: list[Stream], rate: float | None, notices: list[Notice]) -> list[float]:
    """Where each stream starts, in samples after the first stream's start."""
    starts = [stream.start for stream in streams if stream.start is not None]
    offsets = [stream.offset for stream in streams if stream.offset is not None]
    if rate and len(starts) == len(streams) and len(set(starts)) > 1:
        return [float((each - starts[0]) / np.timedelta64(1, "s")) * rate for each in starts]
    if rate and len(offsets) == len(streams):
        return [(each - offsets[0]) * rate for each in offsets]
    lengths = {stream.length for stream in streams}
    if len(starts) < len(streams) and len(lengths) > 1:
        found = listing((f"{_describe(s)} with {s.length:,} samples" for s in streams), 600)
        raise InvalidRecord(
            f"The channels differ in length and have no common clock to align them by: {found}. "
            "Set columns to those that belong together, or give each file a time column."
        )
    if 0 < len(starts) < len(streams) or 0 < len(offsets) < len(streams):
        message = "The channels have no common clock, so they were taken to start together."
        notices.append(Notice(code="aligned", message=message))
    return [0.0] * len(streams)


def _stretch(
    streams: list[Stream], begins: list[float], ends: list[float], notices: list[Notice]
) -> tuple[float, int]:
    """The first sample and the length: what all share, unless that loses over half the record."""
    shared, whole = min(ends) - max(begins), max(ends) - min(begins)
    if shared < 0:
        early, late = streams[int(np.argmin(ends))], streams[int(np.argmax(begins))]
        raise InvalidRecord(
            f"The channels do not overlap in time: {_describe(early)} ends before "
            f"{_describe(late)} starts. Several files must be channels of one record, not "
            "stretches of it. Send them one at a time, or pick channels with columns."
        )
    trim = 2 * shared >= whole
    if whole - shared >= 1:
        outcome = "only the stretch that all share was kept" if trim else "the rest is a gap"
        message = (
            f"The channels cover different times ({shared + 1:,.0f} of {whole + 1:,.0f} samples "
            f"are common to all), so {outcome}."
        )
        notices.append(Notice(code="aligned", message=message))
    first, span = (max(begins), shared) if trim else (min(begins), whole)
    return first, math.floor(span + 2 * ON_GRID) + 1


def _window(window: tuple[float, float] | None, length: int, rate: float | None) -> range:
    if window is None:
        return range(length)
    start, end = (min(edge * (rate or 1.0), length) for edge in window)
    if not 0 <= start < end:
        unit = "seconds" if rate else "samples, as there is no sample_rate"
        raise InvalidRecord(
            f"window is [{window[0]:g}, {window[1]:g}], but the record runs from 0 to "
            f"{length / (rate or 1.0):g} {unit}. Give a start inside it, and a later end."
        )
    return range(math.ceil(start - 1e-6), math.ceil(end - 1e-6))


def _place(
    stream: Stream,
    shift: float,
    scale: float,
    count: int,
    labels: Column | None,
    notices: list[Notice],
) -> dict[Column, np.ndarray]:
    """Each column on `count` grid points, where the stream's sample k falls at shift + k·scale."""
    rows = slice(None) if stream.rows is None else stream.rows
    even = stream.positions is None or stream.positions.dtype.kind == "i"
    on_grid = even and abs(shift - round(shift)) + abs(scale - 1) * stream.length <= 2 * ON_GRID
    skip = -round(shift)
    if on_grid and stream.positions is None and 0 <= skip <= stream.length - count:
        return {column: column.values[rows][skip : skip + count] for column in stream.columns}
    positions = np.arange(stream.length) if stream.positions is None else stream.positions
    places = positions - skip if on_grid else shift + positions * scale
    inside = (places > -0.5) & (places <= count - 0.5)
    if stream.positions is not None:
        _report_gaps(stream, places[inside], count, notices)
    check_values(count * len(stream.columns))
    if even and not on_grid:
        message = f"{_describe(stream)} was resampled onto the times of the other channels."
        notices.append(Notice(code="resampled", message=message))
    placed = {}
    for column in stream.columns:
        values = column.values[rows]
        if on_grid:
            placed[column] = np.full(count, np.nan, np.result_type(values, np.float32))
            placed[column][places[inside]] = values[inside]
        else:
            placed[column] = _resample(places, values, count, stream.longest_step, column is labels)
    return placed


def _report_gaps(stream: Stream, places: np.ndarray, count: int, notices: list[Notice]) -> None:
    steps = np.diff(places)
    gaps = steps[steps > stream.longest_step]
    if len(gaps) == 0:
        return
    if count > SPARSEST * len(places):
        unit, rate = ("s", stream.rate) if stream.rate else ("samples", 1.0)
        raise InvalidRecord(
            f"The times jump by {gaps.max() / rate:,.6g} {unit}, at "
            f"{places[np.argmax(steps)] / rate:,.6g} {unit} from the start, so nearly all of the "
            "record would be gaps. Set window to one stretch, or correct the times."
        )
    message = (
        f"{(gaps - 1).sum():,.0f} rows are missing, in {len(gaps):,} "
        f"{'gap' if len(gaps) == 1 else 'gaps'}. They count as missing samples."
    )
    notices.append(Notice(code="missing_rows", message=message))


def _resample(
    places: np.ndarray, values: np.ndarray, count: int, longest_step: float, stepwise: bool
) -> np.ndarray:
    """Values at 0, 1, … count - 1, and NaN where the nearest known ones are too far apart."""
    present = np.isfinite(values)
    if present.sum() < 4:
        return np.full(count, np.nan)
    places, values, grid = places[present], values[present].astype(np.float64), np.arange(count)
    after = np.searchsorted(places, grid).clip(1, len(places) - 1)
    back, ahead = grid - places[after - 1], places[after] - grid
    bridged = (back >= 0) & (ahead >= 0) & (back + ahead <= longest_step)
    if stepwise:
        between = values[after - (back < ahead)]
    elif np.diff(places).min() < 0.1:
        # A spline through rows this close would turn their noise into spikes.
        between = np.interp(grid, places, values)
    else:
        from scipy.interpolate import make_interp_spline

        # A spline keeps the high frequencies that straight lines lose. Taking one value out
        # keeps a dead channel exactly constant.
        between = make_interp_spline(places, values - values[0])(grid) + values[0]
    # A channel that is logged on few rows has no neighbours to bridge, and keeps its nearest.
    close = np.minimum(np.abs(back), np.abs(ahead)) <= (0.05 if present.mean() > 0.6 else 0.5)
    return np.where(bridged | close, between, np.nan)
