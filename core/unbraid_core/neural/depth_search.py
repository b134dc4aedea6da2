"""Choose an invertible network's depth: go deeper until independent starts agree."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from unbraid_core.neural.invertible import Invertible, is_small
from unbraid_core.neural.restarts import agreement, keep, ranking
from unbraid_core.neural.samplers import Sampler
from unbraid_core.neural.training import ParameterGroup, train
from unbraid_core.progress import Progress, stage
from unbraid_core.types.spec import Spec


class Round(NamedTuple):
    """One round of the search, which goes on with the best `share` of the restarts."""

    depth: int
    steps: int
    share: float = 1


DepthSchedule = tuple[Round, ...]
DEPTH_SCHEDULE = (Round(8, 300), Round(12, 400), Round(16, 400, 0.75), *[Round(20, 400, 0.5)] * 4)
# A wide layer has units to spare, so a wide network needs time more than depth.
WIDE_SCHEDULE = (Round(8, 700), Round(12, 700, 0.5), Round(12, 700, 0.5))
RESTARTS = 4
FIXED_DEPTH_STEPS = 500
KFAC_STEPS = 3  # for each step with the whole Fisher matrix
# Nats per output. A round that gains less ends the search.
LEAST_GAIN = 0.001
# The mean correlation at which two starts have found the same sources.
AGREEMENT = 0.985
VALIDATION_BATCHES, VALIDATION_TIMES = 4, 2048


def schedule_for(width: int) -> DepthSchedule:
    return DEPTH_SCHEDULE if is_small(width, DEPTH_SCHEDULE[0].depth) else WIDE_SCHEDULE


class FlowModel(nn.Module):
    """An invertible network, and a head that turns a minibatch into each restart's loss."""

    first_rate = 0.5  # the network's, from a random start

    def __init__(self, network: Invertible) -> None:
        super().__init__()
        self.network = network
        self.start = "random"  # for `diagnostics.start`
        self.searched = torch.empty(0)  # every restart's outputs when the search ended, best first
        self.validation: ValidationSet

    def follow_best(self) -> None:
        """Between rounds, let every restart take over choices that the first has settled."""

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
            steps *= 1 if is_small(network.width, network.depth) else KFAC_STEPS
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

    @property
    def signals(self) -> Tensor:
        """(channels, samples)."""
        return self.batches[0].signals[0].flatten(1)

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
        """(restarts, width, samples). Of a pair, only the later time is a sample."""
        signals = torch.cat([batch.signals for batch in self.batches[:2]], 3)
        return model.network(signals[:, :, -1:] if signals.shape[2] == 2 else signals).flatten(2)


def search(
    build: Callable[[int, int], M],
    sampler: Sampler,
    spec: Spec,
    sources: int,
    progress: Progress,
    schedule: DepthSchedule,
) -> tuple[M, bool]:
    """The best of the models that `build(restarts, depth)` makes, and whether another agrees.

    Starts that end at the same `sources` outputs have found what the data determines. While they
    differ, each round regrows the networks of the last and trains them further.
    """
    validation, restarts = ValidationSet(sampler), spec.restarts or RESTARTS
    model = build(restarts, spec.depth or schedule[0].depth).to(sampler.signals.device)
    if spec.depth or spec.steps:
        schedule = (Round(model.network.depth, max(FIXED_DEPTH_STEPS, schedule[0].steps)),)
    ends = [0, *accumulate(each.depth * each.steps * each.share for each in schedule)]
    best, least, agreed = model, math.inf, False
    for index, (depth, steps, share) in enumerate(schedule):
        if index:
            model = copy.deepcopy(model)
            keep(model, torch.arange(min(restarts, max(2, round(share * restarts)))))
            model.follow_best()
            model.network = model.network.regrown(validation.signals, depth)
        report = stage(progress, ends[index] / ends[-1], ends[index + 1] / ends[-1])
        TrainingStage(steps, model.first_rate).run(model, sampler, spec, report)
        losses = validation.losses(model, report)
        keep(model, order := ranking(losses))
        gain = least - float(losses[order[0]])
        if gain > 0:
            first, *others = model.searched = validation.outputs(model)
            agreements = [
                float(agreement(first, other).topk(sources).values.mean()) for other in others
            ]
            best, least, agreed = (
                model,
                float(losses[order[0]]),
                max(agreements, default=1) >= AGREEMENT,
            )
        if agreed or not gain > LEAST_GAIN * model.network.width:
            break
    keep(best, torch.tensor([0]))
    best.validation = validation
    return best, agreed


def _runs(times: int, sampler: Sampler) -> int:
    """How many runs give this many samples. A pair counts once, and a window once for each time."""
    return times // sampler.run if sampler.run > 2 else times
