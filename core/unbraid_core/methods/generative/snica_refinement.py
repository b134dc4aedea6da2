"""Take out the cross-talk that snica's encoder leaves, by maximum likelihood.

Free networks settle on smooth coordinates, which are bent mixtures of the sources, and all restarts
alike. An invertible network on their means, under the same prior, undoes most of that.
"""

import numpy as np
import torch
from torch import Tensor, nn

from unbraid_core.methods.shared.outputs import in_blocks
from unbraid_core.neural import arrays_of, keep, load, ranking
from unbraid_core.neural.densities import log_switching
from unbraid_core.neural.depth_search import FlowModel, TrainingStage, ValidationSet
from unbraid_core.neural.invertible import Invertible
from unbraid_core.neural.samplers import Batch, Sampler
from unbraid_core.progress import Progress
from unbraid_core.types.task import Task

STORED = "refinement."
RESTARTS, DEPTH, RUN = 2, 16, 10  # a run is two times of past, then a power of two
TRAINING = TrainingStage(1000, rate=0.5, head_rate=0.01, times=2048, undoes_harm=True)
# The variance of the error that stays, over that of what was taken out, on planted sources.
LEFT = 0.5


class Refinement(FlowModel):
    def __init__(self, regimes: Tensor, transitions: Tensor) -> None:
        super().__init__(Invertible.identity(RESTARTS, regimes.shape[1], DEPTH))
        self.regimes, self.transitions = (
            nn.Parameter(part.detach().repeat_interleave(RESTARTS, 0))
            for part in (regimes, transitions)
        )

    def forward(self, batch: Batch) -> Tensor:
        sources, volume = self.network.with_volume(batch.signals)
        density = log_switching(sources.mT, self.regimes, self.transitions).sum(1)
        return -(density + volume[:, 2:].sum(1)).mean(1) / (RUN - 2)


def fit_refinement(
    task: Task, means: Tensor, regimes: Tensor, transitions: Tensor
) -> tuple[dict[str, np.ndarray], float]:
    """The network's arrays, and the variance of the error that it leaves in a standardised source.

    Cross-talk is mutual, so all sources share one figure.
    """
    model, sampler = Refinement(regimes, transitions).to(means.device), Sampler(means, run=RUN)
    TRAINING.run(model, sampler, task.spec, task.progress)
    validation = ValidationSet(sampler)
    keep(model, ranking(validation.losses(model, task.progress))[:1])
    before = validation.signals
    with torch.no_grad():
        both = torch.cat([before, model.network.of_columns(before)])
    correlations = both.corrcoef().diagonal(len(before)).nan_to_num(1).abs()
    return arrays_of(model.network, STORED), LEFT * float(2 * (1 - correlations).mean())


def refined(moments: Tensor, parameters: dict[str, np.ndarray], progress: Progress) -> Tensor:
    """Means and variances, (2, sources, samples), after the network. Older models have none."""
    if f"{STORED}layers" not in parameters:
        return moments
    count = moments.shape[1]
    network = Invertible(1, count, parameters[f"{STORED}layers"].shape[1]).to(moments.device)
    load(network, parameters, STORED)
    identity = torch.eye(count, device=moments.device)[..., None]

    def through(part: Tensor) -> Tensor:
        means, variances = part.unflatten(0, (2, count))
        steps = identity * variances.sqrt()
        return torch.stack([network.of_columns(means), network.variances(means, steps)])

    return in_blocks(through, moments.flatten(0, 1), 2 * count * network.cost, progress)
