"""Fisher scoring with Levenberg-Marquardt damping, every candidate in one batch."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from unbraid_core.priors.kernel import FREQUENCY, LOG_LENGTH
from unbraid_core.progress import Tick
from unbraid_core.solvers.whittle.estimate.fisher import (
    blocks_of,
    fisher,
    gradient,
    shifted,
    unpack,
)
from unbraid_core.solvers.whittle.estimate.likelihood import Evaluation, evaluate
from unbraid_core.solvers.whittle.model import SpectralModel
from unbraid_core.solvers.whittle.noise import WhiteNoise
from unbraid_core.spectra.periodogram import Bands

# Candidates this close to the best, in nats, stay in the running.
CLOSE = 4.0

Penalty = Callable[[SpectralModel], Tensor]
"""A differentiable term beside the likelihood, for each candidate."""
Measure = Callable[[SpectralModel], tuple[Evaluation, Tensor]]
"""A model's evaluation with its gradient, and its loss."""


@dataclass(frozen=True)
class Fit:
    """Candidates after scoring, the best first."""

    model: SpectralModel
    bands: Bands
    losses: np.ndarray
    converged: bool
    damping: float  # where the best candidate's had got to

    @property
    def costs(self) -> np.ndarray:
        """Each loss with the price of its parameters: the negative log evidence, roughly."""
        return self.losses + self.model.parameters * self.bands.parameter_cost

    @property
    def cost(self) -> float:
        return float(self.costs[0])

    @property
    def best(self) -> SpectralModel:
        return self.model.candidates([0])


def optimise(
    model: SpectralModel,
    bands: Bands,
    steps: int,
    tolerance: float = 0.05,
    *,
    tick: Tick = lambda: None,
    penalty: Penalty | None = None,
    measure: Measure | None = None,
    damping: float = 0.1,
    hold_poles: bool = False,
) -> Fit:
    """Step until no candidate that could still be the best gains `tolerance` nats.

    `hold_poles` leaves each peak its frequency and its decay rate.
    """

    def assess(candidate: SpectralModel) -> tuple[Evaluation, Tensor]:
        if measure is None:
            evaluation = evaluate(candidate, bands, with_gradient=True)
            loss = evaluation.loss
        else:
            evaluation, loss = measure(candidate)
        if size > 1:
            loss = loss + 0.5 * _shape_residuals(candidate)[0].square().sum((1, 2))
        return evaluation, loss if penalty is None else loss + penalty(candidate)

    size, limits = model.kernel_size, _limits(model, bands)
    if hold_poles:
        for limit in limits:
            limit[model.phased, :2] = model.kernel_parameters[model.phased, :2]
    model = replace(model, kernel_parameters=model.kernel_parameters.clamp(*limits))
    evaluation, loss = assess(model)
    prices = loss.new_tensor(model.parameters * bands.parameter_cost)
    dampings, converged = torch.full_like(loss, damping), not steps
    # A complex model's Fisher matrix is float32, and singular in each column's overall phase.
    linear, least = None, 1e-5 if model.mixing.is_complex() else 1e-9
    for step in range(steps):
        tick()
        linear = linear or _linearise(evaluation, penalty, limits)
        trial = _advance(evaluation, *linear, dampings, limits)
        tried, new_loss = assess(trial)
        gain = loss - new_loss
        better = gain > 0
        if better.all():
            evaluation, linear = tried, None
        elif better.any():
            evaluation, linear = _choose(better, tried, evaluation), None
        loss = torch.where(better, new_loss, loss)
        settled = (gain.abs() < tolerance) & (dampings < 1) | (dampings > 300)
        dampings = torch.where(better, dampings * 0.2, (dampings * 10).clamp(min=1e-3)).clamp(
            min=least
        )
        behind = loss + prices - (loss + prices).min()
        converged = bool(settled[behind.argmin()])
        if converged and (settled | (behind > 5 + gain.abs() * (steps - step) / 2)).all():
            break
    order = (loss + prices).argsort().cpu().numpy()
    return Fit(
        evaluation.model.candidates(order),
        bands,
        loss.cpu().numpy()[order],
        converged,
        float(dampings[order[0]]),
    )


def information(model: SpectralModel, bands: Bands) -> Tensor:
    """The first candidate's Fisher matrix, with what is fixed made certain."""
    evaluation = evaluate(model, bands, with_gradient=True)
    _, curvature, free = _linearise(evaluation, None, _limits(model, bands, moving=False))
    return (curvature + (1e12 * ~free).diag_embed())[0]


def _limits(model: SpectralModel, bands: Bands, moving: bool = True) -> tuple[Tensor, Tensor]:
    """The range of each kernel parameter. A fixed one has a range of no width."""
    values, reach = model.kernel_parameters.cpu().numpy(), bands.centres[[0, -1]].tolist()
    low, high = values.copy(), values.copy()
    for kernel, members in model.members.items():
        low[members], high[members] = kernel.bounds(
            values[members], bands.samples, reach[0], reach[1], model.noise.local
        )
    if moving:
        # The bands resolve a peak only down to a fraction of the width that they were cut for.
        peaks = model.resonant
        nearest = np.searchsorted(bands.centres.cpu().numpy(), values[peaks, FREQUENCY])
        width = bands.widths.cpu().numpy()[np.minimum(nearest, len(bands.widths) - 1)]
        coarse = width > 1.5 * math.tau / bands.samples
        high[peaks, LOG_LENGTH] = np.where(coarse, np.log(2 / width), high[peaks, LOG_LENGTH])
    tensor = model.kernel_parameters.new_tensor
    return tensor(low), tensor(np.maximum(low, high))


def _shape_residuals(model: SpectralModel) -> tuple[Tensor, Tensor]:
    """The parameters after the frequency as standard scores under their prior, and its 1/sd."""
    values = model.kernel_parameters[..., FREQUENCY + 1 : model.kernel_size]
    means, inverse_sds = np.zeros((2, *values.shape))
    for kernel, members in model.members.items():
        for index, (mean, sd) in enumerate(kernel.shape_priors[: values.shape[2]]):
            means[members, index], inverse_sds[members, index] = mean, 1 / sd
    scales = values.new_tensor(inverse_sds)
    return (values - values.new_tensor(means)) * scales, scales


def _linearise(
    evaluation: Evaluation, penalty: Penalty | None, limits: tuple[Tensor, Tensor]
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradient, the curvature, and which parameters may move."""
    model, size = evaluation.model, evaluation.model.kernel_size
    first, curvature = gradient(evaluation), fisher(evaluation)
    free = torch.ones_like(first, dtype=torch.bool)
    kernel_gradient, curvatures, free_kernel = (
        blocks_of(model, vector)[..., -size:]
        for vector in (first, curvature.diagonal(dim1=1, dim2=2), free)
    )
    if size > 1:
        residuals, scales = _shape_residuals(model)
        kernel_gradient[..., 2:] += residuals * scales
        curvatures[..., 2:] += scales.square()
    if penalty is not None:
        first += _penalty_gradient(model, penalty, first)
    values, low, high = (part[..., :size] for part in (model.kernel_parameters, *limits))
    free_kernel[:] = torch.where(kernel_gradient > 0, values > low, values < high)
    if model.mixing.is_complex():
        phased = torch.as_tensor(model.phased)
        blocks_of(model, free)[..., model.channels : -size] = phased[..., None]
    return first * free, curvature.mul_(free[:, None]).mul_(free[..., None]), free


def _penalty_gradient(model: SpectralModel, penalty: Penalty, like: Tensor) -> Tensor:
    """By autograd. The damping stands in for the penalty's curvature."""
    with torch.enable_grad():
        change = torch.zeros_like(like, requires_grad=True)
        value = penalty(shifted(model, change))
        return torch.autograd.grad(value.sum(), change)[0]


def _advance(
    evaluation: Evaluation,
    first: Tensor,
    curvature: Tensor,
    free: Tensor,
    damping: Tensor,
    limits: tuple[Tensor, Tensor],
) -> SpectralModel:
    model = evaluation.model
    ridge = damping[:, None] * (curvature.diagonal(dim1=1, dim2=2) + 1) + 1e-3
    root = torch.linalg.cholesky_ex(curvature + ridge.diag_embed()).L
    change = -torch.cholesky_solve(first[..., None], root)[..., 0].nan_to_num(0, 0, 0)
    mixing, kernel, noise = unpack(model, change * free)
    # Each component moves no further than its own linearisation holds.
    width = (-model.log_lengths).exp() + evaluation.bands.leakage.width
    stride = torch.maximum(
        kernel[..., ::3].abs().amax(2), kernel[..., FREQUENCY].abs() / (2 * width)
    )
    growth = mixing.abs().square().sum(1) / model.mixing.abs().square().sum(1).clamp(min=1e-30)
    # Short of a whole length, or a column could land on exactly zero and stay there.
    share = 1 / torch.maximum(stride, 1.001 * growth.sqrt()).clamp(min=1)
    rate = 1 / (1 + float(damping[0]))
    improved = model.noise.improved(
        evaluation.bands, evaluation.inverse[0], evaluation.excess[0], rate
    )
    return SpectralModel(
        model.kernels,
        (model.kernel_parameters + kernel * share[..., None]).clamp(*limits),
        model.mixing + mixing * share[:, None],
        improved.shifted(noise.clamp(-2, 2)),
    )


def _choose(better: Tensor, new: Evaluation, old: Evaluation) -> Evaluation:
    def pick(first: Tensor, second: Tensor) -> Tensor:
        return torch.where(better.view(-1, *[1] * (first.dim() - 1)), first, second)

    model = SpectralModel(
        new.model.kernels,
        pick(new.model.kernel_parameters, old.model.kernel_parameters),
        pick(new.model.mixing, old.model.mixing),
        WhiteNoise(pick(new.model.noise.log_variances, old.model.noise.log_variances)),
    )
    return Evaluation(
        model,
        new.bands,
        pick(new.densities, old.densities),
        pick(new.inverse, old.inverse),
        pick(new.log_determinants, old.log_determinants),
    )
