"""Separate the sources that their priors cannot tell apart, such as two white uniform ones.

A leak of source j into source i changes the discriminator's products of j with the features of i,
at a rate given by those features' mean slopes. So Gauss-Newton drives the products to zero, for all
pairs at once. It runs before anything is set aside as noise, and so sees every direction.
"""

import torch
from torch import Tensor

from unbraid_core.progress import Tick
from unbraid_core.solvers.discriminator import FEATURES, features_of
from unbraid_core.solvers.time_frequency.unmixing import newton_step

SEARCHING_STEPS, MOST_STEPS, LONGEST_STEP = 10, 20, 0.5
SETTLED = 0.03  # a step's square, in units of its own variance
# What a pair of Gaussians shows by chance stays under this, times the number of samples.
CHANCE = 25.0
# The discriminator takes samples as independent, so it overrates what it knows of a slow source.
MOST_TRUSTED = 1.0


def separated(
    sources: Tensor, known: Tensor, weight: float, tick: Tick
) -> tuple[Tensor, Tensor, Tensor]:
    """An unmixing of unit `sources`, the pairs that it acts on, and each source's information.

    `known` is the priors' information on each pair. The adversary takes a pair if the
    discriminator, times `weight`, has more.
    """
    samples, unmixing = sources.shape[1], torch.eye(len(sources)).to(known)
    shapes = _information(features_of(sources)[1])
    pairs = known < weight * (shapes[:, None] + shapes + CHANCE / samples).clamp(max=MOST_TRUSTED)
    if len(rows := pairs.any(1).nonzero()[:, 0]):
        among, taken = pairs[rows][:, rows], sources[rows]
        # All features together can fit a wrong mixture, so the smoothest one finds the way.
        rough, shapes[rows] = _descend(taken, among, 2, SEARCHING_STEPS, tick)
        # Gaussians that have shown no shape by now would turn for ever.
        shaped = shapes[rows] > by_chance(len(sources), samples)
        among = among & (shaped[:, None] | shaped)
        fine, shapes[rows] = _descend(rough.to(taken) @ taken, among, FEATURES, MOST_STEPS, tick)
        unmixing[rows] = fine @ rough @ unmixing[rows]
    return unmixing, pairs, shapes


def _descend(
    sources: Tensor, pairs: Tensor, used: int, most_steps: int, tick: Tick
) -> tuple[Tensor, Tensor]:
    """The unmixing by the first `used` features, and the information in its outputs."""
    samples, covariance = sources.shape[1], (sources @ sources.T).double() / sources.shape[1]
    unmixing = torch.eye(len(sources)).to(covariance)
    for _ in range(most_steps):
        tick()
        features, slopes = features_of(unmixing.to(sources) @ sources)
        scores = (slopes[:, None, :used] @ features[:, :used])[:, 0]
        gradient = (scores @ features[:, 0].T).double() / samples
        curvature = 1 + _information(slopes[:, :used]) + CHANCE / 2 / samples
        steps = newton_step(gradient, curvature[:, None].expand_as(gradient), 0) * pairs
        if (steps * gradient).sum() * samples <= SETTLED * pairs.sum():
            break
        steps *= (LONGEST_STEP / steps.abs().amax()).clamp(max=1)
        unmixing = torch.linalg.matrix_exp(-steps) @ unmixing
        unmixing /= (unmixing @ covariance * unmixing).sum(1, keepdim=True).sqrt()
    return unmixing, _information(slopes)


def by_chance(sources: int, samples: int) -> float:
    """The most information that a search of all directions finds in Gaussian sources."""
    return CHANCE * (4 + sources) / samples


def _information(slopes: Tensor) -> Tensor:
    """The Fisher information per sample in each source's histogram. It is 0 for a Gaussian."""
    return slopes[:, 1:].square().sum(1).double()
