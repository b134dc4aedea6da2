"""Find the values that a logger writes in place of a sample: -9999, 32767, or 0 under gravity.

A marker lies far from all of a channel's readings, with nothing in between. The peak of a blow
or a heartbeat is reached through other values, and a square wave has no readings beside its levels.
"""

from collections import Counter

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
EMPTY_SHARE = 0.15


def find_markers(
    rows: np.ndarray, signals: Tensor, lows: np.ndarray, highs: np.ndarray
) -> dict[int, np.ndarray]:
    """The markers of each row that has any. `signals` are the rows centred, with these extremes."""
    sample = subsample(signals, max(2048, signals.shape[1] // 128))
    values = np.sort(np.c_[sample.cpu().numpy(), lows, highs], axis=1)
    with np.errstate(invalid="ignore"):
        widest = np.fmax.reduce(np.diff(values), axis=1)
        sparse = np.flatnonzero((widest >= EMPTY_SHARE * (highs - lows)) & (lows < highs)).tolist()
    extremes = {}
    for index in sparse:  # rows may lie interleaved, so that a pass over one is a pass over all
        row = signals[index].numpy(force=True)
        extremes[index] = rows[index][(row == float(lows[index])) | (row == float(highs[index]))]
    ends = {index: {values.min(), values.max()} for index, values in extremes.items()}
    # One row of -9999 repeats it across the channels. One row of zeros is left to the spikes.
    counts: Counter[float] = Counter()
    for index, own in ends.items():
        counts.update({end: np.count_nonzero(extremes[index] == end) for end in own})
    del counts[0]
    found = {
        index: _markers_of(rows[index], counts)
        for index, own in ends.items()
        if 0 in own or max(counts[end] for end in own) > 1 or widest[index] > IMPOSSIBLE / 10
    }
    return {index: markers for index, markers in found.items() if len(markers)}


def _markers_of(row: np.ndarray, counts: Counter[float]) -> np.ndarray:
    """The distinct values beyond the first step away from the median that is wide enough."""
    values, repeats = np.unique(row[~np.isnan(row)], return_counts=True)
    distances = np.abs(values.astype(np.float64) - float(values[len(values) // 2]))
    order = distances.argsort(kind="stable")[max(FEWEST_LEVELS, len(values) // 2) - 1 :]
    values, repeats, distances = values[order], repeats[order], distances[order]
    for last in np.flatnonzero(distances[1:] > IN_RUNS * distances[:-1]):
        far, ratios = values[last + 1 :], distances[last + 1 :] / distances[last]
        if ratios[0] > IMPOSSIBLE or (
            len(far) <= MOST_MARKERS
            and all(
                (ratio > REPEATED and max(count, counts[value]) > 1) or _has_run(row, value)
                for value, count, ratio in zip(far, repeats[last + 1 :], ratios, strict=True)
            )
        ):
            return far
    return values[:0]


def _has_run(row: np.ndarray, value: float) -> bool:
    times = np.flatnonzero(row == value)
    reach = SHORTEST_RUN - 1
    return bool((times[reach:] - times[:-reach] == reach).any())
