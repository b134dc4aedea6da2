"""Find the values that a logger writes in place of a sample: -9999, 32767, or 0 under gravity.

A marker lies far from all of a channel's readings, with nothing in between. The peak of a blow
or a heartbeat is reached through other values, and a square wave has no readings beside its levels.
"""

import numpy as np
from torch import Tensor

from unbraid_core.cleaning.scaling import subsample

# How many times further from the median than any reading a marker must lie: if it comes in
# runs, if it is only repeated, and whatever it does. No converter spans the last.
IN_RUNS, REPEATED, IMPOSSIBLE = 1.5, 20.0, 1e7
SHORTEST_RUN = 3
MOST_MARKERS = 4  # distinct ones in a channel
FEWEST_LEVELS = 8  # distinct readings
# A channel is looked at closely if this share of its range holds no value of the subsample.
EMPTY_SHARE = 0.1


def suspects(signals: Tensor, lows: np.ndarray, highs: np.ndarray) -> list[int]:
    """The rows that may hold a marker, given their extremes. Most records have none."""
    values = np.sort(np.c_[subsample(signals, 1024).cpu().numpy(), lows, highs], axis=1)
    with np.errstate(invalid="ignore"):
        widest = np.fmax.reduce(np.diff(values), axis=1)
        return np.flatnonzero((widest >= EMPTY_SHARE * (highs - lows)) & (lows < highs)).tolist()


def find_markers(rows: np.ndarray, among: list[int]) -> dict[int, np.ndarray]:
    """The markers of each of those rows that has any."""
    outlying = {index: _outlying(rows[index]) for index in among}
    # One row of -9999 repeats it across the channels.
    counts: dict[float, int] = {}
    for values, repeats, _ in outlying.values():
        for value, count in zip(values[-MOST_MARKERS:], repeats[-MOST_MARKERS:], strict=True):
            counts[value] = counts.get(value, 0) + count
    found = {}
    for index, (values, _, ratios) in outlying.items():
        for first in np.flatnonzero(ratios > IN_RUNS):
            far = values[first:]
            if ratios[first] > IMPOSSIBLE or (
                len(far) <= MOST_MARKERS
                and all(
                    (ratio > REPEATED and counts[value] > 1) or _has_run(rows[index], value)
                    for value, ratio in zip(far, np.cumprod(ratios[first:]), strict=True)
                )
            ):
                found[index] = far
                break
    return found


def _outlying(row: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct values beyond the first wide step away from the median, nearest first.

    Also how often each occurs, and how many times further out it is than the one before.
    """
    values, counts = np.unique(row, return_counts=True)
    if np.isnan(values[-1]):
        values, counts = values[:-1], counts[:-1]
    distances = np.abs(values.astype(np.float64) - float(values[len(values) // 2]))
    order = distances.argsort(kind="stable")
    inner = max(FEWEST_LEVELS, len(values) // 2)
    ratios = distances[order[inner:]] / distances[order[inner - 1 : -1]]
    wide = np.logical_or.accumulate(ratios > IN_RUNS)
    return values[order[inner:][wide]], counts[order[inner:][wide]], ratios[wide]


def _has_run(row: np.ndarray, value: float) -> bool:
    times = np.flatnonzero(row == value)
    reach = SHORTEST_RUN - 1
    return bool((times[reach:] - times[:-reach] == reach).any())
