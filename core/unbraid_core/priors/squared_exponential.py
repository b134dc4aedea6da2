"""The kernel of Wei and Sun's equation 15: infinitely smooth."""

import math

import torch
from torch import Tensor

from unbraid_core.priors.kernel import LOG_LENGTH, Grid, Kernel, decay


class SquaredExponential(Kernel):
    name = "squared-exponential"
    memory = 4.5

    def autocovariance(
        self, lags: Tensor, length_scale: Tensor, frequency: Tensor | float = 0.0
    ) -> Tensor:
        return decay(0.5 * (lags / length_scale) ** 2)

    def spectrum(self, grid: Grid, parameters: Tensor, with_gradient: bool) -> list[Tensor]:
        length, nodes = parameters[LOG_LENGTH].exp(), grid.nodes
        folds = 1 if length.min() > 1.5 else 2
        turns = torch.arange(-folds, folds, device=nodes.device).view(-1, 1, 1, 1)
        squares = (length * (nodes + math.tau * turns)).square().clamp(max=120)
        aliases = (-0.5 * squares).exp() * (math.sqrt(math.tau) * length)
        density = aliases.sum(0)
        return [density, density - (aliases * squares).sum(0)]
