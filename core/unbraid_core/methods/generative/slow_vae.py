"""SlowVAE (Klindt et al. 2021): z(t-1) is Gaussian, and the step to z(t) is Laplace.

The step is z(t) - ρ z(t-1) with ρ learnt. The paper fixes ρ at 1, which no stationary source has.
"""

from torch import Tensor

from unbraid_core.methods.shared.dithered import Variational, maximise_elbo
from unbraid_core.neural.densities import LOG_GAUSSIAN_MASS
from unbraid_core.neural.samplers import Batch
from unbraid_core.types.task import Separation, Task


class Slow(Variational):
    def forward(self, batch: Batch) -> Tensor:
        sources, volume = self.draw(batch)
        first = -(sources[:, :, 0].square() / 2 + LOG_GAUSSIAN_MASS).sum(1)
        return -(first + self.prior(sources, batch.segments) + volume.sum(1)).mean(1)


def slow_vae(task: Task) -> Separation:
    return maximise_elbo(task, Slow, labelled=False, run=2)[0]
