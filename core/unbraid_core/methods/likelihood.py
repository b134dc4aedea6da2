"""Maximum likelihood (Gresele et al. 2020): E[Σ log p(z_i | u, past) + log |det J|].

It is also the start of the contrastive methods, which are slow to leave a random one.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from unbraid_core.methods.nonlinear import Fit, Problem, through_network
from unbraid_core.neural import keep
from unbraid_core.neural.invertible import Invertible
from unbraid_core.neural.priors import Prior
from unbraid_core.neural.samplers import Batch, Sampler
from unbraid_core.neural.search import RUNGS, Model, Stage, keep_best
from unbraid_core.task import Separation, Task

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
        model, agreed = maximise(problem, Likelihood, sampler)
        return Fit(model.network, agreed)

    return through_network(task, fit)


def maximise(
    problem: Problem, build: Build, sampler: Sampler, rungs: tuple[tuple[int, int], ...] = RUNGS
) -> tuple[Likelihood, bool]:
    """Search from random starts, then polish the best."""
    segments = len(sampler.shares)
    model, agreed = problem.search(
        lambda network: build(network, Prior(network.restarts, network.width, segments)),
        sampler,
        rungs,
    )
    if segments > 1:
        # A prior of the wrong shape still separates, but bends each source: try both.
        keep(model, torch.tensor([0, 0]))
        model.prior.gaussian.data[1].fill_(1)
    problem.train(model, sampler, POLISH, 0.75, 0.85)
    keep_best(model, sampler)
    return model, agreed


def contrast(
    problem: Problem,
    build: Build,
    sampler: Sampler,
    warm: bool,
    rungs: tuple[tuple[int, int], ...] = RUNGS,
) -> Fit:
    """Fit a contrastive objective: from the likelihood's network and prior, or from random ones."""
    if not warm:
        model, agreed = maximise(problem, build, sampler, rungs)
        return Fit(model.network, agreed)
    start, agreed = maximise(problem, Likelihood, sampler, rungs)
    model = build(start.network, start.prior)
    problem.train(model, sampler, NEW_HEAD, 0.85, 0.9)
    problem.train(model, sampler, TOGETHER, 0.9, 1)
    return Fit(model.network, agreed)
