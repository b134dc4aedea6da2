"""Permutation-contrastive learning (Hyvärinen and Morioka 2017).

Logistic regression of (x(t), x(t-1)) against (x(t), x at any time), with the logit
Σ ψ_i(z_i(t), z_i(t-1)): an autoregressive density, and a small free network for the rest.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from unbraid_core.methods.shared.density_fit import Likelihood, contrast, from_random
from unbraid_core.methods.shared.flow import FlowFit, FlowProblem, through_network
from unbraid_core.neural import ranking
from unbraid_core.neural.densities import SourceDensity
from unbraid_core.neural.depth_search import Round, ValidationSet
from unbraid_core.neural.invertible import Invertible
from unbraid_core.neural.mlp import PerSource
from unbraid_core.neural.samplers import Batch, Sampler
from unbraid_core.progress import Progress
from unbraid_core.types.task import Separation, Task

NEGATIVES = 3
LOG_MASS = 1.2  # of exp(-√(z² + 1) / 2), so that the first marginal is a density
TRIAL, LONG = (Round(8, 400),), (Round(8, 2000),)


class PairClassifier(Likelihood):
    can_shake = False

    def __init__(self, network: Invertible, prior: SourceDensity) -> None:
        super().__init__(network, prior)
        self.rest = PerSource(network.restarts, network.width, 2, 8)
        # Stands for -log p(z_i(t)), which the ratio of the two densities holds.
        self.marginal = nn.Parameter(torch.full((network.restarts, 1, network.width), 0.5))
        self.bias = nn.Parameter(torch.full((network.restarts, 1), LOG_MASS * network.width))

    def forward(self, batch: Batch) -> Tensor:
        past, now = self.network(batch.signals).unbind(2)
        pasts = torch.cat([past.roll(shift, 2) for shift in range(1 + NEGATIVES)], 2)
        pairs = torch.stack([pasts, now.repeat(1, 1, 1 + NEGATIVES)], 2)
        logits = self.prior(pairs, batch.segments[:, :1]) + self.rest(pairs) + self.bias
        logits = logits.unflatten(1, (1 + NEGATIVES, -1)) + self.marginal @ (now**2 + 1).sqrt()
        return softplus(-logits[:, 0]).mean(1) + softplus(logits[:, 1:]).mean((1, 2))


def pcl(task: Task) -> Separation:
    def fit(problem: FlowProblem) -> FlowFit:
        sampler = problem.sampler(labelled=False, run=2)
        if task.spec.start == "random":
            return from_random(problem, PairClassifier, sampler)
        # The likelihood's start is a trap for sources far from autoregressive, such as waves.
        # A short run from random starts shows that, and then earns a long one.
        shared = contrast(problem.part(0, 0.4), PairClassifier, sampler)
        trial = from_random(problem.part(0.4, 0.6), PairClassifier, sampler, TRIAL)
        if _better(shared, trial, sampler, problem.progress(0, 0.6)) is shared:
            return shared
        long = from_random(problem.part(0.6, 1), PairClassifier, sampler, LONG)
        return _better(trial, long, sampler, problem.progress(0, 1))

    return through_network(task, fit)


def _better(first: FlowFit, second: FlowFit, sampler: Sampler, progress: Progress) -> FlowFit:
    validation = ValidationSet(sampler)
    losses = torch.cat([validation.losses(model, progress) for model, _ in (first, second)])
    return (first, second)[int(ranking(losses)[0])]
