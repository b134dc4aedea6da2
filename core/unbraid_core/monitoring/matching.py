"""Pair a baseline's modes with a record's, one to one, by frequency and shape.

A pair scores the log odds of "this is that mode" against "that mode was not excited, and this
one is new". The best pairing is sought under several shifts of all frequencies together, so
that close modes which move as one are not taken for each other.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from unbraid_core.modal.shapes import mac
from unbraid_core.monitoring import shapes
from unbraid_core.monitoring.observation import Observation

# The chance that a mode has moved on its own, and the sizes of small and large moves.
MOVED, SMALL_MOVE, LARGE_MOVE = 0.05, 0.01, 0.04
# Modes that move together do not move alike: they differ by this share of the common shift.
UNEVEN = 0.25
LARGEST_SHIFT, SHIFT_STEP, SHIFTS_TRIED = 0.5, 0.002, 6
# A frequency less sure than this says nothing.
VAGUE = 0.1
FINEST = 1e-5
# The chance that a mode which left its place went as far as these log factors, and the chance that
# it stayed and took another shape. Such a pair needs these log odds.
WENT_FAR, FARTHEST, RESHAPED, CLEAR_ODDS = 0.02, (-1.2, 0.4), 0.002, 2


@dataclass(frozen=True)
class ModeSet:
    """Modes' log frequencies, the standard deviation of each, and their balanced shapes."""

    centres: np.ndarray
    sds: np.ndarray
    shapes: np.ndarray

    @classmethod
    def of(cls, observation: Observation, scales: dict[str, float]) -> Self:
        frequencies = np.array([mode.frequency for mode in observation.modes])
        sds = np.array([mode.frequency_sd or 0 for mode in observation.modes]) / frequencies
        rows = shapes.balanced(observation.modes, observation.channels, scales)
        return cls(np.log(frequencies), sds.clip(FINEST), rows)


@dataclass(frozen=True)
class ReferenceSet(ModeSet):
    """`sds` leave out a new record's own error, and `macs` are those of a typical record.

    Each mode was `seen` in so many of so many `records`, which also held `strays` other modes.
    """

    macs: np.ndarray
    seen: np.ndarray
    records: int
    strays: int


# For each reference mode that is there: its place in the record, and their MAC if one exists.
Pairs = dict[int, tuple[int, float | None]]


def match(reference: ReferenceSet, found: ModeSet) -> Pairs:
    if not len(reference.centres) or not len(found.centres):
        return {}
    macs = mac(reference.shapes, found.shapes)
    channels, share = shapes.overlap(reference.shapes, found.shapes)
    odds = _prior_odds(reference)[:, None] + _shape_odds(reference, macs, channels, share)
    odds[:, found.sds > VAGUE] = -np.inf
    gaps = found.centres - reference.centres[:, None]
    # Most of what all modes scatter by, they do together.
    drift = float(np.quantile(reference.sds, 0.25)) + FINEST
    own = (
        np.maximum(reference.sds**2 - drift**2, (UNEVEN * reference.sds) ** 2)[:, None]
        + found.sds**2
    )

    steps = np.round(gaps[(odds > 0) & (np.abs(gaps) < LARGEST_SHIFT)] / SHIFT_STEP)
    shifts = SHIFT_STEP * np.unique(np.append(steps, 0))
    costs = np.minimum((shifts / drift) ** 2 / 2, 4 + np.abs(shifts) / LARGE_MOVE)
    scores = (odds + _log_density(gaps, own, shifts[:, None, None])).clip(0)
    promise = np.minimum(scores.max(1).sum(1), scores.max(2).sum(1)) - costs
    tried = np.argsort(-promise)[:SHIFTS_TRIED]
    pairings = {at: linear_sum_assignment(scores[at], maximize=True) for at in tried}
    best = max(tried, key=lambda at: scores[at][pairings[at]].sum() - costs[at])
    return {
        int(i): (int(j), float(macs[i, j]) if channels[i, j] else None)
        for i, j in zip(*pairings[best], strict=True)
        if scores[best, i, j] > 0
    }


def match_leftovers(reference: ReferenceSet, found: ModeSet, pairs: Pairs) -> Pairs:
    """Pair modes that `match` left over, as heavy damage leaves them: the same shape at another
    frequency, or another shape at the same frequency."""
    if len(pairs) == min(len(reference.centres), len(found.centres)):
        return {}
    macs = mac(reference.shapes, found.shapes)
    channels, share = shapes.overlap(reference.shapes, found.shapes)
    gaps = found.centres - reference.centres[:, None]
    low, high = FARTHEST
    far = _shape_odds(reference, macs, channels, share) + np.log(WENT_FAR / (high - low))
    variances = reference.sds[:, None] ** 2 + found.sds**2
    near = np.log(RESHAPED) - (gaps**2 / variances + np.log(2 * np.pi * variances)) / 2
    odds = np.maximum(np.where((low < gaps) & (gaps < high), far, -np.inf), near)
    odds = (odds + _prior_odds(reference)[:, None] - CLEAR_ODDS).clip(0)
    odds[list(pairs)] = odds[:, [index for index, _ in pairs.values()]] = 0
    odds[(channels < 2) | (found.sds > VAGUE)] = 0
    return {
        int(i): (int(j), float(macs[i, j]))
        for i, j in zip(*linear_sum_assignment(odds, maximize=True), strict=True)
        if odds[i, j] > 0
    }


def _prior_odds(reference: ReferenceSet) -> np.ndarray:
    """Where modes often go unseen and strays are common, a distant pair is likely chance."""
    presence = (reference.seen + 1) / (reference.records - reference.seen + 1).clip(1)
    strays = (reference.strays + 1) / (reference.records + 1) / (np.ptp(reference.centres) + 1)
    # However clean the past, a mode may go unseen while a new one shows.
    return np.log(np.minimum(presence / strays, 200))


def _shape_odds(
    reference: ReferenceSet, macs: np.ndarray, channels: np.ndarray, share: np.ndarray
) -> np.ndarray:
    """The more channels, the less likely two shapes are to agree by chance."""
    # What is left of a shape without its best channels is mostly noise.
    usual = ((1.02 - reference.macs)[:, None] / share.clip(0.01)).clip(max=0.3)
    misfit = 1 - macs
    odds = np.minimum(channels - 1, 3) * np.log(0.3 / (misfit + usual)) - misfit / (
        3 * usual + 0.02
    )
    return np.where(channels > 1, odds, 0)


def _log_density(gaps: np.ndarray, variances: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Of a gap in log frequency: Student's t about the common shift, or a move of its own."""
    misses, variances = np.abs(gaps - shifts), variances + (UNEVEN * shifts) ** 2
    stayed = 0.375 / np.sqrt(variances) * (1 + misses**2 / (4 * variances)) ** -2.5
    moved = sum(np.exp(-misses / size) / (4 * size) for size in (SMALL_MOVE, LARGE_MOVE))
    return np.log((1 - MOVED) * stayed + MOVED * moved)
