"""Put streams on one even grid: their shared stretch, the window, gaps and resampling."""

import math
from dataclasses import dataclass, replace

import numpy as np

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats.contents import Column
from unbraid_core.formats.time.grid import ON_GRID
from unbraid_core.formats.time.streams import Stream
from unbraid_core.limits import check_values
from unbraid_core.types.messages import listing, quote
from unbraid_core.types.result import Notice

# Clocks of one nominal rate differ by less than this.
SAME_RATE = 0.02
# A record with more missing samples than this for each one present is several recordings.
SPARSEST = 20
# Streams that share less of the shorter one's time were not recorded together.
LEAST_OVERLAP = 0.2
# Samples. A file that is read in stretches is cut at longer gaps, which then take no memory.
LONG_GAP = 10_000


@dataclass(frozen=True)
class Grid:
    """`length` even samples. Sample k of each stream falls at its shift + k × its scale.

    `start` is the date of the first sample, and `offset` its time on an axis without dates.
    `pace` is the rate by the file's own clock, which differs from `rate` if that was given.
    """

    streams: list[Stream]
    shifts: list[float]
    scales: list[float]
    length: int
    rate: float | None
    pace: float | None
    start: np.datetime64 | None
    offset: float | None
    notices: list[Notice]

    def date_at(self, sample: float) -> np.datetime64 | None:
        later = sample / self.pace if self.pace else 0.0
        if self.start is None or abs(later) > 1e9:
            return None
        return self.start + np.timedelta64(round(later * 1e9), "ns")

    def window(self, seconds: tuple[float, float] | None) -> range:
        if seconds is None:
            return range(self.length)
        start, end = (min(edge * (self.rate or 1.0), self.length) for edge in seconds)
        if not 0 <= start < end:
            unit = "seconds" if self.rate else "samples, as there is no sample_rate"
            raise InvalidRecord(
                f"window is [{seconds[0]:g}, {seconds[1]:g}], but the record runs from 0 to "
                f"{self.length / (self.rate or 1.0):g} {unit}. Give a start inside it, and a "
                "later end."
            )
        return range(math.ceil(start - 1e-6), math.ceil(end - 1e-6))


def shared_grid(streams: list[Stream], given_rate: float | None, trim: bool) -> Grid:
    own_rate = _shared_rate(streams)
    rate = given_rate or own_rate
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
    if trim:
        _refuse_apart(streams, begins, ends)
    first, length = _stretch(begins, ends, trim, notices)
    shifts, offset = [begin - first for begin in begins], streams[0].offset
    if offset is not None and pace:
        offset -= shifts[0] / pace
    grid = Grid(streams, shifts, scales, length, rate, pace, streams[0].start, offset, notices)
    return replace(grid, start=grid.date_at(-shifts[0]))


def place(
    grid: Grid, window: range, labels: Column | None, notices: list[Notice]
) -> dict[Column, np.ndarray]:
    """Every column's values at these samples of the grid."""
    values: dict[Column, np.ndarray] = {}
    for stream, shift, scale in zip(grid.streams, grid.shifts, grid.scales, strict=True):
        values |= _place(stream, shift, scale, window, labels, notices)
        check_values((window.stop - window.start) * len(values))
    return values


def occupied(grid: Grid) -> list[range]:
    """The grid without its long gaps: those that no stream has a sample in."""
    spans = []
    for stream, shift, scale in zip(grid.streams, grid.shifts, grid.scales, strict=True):
        own = np.array([[0, stream.length - 1]])
        if stream.positions is not None:
            own = _stretches(stream.positions, LONG_GAP)
        spans += np.rint(shift + own * scale).astype(np.int64).tolist()
    merged: list[range] = []
    for first, last in sorted(spans):
        if merged and first - merged[-1].stop <= LONG_GAP:
            earlier = merged.pop()
            first, last = earlier.start, max(last, earlier.stop - 1)
        merged.append(range(max(first, 0), min(last + 1, grid.length)))
    return merged


def _stretches(places: np.ndarray, gap: float) -> np.ndarray:
    """The first and last place of each stretch between gaps longer than `gap`."""
    breaks = np.flatnonzero(np.diff(places) > gap)
    return np.c_[places[np.r_[0, breaks + 1]], places[np.r_[breaks, -1]]]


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


def _refuse_apart(streams: list[Stream], begins: list[float], ends: list[float]) -> None:
    """Each stream must share a fair part of its time with one that started before it."""
    early, *later = np.argsort(begins, kind="stable")
    for late in later:
        shared = min(ends[early], ends[late]) - begins[late]
        if shared < LEAST_OVERLAP * min(ends[each] - begins[each] for each in (early, late)):
            how = "do not overlap" if shared < 0 else "hardly overlap"
            raise InvalidRecord(
                f"The channels {how} in time: {_describe(streams[early])} ends "
                f"{'before' if shared < 0 else 'soon after'} {_describe(streams[late])} starts. "
                "Several files are read as channels of one record. If they are the set-ups of a "
                "roving test, set setups. Otherwise send them one at a time, or set columns."
            )
        early = late if ends[late] > ends[early] else early


def _stretch(
    begins: list[float], ends: list[float], trim: bool, notices: list[Notice]
) -> tuple[float, int]:
    """The first sample and the length: what all share, unless that loses over half the record."""
    shared, whole = min(ends) - max(begins), max(ends) - min(begins)
    trim = trim and 2 * shared >= whole
    if whole - shared >= 1:
        outcome = "only the stretch that all share was kept" if trim else "the rest is a gap"
        message = (
            f"The channels cover different times ({max(shared + 1, 0):,.0f} of "
            f"{whole + 1:,.0f} samples are common to all), so {outcome}."
        )
        notices.append(Notice(code="aligned", message=message))
    first, span = (max(begins), shared) if trim else (min(begins), whole)
    return first, math.floor(span + 2 * ON_GRID) + 1


def _place(
    stream: Stream,
    shift: float,
    scale: float,
    window: range,
    labels: Column | None,
    notices: list[Notice],
) -> dict[Column, np.ndarray]:
    """Each column in a window of the grid, where the stream's sample k falls at shift + k·scale."""
    origin, count = window.start, window.stop - window.start
    shift -= origin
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
        _report_gaps(stream, places[inside], count, origin, notices)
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


def _report_gaps(
    stream: Stream, places: np.ndarray, count: int, origin: int, notices: list[Notice]
) -> None:
    steps = np.diff(places)
    gaps = steps[steps > stream.longest_step]
    if len(gaps) == 0:
        return
    if count > SPARSEST * len(places):
        unit, rate = ("s", stream.rate) if stream.rate else ("samples", 1.0)
        windows = (_stretches(origin + places, gaps.max() / SPARSEST) + np.array([0, 1])) / rate
        spans = (f"[{start:.10g}, {end:.10g}]" for start, end in windows[:50])
        raise InvalidRecord(
            f"The times jump by {gaps.max() / rate:,.6g} {unit}, at "
            f"{(origin + places[np.argmax(steps)]) / rate:,.6g} {unit} from the start, so "
            "nearly all of the record would be gaps. Set window to one stretch, or correct the "
            f"times. The stretches are {listing(spans, 200)}."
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
