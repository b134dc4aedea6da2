"""The prior of the original Half-VAE: each sample is drawn from a mixture of Gaussians."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor, nn

from unbraid_core.neural import Stored
from unbraid_core.solvers.variational.linalg import Operator, as_diagonal, invert, times
from unbraid_core.solvers.variational.priors.interface import diagonal_curvature
from unbraid_core.types.task import Found

COMPONENTS = 5
NARROWEST = 1e-3


class MixturePrior(nn.Module):
    """One mixture for each source, held to zero mean and unit variance."""

    STORED: ClassVar[Stored] = {
        "centres": "centres",
        "logits": "logits",
        "log_variances": "log_variances",
    }

    def __init__(self, sources: int) -> None:
        super().__init__()
        centres = torch.linspace(-1, 1, COMPONENTS)[:, None].repeat(1, sources)
        self.centres = nn.Parameter(centres)
        self.logits = nn.Parameter(-centres.square())
        self.log_variances = nn.Parameter(torch.full_like(centres, -1.0))

    def components(self) -> tuple[Tensor, Tensor, Tensor]:
        """Log weights, centres and variances, each (components, sources)."""
        log_weights, variances = self.logits.log_softmax(0), self.log_variances.exp()
        centres = self.centres - (log_weights.exp() * self.centres).sum(0)
        total = (log_weights.exp() * (variances + centres.square())).sum(0) / (1 - NARROWEST)
        return log_weights, centres / total.sqrt(), variances / total + NARROWEST

    def forward(self, means: Tensor, variances: Tensor) -> "Pointwise":
        """The Gaussian that bounds the mixture most tightly under this posterior."""
        log_weights, centres, widths = (part[..., None, None] for part in self.components())
        heights = log_weights - widths.log() / 2
        with torch.no_grad():
            squares = (means - centres).square() + variances
            log_shares = (heights - squares / (2 * widths)).log_softmax(0).clamp(min=-30)
            shares = log_shares.exp()
        weights = shares / widths
        precisions = weights.sum(0)
        centre = (weights * centres).sum(0) / precisions
        disagreement = (weights * (centres - centre).square()).sum() / 2
        return Pointwise(centre, precisions, disagreement + (shares * (log_shares - heights)).sum())

    def describe(self) -> list[Found]:
        return [Found(prior="gaussian-mixture")] * self.centres.shape[1]


@dataclass
class Pointwise:
    """The `Gaussian` in which every sample of every source stands alone."""

    centre: Tensor | float
    precisions: Tensor
    normaliser: Tensor

    def precision_times(self, values: Tensor) -> Tensor:
        return self.precisions * values

    @torch.no_grad()
    def preconditioner(self, information: Tensor) -> Operator:
        return partial(times, invert(information + as_diagonal(self.precisions))[0])

    @torch.no_grad()
    def curvature(self, moves: Tensor, information: Tensor, extra: Tensor) -> Tensor:
        return diagonal_curvature(moves, 1 / self.precisions, information, extra)

    def fisher_information(self, features: Tensor, means: Tensor, noise: Tensor) -> Tensor:
        # The mean square of each source's score: 1 for a Gaussian, and more for anything else.
        information = self.precision_times(means - self.centre).square().mean((1, 2))
        # A mixture fitted to Gaussian samples shows up to about this much by chance.
        information = information - 3 / means[0].numel() ** 0.5
        # A leak from j into i can be offset by one from i into j. This is the information that
        # is left then: none for two Gaussians, whose rotation is free.
        inverse = 1 / information.clamp(min=1)
        others = (inverse.sum() - inverse) / max(len(means) - 1, 1)
        flat = features.flatten(1).double()
        return (information - others).clamp(min=0)[:, None, None] * (flat @ flat.T)
