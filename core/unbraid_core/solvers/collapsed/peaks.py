"""Count the narrow peaks of a record, against a background that may be any smooth shape."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unbraid_core.solvers.collapsed.background import SPACING, first_background
from unbraid_core.solvers.collapsed.bands import Bands, Periodogram
from unbraid_core.solvers.collapsed.kernels import USUAL, Kernel
from unbraid_core.solvers.collapsed.model import Model
from unbraid_core.solvers.collapsed.objective import evaluate
from unbraid_core.solvers.collapsed.scan import Peak, scan
from unbraid_core.solvers.collapsed.scoring import Fit, score

# Real modes share their loads and are not quite linear, so a sum of independent ones is right
# only down to about this share of the local power.
TRUST = 3e-3
ROUNDS = 6


@dataclass(frozen=True)
class Standing:
    """How well the record supports each component.

    `evidence` is the nats that it wins over a smooth bump in its place. `dispersion` is how much
    more the spectrum around it scatters than that of a stationary Gaussian record would.
    """

    evidence: np.ndarray
    dispersion: np.ndarray


def chance(periodogram: Periodogram) -> float:
    """The evidence that the best peak in pure noise stays under, in 99 records of 100 or so."""
    freedom = periodogram.channels - 1
    return math.log(periodogram.count) + 4 + 2 * freedom + 3 * math.sqrt(freedom)


def resolving(periodogram: Periodogram, model: Model) -> Bands:
    return periodogram.pool(model.edges(periodogram)).floored(TRUST)


def find_peaks(periodogram: Periodogram, most: int, tick: Callable[[], None]) -> Fit | None:
    """Add the peaks that a scan shows, refit, drop those without support, and scan again."""
    bands = periodogram.pool(periodogram.edges()).floored(TRUST)
    noise = bands.weights.new_zeros(periodogram.channels)
    model = Model.of_noise(noise, first_background(periodogram, bands))
    threshold, tried = chance(periodogram), []
    for turn in range(ROUNDS):
        found = scan(periodogram, model, TRUST, 0.8 * threshold, most, raw=turn == 0)
        found = [peak for peak in found if not any(_same(peak, old) for old in tried)]
        if not found or model.count >= most:
            break
        before, tried = model.count, tried + found
        model = with_peaks(model, found[: most - before])
        fit = score(model, resolving(periodogram, model), 7, 1.0, tick=tick, caution=0.03)
        support = standing(fit.model, fit.bands)
        model = fit.model.components(np.flatnonzero(support.evidence > threshold))
        if not (support.evidence > threshold * support.dispersion)[before:].any():
            break
    if not model.count:
        return None
    return score(model, resolving(periodogram, model), 15, 0.2, tick=tick, caution=0.01)


def with_peaks(model: Model, peaks: list[Peak]) -> Model:
    priors = [[-math.log(peak.rate), peak.frequency, *USUAL] for peak in peaks]
    columns = torch.stack([peak.column for peak in peaks], 1)
    return model.adding(Kernel.PHASED_OSCILLATOR, model.priors.new_tensor([priors]), columns[None])


def standing(model: Model, bands: Bands) -> Standing:
    at = evaluate(model, bands)
    power, weights = at.densities[0, :, 0], bands.weights
    expected, seen = (part[0] for part in at.along(model.mixing))
    ratio = (seen / expected).clamp(min=1e-9)
    rest = (1 - power * expected).clamp(min=1e-9)  # Sherman and Morrison: S without this one
    expected, seen = expected / rest, seen / rest.square()

    def gain(densities: Tensor) -> Tensor:
        share = densities * expected
        return (densities * seen / (1 + share) - share.log1p()) @ weights

    centres = model.priors[0, :, 1:2]
    reach = (SPACING * centres).clamp(min=32 * math.tau / bands.samples)
    distance = (bands.centres - centres).abs() / reach
    bump = (1 - distance).clamp(min=0)
    height = (power * bump) @ weights / (bump.square() @ weights).clamp(min=1e-30)
    multiples = torch.logspace(-4, 0.5, 14, device=power.device)[:, None, None]
    smooth = gain(multiples * height[:, None] * bump).amax(0).clamp(min=0)
    deviance = 2 * weights * (ratio - 1 - ratio.log())
    around = (1 - distance / 2).clamp(min=1e-9)
    dispersion = ((around * deviance).sum(1) / around.sum(1)).clamp(min=1)
    return Standing((gain(power) - smooth).cpu().numpy(), dispersion.cpu().numpy())


def _same(peak: Peak, other: Peak) -> bool:
    close = abs(peak.frequency - other.frequency) < min(peak.rate, other.rate)
    return close and 0.5 < peak.rate / other.rate < 2


def force_peaks(periodogram: Periodogram, fit: Fit, number: int, tick: Callable[[], None]) -> Fit:
    found = scan(periodogram, fit.model, TRUST, 0.0, number, raw=False)
    model = with_peaks(fit.model, found)
    return score(model, resolving(periodogram, model), 10, 0.2, tick=tick)
