"""Darmois' construction (1953): z_i = P(X_i ≤ x_i | x_1 … x_(i-1)).

A control: the outputs are uniform and independent, and z_1 is a function of x_1 alone. The
density is a Gaussian mixture, whose conditionals have a closed form.
"""

from typing import ClassVar

import torch
from torch import Tensor, nn

from unbraid_core.cleaning.whitening import whitening_of
from unbraid_core.methods.shared.linear import count_sources
from unbraid_core.methods.shared.outputs import applying, in_blocks, standardised, started
from unbraid_core.methods.shared.restarts import fit_best, rows_of
from unbraid_core.neural import Stored, arrays_of, load
from unbraid_core.neural.densities import LOG_GAUSSIAN_MASS
from unbraid_core.types.task import Separation, Task

COMPONENTS = 32


class Mixture(nn.Module):
    """Each component regresses every channel on the earlier ones."""

    STORED: ClassVar[Stored] = {
        "centres": "centres",
        "slopes": "slopes",
        "log_sharpness": "log_sharpness",
        "log_shares": "log_shares",
    }

    def __init__(self, centres: Tensor) -> None:
        super().__init__()
        self.centres = nn.Parameter(centres)  # (restarts, components, channels, 1)
        self.slopes = nn.Parameter(centres.new_zeros(*centres.shape[:3], centres.shape[2]))
        self.log_sharpness = nn.Parameter(torch.full_like(centres, 0.5))
        self.log_shares = nn.Parameter(torch.zeros_like(centres[:, :, :1]))

    def conditionals(self, signals: Tensor) -> tuple[Tensor, Tensor]:
        """Each channel's standard score given the earlier ones, and its log density."""
        log_sharpness = self.log_sharpness.clamp(max=6)
        factor = self.slopes.tril(-1) + torch.diag_embed(log_sharpness[..., 0].exp())
        scores = factor @ signals - factor @ self.centres
        return scores, (log_sharpness - LOG_GAUSSIAN_MASS) - scores.square() / 2

    def forward(self, signals: Tensor, done: Tensor) -> Tensor:
        joint = self.conditionals(signals)[1].sum(2) + self.log_shares.log_softmax(1)[..., 0, :]
        return -joint.logsumexp(1).mean(1)

    def probabilities(self, signals: Tensor) -> Tensor:
        scores, densities = self.conditionals(signals)
        earlier = nn.functional.pad(densities, (0, 0, 1, 0))[:, :, :-1].cumsum(2)
        return ((self.log_shares + earlier).softmax(1) * torch.special.ndtr(scores)).sum(1)[0]


def darmois(task: Task) -> Separation:
    parameters = task.fitted
    if parameters is None:
        signals = task.signals[: count_sources(task, len(whitening_of(task.signals)))]
        starts = torch.randint(signals.shape[1], (task.spec.restarts or 2, COMPONENTS))
        model = Mixture(signals.T[starts][..., None])
        fit_best(task, model, rows_of(signals, 512), 1000, 0.05)
        parameters = arrays_of(model)
    model = Mixture(task.signals.new_tensor(parameters["centres"]))
    load(model, parameters)
    signals = task.signals[: model.centres.shape[2]]
    uniform = in_blocks(model.probabilities, signals, COMPONENTS * len(signals), applying(task))
    return started(task, standardised(uniform, None, parameters))
