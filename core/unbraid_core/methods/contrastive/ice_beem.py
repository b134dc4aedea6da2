"""ICE-BeeM (Khemakhem, Monti, Kingma and Hyvärinen 2020): a conditional energy model.

log p(x | u) = -w_u · q(g(x)) - log Z_u + a term free of u, fitted by telling the record from
draws of a flow. That term is the flow's log density plus a network of z, so the flow's density
cancels from the logit log p(x | u) - log p_flow(x).
"""

import copy
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import softplus

from unbraid_core.methods.contrastive.tcl import SegmentLogits
from unbraid_core.methods.shared.density_fit import Likelihood, from_random, maximise, take_over
from unbraid_core.methods.shared.flow import FlowFit, FlowProblem, through_network
from unbraid_core.neural import MLP
from unbraid_core.neural.densities import SourceDensity
from unbraid_core.neural.depth_search import FlowModel, TrainingStage
from unbraid_core.neural.invertible import Invertible
from unbraid_core.neural.samplers import Batch, Sampler
from unbraid_core.types.task import Separation, Task

FLOW = TrainingStage(150, rate=0.25)
DRAWS = 1 << 16
LOGISTIC_SCALE = 0.55  # for unit variance


class Flow(FlowModel):
    """The density of all samples, whatever their label, with a logistic base."""

    def forward(self, batch: Batch) -> Tensor:
        outputs, volume = self.network.with_volume(batch.signals)
        outputs = outputs / LOGISTIC_SCALE
        return ((softplus(outputs) + softplus(-outputs)).sum(1) - volume).mean((1, 2))


class Energy(SegmentLogits):
    def __init__(self, network: Invertible, prior: SourceDensity, noise: Sampler) -> None:
        super().__init__(network, prior)
        self.free = MLP(network.restarts, [network.width, 32, 1], last_gain=0)
        self.noise = noise

    def forward(self, batch: Batch) -> Tensor:
        both = torch.cat([batch.signals, self.noise(batch.signals.shape[3]).signals], 2)
        sources = self.network(both).flatten(2)
        logits = (self.logits(sources) * batch.segments.repeat(1, 2)).sum(1)
        real, drawn = (logits + self.free(sources)[:, 0]).chunk(2, 1)
        return (softplus(-real) + softplus(drawn)).mean(1)


def ice_beem(task: Task) -> Separation:
    def fit(problem: FlowProblem) -> FlowFit:
        sampler = problem.sampler(labelled=True)
        if task.spec.start == "random":
            noise = _noise(problem, Invertible(1, problem.width, 8), sampler, 0)
            return from_random(problem, partial(Energy, noise=noise), sampler)
        start, agreed = maximise(problem, Likelihood, sampler)
        noise = _noise(problem, copy.deepcopy(start.network), sampler, 0.85)
        return take_over(problem, Energy(start.network, start.prior, noise), sampler), agreed

    return through_network(task, fit)


def _noise(problem: FlowProblem, network: Invertible, sampler: Sampler, done: float) -> Sampler:
    problem.train(Flow(network), sampler, FLOW, done, done + 0.03 * (done > 0))
    base = torch.rand(1, problem.width, DRAWS, device=problem.signals.device).logit(1e-6)
    return Sampler(network.inverse(LOGISTIC_SCALE * base)[0])
