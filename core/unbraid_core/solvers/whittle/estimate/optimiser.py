"""Damped Fisher scoring, every candidate in one batch."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from unbraid_core.priors.spectra import SHORTEST, STRAY, USUAL, Kernel
from unbraid_core.progress import Tick
from unbraid_core.solvers.whittle.estimate.fisher import (
    blocks_of,
    fisher,
    gradient,
    prior_size,
    shifted,
    unpack,
)
from unbraid_core.solvers.whittle.estimate.likelihood import Evaluation, evaluate
from unbraid_core.solvers.whittle.model import Model
from unbraid_core.spectra.periodogram import Bands

QUIETEST = math.log(1e-9)
WIDEST_MODE = 0.15  # the damping ratio beyond which a peak is left to the background

Penalty = Callable[[Model], Tensor]
"""A differentiable term beside the likelihood, for each candidate."""
Measure = Callable[[Model], tuple[Evaluation, Tensor]]
"""A model's evaluation with slopes, and its loss."""


@dataclass(frozen=True)
class Fit:
    """Candidates after scoring, the best first."""

    model: Model
    bands: Bands
    losses: np.ndarray
    converged: bool
    caution: float  # the damping that the best had reached

    @property
    def costs(self) -> np.ndarray:
        """Each loss with the price of its parameters: the negative log evidence, roughly."""
        return self.losses + self.model.parameters * self.bands.parameter_cost

    @property
    def cost(self) -> float:
        return float(self.costs[0])

    @property
    def best(self) -> Model:
        return self.model.candidates([0])


def score(
    model: Model,
    bands: Bands,
    steps: int,
    tolerance: float = 0.05,
    *,
    tick: Tick = lambda: None,
    penalty: Penalty | None = None,
    measure: Measure | None = None,
    caution: float = 0.1,
) -> Fit:
    """Step until no candidate that could still be the best gains `tolerance` nats."""

    def assess(candidate: Model) -> tuple[Evaluation, Tensor]:
        if measure is None:
            at = evaluate(candidate, bands, with_slopes=True)
            loss = at.loss
        else:
            at, loss = measure(candidate)
        if size > 1:
            loss = loss + 0.5 * _strays(candidate)[0].square().sum((1, 2))
        return at, loss if penalty is None else loss + penalty(candidate)

    size, limits = prior_size(model), _limits(model, bands)
    model = replace(model, priors=model.priors.clamp(*limits))
    at, loss = assess(model)
    prices = loss.new_tensor(model.parameters * bands.parameter_cost)
    damping, converged = torch.full_like(loss, caution), not steps
    # A complex model's Fisher matrix is float32, and singular in each column's overall phase.
    slope, least = None, 1e-5 if model.mixing.is_complex() else 1e-9
    for step in range(steps):
        tick()
        slope = slope or _slope(at, penalty, limits)
        trial = _advance(at, *slope, damping, limits)
        tried, new_loss = assess(trial)
        gain = loss - new_loss
        better = gain > 0
        if better.all():
            at, slope = tried, None
        elif better.any():
            at, slope = _choose(better, tried, at), None
        loss = torch.where(better, new_loss, loss)
        settled = (gain.abs() < tolerance) & (damping < 1) | (damping > 300)
        damping = torch.where(better, damping * 0.2, (damping * 10).clamp(min=1e-3)).clamp(
            min=least
        )
        behind = loss + prices - (loss + prices).min()
        converged = bool(settled[behind.argmin()])
        if converged and (settled | (behind > 5 + gain.abs() * (steps - step) / 2)).all():
            break
    order = (loss + prices).argsort().cpu().numpy()
    return Fit(
        at.model.candidates(order),
        bands,
        loss.cpu().numpy()[order],
        converged,
        float(damping[order[0]]),
    )


def information(model: Model, bands: Bands) -> Tensor:
    """The first candidate's Fisher matrix, with what is fixed made certain."""
    at = evaluate(model, bands, with_slopes=True)
    _, curvature, free = _slope(at, None, _limits(model, bands, moving=False))
    return (curvature + (1e12 * ~free).diag_embed())[0]


def _limits(model: Model, bands: Bands, moving: bool = True) -> tuple[Tensor, Tensor]:
    """The range of each kernel parameter. A fixed one has a range of no width."""
    priors = model.priors.cpu().numpy()
    lowest, highest = bands.centres[[0, -1]].tolist()
    low, high = priors.copy(), priors.copy()
    low[..., 0], high[..., 0] = math.log(SHORTEST), math.log(bands.samples / 2)
    peaks = model.oscillates
    low[peaks, 1:3], high[peaks, 1:3] = (lowest, 0), (highest, 2.5)
    high[peaks, 0] = math.log(50 * bands.samples)
    if moving:
        # The bands resolve a peak only down to a fraction of the width that they were cut for.
        nearest = np.searchsorted(bands.centres.cpu().numpy(), priors[peaks, 1])
        width = bands.widths.cpu().numpy()[np.minimum(nearest, len(bands.widths) - 1)]
        coarse = width > 1.5 * math.tau / bands.samples
        high[peaks, 0] = np.where(coarse, np.log(2 / width), high[peaks, 0])
    phased = model.kernels == Kernel.PHASED_OSCILLATOR
    low[phased, 0] = -np.log(WIDEST_MODE * priors[phased, 1])
    if model.background is not None:
        damping = np.exp(-priors[..., 0]) / priors[..., 1]
        low[..., 3], high[..., 3] = np.log(np.clip(4 * damping, 0.04, 0.4)), math.log(3)
    return model.priors.new_tensor(low), model.priors.new_tensor(np.maximum(low, high))


def _strays(model: Model) -> tuple[Tensor, Tensor]:
    """How far tilt and reach are from their usual values, and the unit that this is in."""
    usual, scales = model.priors.new_tensor([USUAL, STRAY])[:, : prior_size(model) - 2]
    return (model.priors[..., 2 : 2 + len(usual)] - usual) / scales, scales


def _slope(
    at: Evaluation, penalty: Penalty | None, limits: tuple[Tensor, Tensor]
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradient, the curvature, and which parameters may move."""
    model, size = at.model, prior_size(at.model)
    slope, curvature = gradient(at), fisher(at)
    free = torch.ones_like(slope, dtype=torch.bool)
    slopes, curvatures, free_priors = (
        blocks_of(model, vector)[..., -size:]
        for vector in (slope, curvature.diagonal(dim1=1, dim2=2), free)
    )
    if size > 1:
        strays, scales = _strays(model)
        slopes[..., 2:] += strays / scales
        curvatures[..., 2:] += 1 / scales.square()
    if penalty is not None:
        slope += _penalty_slope(model, penalty, slope)
    values, low, high = (part[..., :size] for part in (model.priors, *limits))
    free_priors[:] = torch.where(slopes > 0, values > low, values < high)
    if model.mixing.is_complex():
        phased = torch.as_tensor(model.kernels == Kernel.PHASED_OSCILLATOR)
        blocks_of(model, free)[..., model.channels : -size] = phased[..., None]
    return slope * free, curvature.mul_(free[:, None]).mul_(free[..., None]), free


def _penalty_slope(model: Model, penalty: Penalty, like: Tensor) -> Tensor:
    """By autograd. The damping stands in for the penalty's curvature."""
    with torch.enable_grad():
        change = torch.zeros_like(like, requires_grad=True)
        value = penalty(shifted(model, change))
        return torch.autograd.grad(value.sum(), change)[0]


def _advance(
    at: Evaluation,
    slope: Tensor,
    curvature: Tensor,
    free: Tensor,
    damping: Tensor,
    limits: tuple[Tensor, Tensor],
) -> Model:
    model = at.model
    ridge = damping[:, None] * (curvature.diagonal(dim1=1, dim2=2) + 1) + 1e-3
    root = torch.linalg.cholesky_ex(curvature + ridge.diag_embed()).L
    change = -torch.cholesky_solve(slope[..., None], root)[..., 0].nan_to_num(0, 0, 0)
    mixing, priors, noise = unpack(model, change * free)
    # Each component moves no further than its own linearisation holds.
    width = (-model.priors[..., 0]).exp() + at.bands.leakage.width
    stride = torch.maximum(priors[..., ::3].abs().amax(2), priors[..., 1].abs() / (2 * width))
    growth = mixing.abs().square().sum(1) / model.mixing.abs().square().sum(1).clamp(min=1e-30)
    # Short of a whole length, or a column could land on exactly zero and stay there.
    share = 1 / torch.maximum(stride, 1.001 * growth.sqrt()).clamp(min=1)
    background = model.background and model.background.improved(
        at.bands, at.inverse[0], at.excess[0], 1 / (1 + float(damping[0]))
    )
    return Model(
        model.kernels,
        (model.priors + priors * share[..., None]).clamp(*limits),
        model.mixing + mixing * share[:, None],
        (model.noise + noise.clamp(-2, 2)).clamp(min=QUIETEST),
        background,
    )


def _choose(better: Tensor, new: Evaluation, old: Evaluation) -> Evaluation:
    def pick(first: Tensor, second: Tensor) -> Tensor:
        return torch.where(better.view(-1, *[1] * (first.dim() - 1)), first, second)

    model = Model(
        new.model.kernels,
        pick(new.model.priors, old.model.priors),
        pick(new.model.mixing, old.model.mixing),
        pick(new.model.noise, old.model.noise),
    )
    return Evaluation(
        model,
        new.bands,
        pick(new.densities, old.densities),
        pick(new.inverse, old.inverse),
        pick(new.log_determinants, old.log_determinants),
    )
