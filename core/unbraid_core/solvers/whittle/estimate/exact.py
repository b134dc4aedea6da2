"""A last few steps on the exact likelihood, which a short record's periodogram only nears.

The record is closed into a ring by a stretch of missing values. Its exact likelihood is then the
ring's, with those values at their means, plus half the log determinant of their precision. Its
gradient is the ring's too, once their covariance is added to the periodogram.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor

from unbraid_core.priors.kernel import LOG_LENGTH
from unbraid_core.progress import Tick
from unbraid_core.solvers.whittle.estimate.likelihood import Evaluation, evaluate
from unbraid_core.solvers.whittle.estimate.optimiser import CLOSE, Fit, optimise
from unbraid_core.solvers.whittle.model import SpectralModel
from unbraid_core.spectra.framing import filtered
from unbraid_core.spectra.leakage import Leakage
from unbraid_core.spectra.missing import MOST_DENSE, Circulant, lag_index
from unbraid_core.spectra.periodogram import Bands

LONGEST = 4000  # samples; the periodogram of a longer record is as good
MOST_RIVALS = 3
DOUBTFUL = 30.0  # nats


class Exact:
    """The negative log likelihood of a record with NaNs, whose channels' offsets are unknown."""

    def __init__(self, signals: Tensor, size: int) -> None:
        ring = torch.nn.functional.pad(
            signals.double(), (0, size - signals.shape[1]), value=torch.nan
        )
        self.missing, self.known = ring.isnan(), ring.nan_to_num()
        self.index = lag_index(self.missing)
        nodes = math.tau * torch.fft.rfftfreq(size, dtype=torch.float64, device=ring.device)
        weights = torch.where(nodes == math.pi, 0.5, 1.0).double() * (nodes > 0)
        widths, floor = torch.full_like(nodes, math.tau / size), nodes.new_zeros(1, len(ring))
        self.bands = Bands(
            floor, weights, nodes[None], widths, floor, Leakage(0.0, 1.0), signals.shape[1]
        )

    def __call__(self, model: SpectralModel) -> tuple[Evaluation, Tensor]:
        evaluation, size = evaluate(model, self.bands, with_gradient=True), self.known.shape[1]
        evaluation.inverse[0, 0] = 0  # the offsets are free
        prior = Circulant(evaluation.inverse[0], evaluation.inverse[0], size)
        root, failed = torch.linalg.cholesky_ex(prior.lags.flatten()[self.index])
        if failed:
            return replace(
                evaluation, bands=replace(self.bands, spectra=evaluation.inverse[0])
            ), root.new_full((1,), torch.inf)
        covariance = torch.cholesky_inverse(root)
        ring = self.known.clone()
        ring[self.missing] = (
            -covariance @ filtered(prior.precision, self.known[None])[0][self.missing]
        )
        values = torch.fft.rfft(ring).T
        measured = (values[:, :, None] * values[:, None].conj()).real / size
        unseen = torch.bincount(self.index.flatten(), covariance.flatten(), prior.lags.numel())
        unseen = torch.fft.rfft(unseen.view_as(prior.lags)).real.permute(2, 0, 1) / size
        loss = replace(evaluation, bands=replace(self.bands, spectra=measured)).loss
        evaluation = replace(evaluation, bands=replace(self.bands, spectra=measured + unseen))
        return evaluation, loss + root.diagonal().log().sum()


def polish(fit: Fit, signals: Tensor, tick: Tick) -> SpectralModel:
    """The best of the leading candidates by the exact likelihood, where that can be afforded."""
    channels, samples = signals.shape
    if samples > LONGEST or fit.model.mixing.is_complex() or not fit.model.count:
        return fit.best
    distinct = (np.diff(fit.costs, prepend=-np.inf) > 0.1) & (fit.costs < fit.cost + CLOSE)
    rivals = [fit.model.candidates([index]) for index in np.flatnonzero(distinct)[:MOST_RIVALS]]
    rivals += _with_a_slow_source(fit)
    longest = max(float(rival.log_lengths.max().exp()) for rival in rivals)
    size = next_fast_len(samples + int(min(4 * longest, samples)) + 4, real=True)
    if channels * (size - samples) + int(signals.isnan().sum()) > MOST_DENSE:
        return fit.best
    exact = Exact(signals.to(fit.bands.weights.device), size)
    climb = partial(optimise, tick=tick, measure=exact, penalty=_unlikeliness, damping=1e-3)
    fits = [climb(rival, exact.bands, 15, 0.05) for rival in rivals]
    return min(fits, key=lambda fit: fit.cost).model


def _with_a_slow_source(fit: Fit) -> list[SpectralModel]:
    """The taper hides a source with only a few swings in the record, so try one in place of each
    source that has little support."""
    model = fit.best
    evidence = evaluate(model, fit.bands).evidence().numpy(force=True)
    rivals = []
    for index in np.argsort(evidence)[:2]:
        if evidence[index] < DOUBTFUL and not model.resonant[0, index] and model.count > 1:
            others = model.components(np.delete(np.arange(model.count), index))
            length = min(float(others.log_lengths[0].max()) + 1, math.log(fit.bands.samples / 8))
            parameters = model.kernel_parameters[:, [index]].clone()
            parameters[..., LOG_LENGTH] = length
            # Across the slowest of the others, which may have stood in for it.
            slowest = others.mixing[0, :, others.log_lengths[0].argmax()]
            column = model.mixing[0, :, index]
            across = column - slowest * (column @ slowest) / (slowest @ slowest + 1e-30)
            across = torch.nn.functional.normalize(across, dim=0) * slowest.norm() / 2
            for along in (-1, 1):
                start = (across + along * slowest / 2)[None, :, None]
                rivals.append(others.adding(model.kernels[0, index], parameters, start))
    return rivals


def _unlikeliness(model: SpectralModel) -> Tensor:
    """A weak prior: the mixing's entries are normal, and share a channel's unit variance.

    It is a density in each column's log length, so that it keeps a source from vanishing. It has
    a factor sin² for each pair of columns, so that two are parallel only on evidence.
    """
    squares = model.mixing.square().sum(1).clamp(min=1e-12)
    cosines = (model.mixing.mT @ model.mixing).square() / (squares[:, None] * squares[..., None])
    crowding = -(1.001 - cosines).log().triu(1).sum((1, 2))
    return crowding + (model.count * squares - model.channels * squares.log()).sum(1) / 2
