"""The decoder Ψ: how sources become channels, and the noise on each channel."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from unbraid_core.neural import MLP, Stored
from unbraid_core.solvers.variational.linalg import times

HIDDEN = 16
QUIETEST = 1e-5
RIDGE = 0.01


@dataclass(frozen=True)
class Windows:
    """Stretches of a record, (channels, windows, samples). A missing value is 0 in both.

    Between 0 and 1, `present` is the weight of a value in the likelihood.
    """

    signals: Tensor
    present: Tensor

    @property
    def samples(self) -> int:
        return self.signals.shape[-1]

    @classmethod
    def of(cls, signals: Tensor) -> "Windows":
        return cls(signals.nan_to_num(), signals.isfinite().to(signals.dtype))


@dataclass(frozen=True)
class LocalLikelihood:
    """ln p(X | Z) to second order about some means."""

    misfit: Tensor  # −ln p(X | means)
    gradient: Tensor  # of ln p: (sources, windows, samples)
    information: Tensor  # Gauss-Newton curvature: (sources, sources, windows, samples)

    def expected(self, covariance: Tensor) -> Tensor:
        """−E ln p(X | Z), the first term of equations 12 and 13. Exact for a linear decoder."""
        return self.misfit + (self.information * covariance).sum() / 2


class Decoder(nn.Module):
    """x = A u + b + noise with u = B z, plus a network of u where the decoder is an MLP.

    B adds no freedom. It gives "mix one source into another" a parameter of its own, which Adam
    can then scale: the data may say thousands of times less about that than about the rest.
    """

    STORED: ClassVar[Stored] = {
        "turn": "remixing",
        "loadings": "loadings",
        "offsets": "offsets",
        "log_noise": "log_noise",
        "network": "network",
    }

    def __init__(self, channels: int, sources: int, nonlinear: bool) -> None:
        super().__init__()
        self.remixing = nn.Parameter(torch.eye(sources))
        self.loadings = nn.Parameter(torch.randn(channels, sources) / math.sqrt(sources))
        self.offsets = nn.Parameter(torch.zeros(channels))
        self.log_noise = nn.Parameter(torch.full((channels,), -3.0))
        widths = (sources, _width(sources), channels)
        self.network = MLP(1, widths, torch.tanh, last_gain=0) if nonlinear else None
        if self.network is not None:
            self.network.weights[0].data *= 0.7  # gentle bends to start from

    @property
    def mixing(self) -> Tensor:
        return self.loadings @ self.remixing

    @property
    def noise_variances(self) -> Tensor:
        return self.log_noise.exp() + QUIETEST

    def forward(self, sources: Tensor) -> tuple[Tensor, Tensor]:
        """The channels without noise, and their Jacobian (channels, sources, windows, samples)."""
        flat, mixing, shape = sources.flatten(1), self.mixing, sources.shape[1:]
        signals = torch.addmm(self.offsets[:, None], mixing, flat)
        if self.network is None:
            return signals.unflatten(1, shape), mixing[..., None, None]
        first, last = self.network.weights[0][0] @ self.remixing, self.network.weights[1][0]
        hidden = torch.addmm(self.network.biases[0][0], first, flat).tanh()
        signals = torch.addmm(signals, last, hidden)
        paths = (last[:, None] * first.T).flatten(0, 1)
        jacobian = torch.addmm(mixing.view(-1, 1), paths, 1 - hidden * hidden)
        return signals.unflatten(1, shape), jacobian.view(*mixing.shape, *shape)

    @property
    def weights(self) -> list[Tensor]:
        """All but B and the noise, in the order of `derivatives`."""
        if self.network is None:
            return [self.offsets, self.loadings]
        first, last = self.network.weights
        return [self.offsets, self.loadings, last, self.network.biases[0], first]

    @property
    def feature_count(self) -> int:
        sources = len(self.remixing)
        return 1 + sources + (0 if self.network is None else _width(sources))

    def features(self, sources: Tensor) -> Tensor:
        """What the channels are linear in: a constant, the sources and any hidden units."""
        parts = [torch.ones_like(sources[:1]), sources]
        if self.network is not None:
            first, bias = self.network.weights[0][0] @ self.remixing, self.network.biases[0][0]
            parts.append((torch.tensordot(first, sources, 1) + bias[..., None]).tanh())
        return torch.cat(parts)

    @torch.no_grad()
    def regress(self, signals: Tensor, sources: Tensor) -> None:
        """Fit all but an MLP's first layer to these sources by least squares."""
        offsets, loadings, last, *_ = self.weights
        features, linear = self.features(sources).flatten(1), 1 + len(sources)
        ridge = torch.full_like(features[:, 0], RIDGE * features.shape[1])
        ridge[:linear] *= 1e-3
        gram = features @ features.T + ridge.diag()
        solved = torch.linalg.solve(gram, features @ signals.flatten(1).T).T
        offsets.copy_(solved[:, 0])
        loadings.copy_(solved[:, 1:linear])
        last.copy_(solved[:, linear:])

    def derivatives(self, sources: Tensor) -> Tensor:
        """Of an MLP decoder's channels by its `weights`: (samples, channels, weights)."""
        offsets, _, last, bias, first = self.weights
        inputs = (self.remixing @ sources.flatten(1)).T
        hidden = torch.addmm(bias[0].T, inputs, first[0].T).tanh()
        eye = torch.eye(len(offsets), device=offsets.device)
        by_bias = last * (1 - hidden * hidden)[:, None]
        parts = [
            eye.expand(len(inputs), -1, -1),
            eye[..., None] * inputs[:, None, None],
            eye[..., None] * hidden[:, None, None],
            by_bias,
            by_bias[..., None] * inputs[:, None, None],
        ]
        return torch.cat([part.flatten(2) for part in parts], 2)

    def likelihood(self, means: Tensor, data: Windows) -> LocalLikelihood:
        signals, jacobian = self(means)
        noise = self.noise_variances[:, None, None]
        weights, residual = data.present / noise, data.signals - signals
        scaled = weights * residual
        misfit = (scaled * residual + data.present * (math.tau * noise).log()).sum() / 2
        gradient = times(jacobian.transpose(0, 1), scaled)
        if self.network is None:
            information = torch.tensordot(_outer(jacobian[..., 0, 0]), weights, ([0], [0]))
        else:
            information = torch.einsum(
                "ciwt,cjwt->ijwt", jacobian * weights[:, None], jacobian
            ).contiguous()
        return LocalLikelihood(misfit, gradient, information)


def weight_count(channels: int, sources: int) -> int:
    """The size of an MLP decoder's `weights`."""
    return (1 + sources) * (channels + _width(sources)) + channels * _width(sources)


def _width(sources: int) -> int:
    return max(HIDDEN, 4 * sources)


def _outer(rows: Tensor) -> Tensor:
    return rows[:, None] * rows[:, :, None]
