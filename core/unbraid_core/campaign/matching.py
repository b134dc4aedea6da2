"""Tell which peaks of different set-ups are one mode, and pool their evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import scipy  # loads its parts when they are first used, so other jobs start sooner

from unbraid_core.modal.shapes import mac

# Standard deviations of log frequency between set-ups: what all modes share, as from temperature,
# and what each adds.
COMMON_DRIFT, OWN_DRIFT = 0.03, 0.007
SHIFTS = np.linspace(-0.1, 0.1, 81)
# How far one mode's shape differs between set-ups at a channel, as a share of its rms.
SHAPE_SCATTER = 0.12
# Two peaks are one mode while their cost, a negative log likelihood, is under this.
MOST_COST = 7.0
# Log odds. Noise seldom puts a peak at the same frequency twice, so that counts for a mode even
# where the peak alone would not. A set-up may not have excited a mode, so its silence counts less.
RECURRENCE, SILENCE = 2.0, 1.0
# No single set-up is believed beyond this.
SUREST = 0.995


@dataclass(frozen=True)
class Peak:
    """A mode or candidate of one set-up. `shape` is over all channels, each divided by its rms."""

    frequency: float
    frequency_sd: float
    damping_ratio: float
    confidence: float
    shape: np.ndarray  # NaN where not measured, which for a candidate is everywhere
    source: int | None  # its place in the result that it is from


@dataclass
class Track:
    """One mode across the set-ups. `peaks` is by set-up."""

    peaks: dict[int, Peak] = field(default_factory=dict)

    def frequency(self, drifts: np.ndarray) -> float:
        """With each set-up's common drift taken out."""
        own = [peak.frequency / drifts[setup] for setup, peak in self.peaks.items()]
        return float(np.average(own, weights=[_odds(p.confidence) for p in self.peaks.values()]))

    def confidence(self, setups: int) -> float:
        """The chance that it is a mode, given that so many set-ups could have seen it."""
        best, *others = sorted(np.log(_odds(p.confidence)) for p in self.peaks.values())[::-1]
        support = sum(max(0.0, odds + RECURRENCE) for odds in others)
        # The more set-ups there are, the likelier it is that some miss a true mode.
        silence = SILENCE * np.log2(max(1, setups / len(self.peaks)))
        return float(scipy.special.expit(best + support - silence))


def _odds(confidence: float) -> float:
    chance = min(max(confidence, 1 - SUREST), SUREST)
    return chance / (1 - chance)


def follow(setups: Sequence[Sequence[Peak]]) -> tuple[list[Track], np.ndarray]:
    """The tracks, and the factor by which each set-up's frequencies differ from the tracks'."""
    tracks: list[Track] = []
    drifts = np.ones(len(setups))
    for setup in _richest_linked_first(setups):
        peaks = setups[setup]
        drifts[setup] = _common_drift(tracks, peaks, drifts)
        places = assign(tracks, peaks, drifts, setup)
        for place, peak in enumerate(peaks):
            if place not in places:
                tracks.append(Track())
            tracks[places.get(place, -1)].peaks[setup] = peak
    return tracks, drifts


def _richest_linked_first(setups: Sequence[Sequence[Peak]]) -> list[int]:
    """An order in which each set-up shares channels with an earlier one, where that can be."""
    channels = [
        {c for p in peaks for c in np.flatnonzero(np.isfinite(p.shape))} for peaks in setups
    ]
    richness = [sum(peak.confidence for peak in peaks) for peaks in setups]
    order: list[int] = []
    reached: set[np.intp] = set()
    while waiting := [setup for setup in range(len(setups)) if setup not in order]:
        order.append(max(waiting, key=lambda k: (bool(channels[k] & reached), richness[k])))
        reached |= channels[order[-1]]
    return order


def assign(
    tracks: Sequence[Track], peaks: Sequence[Peak], drifts: np.ndarray, setup: int
) -> dict[int, int]:
    """The track of each of a set-up's peaks that has one, both by their place."""
    if not tracks or not peaks:
        return {}
    frequency = _frequency_costs(tracks, peaks, drifts, drifts[setup])
    shape = _shape_costs(tracks, peaks)
    # A reference that was moved or turned spoils every shape, and must not double every mode.
    nearest = [shape[pair] for pair in _best_pairs(frequency, tracks, peaks) if shape[pair] > 0]
    leniency = max(1.0, np.median(nearest)) if len(nearest) > 2 else 1.0
    return {peak: track for track, peak in _best_pairs(frequency + shape / leniency, tracks, peaks)}


def _best_pairs(
    costs: np.ndarray, tracks: Sequence[Track], peaks: Sequence[Peak]
) -> list[tuple[int, int]]:
    gains = _importance(tracks, peaks) * (MOST_COST - costs).clip(0)
    pairs = zip(*scipy.optimize.linear_sum_assignment(gains, maximize=True), strict=True)
    return [(int(track), int(peak)) for track, peak in pairs if gains[track, peak] > 0]


def _importance(tracks: Sequence[Track], peaks: Sequence[Peak]) -> np.ndarray:
    """A doubtful peak must not take a sure one's place by lying a little nearer."""
    sure = [track.confidence(1) for track in tracks]
    return np.outer(np.add(sure, 0.5), [peak.confidence + 0.5 for peak in peaks])


def _common_drift(tracks: Sequence[Track], peaks: Sequence[Peak], drifts: np.ndarray) -> float:
    if not tracks or not peaks:
        return 1.0
    costs = _frequency_costs(tracks, peaks, drifts, np.exp(SHIFTS)[:, None, None])
    costs = costs + _shape_costs(tracks, peaks).clip(max=MOST_COST / 2)
    sure = np.outer([track.confidence(1) for track in tracks], [p.confidence for p in peaks])
    gains = (sure * (MOST_COST - costs).clip(0)).max(1).sum(1)
    return float(np.exp(SHIFTS[np.argmax(gains - 0.5 * (SHIFTS / COMMON_DRIFT) ** 2)]))


def _frequency_costs(
    tracks: Sequence[Track], peaks: Sequence[Peak], drifts: np.ndarray, drift: float | np.ndarray
) -> np.ndarray:
    """(..., tracks, peaks), under Student's t: a mode may drift much further than is usual."""

    def variance(peak: Peak) -> float:
        # A broad peak, or one in little data, has no sharp frequency.
        error = max(peak.frequency_sd / peak.frequency, peak.damping_ratio / 3)
        return min(error, 2 * OWN_DRIFT) ** 2

    expected = np.array([track.frequency(drifts) for track in tracks])
    errors = np.log(np.outer(1 / expected, [peak.frequency for peak in peaks]) / drift)
    theirs = [min(map(variance, track.peaks.values())) for track in tracks]
    variances = OWN_DRIFT**2 + np.add.outer(theirs, list(map(variance, peaks)))
    return 3 * np.log1p(errors**2 / variances / 4)


def _shape_costs(tracks: Sequence[Track], peaks: Sequence[Peak]) -> np.ndarray:
    """(tracks, peaks): half the squared misfit at the shared channels, over its variance.

    A reference near a node says little. With one shared channel or none, the cost is 0.
    """
    second = np.array([peak.shape for peak in peaks])
    costs = []
    for track in tracks:
        first = np.array([peak.shape for peak in track.peaks.values()])
        shared = np.isfinite(first).astype(float) @ np.isfinite(second).T
        variances = SHAPE_SCATTER**2 * (1 / _seen(first, second) + 1 / _seen(second, first).T)
        each = 0.5 * (1 - mac(first, second)) / variances / (shared - 1).clip(1)
        costs.append((each * (shared > 1)).sum(0) / (shared > 1).sum(0).clip(1))
    return np.array(costs)


def _seen(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Each row's power at the channels that each other row has, over its mean power."""
    power = np.nan_to_num(np.abs(rows) ** 2)
    mean = power.sum(1, keepdims=True) / np.isfinite(rows).sum(1, keepdims=True).clip(1)
    return (power @ np.isfinite(others).T / mean.clip(1e-300)).clip(1e-12)
