"""The identifiable VAE (Khemakhem, Kingma, Monti and Hyvärinen 2020): a prior for each label."""

from torch import Tensor

from unbraid_core.methods.shared.dithered import Variational, maximise_elbo
from unbraid_core.neural.samplers import Batch
from unbraid_core.types.task import Separation, Task


class Labelled(Variational):
    def forward(self, batch: Batch) -> Tensor:
        sources, volume = self.draw(batch)
        return -(self.prior(sources, batch.segments) + volume[:, 0]).mean(1)


def ivae(task: Task) -> Separation:
    return maximise_elbo(task, Labelled, labelled=True, run=1)
