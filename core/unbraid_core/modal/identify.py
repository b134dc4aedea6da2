"""From a periodogram to its judged peaks. This is the one place that says what a mode is."""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy.special import expit, logit

from unbraid_core.modal.fit.fitted import Fitted
from unbraid_core.modal.fit.windows import within_reach
from unbraid_core.modal.judge.envelopes import STEADY
from unbraid_core.modal.judge.features import Features, features_of
from unbraid_core.modal.judge.network import LINE, MODE, NEITHER, trained_judge
from unbraid_core.modal.propose.scan import poles_near
from unbraid_core.modal.search import search, settle
from unbraid_core.modal.shapes import mac
from unbraid_core.modal.spectrum import Poles, Spectrum
from unbraid_core.progress import Tick
from unbraid_core.spectra.leakage import half_width
from unbraid_core.spectra.periodogram import Periodogram
from unbraid_core.types.result import Kind

NEAR = 0.03  # how far a mode may be from where it is expected, as a share of its frequency
# What it is worth, in nats, that a mode was seen here before, and at most that a count was given.
SEEN_BEFORE, COUNTED = 1.5, 3.0
SURELY_NEITHER = 0.9
BEYOND = 1.6  # the search goes this far past a band, so that its edge moves nothing inside


@dataclass(frozen=True)
class Hints:
    """What the caller knows, in radians per sample. Each of `given` is a mode, and no other is."""

    band: tuple[float, float] = (0.0, math.pi)
    expected: tuple[float, ...] = ()
    given: tuple[float, ...] = ()
    count: int | None = None


@dataclass(frozen=True)
class Peak:
    """Frequencies and decay rates are in radians per sample.

    `column` mixes an oscillator of unit variance into the channels, and `shape_sd` is its error as
    a share of its length. `evidence` is in nats. `scatter` is 1 under a steady random load.
    """

    kind: Kind
    confidence: float
    frequency: float
    frequency_sd: float
    rate: float
    rate_sd: float
    column: np.ndarray
    shape_sd: np.ndarray
    evidence: float
    scatter: float

    @property
    def natural_frequency(self) -> float:
        return math.hypot(self.frequency, self.rate)

    @property
    def damping_ratio(self) -> float:
        return self.rate / self.natural_frequency


@np.errstate(over="ignore", invalid="ignore")  # a trial step may overflow, and is then refused
def identify(periodogram: Periodogram, hints: Hints, tick: Tick) -> list[Peak]:
    """The peaks in and around the band, by rising frequency."""
    spectrum, step = Spectrum.of(periodogram), periodogram.step
    low, high = np.array(hints.band) / step
    expected, given = np.array(hints.expected) / step, np.array(hints.given) / step
    known = poles_near(spectrum, np.append(expected, given), NEAR)
    poles = search(spectrum, low / BEYOND, high * BEYOND, known, tick)
    chosen = np.zeros(len(poles), bool)
    if len(given):
        poles, chosen = _with_given(spectrum, poles, given)
    if not len(poles):
        return []
    fitted, features, chances = _judged(spectrum, poles, expected, tick)
    # False poles take part of a mode's width, and narrow its window. So fit again without them.
    false = _satellites(fitted.poles, chances) | _leakage(fitted, features)
    false = (false | (chances[:, NEITHER] > SURELY_NEITHER)) & ~chosen
    chances[false, MODE] = chances[false, LINE] = 0
    if within_reach(fitted.poles)[~false][:, false].any():
        fitted, _, again = _judged(spectrum, fitted.poles[~false], expected, tick)
        # The false poles showed how rough the record is, which the second verdict cannot see.
        chances = np.sqrt(chances[~false] * again) + 1e-12
        chances /= chances.sum(1, keepdims=True)
        chosen = chosen[~false]
    centres = fitted.poles.frequencies
    confidences, lines = chances[:, MODE], chances[:, LINE] > 0.5 * (1 - chances[:, MODE])
    if len(given):
        confidences = np.where(chosen, confidences.clip(0.5), confidences)
    elif hints.count:
        confidences = _counted(
            confidences, (centres > low) & (centres < high) & ~lines, hints.count
        )
    modes = chosen if len(given) else confidences >= 0.5
    kinds = np.where(modes, "mode", np.where(lines & (confidences < 0.5), "harmonic", "broadband"))
    peaks = _peaks(periodogram, fitted, kinds.tolist(), confidences)
    kept = np.flatnonzero(modes | (fitted.margins > 1))
    return [peaks[index] for index in kept[np.argsort(centres[kept])]]


def _judged(
    spectrum: Spectrum, poles: Poles, expected: np.ndarray, tick: Tick
) -> tuple[Fitted, Features, np.ndarray]:
    fitted = settle(spectrum, poles, tick)
    seen_before = (np.abs(fitted.poles.frequencies[:, None] / expected - 1) < NEAR).any(1)
    features = features_of(spectrum, fitted)
    return fitted, features, trained_judge().chances(features, SEEN_BEFORE * seen_before)


def _satellites(poles: Poles, chances: np.ndarray) -> np.ndarray:
    """The poles that are neither mode nor line, and lie on a mode's peak with its shape."""
    widths = poles.rates + 0.5
    overlap = np.abs(poles.frequencies[:, None] - poles.frequencies) < 2 * (
        widths[:, None] + widths
    )
    hosts = overlap & (mac(poles.shapes, poles.shapes) > 0.8) & (chances[:, MODE] >= 0.5)
    return (chances[:, NEITHER] > 0.5) & hosts.any(1)


def _leakage(fitted: Fitted, features: Features) -> np.ndarray:
    """The poles that are only the side lobes of a steady line, in a record with little noise."""
    poles = fitted.poles
    apart = np.abs(poles.frequencies[:, None] - poles.frequencies)
    lobes = fitted.heights / (1 + apart**2) * mac(poles.shapes, poles.shapes)
    lines = (features["wide_steadiness"] < STEADY) & (fitted.heights > 20 * fitted.heights[:, None])
    return (lobes * lines > fitted.heights[:, None]).any(1)


def _with_given(spectrum: Spectrum, poles: Poles, given: np.ndarray) -> tuple[Poles, np.ndarray]:
    """A pole for each given frequency, and which those are. The rest stay as their neighbours."""
    misses = np.abs(poles.frequencies / given[:, None] - 1)
    rows, columns = scipy.optimize.linear_sum_assignment(misses.clip(max=NEAR))
    found = misses[rows, columns] < NEAR
    chosen = np.zeros(len(poles) + len(given) - found.sum(), bool)
    chosen[columns[found]] = chosen[len(poles) :] = True
    missing = np.delete(given, rows[found])
    return poles + replace(poles_near(spectrum, missing, 0), frequencies=missing), chosen


def _counted(confidences: np.ndarray, eligible: np.ndarray, count: int) -> np.ndarray:
    """Where most of the sources asked for are modes, the rest probably are too."""
    if not count / 2 <= (confidences[eligible] >= 0.5).sum() < count:
        return confidences
    odds = logit(confidences.clip(1e-9, 1 - 1e-9))

    def lacking(nats: float) -> float:
        return float(count - expit(odds[eligible] + nats).sum())

    if lacking(0) <= 0:
        return confidences
    nats = COUNTED if lacking(COUNTED) > 0 else scipy.optimize.brentq(lacking, 0, COUNTED)
    return expit(odds + nats * eligible)


def _peaks(
    periodogram: Periodogram, fitted: Fitted, kinds: list[Kind], confidences: np.ndarray
) -> list[Peak]:
    poles, step = fitted.poles, periodogram.step
    # The power that an oscillator of unit variance has at its peak, averaged as `heights` is.
    widths = half_width(poles.rates * step, periodogram.leakage.width)[:, None]
    offsets = (fitted.windows.centres - poles.frequencies[:, None]) * step
    unit = (fitted.peak_weights * widths / (offsets**2 + widths**2)).sum(1)
    columns = poles.shapes * np.sqrt(fitted.heights / unit)[:, None]
    frequency_sds, rate_sds = fitted.deviations
    evidence = np.abs(fitted.evidence) / fitted.scatter.clip(0.02)
    shape_sds = fitted.shape_deviations
    return [
        Peak(
            kind=kind,
            confidence=float(confidences[index]),
            frequency=float(poles.frequencies[index] * step),
            frequency_sd=float(frequency_sds[index] * step),
            rate=float(poles.rates[index] * step),
            rate_sd=float(rate_sds[index] * step),
            column=columns[index],
            shape_sd=shape_sds[index],
            evidence=float(evidence[index]),
            scatter=float(fitted.scatter[index]),
        )
        for index, kind in enumerate(kinds)
    ]
