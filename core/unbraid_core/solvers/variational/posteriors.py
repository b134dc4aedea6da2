"""The posterior Ω: where its means come from, and the best covariance to go with them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from unbraid_core.neural import MLP, Stored
from unbraid_core.solvers.variational.decoder import Decoder, Windows
from unbraid_core.solvers.variational.linalg import (
    Operator,
    as_diagonal,
    conjugate_gradients,
    diagonal_of,
    invert,
    times,
)
from unbraid_core.solvers.variational.priors.interface import Gaussian

ENCODER_WIDTHS = (32, 32)
RIDGE = 1e-5  # per sample


@dataclass(frozen=True)
class PosteriorCovariance:
    """The covariance at each sample, (sources, sources, windows, samples), which may broadcast.

    The entropy leaves out ½ ln 2π a value, which the prior's normaliser cancels.
    """

    blocks: Tensor
    entropy: Tensor

    @property
    def variances(self) -> Tensor:
        return diagonal_of(self.blocks)


def full_covariance(information: Tensor, prior: Gaussian, shrinkage: float) -> PosteriorCovariance:
    """Correlated over sources and, under a kernel prior, over time."""
    covariance, logdet = invert(information + as_diagonal(prior.precisions + shrinkage))
    return PosteriorCovariance(covariance, (len(information) - logdet).sum() / 2)


def shared_covariance(
    information: Tensor, prior: Gaussian, shrinkage: float
) -> PosteriorCovariance:
    """The paper's: one variance for each source, and no correlation."""
    precisions = (diagonal_of(information) + prior.precisions).mean((1, 2), True) + shrinkage
    entropy = information[0, 0].numel() * (1 - precisions.log()).sum() / 2
    return PosteriorCovariance(as_diagonal(1 / precisions), entropy)


def newton_steps(
    information: Tensor,
    prior: Gaussian,
    precondition: Operator,
    gradient: Tensor,
    hint: Tensor | None = None,
) -> Iterator[tuple[Tensor, Tensor]]:
    """Ever better solutions for the posterior's covariance times `gradient`."""

    def precision(values: Tensor) -> Tensor:
        return times(information, values) + prior.precision_times(values)

    return conjugate_gradients(precision, precondition, gradient, hint)


class Encoder(nn.Module):
    """GP-AVAE's map from the channels at one time to the means at that time.

    Its linear part is held relative to the decoder's inverse. That allows the same functions,
    but the decoder can then move without wrecking the reconstruction.
    """

    STORED: ClassVar[Stored] = {"linear": "linear", "network": "network"}

    def __init__(self, channels: int, sources: int) -> None:
        super().__init__()
        self.linear = nn.Parameter(torch.zeros(sources, channels))
        self.network = MLP(1, (channels, *ENCODER_WIDTHS, sources), last_gain=0)

    def forward(self, data: Windows, decoder: Decoder) -> Tensor:
        centred, mixing = data.signals.flatten(1) - decoder.offsets[:, None], decoder.mixing
        weighted = mixing.T / decoder.noise_variances
        covariance = invert(weighted @ mixing + torch.eye(len(weighted), device=mixing.device))[0]
        means = (covariance @ weighted + self.linear) @ centred + self.network(centred)[0]
        return means.unflatten(1, data.signals.shape[1:])

    @torch.no_grad()
    def regress(self, data: Windows, decoder: Decoder, means: Tensor) -> None:
        """Bring the outputs nearest to `means`, by least squares on the parts that are linear."""
        centred = data.signals.flatten(1) - decoder.offsets[:, None]
        hidden = self.network.hidden(centred)[0]
        features = torch.cat([centred, hidden, torch.ones_like(centred[:1])]).double()
        gram = features @ features.T
        gram.diagonal().add_(RIDGE * features.shape[1])
        root, misses = torch.linalg.cholesky_ex(gram).L, (means - self(data, decoder)).flatten(1)
        half = torch.linalg.solve_triangular(root, features @ misses.double().T, upper=False)
        change = (
            torch.linalg.solve_triangular(root.T, half, upper=True).T.float().nan_to_num(0, 0, 0)
        )
        parts = self.linear, self.network.weights[-1][0], self.network.biases[-1][0]
        for part, step in zip(parts, change.split([len(centred), len(hidden), 1], 1), strict=True):
            part.add_(step)
