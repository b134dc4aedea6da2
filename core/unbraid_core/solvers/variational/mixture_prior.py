"""The prior of the original Half-VAE: each sample is drawn from a mixture of Gaussians."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from unbraid_core.solvers.variational.linalg import Operator, as_diagonal, invert, times
from unbraid_core.solvers.variational.prior import resistance
from unbraid_core.types.task import Found

COMPONENTS = 5
NARROWEST = 1e-3


class MixturePrior(nn.Module):
    """One mixture for each source, held to zero mean and unit variance."""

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
            spread = (means - centres).square() + variances
            log_shares = (heights - spread / (2 * widths)).log_softmax(0).clamp(min=-30)
            shares = log_shares.exp()
        firmness = shares / widths
        precisions = firmness.sum(0)
        centre = (firmness * centres).sum(0) / precisions
        disagreement = (firmness * (centres - centre).square()).sum() / 2
        return Pointwise(centre, precisions, disagreement + (shares * (log_shares - heights)).sum())

    def describe(self) -> list[Found]:
        return [Found(prior="gaussian-mixture")] * self.centres.shape[1]


@dataclass
class Pointwise:
    """The `Gaussian` in which every sample of every source stands alone."""

    centre: Tensor | float
    precisions: Tensor
    normaliser: Tensor

    def pull(self, values: Tensor) -> Tensor:
        return self.precisions * values

    @torch.no_grad()
    def preconditioner(self, information: Tensor) -> Operator:
        return partial(times, invert(information + as_diagonal(self.precisions))[0])

    @torch.no_grad()
    def resistance(self, moves: Tensor, information: Tensor, extra: float) -> Tensor:
        return resistance(moves, 1 / self.precisions, information, extra)

    def firmness(self, features: Tensor, means: Tensor, noise: Tensor) -> Tensor:
        # The mean square of each source's score: 1 for a Gaussian, and more for anything else.
        sharpness = self.pull(means - self.centre).square().mean((1, 2))
        # A mixture fitted to Gaussian samples shows up to about this much by chance.
        sharpness = sharpness - 3 / means[0].numel() ** 0.5
        # A leak can be paid for by one in the other direction, so two Gaussians turn freely.
        softness = 1 / sharpness.clamp(min=1)
        others = (softness.sum() - softness) / max(len(means) - 1, 1)
        flat = features.flatten(1).double()
        return (sharpness - others).clamp(min=0)[:, None, None] * (flat @ flat.T)
