"""Gaussian-process priors (equations 7 and 15), at T log T and with no T × T matrix."""

import math
from collections.abc import Sequence
from functools import cache
from typing import ClassVar

import torch
from scipy.fft import next_fast_len
from torch import Tensor, nn
from torch.fft import irfft, rfft

from unbraid_core.modal.kinds import broad_kind
from unbraid_core.neural import Stored
from unbraid_core.priors import MATERN, OSCILLATOR, SQUARED_EXPONENTIAL, Kernel
from unbraid_core.solvers.variational.linalg import Operator, as_diagonal, invert, times
from unbraid_core.solvers.variational.priors.interface import diagonal_curvature
from unbraid_core.types.task import Found

SHORTEST = 0.1
SHARED_JITTER = 1e-3
FULL_JITTER = 1e-4


def spectrum_of(covariances: Tensor) -> Tensor:
    """The spectrum of an autocovariance, given at the lags of one turn of a circle."""
    return (2 * rfft(covariances).real - covariances[..., :1]).clamp(min=0)


class KernelPrior(nn.Module):
    """One kernel for each source, with its length scale Γ and, for an oscillator, frequency."""

    STORED: ClassVar[Stored] = {
        "reach": "length_logits",
        "detuning": "frequency_steps",
        "longest": "longest",
        "choices": "choices",
        "pitch": "first_frequencies",
        "width": "peak_widths",
    }

    longest: Tensor
    choices: Tensor  # each source's place in `kernels`
    first_frequencies: Tensor
    peak_widths: Tensor

    def __init__(self, sources: int, window: int, shared_variance: bool) -> None:
        super().__init__()
        self.shared_variance = shared_variance
        self.length_logits = nn.Parameter(torch.zeros(sources))
        self.frequency_steps = nn.Parameter(torch.zeros(sources))
        self.jitter = SHARED_JITTER if shared_variance else FULL_JITTER
        self.window = window
        self.register_buffer("longest", torch.full((sources,), self.limit(SQUARED_EXPONENTIAL)))
        self.register_buffer("choices", torch.zeros(sources, dtype=torch.long))
        self.register_buffer("first_frequencies", torch.zeros(sources))
        self.register_buffer("peak_widths", torch.zeros(sources))
        self.kernels: list[Kernel] = [SQUARED_EXPONENTIAL]

    def limit(self, kernel: Kernel) -> float:
        """The longest length scale whose whitening filter dies away within the window."""
        markov = kernel in (MATERN, OSCILLATOR)  # their filters are short at any jitter
        return self.window / (5 if markov else math.log(self.window / self.jitter))

    @torch.no_grad()
    def set(self, kernels: Sequence[Kernel], scales: Tensor, frequencies: Tensor) -> None:
        """Length scales are in samples, and frequencies in radians per sample."""
        self.kernels = list(dict.fromkeys(kernels))
        self.choices.copy_(torch.tensor([self.kernels.index(kernel) for kernel in kernels]))
        self.longest.copy_(torch.tensor([self.limit(kernel) for kernel in kernels]))
        self.length_logits.copy_(torch.logit((scales - SHORTEST) / self.longest, 1e-6).clamp(max=3))
        # A frequency moves in units of its peak's width, so one learning rate suits all peaks.
        self.first_frequencies.copy_(frequencies)
        self.peak_widths.copy_(1 / scales.clamp(min=1))
        self.frequency_steps.zero_()

    @property
    def length_scales(self) -> Tensor:
        return SHORTEST + self.longest * self.length_logits.sigmoid()

    @property
    def frequencies(self) -> Tensor:
        return self.first_frequencies + self.peak_widths * self.frequency_steps

    def forward(self, means: Tensor, variances: Tensor) -> "Stationary":
        size = 2 * next_fast_len(means.shape[-1], real=True)
        # In float32 the rounding of a slow source's peak would swamp the jitter.
        lags = torch.arange(size, dtype=torch.float64, device=means.device)
        scales, frequencies = self.length_scales[:, None], self.frequencies[:, None]
        covariances = self.kernels[0].autocovariance(lags, scales, frequencies)
        for choice, kernel in enumerate(self.kernels[1:], 1):
            other = kernel.autocovariance(lags, scales, frequencies)
            covariances = other.where(self.choices[:, None] == choice, covariances)
        spectrum = (spectrum_of(covariances) + self.jitter).to(means.dtype)
        return Stationary(spectrum[:, None], means.shape[1:], self.shared_variance)

    def describe(self) -> list[Found]:
        cycles = (self.frequencies.double().cos().acos() / math.tau).tolist()
        kernels = [self.kernels[choice] for choice in self.choices.tolist()]
        return [
            Found("component", kernel.name, scale, frequency)
            if kernel.resonant
            else Found(broad_kind(scale), kernel.name, scale)
            for kernel, scale, frequency in zip(
                kernels, self.length_scales.tolist(), cycles, strict=True
            )
        ]


class Stationary:
    """The `Gaussian` with Toeplitz covariance K that has `spectrum`, (sources, 1, frequencies).

    The cepstrum gives the filter that whitens the process. From that filter come K⁻¹ (by the
    Gohberg-Semencul formula) and its trace, and from the cepstrum ln det K (by Szegő's strong
    theorem). All three include the edges of the window.
    """

    centre: Tensor | float = 0.0

    def __init__(self, spectrum: Tensor, shape: Sequence[int], shared_variance: bool) -> None:
        windows, self.samples = shape
        self.spectrum, self.size = spectrum, 2 * (spectrum.shape[-1] - 1)
        lags, fold, self.signs, paired = _grids(self.samples, self.size, spectrum.device)
        cepstrum = irfft(spectrum.log()) * fold
        causal = (-rfft(cepstrum)).exp()
        self.filters = torch.stack([causal, causal.conj()])
        if shared_variance:
            trace = (irfft(causal).square() * (self.samples - 2 * lags)).sum(-1, keepdim=True)
            self.precisions = trace / self.samples
            edges = (lags * cepstrum.square()).sum() / 2
            self.normaliser = windows * (self.samples * cepstrum[..., 0].sum() + edges)
        else:
            # The full posterior's covariance is a double sum over times and frequencies.
            # Pairing each time with one frequency approximates it in T terms.
            self.precisions = 1 / spectrum.index_select(-1, paired)
            self.normaliser = -windows * self.precisions.log().sum() / 2

    def precision_times(self, values: Tensor) -> Tensor:
        whitened = irfft(self.filters * rfft(values, self.size)) * self.signs
        return irfft((self.filters.conj() * rfft(whitened)).sum(0))[..., : self.samples]

    @torch.no_grad()
    def preconditioner(self, information: Tensor) -> Operator:
        typical = information.mean((2, 3), keepdim=True)
        covariance = invert(typical + as_diagonal(1 / self.spectrum))[0]
        covariance = covariance.to(self.filters.dtype)
        return lambda values: irfft(times(covariance, rfft(values, self.size)))[..., : self.samples]

    @torch.no_grad()
    def curvature(self, moves: Tensor, information: Tensor, extra: Tensor) -> Tensor:
        waves = rfft(moves * self._taper()[:, None], self.size // 2, 2, "ortho")
        parts, typical = torch.cat([waves.real, waves.imag], 1), information.mean((2, 3), True)
        return 2 * diagonal_curvature(parts, self.spectrum[..., ::2], typical, extra)

    def fisher_information(self, features: Tensor, means: Tensor, noise: Tensor) -> Tensor:
        waves = rfft(features * self._taper(), self.size // 2, 2, "ortho")
        parts = torch.cat([waves.real, waves.imag], 1).double()
        weighed = (parts / power for power in self.spectrum[..., ::2] + noise)
        return 2 * torch.stack([part.flatten(1) @ parts.flatten(1).T for part in weighed])

    def draw(self, like: Tensor) -> Tensor:
        """A draw from the prior."""
        white = like.new_empty(*like.shape[:-1], self.size).normal_()
        return irfft(rfft(white) * self.spectrum.sqrt())[..., : self.samples]

    def _taper(self) -> Tensor:
        """Removes the jump from a window's end to its start, whose leakage would dominate."""
        places = torch.linspace(0, math.pi, self.samples, device=self.spectrum.device)
        return (4 * places.sin()).clamp(max=1)


def _grids(samples: int, size: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    lags = torch.arange(size, device=device)
    fold = (lags < size // 2).float() - 0.5 * (lags == 0)
    # Gohberg-Semencul: the causal filter within the window, less the reversed one before it.
    outside = (lags >= samples).float()
    signs = torch.stack([1 - outside, -outside])[:, None, None]
    paired = (lags[:samples] * _stride(samples) % samples + 0.5) * (size / 2 / samples)
    return lags, fold, signs, paired.round().long()


@cache
def _stride(samples: int) -> int:
    """A step that visits every frequency once, and spreads them evenly over any stretch."""
    golden = round(0.381966 * samples)
    return next(step for step in range(golden, samples) if math.gcd(step, samples) == 1)
