"""Damped Fisher scoring, every candidate in one batch."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from unbraid_core.solvers.collapsed.bands import Bands
from unbraid_core.solvers.collapsed.kernels import SHORTEST, STRAY, USUAL, Kernel
from unbraid_core.solvers.collapsed.model import Model
from unbraid_core.solvers.collapsed.objective import Evaluation, derivatives, evaluate, prior_size

QUIETEST = math.log(1e-9)
WIDEST_MODE = 0.15  # the damping ratio beyond which a peak is left to the background

Penalty = Callable[[Evaluation], tuple[Tensor, Tensor, Tensor]]
"""A term beside the likelihood: its value, then its slope and curvature by log time scale."""
Measure = Callable[[Model], tuple[Evaluation, Tensor]]
"""A model's evaluation with slopes, and its loss."""


@dataclass(frozen=True)
class Fit:
    """Candidates after scoring, the best first."""

    model: Model
    bands: Bands
    losses: np.ndarray
    converged: bool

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
    tick: Callable[[], None] = lambda: None,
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
        return at, loss if penalty is None else loss + penalty(at)[0]

    size, limits = prior_size(model), _limits(model, bands)
    model = replace(model, priors=model.priors.clamp(*limits))
    at, loss = assess(model)
    prices = loss.new_tensor(model.parameters * bands.parameter_cost)
    damping, converged = torch.full_like(loss, caution), False
    slope = None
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
        damping = torch.where(better, damping * 0.2, (damping * 10).clamp(min=1e-3)).clamp(min=1e-9)
        behind = loss + prices - (loss + prices).min()
        converged = bool(settled[behind.argmin()])
        if converged and (settled | (behind > 5 + gain.abs() * (steps - step) / 2)).all():
            break
    order = (loss + prices).argsort().cpu().numpy()
    return Fit(at.model.candidates(order), bands, loss.cpu().numpy()[order], converged)


def information(model: Model, bands: Bands) -> Tensor:
    """The first candidate's Fisher matrix, with what is fixed made certain."""
    at = evaluate(model, bands, with_slopes=True)
    _, fisher, free = _slope(at, None, _limits(model, bands, moving=False))
    return (fisher + (1e12 * ~free).diag_embed())[0]


def moved(model: Model, change: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A parameter vector's parts, shaped as the model's mixing, priors and noise."""
    count, channels, size = model.count, model.channels, prior_size(model)
    parts = 2 if model.mixing.is_complex() else 1
    white = channels if model.background is None else 0
    mixing, priors, noise = change.split([parts * count * channels, count * size, white], 1)
    mixing = mixing.reshape(len(change), parts, count, channels).mT
    pad = torch.nn.functional.pad
    return (
        torch.complex(mixing[:, 0], mixing[:, 1]) if parts == 2 else mixing[:, 0],
        pad(priors.reshape(len(change), count, size), (0, 4 - size)),
        pad(noise, (0, channels - white)),
    )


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
    if model.background is not None:
        low[..., 0] = -np.log(WIDEST_MODE * priors[..., 1])
        low[..., 3], high[..., 3] = math.log(WIDEST_MODE), math.log(3)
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
    gradient, fisher = derivatives(at)
    start = model.count * model.channels * (2 if model.mixing.is_complex() else 1)
    priors = slice(start, start + model.count * size)
    slopes, curvatures = (
        values[:, priors].unflatten(1, (model.count, size))
        for values in (gradient, fisher.diagonal(dim1=1, dim2=2))
    )
    if size > 1:
        strays, scales = _strays(model)
        slopes[..., 2:] += strays / scales
        curvatures[..., 2:] += 1 / scales.square()
    if penalty is not None:
        _, slope, curvature = penalty(at)
        slopes[..., 0] += slope
        curvatures[..., 0] += curvature
    values, low, high = (part[..., :size] for part in (model.priors, *limits))
    free = torch.ones_like(gradient, dtype=torch.bool)
    free[:, priors] = torch.where(slopes > 0, values > low, values < high).flatten(1)
    if model.mixing.is_complex():
        phased = np.repeat(model.kernels == Kernel.PHASED_OSCILLATOR, model.channels, 1)
        free[:, start // 2 : start] = torch.as_tensor(phased)
    return gradient * free, fisher * (free[:, None] & free[..., None]), free


def _advance(
    at: Evaluation,
    gradient: Tensor,
    fisher: Tensor,
    free: Tensor,
    damping: Tensor,
    limits: tuple[Tensor, Tensor],
) -> Model:
    model = at.model
    ridge = damping[:, None] * (fisher.diagonal(dim1=1, dim2=2) + 1) + 1e-3
    root = torch.linalg.cholesky_ex(fisher + ridge.diag_embed()).L
    change = -torch.cholesky_solve(gradient[..., None], root)[..., 0].nan_to_num(0, 0, 0)
    mixing, priors, noise = moved(model, change * free)
    # Each component moves no further than its own linearisation holds.
    width = (-model.priors[..., 0]).exp() + at.bands.leakage.width
    stride = torch.maximum(priors[..., ::3].abs().amax(2), priors[..., 1].abs() / (2 * width))
    growth = mixing.abs().square().sum(1) / model.mixing.abs().square().sum(1).clamp(min=1e-30)
    share = 1 / torch.maximum(stride, growth.sqrt()).clamp(min=1)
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
