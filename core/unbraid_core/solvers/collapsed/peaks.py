"""Count the narrow peaks of a record, against a background that may be any smooth shape."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from unbraid_core.limits import MOST_SOURCES
from unbraid_core.progress import Tick
from unbraid_core.solvers.collapsed.background import first_background
from unbraid_core.solvers.collapsed.bands import Bands, Periodogram
from unbraid_core.solvers.collapsed.evidence import chance, standing
from unbraid_core.solvers.collapsed.kernels import USUAL, Kernel
from unbraid_core.solvers.collapsed.model import Model
from unbraid_core.solvers.collapsed.scan import Peak, scan
from unbraid_core.solvers.collapsed.scoring import Fit, score

# Real modes share their loads and are not quite linear, so a sum of independent ones is right
# only down to about this share of the local power.
TRUST = 3e-3
ROUNDS = 5
# A scan sees a peak through a plain window and an unfitted background, so it is asked for less.
SCAN_SHARE = 0.7
# Peaks of one shape with no dip between them are one mode, whose frequency wanders.
SAME_SHAPE, NO_DIP = 0.8, 1.5


@dataclass(frozen=True)
class PeakSearch:
    """`expected` are frequencies at which modes were seen before."""

    periodogram: Periodogram
    expected: np.ndarray
    tick: Tick

    def run(self) -> Fit | None:
        """Add the peaks that a scan shows, refit, drop those without support, and scan again."""
        periodogram = self.periodogram
        bands = periodogram.pool(periodogram.edges()).floored(TRUST)
        noise = bands.weights.new_zeros(periodogram.channels)
        model = Model.of_noise(noise, first_background(periodogram, bands))
        tried: list[Peak] = []
        dispersion = 1.0
        for turn in range(ROUNDS):
            least = SCAN_SHARE * dispersion * self.chance(None)
            found = scan(periodogram, model, TRUST, least, raw=turn == 0)
            found = [peak for peak in found if not any(_same(peak, old) for old in tried)]
            if not (found := found[: MOST_SOURCES - model.count]):
                break
            before, tried = model.count, tried + found
            fit = self._refit(_with_peaks(model, found), 5, 1.0)
            support = standing(fit.model, fit.bands)
            evidence = support.evidence / self.chance(fit.model)
            model = _merged(fit.model.components(np.flatnonzero(evidence > 1)), periodogram)
            dispersion = float(np.median(support.dispersion))
            if model.count == MOST_SOURCES or not (evidence > support.dispersion)[before:].any():
                break
        for _ in range(3 if model.count else 0):
            # The background goes on creeping long after the peaks have stopped.
            tolerance = 0.1 * model.count * dispersion + 0.003 * model.parameters[0]
            fit = self._refit(model, 30, tolerance)
            if (model := _merged(fit.model, periodogram)).count == fit.model.count:
                break
        return fit if model.count else None

    def forced(self, fit: Fit, number: int) -> Fit:
        """With up to `number` more peaks, however little supports them."""
        found = scan(self.periodogram, fit.model, TRUST, 0.0, raw=False)[:number]
        return self._refit(_with_peaks(fit.model, found), 12, 0.5) if found else fit

    def chance(self, model: Model | None) -> np.ndarray:
        """The evidence that each component needs; without a model, the least that any does."""
        centres = self.expected[:1] if model is None else model.poles()[0]
        needed = chance(self.periodogram, centres, self.expected)
        return (
            needed
            if model
            else needed.min(initial=chance(self.periodogram, np.zeros(1), self.expected)[0])
        )

    def _refit(self, model: Model, steps: int, tolerance: float) -> Fit:
        bands = resolving(self.periodogram, model)
        return score(model, bands, steps, tolerance, tick=self.tick, caution=0.02)


def resolving(periodogram: Periodogram, model: Model) -> Bands:
    """The bands to fit a model on."""
    bands = periodogram.pool(model.edges(periodogram))
    return bands.floored(TRUST) if model.mixing.is_complex() else bands


def _with_peaks(model: Model, peaks: list[Peak]) -> Model:
    priors = [[-math.log(peak.rate), peak.frequency, *USUAL] for peak in peaks]
    columns = torch.stack([peak.column for peak in peaks], 1)
    return model.adding(Kernel.PHASED_OSCILLATOR, model.priors.new_tensor([priors]), columns[None])


def _merged(model: Model, periodogram: Periodogram) -> Model:
    centres, rates = model.poles()
    powers = model.mixing[0].abs().square().sum(0).cpu().numpy()
    widths = NO_DIP * rates + periodogram.resolution / 2
    close = np.abs(centres[:, None] - centres) < widths[:, None] + widths
    close &= model.similarity() > SAME_SHAPE
    priors, mixing = model.priors.clone(), model.mixing.clone()
    free, kept = np.ones(model.count, bool), []
    for lead in np.argsort(-powers).tolist():
        if free[lead]:
            members = close[lead] & free
            shares = powers[members] / powers[members].sum()
            centre = shares @ centres[members]
            rate = shares @ (rates[members] + np.abs(centres[members] - centre) / 2)
            priors[0, lead, 0], priors[0, lead, 1] = -math.log(rate), centre
            mixing[0, :, lead] /= math.sqrt(shares.max())
            free &= ~members
            kept.append(lead)
    return replace(model, priors=priors, mixing=mixing).components(sorted(kept))


def _same(peak: Peak, other: Peak) -> bool:
    if abs(peak.frequency - other.frequency) > min(peak.rate, other.rate):
        return False
    overlap = torch.vdot(peak.column, other.column).abs() / peak.column.norm() / other.column.norm()
    return 0.5 < peak.rate / other.rate < 2 and bool(overlap**2 > SAME_SHAPE)
