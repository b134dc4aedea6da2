"""How many sources to fit, and where the fit starts."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.fft import rfft

from unbraid_core.solvers import collapsed
from unbraid_core.solvers.stochastic.decoder import Windows
from unbraid_core.solvers.stochastic.kernels import (
    KERNELS,
    KernelPrior,
    autocovariance,
    spectrum_of,
)
from unbraid_core.solvers.stochastic.model import Model
from unbraid_core.spec import Spec
from unbraid_core.task import Separation, Task

NEIGHBOURS = 20
POINTS = 2000
# An axis with less of the variance than this, next to the largest, is taken for noise.
FAINTEST_AXIS = 1e-3
FIRST_NOISE = 0.01


def filled(data: Windows) -> Tensor:
    """The signals with straight lines across their gaps, which is good enough to start from."""
    if data.present.all():
        return data.signals
    rows, times = data.signals.flatten(0, 1).numpy(force=True).copy(), np.arange(data.samples)
    for row, present in zip(rows, data.present.flatten(0, 1).bool().cpu().numpy(), strict=True):
        if present.any():
            row[:] = np.interp(times, times[present], row[present])
    return data.signals.new_tensor(rows).view_as(data.signals)


def count(task: Task, signals: Tensor) -> int:
    """The number asked for or, for "auto", an estimate of at least one."""
    spec, channels = task.spec, len(signals)
    if spec.sources != "auto":
        return spec.sources
    if spec.decoder == "mlp":
        found = min(_dimension(signals), channels)
    elif spec.prior == "gaussian-mixture":
        variances = _axes(signals)[0]
        found = int((variances > FAINTEST_AXIS * variances[0]).sum())
    else:
        found = len(_by_default_model(task, signals, "auto").sources)
    most = min(channels, task.most_sources) if spec.method == "gp-avae" else task.most_sources
    return max(1, min(found, most))


def guess(task: Task, signals: Tensor, sources: int) -> tuple[Tensor, Tensor]:
    """A mixing, (channels, sources), and its means to start from."""
    temporal = task.spec.prior != "gaussian-mixture"
    if sources <= len(signals) or not temporal:
        return with_means(_whitened(signals, sources, temporal), signals)
    found = _by_default_model(task, signals, sources)
    assert found.mixing is not None
    assert found.means is not None
    return found.mixing.real.to(signals), found.means.to(signals).unflatten(1, signals.shape[1:])


def with_means(mixing: Tensor, signals: Tensor) -> tuple[Tensor, Tensor]:
    ridge = 1e-3 * torch.eye(mixing.shape[1], device=mixing.device)
    unmixing = torch.linalg.solve(mixing.T @ mixing + ridge, mixing.T)
    return mixing, torch.tensordot(unmixing, signals, 1)


def _whitened(signals: Tensor, sources: int, temporal: bool) -> Tensor:
    """A mixing that explains the channels' covariance."""
    channels = len(signals)
    variances, axes = _axes(signals)
    mixing = (axes * variances.sqrt())[:, :sources]
    if sources > channels:
        return mixing @ torch.nn.init.orthogonal_(torch.empty(channels, sources)).to(mixing)
    if not temporal:
        return mixing
    # Slow features: the uncorrelated mixtures that change least and most from sample to sample.
    changes = (axes / variances.sqrt())[:, :sources].T @ signals.diff().flatten(1)
    return mixing @ _signed(torch.linalg.eigh(changes @ changes.T).eigenvectors)


@torch.no_grad()
def begin(model: Model, spec: Spec, signals: Tensor, mixing: Tensor, means: Tensor) -> None:
    """Set the decoder, the noise and the kernels to suit a guess."""
    model.decoder.loadings.copy_(mixing)
    unexplained = (signals - torch.tensordot(mixing, means, 1)).square().mean((1, 2))
    # Too much noise at first keeps the priors soft while the mixing is still wrong.
    model.decoder.log_noise.copy_((unexplained + FIRST_NOISE).log())
    choose_kernels(model, spec, means)


def choose_kernels(model: Model, spec: Spec, means: Tensor) -> None:
    """Give each source the kernel and length scale that best fit its periodogram."""
    prior = model.prior
    if not isinstance(prior, KernelPrior):
        return
    kernels = KERNELS if spec.prior == "auto" else (spec.prior,)
    chosen = [_best_kernel(row, kernels, prior) for row in means.double().cpu()]
    names, scales, frequencies = zip(*chosen, strict=True)
    # Equal length scales would start on the pole of the enhancement's first term.
    apart = [scale * 0.9 ** scales[:index].count(scale) for index, scale in enumerate(scales)]
    prior.set(names, prior.pitch.new_tensor(apart), prior.pitch.new_tensor(frequencies))


def _best_kernel(
    source: Tensor, kernels: tuple[str, ...], prior: KernelPrior
) -> tuple[str, float, float]:
    samples = source.shape[-1]
    taper = torch.hann_window(samples, dtype=source.dtype).sqrt()
    power = rfft((source - source.mean()) * taper).abs().square().mean(0)
    power /= power.mean().clamp(min=1e-30)
    smoothed = torch.nn.functional.avg_pool1d(power[None], 5, 1, 2)[0]
    peak = math.tau * max(int(smoothed.argmax()), 1) / samples
    floors = source.new_tensor([1e-3, 1e-2, 1e-1])[:, None, None]
    lags = torch.arange(samples, dtype=source.dtype)
    candidates = []
    for kernel in kernels:
        scales = torch.logspace(-0.5, math.log10(prior.limit(kernel)), 24, dtype=source.dtype)
        shapes = autocovariance(kernel, lags, scales[:, None], source.new_tensor(peak))
        fitted = spectrum_of(shapes) + floors
        # Whittle's likelihood, and BIC's price for the oscillator's frequency.
        price = math.log(samples) / 2 * (kernel == "oscillator")
        costs = len(source) * (fitted.log() + power / fitted).sum(-1).amin(0) + price
        candidates.append((float(costs.min()), kernel, float(scales[costs.argmin()])))
    return *min(candidates)[1:], peak


def _axes(signals: Tensor) -> tuple[Tensor, Tensor]:
    """Principal variances, largest first, and their axes."""
    flat = signals.flatten(1)
    variances, axes = torch.linalg.eigh(flat @ flat.T / flat.shape[1])
    return variances.flip(0).clamp(min=1e-6), _signed(axes.flip(1))


def _signed(columns: Tensor) -> Tensor:
    """With each column's sum positive, so that every device starts from the same point."""
    return columns.where(columns.sum(0) >= 0, -columns)


def _dimension(signals: Tensor) -> int:
    """The dimension of the surface that the samples lie on, from how fast neighbours recede."""
    points = signals.flatten(1).T
    points = points[:: math.ceil(len(points) / POINTS)].unique(dim=0).double()
    nearest = min(NEIGHBOURS, len(points) - 1)
    if nearest < 2:
        return 1
    distances = torch.cdist(points, points).topk(nearest + 1, largest=False).values[:, 1:]
    logs = distances.clamp(min=1e-12).log()
    return round(1 / max(float((logs[:, -1:] - logs[:, :-1]).mean()), 1e-3))


def _by_default_model(task: Task, signals: Tensor, sources: int | str) -> Separation:
    """What the collapsed solver finds in the windows, laid end to end."""
    spec = Spec.model_validate({"method": "half-vae", "sources": sources})
    return collapsed.solve(replace(task, signals=signals.flatten(1), spec=spec, with_arrays=True))
