"""How many sources to fit, and where the fit starts."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.fft import irfft, rfft

from unbraid_core.cleaning.whitening import principal_axes
from unbraid_core.priors import OSCILLATOR, SQUARED_EXPONENTIAL, Kernel, allowed_by
from unbraid_core.solvers import whittle
from unbraid_core.solvers.variational.decoder import Windows
from unbraid_core.solvers.variational.model import VariationalModel
from unbraid_core.solvers.variational.priors.gaussian_process import (
    KernelPrior,
    spectrum_of,
)
from unbraid_core.solvers.variational.slow_features import slow_sources
from unbraid_core.types.spec import Spec
from unbraid_core.types.task import Separation, Task

NEIGHBOURS = 20
POINTS = 2000
# An axis with less of the variance than this, next to the largest, is taken for noise.
FAINTEST_AXIS = 1e-3
FIRST_NOISE = 0.01


@dataclass(frozen=True)
class Guess:
    mixing: Tensor  # (channels, sources)
    means: Tensor  # (sources, windows, samples)
    name: str  # for `diagnostics.start`

    @classmethod
    def of(cls, mixing: Tensor, signals: Tensor, name: str) -> "Guess":
        """With the means that least squares gives, at unit variance."""
        ridge = 1e-3 * torch.eye(mixing.shape[1], device=mixing.device)
        means = torch.tensordot(torch.linalg.solve(mixing.T @ mixing + ridge, mixing.T), signals, 1)
        sizes = means.std((1, 2)).clamp(min=1e-3)
        return cls(mixing * sizes, means / sizes[:, None, None], name)

    @classmethod
    def behind(cls, means: Tensor, signals: Tensor, name: str) -> "Guess":
        """With the mixing that suits these uncorrelated means of unit variance."""
        return cls(signals.flatten(1) @ means.flatten(1).T / means[0].numel(), means, name)


def filled(data: Windows) -> Tensor:
    """The signals with straight lines across their gaps, which is good enough to start from."""
    if data.present.all():
        return data.signals
    rows, times = data.signals.flatten(0, 1).numpy(force=True).copy(), np.arange(data.samples)
    for row, present in zip(rows, data.present.flatten(0, 1).bool().cpu().numpy(), strict=True):
        if present.any():
            row[:] = np.interp(times, times[present], row[present])
    return data.signals.new_tensor(rows).view_as(data.signals)


def count(task: Task, data: Windows) -> int:
    """The number asked for or, for "auto", an estimate of at least one."""
    spec, channels = task.spec, len(data.signals)
    if spec.sources != "auto":
        return spec.sources
    signals = filled(data)
    if spec.decoder == "mlp":
        found = min(_dimension(signals), channels)
    elif not spec.has_kernels:
        variances = _axes(signals)[0]
        found = int((variances > FAINTEST_AXIS * variances[0]).sum())
    else:
        found = len(_by_default_model(task, signals, "auto").sources)
    most = min(channels, task.most_sources) if spec.method == "gp-avae" else task.most_sources
    return max(1, min(found, most))


def guesses(task: Task, signals: Tensor, sources: int) -> list[Guess]:
    """Starts worth trying. More sources than channels leave more local optima, so they get two."""
    temporal = task.spec.has_kernels
    if sources <= len(signals) and temporal and task.spec.decoder == "mlp":
        return [Guess.behind(slow_sources(signals, sources), signals, "slow-features")]
    if sources <= len(signals) or not temporal:
        return [_whitened(signals, sources, temporal)]
    found = _by_default_model(task, signals, sources)
    assert found.mixing is not None
    assert found.means is not None
    means = found.means.to(signals).unflatten(1, signals.shape[1:])
    return [Guess(found.mixing.real.to(signals), means, "whittle"), _by_bands(signals, sources)]


def _by_bands(signals: Tensor, sources: int) -> Guess:
    """Cut the spectrum into bands of equal power, and take each band's strongest direction."""
    variances, axes = _axes(signals)
    waves = rfft(torch.tensordot((axes / variances.sqrt()).T, signals, 1))
    power = waves.abs().square().sum((0, 1))
    bands = ((power.cumsum(0) - power / 2) * (sources / power.sum())).floor()
    rows = []
    for band in range(sources):
        part = irfft(waves * (bands == band), signals.shape[-1])
        # A tone can fill a band and leave the next one empty.
        part += 1e-3 * torch.randn(part.shape).to(part)
        row = torch.tensordot(_axes(part)[1][:, 0], part, 1)
        rows.append(row / row.std())
    return Guess.behind(torch.stack(rows), signals, "bands")


def at_random(signals: Tensor, sources: int) -> Guess:
    """A random rotation of the principal components, which says nothing of the sources."""
    variances, axes = _axes(signals)
    mixing = (axes * variances.sqrt())[:, :sources]
    rotation = torch.nn.init.orthogonal_(torch.empty(mixing.shape[1], sources))
    return Guess.of(mixing @ rotation.to(mixing), signals, "random")


def _whitened(signals: Tensor, sources: int, temporal: bool) -> Guess:
    """A mixing that explains the channels' covariance."""
    if sources > len(signals):
        return at_random(signals, sources)
    variances, axes = _axes(signals)
    mixing = (axes * variances.sqrt())[:, :sources]
    if not temporal:
        return Guess.of(mixing, signals, "pca")
    # Slow features: the uncorrelated mixtures that change least and most from sample to sample.
    changes = (axes / variances.sqrt())[:, :sources].T @ signals.diff().flatten(1)
    rotation = _axes(changes)[1].flip(1)
    return Guess.of(mixing @ rotation, signals, "slow-features")


@torch.no_grad()
def begin(model: VariationalModel, spec: Spec, signals: Tensor, guess: Guess) -> None:
    """Set the decoder, the noise and the kernels to suit a guess."""
    decoder, means = model.decoder, guess.means
    model.start = guess.name
    decoder.loadings.copy_(guess.mixing)
    if model.weighs_samples:
        decoder.regress(signals, means)
    unexplained = (signals - decoder(means)[0]).square().mean((1, 2))
    # Too much noise at first keeps the priors soft while the mixing is still wrong.
    decoder.log_noise.copy_((unexplained + FIRST_NOISE).log())
    # Any mixture of sources looks like a Matérn process, which would then not pull them apart.
    # An oscillator's broad skirts would likewise excuse the bends that an MLP has yet to undo.
    sharp = (SQUARED_EXPONENTIAL,) if spec.decoder == "mlp" else (SQUARED_EXPONENTIAL, OSCILLATOR)
    choose_kernels(model, spec, means, sharp if spec.prior == "auto" else ())


def choose_kernels(
    model: VariationalModel, spec: Spec, means: Tensor, among: tuple[Kernel, ...] = ()
) -> None:
    """Give each source the kernel and length scale that best fit its periodogram."""
    prior = model.prior
    if not isinstance(prior, KernelPrior):
        return
    kernels = among or allowed_by(spec.prior)
    chosen = [_best_kernel(row, kernels, prior) for row in means.double().cpu()]
    best, scales, frequencies = zip(*chosen, strict=True)
    # Equal length scales would start on the pole of the enhancement's first term.
    apart = [scale * 0.9 ** scales[:index].count(scale) for index, scale in enumerate(scales)]
    prior.set(best, means.new_tensor(apart), means.new_tensor(frequencies))


def _best_kernel(
    source: Tensor, kernels: tuple[Kernel, ...], prior: KernelPrior
) -> tuple[Kernel, float, float]:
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
        shapes = kernel.autocovariance(lags, scales[:, None], source.new_tensor(peak))
        fitted = spectrum_of(shapes) + floors
        # Whittle's likelihood, and BIC's price for the oscillator's frequency.
        price = math.log(samples) / 2 * kernel.resonant
        costs = len(source) * (fitted.log() + power / fitted).sum(-1).amin(0) + price
        candidates.append((float(costs.min()), kernel, float(scales[costs.argmin()])))
    return *min(candidates, key=lambda each: each[0])[1:], peak


def _axes(signals: Tensor) -> tuple[Tensor, Tensor]:
    """`principal_axes` of windows, on their device."""
    variances, axes = principal_axes(signals.flatten(1))
    return variances.clamp(min=1e-6).to(signals), axes.to(signals)


def _dimension(signals: Tensor) -> int:
    """The dimension of the surface that the samples lie on, from how fast neighbours recede."""
    points = signals.flatten(1).T
    points = points[:: math.ceil(len(points) / POINTS)].double()
    times = torch.arange(len(points), device=points.device)
    # Neighbours in time lie on a curve, whatever the surface.
    close = (times[:, None] - times).abs() <= min(10, len(points) // 8)
    distances = torch.cdist(points, points).masked_fill_(close, torch.inf)
    logs = distances.topk(len(points) // 8, largest=False).values.clamp(min=1e-9).log()
    near = logs[:, :NEIGHBOURS]
    fine = 1 / float((near[:, -1:] - near[:, :-1]).mean().clamp(min=1e-3))
    # Noise thickens the surface from close by. From further off its edges make it seem thinner.
    coarse = math.log(4) / float((logs[:, -1] - logs[:, logs.shape[1] // 4]).mean().clamp(min=1e-3))
    return round(min(fine, 1.3 * coarse))


def _by_default_model(task: Task, signals: Tensor, sources: int | str) -> Separation:
    """What the Whittle solver finds in the windows, laid end to end."""
    spec = Spec.model_validate({"method": "half-vae", "sources": sources})
    return whittle.solve(replace(task, signals=signals.flatten(1), spec=spec, with_arrays=True))
