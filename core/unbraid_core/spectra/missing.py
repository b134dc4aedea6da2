"""What a stationary Gaussian model says of the missing values in one circular frame.

With precision Q, they are normal with covariance Q_mm⁻¹ and mean -Q_mm⁻¹ Q_mo x. Solving for
them alone is quick whether they are scattered or in blocks.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from unbraid_core.progress import Tick
from unbraid_core.spectra.autoregression import Autoregression
from unbraid_core.spectra.framing import filtered

MOST_DENSE = 1000  # missing values that are solved for directly
# Limits on the preconditioner's order: times the missing values at a time, and times the channels.
BANDWIDTH, MOST_COEFFICIENTS = 64, 512
LONG_GAP = 512  # samples, which no autoregression of such an order spans
MOST_ROUNDS = 500
# What may be left of the error, in squared posterior standard deviations per missing value.
MEAN_ERROR, DRAW_ERROR = 5e-5, 5e-3
# Accuracy is cheap where few values are missing: the first rounds aim at this much less error,
# until so many missing values have been passed over.
QUICK_GAIN, QUICK_WORK = 1e-5, 50_000


@dataclass(frozen=True)
class Circulant:
    """A spectrum and its inverse, (frequencies, channels, channels), on a frame of `size`."""

    spectrum: Tensor
    precision: Tensor
    size: int

    @cached_property
    def lags(self) -> Tensor:
        """The precision by lag, (channels, channels, size)."""
        return torch.fft.irfft(self.precision.permute(1, 2, 0), self.size).contiguous()

    @cached_property
    def root(self) -> Tensor:
        return torch.linalg.cholesky_ex(self.precision).L

    def autoregression(self, order: int) -> Autoregression:
        """The one that has the same covariances up to its order."""
        steps = np.arange(order + 1)
        blocks = self._covariances[steps - steps[:, None]].transpose(0, 2, 1, 3)
        moments = blocks.reshape(len(steps) * blocks.shape[1], -1)
        return Autoregression.of(moments + 1e-12 * np.diag(moments.diagonal()), blocks.shape[1])

    @cached_property
    def _covariances(self) -> np.ndarray:
        return torch.fft.irfft(self.spectrum, self.size, dim=0).cpu().numpy()


@dataclass(frozen=True)
class Filled:
    """The frame with its means put in, and `probes`, whose outer products sum to the covariance."""

    frame: Tensor
    probes: Tensor
    converged: bool


def lag_index(missing: Tensor) -> Tensor:
    """Where in `Circulant.lags`, flattened, each entry of Q_mm lies."""
    rows, times = missing.nonzero().T
    channels, size = missing.shape
    lags = (times[:, None] - times) % size
    return lags.add_(rows[:, None] * (channels * size)).add_(rows * size)


def fill(
    frame: Tensor, prior: Circulant, probes: int, tick: Tick, error: float = MEAN_ERROR
) -> Filled:
    """Fill the NaNs of (channels, time). Few of them get exact probes, many get random ones."""
    missing = frame.isnan()
    known, count = frame.nan_to_num(), int(missing.sum())
    pull = -filtered(prior.precision, known[None])
    if count <= MOST_DENSE:
        root, failed = torch.linalg.cholesky_ex(prior.lags.flatten()[lag_index(missing)])
        known[missing] = torch.cholesky_solve(pull[0][missing][:, None], root)[:, 0]
        if count <= probes > 1:
            seeds = torch.eye(count).to(root)
        else:
            seeds = torch.randn(count, probes).to(root) / max(probes, 1) ** 0.5
        spread = frame.new_zeros(seeds.shape[1], *frame.shape, dtype=torch.float32)
        spread[:, missing] = torch.linalg.solve_triangular(root.mT, seeds, upper=True).T.float()
        return Filled(known, spread, not failed)
    tolerances = count * frame.new_tensor([error] + [DRAW_ERROR] * probes)
    if probes:
        noise = torch.randn(probes, *frame.shape, dtype=frame.dtype, device=frame.device)
        pull = torch.cat([pull, filtered(prior.root, noise)])
    solution, converged = _conjugate_gradients(prior, missing, pull * missing, tolerances, tick)
    return Filled(known + solution[0], solution[1:].float() / max(probes, 1) ** 0.5, converged)


def _conjugate_gradients(
    prior: Circulant, missing: Tensor, residual: Tensor, tolerances: Tensor, tick: Tick
) -> tuple[Tensor, bool]:
    """Block conjugate gradients. A gap's ends leave a few hard directions, and each right-hand
    side finds some of them for all."""
    precondition, shape = _preconditioner(prior, missing), missing.shape
    residual = residual.flatten(1)
    solution = torch.zeros_like(residual)
    directions = images = residual[:0]
    quick_rounds = QUICK_WORK // int(missing.sum())
    for done in range(MOST_ROUNDS):
        tick()
        smoothed = precondition(residual.unflatten(1, shape)).flatten(1)
        allowed = tolerances * (QUICK_GAIN if done < quick_rounds else 1)
        if (torch.linalg.vecdot(residual, smoothed) < allowed).all():
            return solution.unflatten(1, shape), True
        directions = smoothed.addmm_(smoothed @ images.T, directions, alpha=-1)
        images = filtered(prior.precision, directions.unflatten(1, shape)).mul_(missing).flatten(1)
        gram = directions @ images.T
        scales = gram.diagonal().clamp(min=1e-300).rsqrt()
        sizes, axes = torch.linalg.eigh(gram * scales * scales[:, None])
        basis = (axes * scales[:, None] * sizes.rsqrt())[:, sizes > 1e-12].T
        directions, images = basis @ directions, basis @ images
        steps = residual @ directions.T
        solution.addmm_(steps, directions)
        residual.addmm_(steps, images, alpha=-1)
    return solution.unflatten(1, shape), False


def _preconditioner(prior: Circulant, missing: Tensor) -> Callable[[Tensor], Tensor]:
    """Nearly Q_mm⁻¹: the prior itself deep in a long gap of all channels, such as the one that
    closes the ring, and elsewhere that of the nearest autoregression."""
    flags = missing.cpu().numpy()
    runs = ndimage.label(flags.all(0))[0]
    long = (runs > 0) & (np.bincount(runs)[runs] > LONG_GAP)
    deep = torch.as_tensor(long, device=missing.device)
    times, rows = np.nonzero((flags & ~long).T)
    if not len(times):
        return lambda residual: filtered(prior.spectrum, residual).mul_(deep)
    at_once = len(times) / len(np.unique(times))
    order = max(2, int(min(BANDWIDTH / at_once, MOST_COEFFICIENTS / len(missing), prior.size / 4)))
    banded = prior.autoregression(order).factor(times, rows)
    flat = torch.as_tensor(rows * prior.size + times, device=missing.device)

    def precondition(residual: Tensor) -> Tensor:
        solved = banded.solve(residual.flatten(1)[:, flat].cpu().numpy().T)
        out = torch.zeros_like(residual)
        if long.any():
            out = filtered(prior.spectrum, residual * deep).mul_(deep)
        out.flatten(1)[:, flat] = torch.from_numpy(solved.T).to(out)
        return out

    return precondition
