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
from unbraid_core.neural.optimisers import MOMENTUM
from unbraid_core.neural.restarts import agreement, keep, ranking, take_from
from unbraid_core.neural.samplers import Sampler
from unbraid_core.neural.training import ParameterGroup, train
from unbraid_core.progress import Progress, stage
from unbraid_core.types.spec import Spec


class Round(NamedTuple):
    """One round of the search, which goes on with the best `share` of the restarts."""

    depth: int
    steps: int
    share: float = 1
    shakes: bool = False


DepthSchedule = tuple[Round, ...]
# Long steps shake a network out of local optima. From random weights they would wreck it.
SHAKING = 0.85  # the momentum
DEPTH_SCHEDULE = (Round(8, 600), Round(14, 1000, 1, True), *[Round(20, 1500, 0.5, True)] * 6)
# A wide layer has units to spare, so a wide network needs time more than depth.
WIDE_SCHEDULE = (Round(8, 700), Round(12, 700, 0.5), Round(12, 700, 0.5))
RESTARTS = 4
FIXED_DEPTH_STEPS = 500
KFAC_STEPS = 3  # for each step with the whole Fisher matrix
# Nats per output. The search ends after so many rounds in a row in which no restart gains this.
LEAST_GAIN, PATIENCE = 0.001, 2
HARM = 0.002  # nats per output
# The mean correlation at which two starts have found the same sources.
AGREEMENT = 0.985
VALIDATION_BATCHES, VALIDATION_TIMES = 4, 2048


def schedule_for(width: int) -> DepthSchedule:
    return DEPTH_SCHEDULE if is_small(width, DEPTH_SCHEDULE[0].depth) else WIDE_SCHEDULE


class FlowModel(nn.Module):
    """An invertible network, and a head that turns a minibatch into each restart's loss."""

    first_rate = 0.5  # the network's, from a random start
    can_shake = True  # only a Jacobian in the loss keeps long steps from folding the network

    def __init__(self, network: Invertible) -> None:
        super().__init__()
        self.network = network
        self.start = "random"  # for `diagnostics.start`
        self.searched = torch.empty(0)  # every restart's outputs when the search ended, best first
        self.validation: ValidationSet

    def follow_best(self, tried: Callable[["FlowModel"], Tensor]) -> None:
        """Between rounds, let every restart take over choices that the first has settled.

        `tried` trains a model briefly, and gives each restart's loss.
        """

    def head(self) -> list[Tensor]:
        """The parameters that are not the network's."""
        return [value for name, value in self.named_parameters() if not name.startswith("network.")]


M = TypeVar("M", bound=FlowModel)


@dataclass(frozen=True)
class TrainingStage:
    """One run of the training loop. `rate` is the network's; at 0 only the head learns.

    A network at a sharp optimum can be thrown off it. With `undoes_harm`, a restart that ends
    worse than it began is put back.
    """

    steps: int
    rate: float
    head_rate: float = 0.05
    times: int = 512  # in a minibatch
    momentum: float = MOMENTUM
    undoes_harm: bool = False

    def run(self, model: FlowModel, sampler: Sampler, spec: Spec, progress: Progress) -> None:
        before = copy.deepcopy(model) if self.undoes_harm else None
        self._train(model, sampler, spec, progress)
        if before is not None:
            validation = ValidationSet(sampler)
            was, now = (validation.losses(each, progress) for each in (before, model))
            take_from(model, before, ~(now <= was + HARM * model.network.width))

    def _train(self, model: FlowModel, sampler: Sampler, spec: Spec, progress: Progress) -> None:
        network = model.network
        groups, steps = [ParameterGroup(model.head(), self.head_rate)], self.steps
        if self.rate:
            groups += network.groups(self.rate, self.momentum)
            steps *= 1 if is_small(network.width, network.depth) else KFAC_STEPS
        size = _runs(self.times, sampler)
        network.requires_grad_(self.rate > 0)
        train(lambda _: model(sampler(size)), groups, spec.steps or steps, progress)
        network.requires_grad_(True)
        network.gradients.clear()


TRIAL = TrainingStage(150, rate=0.25, head_rate=0.02, times=1024)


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
    best, least, agreed, idle = model, math.inf, False, 0
    losses = sampler.signals.new_full((restarts,), math.inf)

    def tried(rivals: FlowModel) -> Tensor:
        paused = stage(report, 0, 0)
        TRIAL.run(rivals, sampler, spec, paused)
        return validation.losses(rivals, paused)

    for index, (depth, steps, share, shakes) in enumerate(schedule):
        report = stage(progress, ends[index] / ends[-1], ends[index + 1] / ends[-1])
        last = model
        if index:
            last = copy.deepcopy(model)
            keep(last, torch.arange(min(restarts, max(2, round(share * restarts)))))
            model = copy.deepcopy(last)
            model.follow_best(tried)
            model.network = model.network.regrown(validation.signals, depth)
        momentum = SHAKING if shakes and model.can_shake else MOMENTUM
        TrainingStage(steps, model.first_rate, momentum=momentum).run(model, sampler, spec, report)
        before = losses[: model.network.restarts]
        losses = validation.losses(model, report).nan_to_num(math.inf, math.inf, math.inf)
        if index and depth == last.network.depth:  # a restart that lost by it goes back
            take_from(model, last, losses > before)
            losses = losses.minimum(before)
        idle = 0 if (before - losses > LEAST_GAIN * model.network.width).any() else idle + 1
        keep(model, order := ranking(losses))
        if (losses := losses[order])[0] <= least:
            first, *others = model.searched = validation.outputs(model)
            matches = (agreement(first, other).topk(sources).values.mean() for other in others)
            best, least = model, float(losses[0])
            agreed = max(map(float, matches), default=1) >= AGREEMENT
        if agreed or idle == PATIENCE:
            break
    keep(best, torch.tensor([0]))
    best.validation = validation
    return best, agreed


def _runs(times: int, sampler: Sampler) -> int:
    """How many runs give this many samples. A pair counts once, and a window once for each time."""
    return times // sampler.run if sampler.run > 2 else times
