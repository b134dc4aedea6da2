"""Monotone maps of single channels, which undo a sensor's own distortion."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from unbraid_core.neural.storage import Stored

KNOTS = 1024
MOST_SORTED = 1 << 17
UNITS = 8


@dataclass(frozen=True)
class RankMap:
    """Makes each channel Gaussian: straight lines between `knots` and `levels`, level outside."""

    knots: Tensor
    levels: Tensor

    def __call__(self, signals: Tensor) -> Tensor:
        above = torch.searchsorted(self.knots, signals.contiguous())
        above = above.clamp_(1, self.knots.shape[1] - 1)
        low, high = self.knots.gather(1, above - 1), self.knots.gather(1, above)
        share = ((signals - low) / (high - low)).nan_to_num_(0).clamp_(0, 1)
        return self.levels.gather(1, above - 1).lerp_(self.levels.gather(1, above), share)


def rank_map(signals: Tensor) -> RankMap:
    ordered = signals[:, :: -(-signals.shape[1] // MOST_SORTED)].sort().values.contiguous()
    samples = ordered.shape[1]
    # Knots at even steps of the Gaussian, so that the tails have their share.
    reach = float(torch.special.ndtri(torch.tensor(0.5 / samples)))
    shares = torch.special.ndtr(torch.linspace(reach, -reach, KNOTS, device=signals.device))
    knots = ordered[:, (shares * samples).long().clamp(max=samples - 1)].contiguous()
    # Equal values share their middle rank.
    ranks = torch.searchsorted(ordered, knots) + torch.searchsorted(ordered, knots, right=True)
    return RankMap(knots, torch.special.ndtri(ranks / (2 * samples)))


class Unmixer(nn.Module):
    """z = W g(x), with a rising g for each channel: a line and a sum of tanh steps.

    (channels, samples) -> (restarts, sources, samples). g starts close to the identity.
    """

    STORED: ClassVar[Stored] = {
        "matrices": "matrices",
        "offsets": "offsets",
        "centres": "centres",
        "log_slopes": "log_slopes",
        "log_heights": "log_heights",
    }

    def __init__(self, matrices: Tensor) -> None:
        super().__init__()
        shape = (len(matrices), matrices.shape[2], UNITS, 1)
        self.matrices = nn.Parameter(matrices)
        self.offsets = nn.Parameter(torch.zeros(*matrices.shape[:2], 1))
        self.centres = nn.Parameter(torch.linspace(-3, 3, UNITS)[:, None].expand(shape).clone())
        self.log_slopes = nn.Parameter(torch.zeros(shape))
        self.log_heights = nn.Parameter(torch.full(shape, -0.9))

    def forward(self, signals: Tensor) -> Tensor:
        return self._mix(signals, self._steps(signals))

    def with_slopes(self, signals: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs, and the slope of each channel's g."""
        steps = self._steps(signals)
        gains = (self.log_heights + self.log_slopes).exp()
        return self._mix(signals, steps), 0.05 + (gains * (1 - steps.square())).sum(2)

    def _steps(self, signals: Tensor) -> Tensor:
        return ((signals[:, None] - self.centres) * self.log_slopes.exp()).tanh()

    def _mix(self, signals: Tensor, steps: Tensor) -> Tensor:
        straightened = 0.05 * signals + (self.log_heights.exp() * steps).sum(2)
        return torch.baddbmm(self.offsets, self.matrices, straightened)
