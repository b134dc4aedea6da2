"""Independent innovation analysis (Morioka, Hälvä and Hyvärinen 2021).

Time-contrastive learning on the innovations z = g(x(t), x(t-1)).
"""

from typing import ClassVar

import torch
from torch import Tensor

from unbraid_core.methods.contrastive.tcl import SegmentLogits, cross_entropy
from unbraid_core.methods.shared.density_fit import contrast
from unbraid_core.methods.shared.flow import FlowFit, FlowProblem, through_network
from unbraid_core.neural import MLP, ParameterGroup, Stored
from unbraid_core.neural.densities import SourceDensity
from unbraid_core.neural.depth_search import Round
from unbraid_core.neural.invertible import Invertible
from unbraid_core.neural.optimisers import MOMENTUM
from unbraid_core.neural.samplers import Batch
from unbraid_core.types.task import Separation, Task

DEPTH_SCHEDULE = (Round(6, 1200), Round(10, 1200))
SHIFT_RATE = 0.02


class Innovations(Invertible):
    """Invertible in x(t), with every layer's biases shifted by a free network of x(t-1)."""

    STORED: ClassVar[Stored] = {"layers": "layers", "shifts": "shifts"}

    def __init__(self, restarts: int, width: int, depth: int) -> None:
        super().__init__(restarts, width, depth)
        self.shifts = MLP(restarts, [width, 32, 32, depth * width], last_gain=0)
        self.cost += 64

    @staticmethod
    def inputs(signals: Tensor) -> Tensor:
        """Each time, over the one before it. The first stands in for its own past."""
        return torch.cat([signals, torch.cat([signals[:, :1], signals[:, :-1]], 1)])

    def run(
        self, values: Tensor, volume: bool, shifts: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        now, past = values.chunk(2, 1)
        shifts = self.shifts(past.flatten(2)).unflatten(1, (self.depth, self.width))
        return super().run(now, volume, shifts.transpose(0, 1))

    def regrown(self, signals: Tensor, depth: int) -> Invertible:
        """A new random network, since the shifts are tied to the old layers."""
        return Innovations(self.restarts, self.width, depth).to(signals.device)

    def groups(self, rate: float, momentum: float = MOMENTUM) -> list[ParameterGroup]:
        shifts = ParameterGroup(self.shifts.parameters(), rate * SHIFT_RATE)
        return [*super().groups(rate, momentum), shifts]


class Classifier(SegmentLogits):
    def __init__(self, network: Invertible, prior: SourceDensity) -> None:
        super().__init__(network, prior)
        # The past also tells the segment, and must not do so through z.
        widths = [network.width, 16, prior.table.shape[2]]
        self.from_past = MLP(network.restarts, widths, last_gain=0)

    def forward(self, batch: Batch) -> Tensor:
        logits = self.logits(self.network(batch.signals)[:, :, 0])
        past = batch.signals[:, self.network.width :, 0]
        return cross_entropy(logits + self.from_past(past), batch)


def iia(task: Task) -> Separation:
    def fit(problem: FlowProblem) -> FlowFit:
        return contrast(problem, Classifier, problem.sampler(labelled=True), DEPTH_SCHEDULE)

    return through_network(task, fit, Innovations)
