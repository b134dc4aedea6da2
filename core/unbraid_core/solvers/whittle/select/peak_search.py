"""Count the narrow peaks of a record, against a background that may be any smooth shape."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from unbraid_core.limits import MOST_SOURCES
from unbraid_core.priors import PEAK
from unbraid_core.progress import Tick
from unbraid_core.solvers.whittle.estimate.likelihood import evaluate
from unbraid_core.solvers.whittle.estimate.optimiser import Fit, optimise
from unbraid_core.solvers.whittle.model import SpectralModel
from unbraid_core.solvers.whittle.noise import smoothed_noise
from unbraid_core.solvers.whittle.select.peak_scan import Peak, scan
from unbraid_core.solvers.whittle.select.significance import detection_threshold, peak_statistics
from unbraid_core.spectra.leakage import LINE, half_width
from unbraid_core.spectra.periodogram import Bands, Periodogram

# Real modes share their loads and are not quite linear, so a sum of independent ones is right
# only down to about this share of the local power.
TRUST = 3e-3
ROUNDS = 6
# A scan sees a peak through a plain window and an unfitted background, so it is asked for less.
SCAN_DISCOUNT, MISFIT_DISCOUNT = 5.0, 8.0  # nats
# Peaks of one shape with no dip between them are one mode, whose frequency wanders.
SAME_SHAPE, NO_DIP = 0.8, 1.4
OVERSTATED = 0.6  # the power seen in a peak, over the model's
MISFIT = 1.4  # times the dispersion of the neighbours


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
        model = SpectralModel.of_noise(smoothed_noise(periodogram, bands), bands.spectra)
        dispersions, supported = np.zeros(0), 0
        for turn in range(ROUNDS):
            threshold = partial(self._threshold, model, dispersions)
            found = scan(periodogram, model, TRUST, threshold, raw=turn == 0)
            if not (found := found[: MOST_SOURCES - model.count]):
                break
            fit = self._refit(_with_peaks(model, found), 6, 1.0)
            merged = _merged(fit.model, periodogram)
            support = peak_statistics(merged, fit.bands)
            evidence = support.evidence / detection_threshold(
                periodogram, merged.poles()[0], self.expected
            )
            kept = np.flatnonzero((evidence > support.dispersion**0.5) & (support.prominence > 0.6))
            model, dispersions = merged.components(kept), support.dispersion[kept]
            strong = (evidence > support.dispersion) & (support.prominence > 1)
            supported, before = int(strong.sum()), supported
            if (supported <= before and (turn or not model.count)) or model.count == MOST_SOURCES:
                break
        for _ in range(3 if model.count else 0):
            # The background goes on creeping long after the peaks have stopped, and the longer
            # the record, the more that gains.
            creep = 0.003 * model.parameters[0] + 4e-4 * float(bands.weights.sum())
            tolerance = 0.1 * dispersions.sum() + creep
            fit = self._refit(model, 30, tolerance)
            if (model := _merged(fit.model, periodogram)).count == fit.model.count:
                break
        return fit if model.count else None

    def forced(self, fit: Fit, number: int) -> Fit:
        """With up to `number` more peaks, however little supports them."""
        found = scan(self.periodogram, fit.model, TRUST, np.zeros_like, raw=False)[:number]
        return self._refit(_with_peaks(fit.model, found), 12, 0.5) if found else fit

    def _threshold(
        self, model: SpectralModel, dispersions: np.ndarray, at: np.ndarray
    ) -> np.ndarray:
        """What a scan must see at each frequency, given how well the peaks so far fit."""
        needed = detection_threshold(self.periodogram, at, self.expected) - SCAN_DISCOUNT
        if not model.count:
            return needed
        centres, rates = model.poles()
        distances = np.abs(at[:, None] - centres)
        roughness = dispersions[np.argsort(distances, 1)[:, :3]].min(1)
        # One oscillator over two modes hides most of the second until both are fitted.
        on_misfit = ((distances < 4 * rates) & (dispersions > MISFIT * roughness[:, None])).any(1)
        return (needed - MISFIT_DISCOUNT * on_misfit).clip(3) * roughness

    def _refit(self, model: SpectralModel, steps: int, tolerance: float) -> Fit:
        bands = resolving(self.periodogram, model)
        return optimise(model, bands, steps, tolerance, tick=self.tick, damping=0.02)


def resolving(periodogram: Periodogram, model: SpectralModel) -> Bands:
    """The bands to fit a model on."""
    bands = periodogram.pool(model.edges(periodogram))
    return bands.floored(TRUST) if model.mixing.is_complex() else bands


def rewidened(model: SpectralModel, bands: Bands) -> SpectralModel:
    """A far too strong line has, by its leakage, the near skirts of a mode, and wins where the far
    ones are missing. Give such a peak the power that was seen, and the width that keeps its skirts.
    """
    evaluation, leak = evaluate(model, bands), float(bands.leakage.width)
    expected, seen = (part[0] for part in evaluation.along(model.mixing))
    power = evaluation.densities[0, :, 0]
    core = power.square() * bands.widths
    shares = ((core * seen).sum(1) / (core * expected).sum(1)).nan_to_num(1).clamp(min=0.02)
    wrong = (shares < OVERSTATED) & ((power * expected).amax(1) > 0.8)
    widths = half_width((-model.log_lengths[0]).exp(), leak) / shares
    rates = (widths.square() - (LINE**2 - 1) * leak**2).sqrt() - leak
    priors = model.kernel_parameters.clone()
    priors[0, wrong, 0] = -rates[wrong].log()
    return replace(
        model, kernel_parameters=priors, mixing=model.mixing * shares.where(wrong, 1).sqrt()
    )


def _with_peaks(model: SpectralModel, peaks: list[Peak]) -> SpectralModel:
    priors = [[-math.log(peak.rate), peak.frequency, 1.0, math.log(0.5)] for peak in peaks]
    # An old peak with a new one on its shoulder was too wide.
    centres, rates = model.poles()
    shared = (np.abs(np.array(priors)[:, 1:2] - centres) < 3 * rates).any(0)
    model = replace(model, kernel_parameters=model.kernel_parameters.clone())
    model.kernel_parameters[0, shared, 0] += math.log(1.6)
    columns = torch.stack([peak.column for peak in peaks], 1)
    return model.adding(PEAK, model.kernel_parameters.new_tensor([priors]), columns[None])


def _merged(model: SpectralModel, periodogram: Periodogram) -> SpectralModel:
    centres, rates = model.poles()
    # A step can take a column to exactly zero.
    powers = model.mixing[0].abs().square().sum(0).cpu().numpy() + 1e-100
    widths = NO_DIP * rates + periodogram.resolution / 2
    close = np.abs(centres[:, None] - centres) < widths[:, None] + widths
    close &= (model.similarity() > SAME_SHAPE) | np.eye(model.count, dtype=bool)
    priors, mixing = model.kernel_parameters.clone(), model.mixing.clone()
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
    return replace(model, kernel_parameters=priors, mixing=mixing).components(sorted(kept))
