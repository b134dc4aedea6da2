"""The most likely unmixing matrix, where there is a channel for each source.

Steps are relative: W becomes (I + E) W. The Hessian in E is taken as it would be for independent
sources, where it falls into 2 x 2 blocks, one for each pair. L-BFGS corrects it, since real
sources are never quite independent (Ablin, Cardoso and Gramfort 2018).
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from unbraid_core.progress import Tick
from unbraid_core.solvers.time_frequency.excerpt import Excerpt
from unbraid_core.solvers.time_frequency.prior import Prior, energies_of

LEAST_CURVATURE = 0.02
LONGEST_STEP, HALVINGS = 0.5, 5
SEGMENTS = 16


@dataclass(frozen=True)
class Evaluation:
    """The loss per sample. `curvature[i, j]` is its second derivative in E[i, j]."""

    loss: float
    gradient: Tensor
    curvature: Tensor


def evaluate(excerpt: Excerpt, unmixing: Tensor, priors: list[Prior]) -> Evaluation:
    loss = -torch.linalg.slogdet(unmixing).logabsdet
    gradient, curvature = torch.empty_like(unmixing), torch.empty_like(unmixing)
    for prior in priors:
        blocks = prior.tiling.blocks(excerpt, unmixing)
        energies = energies_of(blocks)
        own = energies[prior.rows]
        scores = blocks[prior.rows].mul_(prior.precisions(own)[:, :, None])
        loss += prior.loss(own).sum()
        gradient[prior.rows] = _products(scores, blocks)
        curvature[prior.rows] = _products(prior.slopes(own), energies)
    gradient, curvature = gradient / excerpt.length, curvature / excerpt.length
    # The scale of each source is left to its prior.
    return Evaluation(float(loss), gradient.fill_diagonal_(0), curvature.fill_diagonal_(2))


def descend(
    excerpt: Excerpt,
    unmixing: Tensor,
    priors: list[Prior],
    steps: int,
    tolerance: float,
    tick: Tick,
) -> tuple[Tensor, Tensor]:
    """The unmixing after at most `steps`, and the curvature there."""
    at = evaluate(excerpt, unmixing, priors)
    history: list[tuple[Tensor, Tensor]] = []
    for _ in range(steps):
        tick()
        step = -_quasi_newton(at, history)
        if -float((step * at.gradient).sum()) / 2 <= tolerance:
            break
        step *= (LONGEST_STEP / step.abs().amax()).clamp(max=1)
        for _ in range(HALVINGS):
            moved = unmixing + step @ unmixing
            if (trial := evaluate(excerpt, moved, priors)).loss < at.loss:
                break
            step /= 3
        else:
            break
        if float((step * (change := trial.gradient - at.gradient)).sum()) > 0:
            history.append((step, change))
        unmixing, at = moved, trial
    return unmixing, at.curvature


def rotation_information(curvature: Tensor) -> Tensor:
    """Per sample, what the priors know of the rotation of each pair. It is 0 for like Gaussians."""
    return (2 * (curvature * curvature.T).clamp(min=1).sqrt() - 2).fill_diagonal_(torch.inf)


def leak_variances(excerpt: Excerpt, unmixing: Tensor, priors: list[Prior]) -> Tensor:
    """The variance of each E[i, j], from the gradient's scatter over segments of time."""
    gradients = unmixing.new_empty(SEGMENTS, *unmixing.shape)
    for prior in priors:
        blocks = prior.tiling.blocks(excerpt, unmixing)
        scores = blocks[prior.rows]
        scores = scores * prior.precisions(energies_of(scores))[:, :, None]
        scores, blocks = (rows.reshape(len(rows), SEGMENTS, -1) for rows in (scores, blocks))
        gradients[:, prior.rows] = (scores.transpose(0, 1) @ blocks.permute(1, 2, 0)).double()
    curvature = evaluate(excerpt, unmixing, priors).curvature
    steps = newton_step(gradients * SEGMENTS / excerpt.length, curvature)
    return (steps.var(0) / SEGMENTS).fill_diagonal_(0)


def _products(first: Tensor, second: Tensor) -> Tensor:
    return (first.flatten(1) @ second.flatten(1).T).double()


def newton_step(gradient: Tensor, curvature: Tensor, least: float = LEAST_CURVATURE) -> Tensor:
    """Solve [[h_ij, 1], [1, h_ji]] for each pair, with its determinant kept positive."""
    curvature = curvature.clamp(min=1e-6)
    curvature = curvature * ((1 + least) / (curvature * curvature.T).sqrt()).clamp(min=1)
    return (curvature.T * gradient - gradient.mT) / (curvature * curvature.T - 1)


def _quasi_newton(at: Evaluation, history: list[tuple[Tensor, Tensor]]) -> Tensor:
    """The two loops of L-BFGS, around the pairwise Hessian."""
    direction, weights = at.gradient, []
    for step, change in reversed(history):
        weights.append((step * direction).sum() / (step * change).sum())
        direction = direction - weights[-1] * change
    direction = newton_step(direction, at.curvature)
    for (step, change), weight in zip(history, reversed(weights), strict=True):
        direction = direction + step * (weight - (change * direction).sum() / (step * change).sum())
    return direction
