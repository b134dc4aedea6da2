"""The posterior of a whole record under a fitted model, a piece at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, pad

from unbraid_core.progress import Progress, stage
from unbraid_core.solvers.variational.decoder import Windows
from unbraid_core.solvers.variational.linalg import times
from unbraid_core.solvers.variational.model import VariationalModel
from unbraid_core.solvers.variational.posteriors import newton_steps
from unbraid_core.solvers.variational.priors.gaussian_process import KernelPrior, Stationary
from unbraid_core.solvers.variational.priors.interface import Gaussian
from unbraid_core.solvers.variational.training import Posterior
from unbraid_core.solvers.variational.uncertainty import variances_from

NEWTON_STEPS = 60
MOST_ROUNDS = 400
# In nats a value: what the last Newton step may gain, and the last round within a step promise.
SETTLED, SOLVED = 2e-4, 1e-6
# Draws need less: stopped early, they err on the wide side.
DRAWS, ROUGHLY_SOLVED = 16, 1e-4


@dataclass(frozen=True)
class Inferred:
    means: Tensor
    variances: Tensor
    elbo: float
    converged: bool


@torch.no_grad()
def infer(
    model: VariationalModel, signals: Tensor, length: int, progress: Progress, draw: bool = True
) -> Inferred:
    """Means and variances, (sources, samples), in overlapping pieces of `length` samples.

    Without `draw`, which is most of the work, variances are only those that the bound uses.
    """
    samples = signals.shape[1]
    means = signals.new_empty(len(model.decoder.remixing), samples)
    variances = torch.empty_like(means)
    elbo, converged = 0.0, True
    for start, kept in _pieces(samples, length):
        report = stage(progress, kept.start / samples, kept.stop / samples)
        piece = _infer_piece(model, signals[:, start : start + length], report, draw)
        within = slice(kept.start - start, kept.stop - start)
        means[:, kept], variances[:, kept] = piece.means[:, within], piece.variances[:, within]
        elbo += piece.elbo * (kept.stop - kept.start) / min(length, samples)
        converged &= piece.converged
    if model.shared_variance:
        variances[:] = 1 / variances.reciprocal_().mean(1, keepdim=True)
    return Inferred(means, variances, elbo, converged)


def _pieces(samples: int, length: int) -> Iterator[tuple[int, slice]]:
    """Where each piece starts, and the part of the record that it answers for."""
    margin, done = length // 8, 0
    while done < samples:
        start = max(0, min(done - margin, samples - length))
        end = samples if start + length >= samples else start + length - margin
        yield start, slice(done, end)
        done = end


def _infer_piece(
    model: VariationalModel, signals: Tensor, progress: Progress, draw: bool
) -> Inferred:
    samples = signals.shape[1]
    data = Windows.of(signals[:, None])
    if isinstance(model.prior, KernelPrior):
        # A record much shorter than the fitted one is the start of a longer one with a gap.
        shortest = min(model.window, int(20 * model.prior.length_scales.max()))
        room = (0, max(0, shortest - samples))
        data = Windows(pad(data.signals, room), pad(data.present, room))
    means = _first_means(model, data)
    posterior, converged = Posterior(model, data, means), True
    if model.encoder is None:
        converged = _settle(posterior, stage(progress, 0, 0.5))
    else:
        posterior.means = model.encoder(data, model.decoder)
    prior = posterior.prior()
    bound = model.bound(posterior.means, prior, data)
    variances = bound.covariance.variances.expand_as(means)
    if draw and not model.shared_variance:
        if isinstance(prior, Stationary):
            variances = _drawn_variances(posterior, prior, stage(progress, 0.5, 1))
        variances = variances + variances_from(model, posterior.means)
    progress(1.0)
    elbo = -float(bound.loss)
    return Inferred(posterior.means[:, 0, :samples], variances[:, 0, :samples], elbo, converged)


def _first_means(model: VariationalModel, data: Windows) -> Tensor:
    """A network may fold, so each sample starts at the fitted mean that decodes nearest to it."""
    shape = (len(model.anchors), *data.signals.shape[1:])
    if model.decoder.network is None:
        return data.signals.new_zeros(shape)
    decoded = model.decoder(model.anchors[:, None])[0][:, 0]
    weights = data.present[:, 0] / model.decoder.noise_variances[:, None]
    unlikely = model.anchors.square().sum(0) + weights.T @ decoded.square()
    distances = unlikely.addmm_((weights * data.signals[:, 0]).T, decoded, alpha=-2)
    return model.anchors[:, distances.argmin(1)].view(shape)


def _settle(posterior: Posterior, progress: Progress) -> bool:
    """Newton's method on the means. Says whether it came to rest."""
    model = posterior.model
    posterior.variances.fill_(model.decoder.network is None)
    for step in range(NEWTON_STEPS):
        if step:
            posterior.reweigh()
        prior = posterior.prior()
        information, gradient = posterior.linearise(prior)
        report = stage(progress, step / NEWTON_STEPS, (step + 1) / NEWTON_STEPS)
        steps = newton_steps(information, prior, prior.preconditioner(information), gradient)
        move = _solve(steps, SOLVED, report)
        gain = _descend(posterior, prior, move)
        posterior.variances.copy_(model.covariance(information, prior).variances)
        if step and gain < SETTLED * move.numel():
            return True
    return False


def _descend(posterior: Posterior, prior: Gaussian, move: Tensor) -> float:
    """Take as much of the move as lowers the loss, and say by how much."""

    def loss() -> float:
        return float(posterior.model.bound(posterior.means, prior, posterior.data).loss)

    means, before = posterior.means.clone(), loss()
    for share in (1, 1 / 2, 1 / 4, 1 / 16):
        posterior.shift(share * move)
        if (after := loss()) < before:
            return before - after
        posterior.means.copy_(means)
    return 0.0


def _solve(steps: Iterator[tuple[Tensor, Tensor]], tolerance: float, progress: Progress) -> Tensor:
    for taken in range(MOST_ROUNDS):
        progress(taken / MOST_ROUNDS)
        solution, energy = next(steps)
        if energy < tolerance * solution.numel():
            break
    return solution


def _drawn_variances(posterior: Posterior, prior: Stationary, progress: Progress) -> Tensor:
    """Variances from posterior draws, so that they widen at edges and in gaps.

    A draw's error is what inference gets wrong about a draw from the prior, seen through the
    linearised decoder and its noise.
    """
    decoder, data = posterior.model.decoder, posterior.data
    information = decoder.likelihood(posterior.means, data).information
    precondition = prior.preconditioner(information)
    seen = decoder(posterior.means)[1].transpose(0, 1)
    weights = (data.present / decoder.noise_variances[:, None, None]).sqrt()
    total = torch.zeros_like(posterior.means)
    for draw in range(DRAWS):
        truth = prior.draw(total)
        gradient = times(information, truth) + times(seen, weights * torch.randn_like(weights))
        report = stage(progress, draw / DRAWS, (draw + 1) / DRAWS)
        steps = newton_steps(information, prior, precondition, gradient)
        total += (truth - _solve(steps, ROUGHLY_SOLVED, report)).square()
    return avg_pool1d(total / DRAWS, 3, 1, 1, count_include_pad=False)
