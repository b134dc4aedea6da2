"""The Matérn 3/2 kernel: once differentiable."""

import math

from torch import Tensor

from unbraid_core.priors.kernel import LOG_LENGTH, Grid, Kernel, decay


class Matern(Kernel):
    name = "matern"
    length_per_bandwidth = 1.3

    def autocovariance(
        self, lags: Tensor, length_scale: Tensor, frequency: Tensor | float = 0.0
    ) -> Tensor:
        distance = math.sqrt(3) * lags.abs() / length_scale
        return (1 + distance) * decay(distance)

    def spectrum(self, grid: Grid, parameters: Tensor, with_gradient: bool) -> list[Tensor]:
        rate = math.sqrt(3) / parameters[LOG_LENGTH].exp()
        sinh, cosh = rate.sinh(), rate.cosh()
        inverse = 0.5 / ((rate / 2).sinh().square() + (grid.nodes / 2).sin().square())
        poisson = sinh * inverse  # the spectrum of exp(-rate |lag|)
        return [
            (sinh - rate * cosh) * inverse + rate * poisson.square(),
            rate.square() * poisson * (1 - 3 * cosh * inverse + 2 * poisson.square()),
        ]
