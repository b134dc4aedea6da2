"""Fit an invertible network together with a density for its outputs.

Maximum likelihood is also the usual start of the contrastive methods, which are slow to leave a
random one.
"""

import copy
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from unbraid_core.methods.shared.flow import FlowProblem
from unbraid_core.neural import keep, ranking
from unbraid_core.neural.densities import SourceDensity
from unbraid_core.neural.depth_search import (
    TRIAL,
    DepthSchedule,
    FlowModel,
    TrainingStage,
    ValidationSet,
)
from unbraid_core.neural.invertible import Invertible
from unbraid_core.neural.samplers import Batch, CentredSampler, Sampler

POLISH = replace(TRIAL, undoes_harm=True)
# A new head first learns alone, so that it cannot pull a good network astray.
NEW_HEAD = TrainingStage(400, rate=0, head_rate=0.02)
TOGETHER = TrainingStage(200, rate=0.02, head_rate=0.003, times=1024, undoes_harm=True)
SHIFTING = 0.05  # the share of the variance in the segments' means, from which they matter


class Likelihood(FlowModel):
    def __init__(self, network: Invertible, prior: SourceDensity) -> None:
        super().__init__(network)
        self.prior = prior

    def follow_best(self, tried: Callable[[FlowModel], Tensor]) -> None:
        shapes = self.prior.gaussian.data
        if shapes[0]:  # sources that are still mixed look Gaussian, whatever they are
            _with_both_shapes(pair := copy.deepcopy(self))
            shapes[0] = pair.prior.gaussian.data[ranking(tried(pair))[0]]
        shapes[1:] = shapes[0]

    def forward(self, batch: Batch) -> Tensor:
        sources, volume = self.network.with_volume(batch.signals)
        return -(self.prior(sources, batch.segments) + volume[:, -1]).mean(1)


Build = Callable[[Invertible, SourceDensity], Likelihood]


def from_random(
    problem: FlowProblem, build: Build, sampler: Sampler, schedule: DepthSchedule = ()
) -> tuple[Likelihood, bool]:
    """The best of random networks and flat priors, and whether it was found twice."""

    def model_of(network: Invertible) -> Likelihood:
        prior = SourceDensity(network.restarts, network.width, len(sampler.shares))
        prior.centred = isinstance(sampler, CentredSampler)
        if len(sampler.shares) > 1:  # with one segment, Gaussian sources would stay mixed
            prior.gaussian.data[1::2].fill_(1)
        return build(network, prior)

    return problem.search(model_of, sampler, schedule)


def maximise(
    problem: FlowProblem, build: Build, sampler: Sampler, schedule: DepthSchedule = ()
) -> tuple[Likelihood, bool]:
    """Search from random starts, then polish the best."""
    centred = _where_means_shift(sampler)
    model, agreed = from_random(problem, build, centred or sampler, schedule)
    if centred:
        _absorb_centres(model, centred.centres)
    if len(sampler.shares) > 1:
        # A prior of the wrong shape still separates, but bends each source: try both.
        _with_both_shapes(model)
    problem.train(model, sampler, POLISH, 0.75, 0.85)
    keep(model, ranking(ValidationSet(sampler).losses(model, problem.progress(0.75, 0.85)))[:1])
    return model, agreed


def _with_both_shapes(model: Likelihood) -> None:
    """Leave the first restart as it is, and beside it a copy with the other shape of prior."""
    keep(model, torch.tensor([0, 0]))
    model.prior.gaussian.data[1].neg_().add_(1)


def _where_means_shift(sampler: Sampler) -> CentredSampler | None:
    """A sampler that lets each segment's mean be the network's image of its centre.

    Free means cannot follow the network as it turns the sources, and so they hold it back.
    """
    if sampler.segments is None or sampler.run > 1:
        return None
    centred = CentredSampler(sampler.signals, sampler.segments)
    between = centred.centres.square().mean(0) - 1 / sampler.segments.sizes  # less chance
    return centred if between @ sampler.shares > SHIFTING else None


@torch.no_grad()
def _absorb_centres(model: Likelihood, centres: Tensor) -> None:
    """Turn the images of the centres into the density's own means, which average 0."""
    images = model.network.of_columns(centres)
    model.prior.shifts.add_(images)
    model.network.layers[:, -1, :, -3] -= images.mean(1)
    model.prior.memory.zero_()
    model.prior.centred = False


def contrast(
    problem: FlowProblem, build: Build, sampler: Sampler, schedule: DepthSchedule = ()
) -> tuple[Likelihood, bool]:
    """Fit a contrastive objective: from the likelihood's network and prior, or from random ones."""
    if problem.task.spec.start == "random":
        return from_random(problem, build, sampler, schedule)
    start, agreed = maximise(problem, Likelihood, sampler, schedule)
    return take_over(problem, build(start.network, start.prior), sampler), agreed


def take_over(problem: FlowProblem, model: Likelihood, sampler: Sampler) -> Likelihood:
    """Train a new head on the likelihood's network, and then both."""
    model.start = "likelihood"
    problem.train(model, sampler, NEW_HEAD, 0.88, 0.92)
    problem.train(model, sampler, TOGETHER, 0.92, 1)
    return model
