"""A last few steps on the exact likelihood, which a short record's periodogram only nears.

The record is closed into a ring by a stretch of missing values. Its exact likelihood is then the
ring's, with those values at their means, plus half the log determinant of their precision. Its
gradient is the ring's too, once their covariance is added to the periodogram.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import Tensor

from unbraid_core.progress import Tick
from unbraid_core.solvers.collapsed.bands import Bands
from unbraid_core.solvers.collapsed.broad import CLOSE
from unbraid_core.solvers.collapsed.frames import filtered
from unbraid_core.solvers.collapsed.gaps import MOST_DENSE, Circulant, lag_index
from unbraid_core.solvers.collapsed.kernels import Leakage
from unbraid_core.solvers.collapsed.model import Model
from unbraid_core.solvers.collapsed.objective import Evaluation, evaluate
from unbraid_core.solvers.collapsed.scoring import Fit, score

LONGEST = 4000  # samples; the periodogram of a longer record is as good
MOST_RIVALS = 3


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

    def __call__(self, model: Model) -> tuple[Evaluation, Tensor]:
        at, size = evaluate(model, self.bands, with_slopes=True), self.known.shape[1]
        at.inverse[0, 0] = 0  # the offsets are free
        prior = Circulant(at.inverse[0], at.inverse[0], size)
        root, failed = torch.linalg.cholesky_ex(prior.lags.flatten()[self.index])
        if failed:
            return replace(at, bands=replace(self.bands, spectra=at.inverse[0])), root.new_full(
                (1,), torch.inf
            )
        covariance = torch.cholesky_inverse(root)
        ring = self.known.clone()
        ring[self.missing] = (
            -covariance @ filtered(prior.precision, self.known[None])[0][self.missing]
        )
        values = torch.fft.rfft(ring).T
        measured = (values[:, :, None] * values[:, None].conj()).real / size
        doubt = torch.bincount(self.index.flatten(), covariance.flatten(), prior.lags.numel())
        doubt = torch.fft.rfft(doubt.view_as(prior.lags)).real.permute(2, 0, 1) / size
        loss = replace(at, bands=replace(self.bands, spectra=measured)).loss
        at = replace(at, bands=replace(self.bands, spectra=measured + doubt))
        return at, loss + root.diagonal().log().sum()


def polish(fit: Fit, signals: Tensor, tick: Tick) -> Model:
    """The best of the leading candidates by the exact likelihood, where that can be afforded."""
    channels, samples = signals.shape
    if samples > LONGEST or fit.model.mixing.is_complex() or not fit.model.count:
        return fit.best
    distinct = (np.diff(fit.costs, prepend=-np.inf) > 0.1) & (fit.costs < fit.cost + CLOSE)
    rivals = fit.model.candidates(np.flatnonzero(distinct)[:MOST_RIVALS])
    size = next_fast_len(samples + int(4 * rivals.priors[..., 0].max().exp()) + 4, real=True)
    if channels * (size - samples) + int(signals.isnan().sum()) > MOST_DENSE:
        return fit.best
    exact = Exact(signals.to(fit.bands.weights.device), size)
    fits = [
        score(
            rivals.candidates([index]),
            exact.bands,
            12,
            0.05,
            tick=tick,
            measure=exact,
            caution=1e-3,
        )
        for index in range(rivals.batch)
    ]
    return min(fits, key=lambda fit: fit.cost).model
