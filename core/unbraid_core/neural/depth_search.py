"""Choose an invertible network's depth: go deeper until independent starts agree."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import TypeVar

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from unbraid_core.neural.invertible import ADAM_STEPS, Invertible, is_small
from unbraid_core.neural.restarts import keep, ranking
from unbraid_core.neural.samplers import Sampler
from unbraid_core.neural.training import ParameterGroup, train
from unbraid_core.progress import Progress, stage
from unbraid_core.types.spec import Spec

RESTARTS = 4
DepthSchedule = tuple[tuple[int, int], ...]  # depths to try in turn, with their steps
DEPTH_SCHEDULE = ((8, 300), (12, 500), (16, 900))
# The mean correlation at which two starts have found the same sources.
AGREEMENT = 0.985
VALIDATION_BATCHES, VALIDATION_TIMES = 4, 2048


class FlowModel(nn.Module):
    """An invertible network, and a head that turns a minibatch into each restart's loss."""

    first_rate = 0.5  # the network's, from a random start

    def __init__(self, network: Invertible) -> None:
        super().__init__()
        self.network = network

    def head(self) -> list[Tensor]:
        """The parameters that are not the network's."""
        return [value for name, value in self.named_parameters() if not name.startswith("network.")]


M = TypeVar("M", bound=FlowModel)


@dataclass(frozen=True)
class TrainingStage:
    """One run of the training loop. `rate` is the network's; at 0 only the head learns."""

    steps: int
    rate: float
    head_rate: float = 0.05
    times: int = 512  # in a minibatch

    def run(self, model: FlowModel, sampler: Sampler, spec: Spec, progress: Progress) -> Tensor:
        network = model.network
        groups, steps = [ParameterGroup(model.head(), self.head_rate)], self.steps
        if self.rate:
            groups += network.groups(self.rate)
            steps *= 1 if is_small(network.width, network.depth) else ADAM_STEPS
        size = _runs(self.times, sampler)
        network.requires_grad_(self.rate > 0)
        losses = train(lambda _: model(sampler(size)), groups, spec.steps or steps, progress)
        network.requires_grad_(True)
        network.gradients.clear()
        return losses


class ValidationSet:
    """A few minibatches, drawn once, on which models are compared."""

    def __init__(self, sampler: Sampler) -> None:
        self.batches = [
            sampler(_runs(VALIDATION_TIMES, sampler)) for _ in range(VALIDATION_BATCHES)
        ]

    @torch.no_grad()
    def losses(self, model: FlowModel, progress: Progress) -> Tensor:
        """One for each restart. `progress` is that of the stage which has just ended."""
        losses = []
        for batch in self.batches:
            losses.append(model(batch))
            progress(1)
        return torch.stack(losses).mean(0)

    @torch.no_grad()
    def outputs(self, model: FlowModel) -> Tensor:
        return torch.cat([model.network(batch.signals).flatten(2) for batch in self.batches[:2]], 2)


def search(
    build: Callable[[int, int], M],
    sampler: Sampler,
    spec: Spec,
    sources: int,
    progress: Progress,
    schedule: DepthSchedule = DEPTH_SCHEDULE,
) -> tuple[M, bool]:
    """The best of the models that `build(restarts, depth)` makes, and whether another agrees.

    Starts that end at the same `sources` outputs have found what the data determines. Where
    they differ, the network is too shallow or was trained too little, so the next depth is tried.
    """
    validation = ValidationSet(sampler)
    restarts = spec.restarts or RESTARTS
    if spec.depth or spec.steps:
        schedule = ((spec.depth or schedule[0][0], schedule[:2][-1][1]),)
    ends = [0, *accumulate(depth * steps for depth, steps in schedule)]
    models, losses = [], []
    outputs: list[Tensor] = []
    for attempt, (depth, steps) in enumerate(schedule):
        model = build(restarts, depth).to(sampler.signals.device)
        if attempt and not is_small(model.network.width, depth):
            break
        share = stage(progress, ends[attempt] / ends[-1], ends[attempt + 1] / ends[-1])
        TrainingStage(steps, model.first_rate).run(model, sampler, spec, share)
        losses.append(validation.losses(model, share))
        outputs += validation.outputs(model).unbind()
        models.append(model)
        best, *others = ranking(torch.cat(losses)).tolist()
        agreements = [_agreement(outputs[best], outputs[other], sources) for other in others]
        if agreed := max(agreements, default=1) >= AGREEMENT:
            break
    model = models[best // restarts]
    keep(model, torch.tensor([best % restarts]))
    return model, agreed


def _runs(times: int, sampler: Sampler) -> int:
    """How many runs give this many samples. A pair counts once, and a window once for each time."""
    return times // sampler.run if sampler.run > 2 else times


def _agreement(first: Tensor, second: Tensor, count: int) -> float:
    """The mean correlation of the `count` best-matched rows."""
    width = len(first)
    correlations = torch.cat([first, second]).corrcoef()[:width, width:].abs().nan_to_num().cpu()
    matched = correlations[linear_sum_assignment(correlations, maximize=True)]
    return float(matched.topk(count).values.mean())
