"""How well a record supports each component, and how well chance would."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unbraid_core.solvers.collapsed.background import SPACING
from unbraid_core.solvers.collapsed.bands import Bands, Periodogram
from unbraid_core.solvers.collapsed.model import Model
from unbraid_core.solvers.collapsed.objective import evaluate

NEAR = 0.03  # how far a mode may be from where it was seen before, as a share of its frequency


@dataclass(frozen=True)
class Standing:
    """`evidence` is the nats that a component wins, over a smooth bump if there is a background.

    `dispersion` is how much more the spectrum around it scatters than that of a stationary
    Gaussian record would.
    """

    evidence: np.ndarray
    dispersion: np.ndarray


def chance(periodogram: Periodogram, centres: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The evidence that a peak needs at each centre, so that pure noise seldom has any.

    It pays for the places that were searched, which are few near an `expected` frequency, and
    for the freedom of its shape: a χ²'s mean and three of its standard deviations, or so.
    """
    known = (np.abs(centres[:, None] - expected) < NEAR * expected).any(1)
    nearby = 2 * NEAR * centres / periodogram.step * len(expected) + 1
    places = np.minimum(np.where(known, nearby, np.inf), periodogram.count)
    freedom = periodogram.channels - 1
    return np.log(places) + 4 + 1.5 * freedom + 3 * math.sqrt(freedom)


def standing(model: Model, bands: Bands) -> Standing:
    at = evaluate(model, bands)
    power, weights = at.densities[0, :, 0], bands.weights
    expected, seen = (part[0] for part in at.along(model.mixing))
    ratio = (seen / expected).nan_to_num(1).clamp(min=1e-9)
    rest = (1 - power * expected).clamp(min=1e-9)  # Sherman and Morrison: S without this one
    expected, seen = expected / rest, seen / rest.square()

    def gain(densities: Tensor) -> Tensor:
        share = densities * expected
        return (densities * seen / (1 + share) - share.log1p()) @ weights

    centres = model.priors[0, :, 1:2]
    reach = (SPACING * centres).clamp(min=32 * math.tau / bands.samples)
    distance = (bands.centres - centres).abs() / reach
    evidence = gain(power)
    if model.background is not None:
        bump = (1 - distance).clamp(min=0)
        height = (power * bump) @ weights / (bump.square() @ weights).clamp(min=1e-30)
        multiples = torch.logspace(-4, 0.5, 14, device=power.device)[:, None, None]
        evidence = evidence - gain(multiples * height[:, None] * bump).amax(0).clamp(min=0)
    # Bursts and a rough spectrum are two reasons for doubt, and each counts in full.
    deviance = 2 * bands.dispersion * weights * (ratio - 1 - ratio.log())
    around = (1 - distance).clamp(min=1e-9)
    dispersion = ((around * deviance).sum(1) / around.sum(1)).clamp(min=1)
    return Standing(evidence.cpu().numpy(), dispersion.cpu().numpy())
