"""Maximum likelihood (Gresele et al. 2020): E[Σ log p(z_i | u, past) + log |det J|].

It is also the start of the contrastive methods, which are slow to leave a random one.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from unbraid_core.methods.nonlinear import Fit, Problem, through_network
from unbraid_core.neural import keep, ranking
from unbraid_core.neural.invertible import Invertible
from unbraid_core.neural.priors import Prior
from unbraid_core.neural.samplers import Batch, Sampler
from unbraid_core.neural.search import RUNGS, Jury, Model, Rungs, Stage
from unbraid_core.types.task import Separation, Task

POLISH = Stage(150, rate=0.25, head_rate=0.02, times=1024)
# A new head first learns alone, so that it cannot pull a good network astray.
NEW_HEAD = Stage(400, rate=0, head_rate=0.02)
TOGETHER = Stage(200, rate=0.02, head_rate=0.003, times=1024)


class Likelihood(Model):
    def __init__(self, network: Invertible, prior: Prior) -> None:
        super().__init__(network)
        self.prior = prior

    def forward(self, batch: Batch) -> Tensor:
        sources, volume = self.network.with_volume(batch.signals)
        return -(self.prior(sources, batch.segments) + volume[:, -1]).mean(1)


Build = Callable[[Invertible, Prior], Likelihood]


def likelihood(task: Task) -> Separation:
    def fit(problem: Problem) -> Fit:
        # With no labels to go by, use both things that time order can give.
        sampler = problem.sampler(labelled=True, run=2 if task.labels is None else 1)
        return maximise(problem, Likelihood, sampler)

    return through_network(task, fit)


def from_random(
    problem: Problem, build: Build, sampler: Sampler, rungs: Rungs = RUNGS
) -> tuple[Likelihood, bool]:
    """The best of random networks and flat priors, and whether it was found twice."""
    segments = len(sampler.shares)
    return problem.search(
        lambda network: build(network, Prior(network.restarts, network.width, segments)),
        sampler,
        rungs,
    )


def maximise(
    problem: Problem, build: Build, sampler: Sampler, rungs: Rungs = RUNGS
) -> tuple[Likelihood, bool]:
    """Search from random starts, then polish the best."""
    model, agreed = from_random(problem, build, sampler, rungs)
    if len(sampler.shares) > 1:
        # A prior of the wrong shape still separates, but bends each source: try both.
        keep(model, torch.tensor([0, 0]))
        model.prior.gaussian.data[1].fill_(1)
    problem.train(model, sampler, POLISH, 0.75, 0.85)
    keep(model, ranking(Jury(sampler).losses(model, problem.progress(0.75, 0.85)))[:1])
    return model, agreed


def contrast(
    problem: Problem, build: Build, sampler: Sampler, warm: bool, rungs: Rungs = RUNGS
) -> tuple[Likelihood, bool]:
    """Fit a contrastive objective: from the likelihood's network and prior, or from random ones."""
    if not warm:
        return from_random(problem, build, sampler, rungs)
    start, agreed = maximise(problem, Likelihood, sampler, rungs)
    return take_over(problem, build(start.network, start.prior), sampler), agreed


def take_over(problem: Problem, model: Likelihood, sampler: Sampler) -> Likelihood:
    """Train a new head on a trained network, and then both."""
    problem.train(model, sampler, NEW_HEAD, 0.88, 0.92)
    problem.train(model, sampler, TOGETHER, 0.92, 1)
    return model
