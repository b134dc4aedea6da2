"""Mode shapes as complex rows over a baseline's channels, with NaN where one was not measured.

Each channel is divided by its typical rms, so that its unit does not matter.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import stdtrit

from unbraid_core.modal.shapes import mac, signed, unit_rows
from unbraid_core.monitoring.baseline import BaselineMode
from unbraid_core.monitoring.observation import ObservedMode

# A channel with less than this share of the best one's response has stopped listening.
SILENT = 0.05
# No smaller loss of MAC is a clear change, however well the healthy shapes agree.
CLEAR_MISFIT = 0.02
# The standard deviation of log(1 - MAC) until the records show theirs, and its worth in records.
USUAL_SPREAD, SPREAD_RECORDS = 1.0, 6
FINEST_MISFIT = 1e-4
FEWEST_SHAPES = 3
MOST_MOVED = 16


def balanced(
    modes: Sequence[BaselineMode | ObservedMode],
    channels: Mapping[str, float],
    scales: Mapping[str, float],
) -> np.ndarray:
    """(modes, scales) rows of unit length, from shapes given at `channels`."""
    size = len(modes), len(channels)
    given = np.array([mode.shape for mode in modes], float).reshape(size)
    given = given * np.exp(1j * np.array([mode.phases for mode in modes], float).reshape(size))
    places = {name: place for place, name in enumerate(channels)}
    rows = np.full((len(modes), len(scales)), np.nan, complex)
    for column, (name, scale) in enumerate(scales.items()):
        if name in places:
            rows[:, column] = given[:, places[name]] / scale
    return unit_rows(rows)


def overlap(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of rows: how many channels both have, and the first row's share in those."""
    has_second = np.isfinite(second).astype(float).T
    return np.isfinite(first) @ has_second, np.abs(np.nan_to_num(first)) ** 2 @ has_second


def aligned(shape: np.ndarray, to: np.ndarray) -> np.ndarray:
    """The same shape, turned and scaled to lie closest to another."""
    both = np.isfinite(shape) & np.isfinite(to)
    product = np.vdot(shape[both], to[both])
    if not product:
        return shape
    return shape * (product / abs(product) * np.linalg.norm(to[both]) / np.linalg.norm(shape[both]))


def silent(expected: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Which channels used to feel the modes and now feel none, as when a sensor falls off.

    Such a channel still has noise, so it does not look dead. One mode may just have a node there.
    """
    if len(found) < 2 or not found.size:
        return np.zeros(found.shape[1], bool)
    before, now = (np.nan_to_num(np.abs(rows)) for rows in (expected, found))
    # Two modes or more that it missed would leave the second largest loading empty.
    felt = np.sort(before, 0)[-min(2, len(before))] > 4 * SILENT * before.max()
    return felt & (now.max(0) < SILENT * now.max()) & np.isfinite(found).all(0)


def misfit_limit(macs: Sequence[float], rate: float) -> float:
    """The 1 - MAC that a healthy record exceeds at this rate, taking it to be log-normal."""
    if (count := len(macs)) < FEWEST_SHAPES:
        return math.inf
    logs = np.log((1 - np.array(macs)).clip(FINEST_MISFIT))
    freedom = count - 1 + SPREAD_RECORDS
    variance = (count * logs.var() + SPREAD_RECORDS * USUAL_SPREAD**2) / freedom
    reach = -stdtrit(freedom, rate) * math.sqrt(variance * (1 + 1 / count))
    # The healthy shapes were compared with their own mean, which flatters them.
    return max(math.exp(logs.mean() + reach) * (count + 1) / (count - 1), CLEAR_MISFIT)


def moved(expected: np.ndarray, found: np.ndarray, tolerated: float) -> list[int]:
    """The channels without which two shapes agree to within a misfit, the most telling first."""
    left = np.flatnonzero(np.isfinite(expected) & np.isfinite(found)).tolist()
    gone: list[int] = []
    while len(gone) < MOST_MOVED and 1 - mac(expected[None, left], found[None, left]) > tolerated:
        if len(left) == 2:  # either may be the one that moved
            return gone + left
        without_each = np.where(np.eye(len(left), dtype=bool), np.nan, found[left])
        gone.append(left.pop(int(mac(expected[None, left], without_each).argmax())))
    return gone


def in_units(row: np.ndarray, scales: Mapping[str, float]) -> tuple[list, list]:
    """Signed amplitudes with the largest 1, and phases, as results have."""
    shape = row * np.array(list(scales.values()))
    if np.nan_to_num(shape).any():
        shape = shape / shape[np.nanargmax(np.abs(shape))]
    amplitudes, phases = signed(shape)
    return _stored(amplitudes), _stored(phases.round(3) + 0.0)


def _stored(values: np.ndarray) -> list[float | None]:
    return [None if np.isnan(value) else float(f"{value:.4g}") for value in values]
