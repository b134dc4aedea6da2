"""Structured nonlinear ICA (Hälvä et al. 2021): x = f(s) + noise, with switching linear sources.

An encoder gives Gaussian evidence on each source at each time. Times a learnt AR(2) chain, that
is the posterior over a window. Its draws are scored under the prior, two AR(2) regimes and a
Markov chain for each source, by the forward algorithm. `snica_refinement` then sharpens the means.
"""

import math
from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor, nn

from unbraid_core.cleaning.whitening import whitening_of
from unbraid_core.devices import blocks
from unbraid_core.methods.generative.snica_refinement import fit_refinement, refined
from unbraid_core.methods.generative.snica_start import guesses
from unbraid_core.methods.shared.linear import count_sources
from unbraid_core.methods.shared.outputs import (
    FIT_VARIANCES,
    FITTING,
    part_of,
    standardised,
    started,
    with_fit_error,
)
from unbraid_core.methods.shared.restarts import fit_best, rows_of
from unbraid_core.neural import MLP, ParameterGroup, Stored, arrays_of, load, train
from unbraid_core.neural.densities import LOG_GAUSSIAN_MASS, log_gaussian, log_switching
from unbraid_core.progress import Progress, stage
from unbraid_core.types.result import Loss
from unbraid_core.types.task import Separation, Task

WINDOW, WINDOWS = 34, 8  # two times of past, then a power of two
MARGIN = 5  # times at each end of a window whose posterior lacks its neighbours
UNITS = 48
# A heavy KL term at first makes the sources follow the prior's dynamics before they fit details.
FIRST_KL_WEIGHT = 16
IMITATION_STEPS, STEPS = 200, 2000


class Switching(nn.Module):
    STORED: ClassVar[Stored] = {
        "encoder": "encoder",
        "decoder": "decoder",
        "log_noise": "log_noise",
        "guide": "guide",
        "regimes": "regimes",
        "moves": "transitions",
    }

    def __init__(self, restarts: int, channels: int, sources: int, depth: int) -> None:
        super().__init__()
        hidden = [max(UNITS, 2 * sources)] * (depth - 1)
        self.encoder = MLP(restarts, [channels, *hidden, 2 * sources])
        self.decoder = MLP(restarts, [sources, *hidden, channels])
        self.log_noise = nn.Parameter(torch.full((restarts, channels, 1), math.log(0.1)))
        # Each holds two lags' coefficients and the log deviation of what they leave.
        self.guide = nn.Parameter(torch.tensor([0.9, 0, -1]).repeat(restarts, sources, 1))
        regimes = torch.tensor([[0.8, 0, -1], [1.4, -0.6, -1]]).repeat(restarts, sources, 1, 1)
        self.regimes = nn.Parameter(regimes + 0.1 * torch.randn_like(regimes))
        self.transitions = nn.Parameter(3 * torch.eye(2).repeat(restarts, sources, 1, 1, 1))
        lags = torch.stack([torch.eye(WINDOW).roll(-lag, 1)[2:] for lag in range(3)])
        self.lags: Tensor
        self.register_buffer("lags", lags)

    def evidence(self, signals: Tensor) -> tuple[Tensor, Tensor]:
        """Means and precisions: (channels, ...) -> (restarts, sources, ...)."""
        evidence = self.encoder(signals.flatten(1)).unflatten(2, signals.shape[1:])
        means, log_precisions = evidence.chunk(2, 1)
        return means, (log_precisions + 2).clamp(-8, 10).exp() + 0.01

    def chain(self) -> Tensor:
        """The matrices that turn a window of each source into the guide's standard shocks."""
        first, second, log_scale = self.guide[..., None, None].unbind(2)
        return (self.lags[0] - first * self.lags[1] - second * self.lags[2]) * (-log_scale).exp()

    def draw(self, signals: Tensor) -> tuple[Tensor, Tensor]:
        """From (channels, windows, times), a draw of the posterior, and its entropy.

        A draw is the posterior's mean under disturbed evidence. Neither gradient then passes
        through a factorisation, which would be most of a step's cost.
        """
        (means, precisions), chain = self.evidence(signals), self.chain()
        coupling = chain.mT @ chain
        covariance, log_determinant = _invert(coupling, precisions)
        evidence_noise, shocks = torch.randn(2, *means.shape[1:], device=means.device)
        weighted = precisions * means + precisions.sqrt() * evidence_noise + shocks[..., 2:] @ chain
        draws = _times(covariance, weighted.detach())
        # These two terms add nothing but their gradients.
        draws = draws + _times(
            covariance, _gradient_only(weighted - draws @ coupling - precisions * draws)
        )
        trace = (covariance.sum(2) * coupling).sum((1, 2, 3))
        trace = trace + (covariance.diagonal(0, 3, 4) * precisions).sum((1, 2, 3))
        constant = means[0].numel() * (LOG_GAUSSIAN_MASS + 0.5)
        return draws, constant - (log_determinant + _gradient_only(trace)) / 2

    def posterior(self, signals: Tensor) -> tuple[Tensor, Tensor]:
        """Means and variances: (channels, windows, times) -> (restarts, sources, ...)."""
        (means, precisions), chain = self.evidence(signals), self.chain()
        covariance = _invert(chain.mT @ chain, precisions)[0]
        return _times(covariance, precisions * means), covariance.diagonal(0, 3, 4)

    def log_prior(self, sources: Tensor) -> Tensor:
        """(restarts, sources, windows, times) -> (restarts, sources, windows)."""
        starts = (sources[..., :2].square() / 2 + LOG_GAUSSIAN_MASS).sum(3)
        return log_switching(sources, self.regimes, self.transitions) - starts

    def forward(self, signals: Tensor, done: Tensor) -> Tensor:
        """Minus the ELBO of one time."""
        sources, entropy = self.draw(signals)
        divergence = -(self.log_prior(sources).sum((1, 2)) + entropy) / signals[0].numel()
        errors = self.decoder(sources.flatten(2)) - signals.flatten(1)
        fit = log_gaussian(errors, self.log_noise.clamp(min=-5)).sum(1).mean(1)
        return (FIRST_KL_WEIGHT - 2 * (FIRST_KL_WEIGHT - 1) * done).clamp(min=1) * divergence - fit


@torch.no_grad()
def _invert(coupling: Tensor, precisions: Tensor) -> tuple[Tensor, Tensor]:
    """Each window's covariance, and the sum of the log determinants of their inverses."""
    matrices = coupling[:, :, None].repeat(1, 1, precisions.shape[2], 1, 1)
    matrices.diagonal(0, 3, 4).add_(precisions)
    factor = torch.linalg.cholesky_ex(matrices.mT).L
    identity = torch.eye(WINDOW, device=factor.device)
    inverse = torch.linalg.solve_triangular(factor, identity, upper=False)
    return inverse.mT @ inverse, 2 * factor.diagonal(0, 3, 4).log().sum((1, 2, 3))


def _times(covariance: Tensor, vectors: Tensor) -> Tensor:
    return (vectors[..., None, :] @ covariance)[..., 0, :]


def _gradient_only(values: Tensor) -> Tensor:
    """Zero, with the gradient of `values`."""
    return values - values.detach()


def _imitate(task: Task, model: Switching, unmixings: Tensor) -> None:
    """Start the first restarts' networks at these linear sources."""
    draw, count = rows_of(task.signals, 256), len(unmixings)

    def error(done: Tensor) -> Tensor:
        signals = draw()
        means, sources = model.evidence(signals)[0], unmixings @ signals
        rebuilt = model.decoder(means.detach())[:count]
        return torch.cat([means[:count] - sources, rebuilt - signals], 1).square().mean((1, 2))

    networks = [*model.encoder.parameters(), *model.decoder.parameters()]
    train(
        error,
        [ParameterGroup(networks, 0.01)],
        min(task.spec.steps or STEPS, IMITATION_STEPS),
        task.progress,
    )


def snica(task: Task) -> Separation:
    spec, signals, parameters, loss = task.spec, task.signals, task.fitted, Loss()
    depth, restarts = spec.depth or 3, spec.restarts or 4
    if parameters is None:
        whitening = whitening_of(signals)
        sources = count_sources(task, len(whitening))
        model = Switching(restarts, len(signals), sources, depth).to(signals.device)
        if task.spec.start == "auto":
            # A quarter stay random, for sources that differ in their switching alone.
            starts = guesses(part_of(task, 0, 0.01), whitening, sources, restarts - restarts // 4)
            _imitate(part_of(task, 0.01, 0.03), model, starts)
        draw = rows_of(signals, WINDOWS, WINDOW)
        best = fit_best(
            part_of(task, 0.03, 0.65),
            model,
            draw,
            STEPS,
            0.01,
            sources=lambda x: model.posterior(x)[0].flatten(2),
        )
        loss, parameters = Loss(elbo=-best.loss), arrays_of(model) | {FIT_VARIANCES: best.variances}
    model = Switching(1, len(signals), parameters["guide"].shape[1], depth).to(signals.device)
    load(model, parameters)
    moments = _smooth(model, signals, stage(task.progress, 0 if task.fitted else 0.65, 0.7))
    if task.fitted is None:
        arrays, left = fit_refinement(
            part_of(task, 0.7, FITTING), moments[0], model.regimes, model.transitions
        )
        parameters |= arrays | {FIT_VARIANCES: parameters[FIT_VARIANCES] + left}
    means, variances = refined(moments, parameters, stage(task.progress, FITTING, 1))
    found = started(task, with_fit_error(standardised(means, variances, parameters)), "sobi")
    return replace(
        found,
        loss=loss,
        noise_variances=(2 * model.log_noise.clamp(min=-5)).exp().flatten().detach(),
    )


@torch.no_grad()
def _smooth(model: Switching, signals: Tensor, progress: Progress) -> Tensor:
    """The posterior means and variances, (2, sources, samples), from the middles of windows."""
    samples, hop, device = signals.shape[1], WINDOW - 2 * MARGIN, signals.device
    sources = model.guide.shape[1]
    moments = signals.new_empty(2, sources, samples)
    offsets = torch.arange(WINDOW, device=device)
    for block in blocks(samples, sources * WINDOW, device):
        progress(block.start / samples)
        starts = torch.arange(block.start, block.stop, hop, device=device) - MARGIN
        starts = starts.clamp(0, samples - WINDOW)
        both = torch.cat(model.posterior(signals[:, (starts[:, None] + offsets).clamp(min=0)]))
        times = torch.arange(block.start, block.stop, device=device)
        windows = (times - block.start) // hop
        moments[:, :, block] = both[:, :, windows, times - starts[windows]]
    return moments
