"""The judged peaks of a record, as the components of one model of its whole spectrum."""

import numpy as np
import torch

from unbraid_core.limits import MOST_SOURCES
from unbraid_core.modal.identify import Peak
from unbraid_core.priors import PEAK
from unbraid_core.solvers.whittle.model import SpectralModel
from unbraid_core.solvers.whittle.noise import smoothed_noise
from unbraid_core.spectra.periodogram import Bands, Periodogram

# Real structures are not quite linear, so a model is right only down to this share of the power.
TRUST = 3e-3
SURE = 40.0  # nats
RANKS = {"mode": 0, "harmonic": 1, "broadband": 2}


def modelled(peaks: list[Peak], periodogram: Periodogram) -> list[Peak]:
    """Those that get a component: as many within the periodogram as the size limit allows.

    Beside modes, a doubtful peak is left to the noise. It is often narrow, and the longer a
    component rings, the longer the frames that the posterior needs.
    """
    low, high = periodogram.limits
    inside = [peak for peak in peaks if low < peak.frequency < high]
    if any(peak.kind == "mode" for peak in inside):
        inside = [peak for peak in inside if _matters(peak)]
    return sorted(inside, key=lambda peak: (RANKS[peak.kind], -peak.evidence))[:MOST_SOURCES]


def _matters(peak: Peak) -> bool:
    return peak.kind != "broadband" or peak.evidence > SURE or peak.confidence > 0.1


def model_of(peaks: list[Peak], periodogram: Periodogram) -> SpectralModel:
    """A component for each peak, in order, beside smooth noise."""
    bands = periodogram.pool(periodogram.edges()).floored(TRUST)
    model = SpectralModel.of_noise(smoothed_noise(periodogram, bands), bands.spectra)
    frequencies, rates = bands.weights.new_tensor([[peak.frequency, peak.rate] for peak in peaks]).T
    bumps = torch.tensor([peak.kind == "broadband" for peak in peaks])
    if any(peak.kind == "mode" for peak in peaks):
        rates = rates.where(~bumps, rates.clamp(min=3 * periodogram.step))
    columns = torch.from_numpy(np.stack([peak.column for peak in peaks], 1)).to(model.mixing)
    return model.adding(PEAK, PEAK.at(frequencies, rates)[None], columns[None])


def resolving(periodogram: Periodogram, model: SpectralModel) -> Bands:
    """The bands to fit a model on."""
    bands = periodogram.pool(model.edges(periodogram))
    return bands.floored(TRUST) if model.mixing.is_complex() else bands
