"""What the posteriors need of a prior: a Gaussian over (sources, windows, samples)."""

from typing import Protocol

import torch
from torch import Tensor

from unbraid_core.solvers.variational.linalg import Operator, as_diagonal, invert


class Gaussian(Protocol):
    """−E ln p(Z) = ½ d·K⁻¹d + ½ Σ precisions × variances + normaliser, d = means − centre.

    The normaliser leaves out ½ ln 2π a value, which the posterior's entropy cancels.
    """

    centre: Tensor | float
    precisions: Tensor
    normaliser: Tensor

    def precision_times(self, values: Tensor) -> Tensor:
        """The precision matrix times `values`."""

    def preconditioner(self, information: Tensor) -> Operator:
        """Nearly the posterior's covariance, given (sources, sources, windows, samples)."""

    def curvature(self, moves: Tensor, information: Tensor, extra: Tensor) -> Tensor:
        """The Gram matrix of moves, (sources, windows, samples, moves), in the metric (K + H⁻¹)⁻¹.

        K is the prior's covariance and H the `information`. `extra` is a further precision.
        """

    def fisher_information(self, features: Tensor, means: Tensor, noise: Tensor) -> Tensor:
        """The Fisher information about how much of each feature has leaked into each source.

        `features` is (features, windows, samples), and the result (sources, features, features).
        `noise` is the variance that the data alone leave each source, (sources, 1, 1).
        """


def diagonal_curvature(
    moves: Tensor, variances: Tensor, information: Tensor, extra: Tensor
) -> Tensor:
    """`Gaussian.curvature`, in a basis in which the prior is diagonal with these `variances`."""
    metric = invert(as_diagonal(variances) + invert(information)[0])[0]
    batched = moves.flatten(1, 2).transpose(0, 1)
    metric = metric.expand(-1, -1, *moves.shape[1:3]).flatten(2).permute(2, 0, 1)
    weighed = (metric + extra * torch.eye(len(moves), device=moves.device)) @ batched
    return batched.flatten(0, 1).T @ weighed.flatten(0, 1)
