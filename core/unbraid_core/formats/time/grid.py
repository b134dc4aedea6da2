"""From the time of each row to an even grid: the step, the gaps, and whether there is jitter."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from unbraid_core.errors import InvalidRecord
from unbraid_core.types.result import Notice

# Times within this share of a step of the grid are on it.
ON_GRID = 0.02
# Where clocks and counters start again: parts of a date, decimal fractions, and integer widths.
PERIODS = (60, 3600, 43200, 86400, 1e3, 1e6, 1e9, 2**8, 2**16, 2**24, 2**32)
# Rows that longest_step a computer together get nearly one time. Such packets are short.
LONGEST_PACKET = 64


class BrokenClock(InvalidRecord):
    """The times cannot order the rows."""


@dataclass(frozen=True)
class Timing:
    """`step` and `first` are in the times' own unit. `relative_error` is the step's.

    `rows` are those to use, in order, or None for all. `positions` is the place of each in steps
    from the first: None if consecutive, integers if on the grid. Rows further apart than
    `longest_step` have a gap between them.
    """

    step: float
    first: float
    relative_error: float = 0.0
    positions: np.ndarray | None = None
    longest_step: float = 1.5
    rows: np.ndarray | None = None
    notices: tuple[Notice, ...] = ()


def fit_timing(times: np.ndarray, noise: float, same: Callable[..., np.ndarray]) -> Timing:
    """`noise` is the times' floating-point error. `same(a, b)` says which rows are equal."""
    steps = np.diff(times)
    shortest, longest = float(steps.min()), float(steps.max())
    if shortest > 0 and longest - shortest <= 0.01 * shortest:
        span = float(times[-1] - times[0])
        return Timing(span / len(steps), float(times[0]), (longest - shortest + noise) / span)
    rows, times, notices = _in_order(times, same)
    timing = _packets(times) or _on_grid(times, noise) or _jittered(times)
    return replace(timing, rows=rows, notices=(*notices, *timing.notices))


def _in_order(
    times: np.ndarray, same: Callable[..., np.ndarray]
) -> tuple[np.ndarray | None, np.ndarray, list[Notice]]:
    """Drop rows without a time, undo roll-overs, sort, and drop rows that were written twice."""
    every = np.arange(len(times))
    rows = every[np.isfinite(times)]
    if len(rows) < 2 or times[rows].min() == times[rows].max():
        raise BrokenClock("it never moves")
    repairs = []
    if len(rows) < 0.6 * (rows[-1] - rows[0]):  # Only the first row of each packet has a time.
        times, rows = times[rows][np.maximum(np.searchsorted(rows, every, "right") - 1, 0)], every
    else:
        times = times[rows]
        if untimed := rows[-1] + 1 - len(rows):
            repairs.append(f"{untimed:,} rows without a time were left out")
    if (np.diff(times) < 0).sum() > 9 * (np.diff(times) > 0).sum():
        rows, times = rows[::-1], times[::-1]
    times, period = _unwrapped(times)
    if period in (60, 3600):  # These may also be recordings of that length, one after another.
        repairs.append(f"the time starts again after {period:g}, and was taken to run on")
    backwards = np.flatnonzero(np.diff(times) < 0)
    if len(backwards):
        order = np.argsort(times, kind="stable")
        culprit, rows, times = rows[backwards[0] + 1], rows[order], times[order]
        repairs.append("rows were put in the order of their times")
    twice = np.flatnonzero(np.diff(times) == 0)
    copies = twice[same(rows[twice], rows[twice + 1])]
    if len(backwards) and _is_restart(len(backwards), len(twice) - len(copies), order, times):
        raise BrokenClock(f"it goes back at row {culprit + 1:,} of the numbers")
    if len(copies) and len(copies) == len(twice):
        rows, times = np.delete(rows, copies), np.delete(times, copies)
        repairs.append(f"{len(copies):,} rows that were written twice were left out")
    notices = [Notice(code="rows_repaired", message=f"{text.capitalize()}.") for text in repairs]
    return None if np.array_equal(rows, every) else rows, times, notices


def _is_restart(falls: int, clashes: int, order: np.ndarray, times: np.ndarray) -> bool:
    """Whether sorting shuffles separate recordings together, rather than mending the order."""
    seams = np.abs(np.diff(order)) > LONGEST_PACKET
    interleaved = seams.sum() > 4 * falls + 2
    if falls > 0.1 * len(order) and seams.any():  # In no order at all: only an even clock will do.
        steps = np.diff(times)
        interleaved = np.mean(np.abs(steps / steps.mean() - 1) < 0.25) < 0.9
    return bool(interleaved or (clashes > 0.1 * len(order) and clashes > 4 * falls))


def _unwrapped(times: np.ndarray) -> tuple[np.ndarray, float | None]:
    steps = np.diff(times)
    falls = steps < 0
    if not falls.any() or falls.mean() > 0.3:
        return times, None
    usual = np.median(steps[steps > 0])
    for period in PERIODS:
        turns = falls & (steps + period > 0) & (steps + period < min(10 * usual, 0.3 * period))
        if turns.any():
            return times + period * np.concatenate([[0], np.cumsum(turns)]), period
    return times, None


def _packets(times: np.ndarray) -> Timing | None:
    """Rows that share a time, because the clock is coarse or they arrived together."""
    steps = np.diff(times)
    heads = np.flatnonzero(steps > 0.1 * steps.mean()) + 1
    if len(heads) < 8 or not 1.4 < len(times) / len(heads) <= LONGEST_PACKET:
        heads = np.flatnonzero(steps) + 1
    if len(heads) == len(steps):
        return None
    if len(heads) < 2:
        raise BrokenClock("it moves too seldom to give a rate")
    ticks, sizes = np.diff(times[heads]), np.diff(heads)
    gaps = ticks > _longest_step(ticks)
    step, first, error = _line(heads, times[heads])
    if not gaps.any() and error <= max(step, 0.5 * np.median(ticks)) * 1.01:
        message = "Several rows share each time, so the rows were taken as evenly spaced."
        relative_error = min(error / (times[-1] - times[0]), 1e-3)
        return Timing(
            step, first, relative_error, notices=(Notice(code="coarse_times", message=message),)
        )
    # Spread each packet up to the next, or at the usual step where a gap or the end follows.
    step = ticks[~gaps].sum() / sizes[~gaps].sum()
    paces = np.append(np.where(gaps, np.minimum(step, ticks / sizes), ticks / sizes), step)
    rows = np.arange(len(times))
    packet = np.searchsorted(heads, rows, "right") - 1
    head = heads[np.maximum(packet, 0)]
    return _jittered(times[head] + (rows - head) * paces[packet])


def _on_grid(times: np.ndarray, noise: float) -> Timing | None:
    """Even times that were rounded, or that lack rows."""
    steps = np.diff(times)
    usual, rounding = float(np.median(steps)), _resolution(times, noise)
    counts = np.rint(steps / steps[steps < 1.55 * usual].mean())
    countable = counts.min() >= 1 and counts.max() < 1e15
    attempts = [np.concatenate([[0], np.cumsum(counts)])] if countable else []
    # Rounding to about a step looks like missing rows, but more often and more regularly.
    if np.mean(np.abs(steps - usual) > 0.25 * usual) > 0.02:
        attempts.insert(0, np.arange(len(times), dtype=np.float64))
    for positions in attempts:
        step, first, error = _line(positions, times)
        if error <= 0.55 * rounding + ON_GRID * step:
            relative_error = min((error + noise) / (times[-1] - times[0]), 1e-3)
            whole = positions[-1] == len(steps)
            first = float(times[0]) if error <= noise else first
            return Timing(
                step, first, relative_error, None if whole else positions.astype(np.int64)
            )
    return None


def _jittered(times: np.ndarray) -> Timing:
    steps = np.diff(times)
    longest_step = _longest_step(steps)
    step = float(steps[steps <= longest_step].mean())
    scatter = steps[steps <= longest_step].std() / step
    message = (
        f"The times are uneven (steps vary by {scatter:.0%}), so the record was resampled "
        "onto an even grid."
    )
    notices = (Notice(code="resampled", message=message),)
    positions = (times - times[0]) / step
    return Timing(step, float(times[0]), 0.0, positions, longest_step / step, notices=notices)


def _longest_step(steps: np.ndarray) -> float:
    """The longest step that is jitter rather than a gap."""
    usual, long = np.quantile(steps, [0.5, 0.9], method="lower")
    return float(max(1.55 * usual, usual + 4 * (long - usual)))


def _line(positions: np.ndarray, times: np.ndarray) -> tuple[float, float, float]:
    """The slope, intercept and largest error of the least-squares line."""
    centred = positions - positions.mean()
    slope = float(centred @ (times - times.mean()) / (centred @ centred))
    intercept = float(times.mean() - slope * positions.mean())
    return slope, intercept, float(np.abs(times - intercept - slope * positions).max())


def _resolution(times: np.ndarray, noise: float) -> float:
    """The last decimal place of the times, at the end, where %g leaves the fewest."""
    tail = times[-50:] - times[-1]
    place = 10.0 ** np.floor(np.log10(-tail[0]))
    while place > 10 * noise:
        if np.abs(tail - place * np.rint(tail / place)).max() <= 2 * noise:
            return float(place + 2 * noise)
        place /= 10
    return 2 * noise
