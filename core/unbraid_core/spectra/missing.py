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
from unbraid_core.spectra.framing import Frames, filtered

MOST_DENSE = 1000  # missing values that are solved for directly
LARGEST_BLOCK = 768
BLOCK_GAPS = 1.5  # a block spans at most this many gaps of the usual length
MOST_ROUNDS = 500
# What may be left of the error, in squared posterior standard deviations per missing value.
MEAN_ERROR, DRAW_ERROR = 1e-6, 5e-4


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


@dataclass(frozen=True)
class Filled:
    """The frame with its means put in, and `probes`, whose outer products sum to the covariance."""

    frame: Tensor
    probes: Tensor
    converged: bool


def lag_index(missing: Tensor) -> Tensor:
    """Where in `Circulant.lags`, flattened, each entry of Q_mm lies."""
    rows, times = missing.nonzero().T
    return _index(rows, times, *missing.shape)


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


def completed(
    signals: Tensor, missing: Tensor, frames: Frames, prior: Circulant, draw: bool, tick: Tick
) -> Tensor:
    """A whole record with its gaps filled by their conditional means, or by one draw."""
    whole = signals.clone()
    for times in frames.with_gaps(missing, signals.device):
        tick()
        filled = fill(frames.read(signals, times), prior, int(draw), tick, DRAW_ERROR)
        frames.write(whole, times, filled.frame + filled.probes.sum(0))
    return whole


def _conjugate_gradients(
    prior: Circulant, missing: Tensor, residual: Tensor, tolerances: Tensor, tick: Tick
) -> tuple[Tensor, bool]:
    """Block conjugate gradients. A gap's ends leave a few hard directions, and each right-hand
    side finds some of them for all."""
    precondition, shape = _preconditioner(prior, missing), missing.shape
    residual = residual.flatten(1)
    solution = torch.zeros_like(residual)
    directions = images = residual[:0]
    for _ in range(MOST_ROUNDS):
        tick()
        smoothed = precondition(residual.unflatten(1, shape)).flatten(1)
        if (torch.linalg.vecdot(residual, smoothed) < tolerances).all():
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
    """Nearly Q_mm⁻¹: exact within each short gap, the prior in a long gap of all channels, and a
    channel's own conditional spectrum in a long gap of some."""
    flags = missing.cpu().numpy()
    runs = ndimage.label(flags, [[0, 0, 0], [1, 1, 1], [0, 0, 0]])[0]
    lengths = np.bincount(runs.ravel())[runs] * flags
    long = lengths > LARGEST_BLOCK // len(flags)
    everywhere, somewhere = (
        torch.as_tensor(part, device=missing.device) for part in (long.all(0), long & ~long.all(0))
    )
    in_all, in_some = bool(everywhere.any()), bool(somewhere.any())
    own = prior.precision.diagonal(dim1=1, dim2=2).real.T
    places, inverses = _block_inverses(prior, lengths * ~long)

    def precondition(residual: Tensor) -> Tensor:
        if in_all:
            out = filtered(prior.spectrum, residual * everywhere).mul_(everywhere)
        else:
            out = torch.zeros_like(residual)
        if in_some:
            alone = torch.fft.irfft(torch.fft.rfft(residual * somewhere) / own, prior.size)
            out.addcmul_(alone, somewhere)
        solved = inverses @ residual.flatten(1).T[places]
        out.flatten(1).index_add_(1, places.flatten(), solved.flatten(0, 1).T)
        return out

    return precondition


def _block_inverses(prior: Circulant, lengths: np.ndarray) -> tuple[Tensor, Tensor]:
    """Places in the flattened frame, (blocks, size), and the inverse of Q on each block.

    `lengths` gives each missing value the length of its gap. A block holds whole gaps where it
    can. Its padding has rows of zeros.
    """
    when, where = np.nonzero(lengths.T)
    breaks = np.append(np.flatnonzero(np.diff(when) > 1) + 1, len(when))
    # Where most values are missing the gaps run together, and the longest would set every block.
    usual = lengths.T[when, where].sum() / max(len(when), 1)
    span = min(lengths.max(), BLOCK_GAPS * usual)
    size = max(32, int(min(np.diff(breaks, prepend=0).max(), span * len(lengths))))
    cuts = [0]
    while cuts[-1] < len(when):
        within = breaks[(breaks > cuts[-1]) & (breaks <= cuts[-1] + size)]
        cuts.append(within[-1] if len(within) else cuts[-1] + size)
    entries = np.array(cuts[:-1], int)[:, None] + np.arange(size)
    filled = entries < np.array(cuts[1:], int)[:, None]
    rows, times, used = (
        torch.as_tensor(part, device=prior.lags.device)
        for part in (where[entries * filled], when[entries * filled], filled)
    )
    both = used[:, :, None] & used[:, None]
    blocks = prior.lags.flatten()[_index(rows, times, *lengths.shape)] * both + (~used).diag_embed()
    return rows * prior.size + times, torch.cholesky_inverse(torch.linalg.cholesky(blocks)) * both


def _index(rows: Tensor, times: Tensor, channels: int, size: int) -> Tensor:
    lags = (times[..., None] - times[..., None, :]) % size
    return lags.add_(rows[..., None] * (channels * size)).add_(rows[..., None, :] * size)
