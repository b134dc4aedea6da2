"""Mode shapes as complex rows over a baseline's channels, with NaN where one was not measured.

Each channel is divided by its typical rms, so that its unit does not matter.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from unbraid_core.monitoring.baseline import BaselineMode
from unbraid_core.monitoring.observation import ObservedMode

# A channel with less than this share of the best one's response has stopped listening.
SILENT = 0.05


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


def unit_rows(rows: np.ndarray) -> np.ndarray:
    lengths = np.hypot.reduce(np.nan_to_num(np.abs(rows)), axis=-1, keepdims=True, initial=0)
    return rows / np.where(lengths > 0, lengths, 1)


def agreement(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pair of rows, over the channels that both have: their MAC, how many those
    channels are, and the share of the first row that lies in them."""
    has_first, has_second = (np.isfinite(rows).astype(float) for rows in (first, second))
    first, second = np.nan_to_num(first), np.nan_to_num(second)
    share = np.abs(first) ** 2 @ has_second.T
    lengths = share * (has_first @ np.abs(second.T) ** 2)
    macs = np.abs(first @ second.conj().T) ** 2 / lengths.clip(1e-300)
    return macs.clip(0, 1), has_first @ has_second.T, share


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
    if len(found) < 2:
        return np.zeros(found.shape[1], bool)
    before, now = (np.nan_to_num(np.abs(rows)) for rows in (expected, found))
    # Two modes or more that it missed would leave the second largest loading empty.
    felt = np.sort(before, 0)[-min(2, len(before))] > 4 * SILENT * before.max()
    return felt & (now.max(0) < SILENT * now.max()) & np.isfinite(found).all(0)


def in_units(row: np.ndarray, scales: Mapping[str, float]) -> tuple[list, list]:
    """Signed amplitudes with the largest 1, and phases within a quarter turn, as results have."""
    shape = row * np.array(list(scales.values()))
    if np.nan_to_num(shape).any():
        shape = shape / shape[np.nanargmax(np.abs(shape))]
    sides = np.where(shape.real < 0, -1, 1)
    parts = sides * np.abs(shape), np.angle(sides * shape).round(3) + 0.0
    amplitudes, phases = ([None if np.isnan(x) else float(f"{x:.4g}") for x in p] for p in parts)
    return amplitudes, phases
