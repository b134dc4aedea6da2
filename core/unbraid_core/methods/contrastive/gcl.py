"""Contrastive learning with a label (Hyvärinen, Sasaki and Turner 2019).

Logistic regression of (x, u) against (x, any u), with the logit Σ ψ_i(z_i, u).
"""

from torch import Tensor
from torch.nn.functional import softplus

from unbraid_core.methods.contrastive.tcl import SegmentLogits
from unbraid_core.methods.shared.density_fit import contrast
from unbraid_core.methods.shared.flow import FlowFit, FlowProblem, through_network
from unbraid_core.neural.densities import SourceDensity
from unbraid_core.neural.invertible import Invertible
from unbraid_core.neural.mlp import PerSource
from unbraid_core.neural.samplers import Batch
from unbraid_core.types.task import Separation, Task


class Matcher(SegmentLogits):
    def __init__(self, network: Invertible, prior: SourceDensity) -> None:
        super().__init__(network, prior)
        self.marginal = PerSource(network.restarts, network.width, 1, 8)  # stands for -log p(z_i)

    def forward(self, batch: Batch) -> Tensor:
        sources = self.network(batch.signals)
        logits = self.logits(sources[:, :, 0]) + self.marginal(sources.abs())[:, None]
        true = (logits * batch.segments).sum(1)
        # Every label is a negative, as often as it occurs.
        return (softplus(-true) + batch.shares @ softplus(logits.clamp(min=-30))).mean(1)


def gcl(task: Task) -> Separation:
    def fit(problem: FlowProblem) -> FlowFit:
        return contrast(problem, Matcher, problem.sampler(labelled=True))

    return through_network(task, fit)
