"""Separate the sources that their priors cannot tell apart, such as two white uniform ones.

A leak of source j into source i changes the discriminator's products of j with the features of i,
at a rate given by those features' mean slopes. So Gauss-Newton drives the products to zero, for all
pairs at once. It runs before anything is set aside as noise, and so sees every direction.
"""

import torch
from torch import Tensor

from unbraid_core.progress import Tick
from unbraid_core.solvers.discriminator import features_of
from unbraid_core.solvers.time_frequency.unmixing import newton_step

SEARCHING_STEPS, MOST_STEPS, LONGEST_STEP = 6, 30, 0.5
SETTLED = 0.03  # a step's square, in units of its own variance
# What a pair of Gaussians shows by chance stays under this, times the number of samples.
CHANCE = 25.0
# The discriminator takes samples as independent, so it overrates what it knows of a slow source.
MOST_TRUSTED = 1.0


def rotation_of(
    sources: Tensor, known: Tensor, weight: float, tick: Tick
) -> tuple[Tensor, Tensor, Tensor]:
    """A rotation of unit `sources`, the information on each rotated pair, and on each source.

    `known` is the priors' information on each pair. A pair is rotated if the discriminator,
    times `weight`, has more.
    """
    samples, rotation = sources.shape[1], torch.eye(len(sources)).to(known)
    features, slopes = features_of(sources)
    shapes, covariance = _information(slopes), (sources @ sources.T / samples).double()
    pairs = known < weight * (shapes[:, None] + shapes + CHANCE / samples).clamp(max=MOST_TRUSTED)
    rows = pairs.any(1).nonzero()[:, 0]
    features, slopes, among = features[rows], slopes[rows], pairs[rows][:, rows]
    for step in range(MOST_STEPS if len(rows) else 0):
        tick()
        if step == SEARCHING_STEPS:  # Gaussians that have shown no shape by now would turn forever
            shaped = shapes[rows] > by_chance(len(sources), samples)
            among = among & (shaped[:, None] | shaped)
        scores = (slopes[:, None] @ features)[:, 0]
        gradient = (scores @ features[:, 0].T).double() / samples
        curvature = (1 + shapes[rows, None] + CHANCE / 2 / samples).expand_as(gradient)
        steps = newton_step(gradient, curvature, 0) * among
        if (steps * gradient).sum() * samples <= SETTLED * among.sum():
            break
        steps *= (LONGEST_STEP / steps.abs().amax()).clamp(max=1)
        turned = torch.linalg.matrix_exp(-steps) @ rotation[rows]
        rotation[rows] = turned / (turned @ covariance * turned).sum(1, keepdim=True).sqrt()
        features, slopes = features_of(rotation[rows].to(sources) @ sources)
        shapes[rows] = _information(slopes)
    return rotation, (shapes[:, None] + shapes) * pairs, shapes


def by_chance(sources: int, samples: int) -> float:
    """The most information that a search of all directions finds in Gaussian sources."""
    return CHANCE * (4 + sources) / samples


def _information(slopes: Tensor) -> Tensor:
    """The Fisher information per sample in each source's histogram. It is 0 for a Gaussian."""
    return slopes[:, 1:].square().sum(1).double()
