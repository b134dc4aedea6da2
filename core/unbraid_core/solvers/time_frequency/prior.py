"""A source's prior: Gaussian in each block of tiles, with a variance that is drawn anew for each.

At frequency f that variance is inverse gamma, with scale s(f) and nu degrees of freedom, so a block
of coefficients is multivariate Student t. A large nu is a stationary Gaussian process, and a block
of one sample is a white, heavy-tailed source. Each source takes the tiling that predicts it best.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from unbraid_core.solvers.time_frequency.excerpt import Excerpt
from unbraid_core.solvers.time_frequency.tiles import mixed

DEGREES = (0.5, 0.7, 1, 1.4, 2, 2.8, 4, 6, 9, 14, 22, 36, 60, 100, 200)
STATIONARY = 1e4  # degrees of freedom
# What a source does below these shares of its usual power, and of its variance, is overlooked.
# A band that it leaves empty holds noise and leakage, which must not decide the fit.
OF_USUAL, OF_VARIANCE = 0.05, 1e-3


@dataclass(frozen=True)
class Tiling:
    """A block is `frames` successive coefficients of one frequency."""

    hop: int
    frames: int

    def blocks(self, excerpt: Excerpt, unmixing: Tensor) -> Tensor:
        """(sources, blocks, frames, frequencies)."""
        return mixed(unmixing, excerpt.coefficients(self.hop)).unflatten(1, (-1, self.frames))


@dataclass(frozen=True)
class Prior:
    """That of the sources `rows`, which share a tiling.

    `floor` is nu s(f), as (rows, 1, frequencies). `weights` is (rows, 1, 1): nu plus the block's
    size, or a little more where the floor was raised, so that the loss is least at the true scale.
    """

    tiling: Tiling
    rows: Tensor
    weights: Tensor
    floor: Tensor

    def precisions(self, energies: Tensor) -> Tensor:
        """The expected inverse variance of each block, given its sum of squares."""
        return self.weights / (self.floor + energies)

    def slopes(self, energies: Tensor) -> Tensor:
        """The derivative of the score, precision times coefficient, averaged over each block."""
        precisions, frames = self.precisions(energies), self.tiling.frames
        return precisions * (1 - 2 / frames * energies / (self.floor + energies))

    def loss(self, energies: Tensor) -> Tensor:
        """Each source's negative log likelihood per sample, without the terms that are fixed."""
        logs = (energies / self.floor).log1p_().mean((1, 2))
        return logs * self.weights.flatten() / (2 * self.tiling.frames)


@dataclass(frozen=True)
class Choice:
    """The sources' priors, with each one's hop and entropies in nats per sample.

    `white` is its entropy as white Gaussian noise, `stationary` as a stationary Gaussian process,
    and `entropy` under the prior that was chosen.
    """

    priors: list[Prior]
    hops: Tensor
    white: Tensor
    stationary: Tensor
    entropy: Tensor


IN_TIME = Tiling(1, 1), Tiling(1, 16)


def tilings_of(excerpt: Excerpt) -> tuple[Tiling, ...]:
    hops = [excerpt.longest_hop >> shift for shift in range(0, 12, 2)]
    return *IN_TIME, *(Tiling(hop, 4) for hop in reversed(hops) if hop > 1)


def energies_of(blocks: Tensor) -> Tensor:
    """The sum of squares of each block, (sources, blocks, frequencies)."""
    return blocks.square().sum(2)


def choose_priors(excerpt: Excerpt, unmixing: Tensor, tilings: tuple[Tiling, ...]) -> Choice:
    """Fit every tiling to each source, and keep the best by Akaike's criterion."""
    runs = IN_TIME[1]
    usual = energies_of(runs.blocks(excerpt, unmixing)).median(1, keepdim=True).values / runs.frames
    quietest = (OF_USUAL * usual).clamp(min=OF_VARIANCE)
    fits = [_fit(each, energies_of(each.blocks(excerpt, unmixing)), quietest) for each in tilings]
    stationary, entropies = (
        torch.stack([fit[1] for fit in fits]),
        torch.stack([fit[2] for fit in fits]),
    )
    if tilings == IN_TIME:
        # A slow wave's blocks differ in power too, but it is not sparse and would be split.
        entropies[1:] = entropies[1:].where(entropies[0] < stationary[0], torch.inf)
    entropy, best = entropies.min(0)
    priors = []
    for index in best.unique().tolist():
        prior, rows = fits[index][0], (best == index).nonzero()[:, 0]
        priors.append(Prior(prior.tiling, rows, prior.weights[rows], prior.floor[rows]))
    hops = best.new_tensor([tiling.hop for tiling in tilings])[best]
    return Choice(priors, hops, stationary[0], stationary.amin(0), entropy)


def _fit(tiling: Tiling, measured: Tensor, quietest: Tensor) -> tuple[Prior, Tensor, Tensor]:
    """The prior of every source on one tiling, its entropy if stationary, and its entropy."""
    size, (count, blocks, _) = tiling.frames, measured.shape
    energies = measured + quietest * size
    samples = blocks * size * tiling.hop
    spectrum = energies.mean(1, keepdim=True) / size
    stationary = (spectrum.log().mean((1, 2)) + math.log(math.tau) + 1) / 2 + tiling.hop / samples

    # Moments of the log energy give nu and s(f): it is the log of a ratio of two chi-squares.
    logs = energies.log()
    centres = logs.mean(1, keepdim=True)
    scatter = logs.sub_(centres).square_().mean((1, 2)) * blocks / max(blocks - 1, 1)
    halves, half = energies.new_tensor(DEGREES) / 2, energies.new_tensor(size / 2)
    if size == 1:  # small values dominate the log of a single square, so go by the absolute mean
        seen = (energies / spectrum).sqrt_().mean((1, 2))
        halves = halves[halves > 1]
        expected = ((halves - 1) / math.pi * 2).sqrt() * (
            (halves - 0.5).lgamma() - halves.lgamma()
        ).exp()
    else:
        seen, expected = scatter, halves.polygamma(1) + half.polygamma(1)
    halves = halves[(seen[:, None] - expected).abs().argmin(1)][:, None, None]
    floor = (centres + halves.digamma() - half.digamma()).exp_()
    prior = Prior(tiling, torch.arange(count, device=energies.device), 2 * halves + size, floor)
    normaliser = (halves.double().lgamma() - (halves.double() + size / 2).lgamma()).flatten() / size
    entropy = prior.loss(energies) + (math.pi * floor).log().mean((1, 2)) / 2 + normaliser.float()
    entropy += (tiling.hop + math.log(samples) / 2) / samples

    floor = floor.where((entropy < stationary)[:, None, None], STATIONARY * spectrum)
    weights = size / (measured / (floor + measured)).mean((1, 2), keepdim=True)
    return Prior(tiling, prior.rows, weights, floor), stationary, entropy.minimum(stationary)
