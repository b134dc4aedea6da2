"""How well a record supports each component, and how well chance would."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unbraid_core.solvers.whittle.estimate.likelihood import Evaluation, evaluate
from unbraid_core.solvers.whittle.model import SpectralModel
from unbraid_core.solvers.whittle.noise import SPACING
from unbraid_core.spectra.periodogram import Bands, Periodogram

NEAR = 0.03  # how far a mode may be from where it was seen before, as a share of its frequency
# Modes that share a load interfere, which puts shoulders of a few times their skirts beside them.
COHERENT = 4.0
# A peak must top the noise on both sides, this far out, which the knee of a filter does not.
BESIDE = 0.1


@dataclass(frozen=True)
class PeakStatistics:
    """`evidence` is the nats that a component wins, over a smooth bump if there is a background.

    `dispersion` is how much more the spectrum around it scatters than that of a stationary
    Gaussian record would. `prominence` is its peak over what else is there, where that is highest,
    and `clearance` the same once the best filter has taken out all that it can.
    """

    evidence: np.ndarray
    dispersion: np.ndarray
    prominence: np.ndarray
    clearance: np.ndarray


def detection_threshold(
    periodogram: Periodogram, centres: np.ndarray, expected: np.ndarray
) -> np.ndarray:
    """The evidence that a peak needs at each centre, so that pure noise seldom has any.

    It pays for the places that were searched, which are few near an `expected` frequency, and
    for the freedom of its shape: a χ²'s mean and a few of its standard deviations.
    """
    known = (np.abs(centres[:, None] - expected) < NEAR * expected).any(1)
    nearby = 2 * NEAR * centres / periodogram.step * len(expected) + 1
    places = np.minimum(np.where(known, nearby, np.inf), periodogram.count)
    freedom = periodogram.channels - 1
    return np.log(places) + 4 + 2 * freedom + 2.5 * math.sqrt(freedom)


def peak_statistics(model: SpectralModel, bands: Bands) -> PeakStatistics:
    evaluation = evaluate(model, bands)
    power, weights = evaluation.densities[0, :, 0], bands.weights
    expected, seen = (part[0] for part in evaluation.along(model.mixing))
    ratio = (seen / expected).nan_to_num(1).clamp(min=1e-9)
    rest = (1 - power * expected).clamp(min=1e-9)  # Sherman and Morrison: S without this one
    expected, seen = expected / rest, seen / rest.square()

    def gain(densities: Tensor) -> Tensor:
        share = densities * expected
        return (densities * seen / (1 + share) - share.log1p()) @ weights

    centres = model.frequencies[0, :, None]
    reach = (SPACING * centres).clamp(min=32 * math.tau / bands.samples)
    distance = (bands.centres - centres).abs() / reach
    evidence = gain(power)
    if model.noise.local:
        bump = (1 - distance).clamp(min=0)
        height = (power * bump) @ weights / (bump.square() @ weights).clamp(min=1e-30)
        multiples = torch.logspace(-4, 0.5, 14, device=power.device)[:, None, None]
        evidence = evidence - gain(multiples * height[:, None] * bump).amax(0).clamp(min=0)
    # Bursts and a rough spectrum are two reasons for doubt, and each counts in full.
    deviance = 2 * bands.dispersion * weights * (ratio - 1 - ratio.log())
    around = (1 - distance).clamp(min=1e-9)
    dispersion = ((around * deviance).sum(1) / around.sum(1)).clamp(min=1)
    parts = evidence, dispersion, _prominence(evaluation), (power * expected).amax(1)
    return PeakStatistics(*(part.cpu().numpy() for part in parts))


def _prominence(evaluation: Evaluation) -> Tensor:
    """In the best sensor, or along the component's own shape."""
    model, centres = evaluation.model, evaluation.bands.centres
    columns, peaks = model.mixing[0].T, model.frequencies[0, :, None]
    shapes = torch.nn.functional.normalize(columns, dim=1, eps=1e-100)
    power = evaluation.densities[0, :, 0]
    own_band = (centres - peaks).abs().argmin(1)
    # [i, j, view]: component j at the peak of i, in each sensor and then along the shape of i.
    along = (shapes.conj() @ columns.T).abs().square()[..., None]
    views = torch.cat([columns.abs().square().expand(model.count, -1, -1), along], 2)
    heights = views * power.T[own_band][..., None]
    own = heights.diagonal().T
    noise = model.spectrum(0 * power[None], centres, 0.0)[0]
    along = ((shapes.conj()[..., None] * shapes[:, None]).flatten(1) @ noise.flatten(1).T).real
    levels = noise.diagonal(dim1=1, dim2=2).real.expand(model.count, -1, -1)
    beside = (centres - peaks).abs() < BESIDE * peaks
    beside[torch.arange(model.count), own_band] = True
    noise = (torch.cat([levels, along[..., None]], 2) * beside[..., None]).amax(1)
    return (own / (noise + COHERENT * (heights.sum(1) - own)).clamp(min=1e-100)).amax(1)
