"""Samples stored in segments, each with its own start: which are one run, and where its gaps are.

TDMS and LVM call them segments, miniSEED and EDF records.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from unbraid_core.formats.time.units import simplest

# Seconds. A pause this long ends a run, and so does one that outlasts all the samples.
LONGEST_PAUSE = 1800.0
# No pause of fewer samples or seconds than these does.
SHORT_PAUSE_SAMPLES, SHORT_PAUSE = 100, 10.0
# Starts are written to a millisecond or better.
RESOLUTION = 1e-3
# By this share a converter's clock may differ from the one that dates the segments.
CLOCK_ERROR = 1e-4
# Rates that differ by less are one rate.
SAME_RATE = 1e-3


@dataclass(frozen=True, eq=False)
class Run:
    """Consecutive segments at one rate, from segment `first` on.

    `begin` is when the run starts, in seconds, or NaN. `places` is where each segment starts, in
    samples from there.
    """

    first: int
    begin: float
    rate: float
    places: np.ndarray
    lengths: np.ndarray

    @cached_property
    def _before(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(self.lengths)])

    @property
    def stored(self) -> int:
        return int(self._before[-1])

    @property
    def end(self) -> float:
        return self.begin + int((self.places + self.lengths).max()) / self.rate

    def rows_before(self, place: float) -> int:
        """How many stored samples lie before a place."""
        segment = max(int(np.searchsorted(self.places, place, "right")) - 1, 0)
        inside = np.clip(place - self.places[segment], 0, self.lengths[segment])
        return int(self._before[segment]) + math.ceil(inside - 1e-6)

    def place_of(self, row: int) -> int:
        segment = int(np.searchsorted(self._before, row, "right")) - 1
        return int(self.places[segment] + row - self._before[segment])

    def positions(self, rows: range) -> np.ndarray | None:
        """Each of these stored samples' place after the first, or None if they are consecutive."""
        counts = np.diff(np.clip(self._before, rows.start, rows.stop))
        skipped = (self.places - self._before[:-1])[counts > 0]
        if len(skipped) == 0 or np.ptp(skipped) == 0:
            return None
        return np.arange(len(rows)) + np.repeat(skipped - skipped[0], counts[counts > 0])


def find_runs(
    starts: np.ndarray,
    lengths: np.ndarray,
    rates: np.ndarray,
    *,
    rate_error: float = 0.0,
    pauses_end_runs: bool = True,
) -> list[Run]:
    """`starts` are in seconds, and NaN for a segment that just follows the one before.

    The stated `rates` give way to what the starts show, by up to the share `rate_error`.
    """
    changes = np.flatnonzero(np.abs(rates[1:] / rates[:-1] - 1) > SAME_RATE) + 1
    runs = []
    for first, last in pairwise([0, *changes.tolist(), len(rates)]):
        own = slice(first, last)
        rate, pauses = _pauses(starts[own], lengths[own], float(rates[first]), rate_error)
        longest = max(min(LONGEST_PAUSE, lengths[own].sum() / rate), SHORT_PAUSE)
        is_long = pauses > max(longest, SHORT_PAUSE_SAMPLES / rate)
        ends = np.flatnonzero((is_long | (pauses < 0)) & pauses_end_runs)
        for begin, end in pairwise([0, *ends.tolist(), last - first]):
            counts = lengths[own][begin:end]
            lost = np.rint(np.cumsum(np.r_[0, pauses[begin + 1 : end]]) * rate).astype(np.int64)
            places = np.cumsum(counts) - counts + lost
            runs.append(Run(first + begin, float(starts[own][begin]), rate, places, counts))
    return runs


def _pauses(
    starts: np.ndarray, lengths: np.ndarray, stated: float, rate_error: float
) -> tuple[float, np.ndarray]:
    """The rate, and the seconds lost before each segment. An overlap is a negative pause."""
    pauses = np.zeros(len(starts))
    known = np.flatnonzero(~np.isnan(starts))
    if len(known) < 2:
        return stated, pauses
    seconds, samples = np.diff(starts[known]), np.diff((np.cumsum(lengths) - lengths)[known])
    # Three steps that agree are the clock's pace. Fewer could be gaps.
    pace = float(np.median(seconds / samples)) * stated
    drifts = len(seconds) >= 3 and abs(pace - 1) <= rate_error
    late = seconds - samples * (pace if drifts else 1.0) / stated
    # A computer that stamps each segment is early as often as late. Gaps are only ever late.
    early = -late[(late < 0) & (late > -0.5 * samples / stated)]
    jitter = 6 * float(np.median(early)) if len(early) >= max(2, len(late) / 5) else 0.0
    slack = CLOCK_ERROR if len(seconds) >= 3 else np.clip(rate_error, CLOCK_ERROR, 0.005)
    unbroken = np.abs(late) <= max(0.5 / stated, RESOLUTION, jitter) + slack * samples / stated
    rate = stated
    if drifts and unbroken.any():
        span = float(seconds[unbroken].sum())
        measured = int(samples[unbroken].sum()) / span
        scatter = float(np.abs(seconds - samples / measured)[unbroken].max())
        # Each unbroken stretch has two ends, whose errors do not cancel.
        error = max(2 * scatter, 0.02 / stated) * math.sqrt(1 + np.sum(~unbroken)) / span
        rate = stated if abs(measured / stated - 1) <= error else simplest(measured, error / 2)
    pauses[known[1:]] = np.where(unbroken, 0.0, seconds - samples / rate)
    return rate, pauses
