"""Time-contrastive learning (Hyvärinen and Morioka 2016): tell a sample's segment from q(z)."""

import torch
from torch import Tensor, nn

from unbraid_core.methods.shared.density_fit import Likelihood, contrast
from unbraid_core.methods.shared.flow import FlowFit, FlowProblem, through_network
from unbraid_core.neural.densities import SourceDensity
from unbraid_core.neural.invertible import Invertible
from unbraid_core.neural.samplers import Batch
from unbraid_core.types.task import Separation, Task


class SegmentLogits(Likelihood):
    """The logits b_u - w_u · q(z), with q = |z| or z² and w the prior's table."""

    # No Jacobian holds the network open, so long steps would fold it before the head learns.
    first_rate, can_shake = 0.02, False

    def __init__(self, network: Invertible, prior: SourceDensity) -> None:
        super().__init__(network, prior)
        self.biases = nn.Parameter(torch.zeros(network.restarts, prior.table.shape[2], 1))

    def logits(self, sources: Tensor) -> Tensor:
        return self.prior.in_each_segment(sources) + self.biases


class Classifier(SegmentLogits):
    def forward(self, batch: Batch) -> Tensor:
        return cross_entropy(self.logits(self.network(batch.signals)[:, :, 0]), batch)


def cross_entropy(logits: Tensor, batch: Batch) -> Tensor:
    # exp() is many times slower where it underflows.
    logits = logits - logits.detach().amax(1, keepdim=True)
    normaliser = (logits.clamp(min=-30).exp() * batch.shares[:, None]).sum(1).log()
    return (normaliser - (logits * batch.segments).sum(1)).mean(1)


def tcl(task: Task) -> Separation:
    def fit(problem: FlowProblem) -> FlowFit:
        return contrast(problem, Classifier, problem.sampler(labelled=True))

    return through_network(task, fit)
