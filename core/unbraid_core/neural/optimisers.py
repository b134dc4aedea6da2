"""Adam and the natural gradient. Both work in place and never leave the device."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

DAMPING = 0.01
# The most that one step may move a sample's loss, as a standard deviation.
TRUST_RADIUS = 0.3
MOMENTUM = 0.6
# The Fisher matrix remembers about this many samples.
MEMORY = 2048


class Adam:
    """Adam on one flat vector that the parameters are views of, so that a step is a few kernels."""

    def __init__(self, rated: Sequence[tuple[Tensor, float]], betas: tuple[float, float]) -> None:
        self.parameters = [parameter for parameter, _ in rated]
        self.values = torch.cat([parameter.detach().flatten() for parameter in self.parameters])
        self.rates = torch.cat([p.new_full((p.numel(),), rate) for p, rate in rated])
        views = self.values.split([parameter.numel() for parameter in self.parameters])
        for parameter, view in zip(self.parameters, views, strict=True):
            parameter.data = view.view_as(parameter)
        self.mean, self.square = torch.zeros_like(self.values), torch.zeros_like(self.values)
        self.betas = betas

    def step(self, gradients: Sequence[Tensor], pace: Tensor) -> None:
        gradient = _flat(gradients, 0)
        self.mean.lerp_(gradient, 1 - self.betas[0])
        self.square.lerp_(gradient.square_().clamp_(1e-16, 1e30), 1 - self.betas[1])
        self.values.addcmul_(self.mean * self.square.rsqrt(), self.rates * pace, value=-1)


class Natural:
    """The natural gradient: steps measured by the covariance of the samples' own gradients.

    A deep, narrow network is so ill-conditioned that Adam stalls far from the optimum, yet has
    so few parameters that their whole Fisher matrix can be factored at every step.
    """

    def __init__(self, parameters: list[Tensor], rate: float, scores: Callable[[], Tensor]) -> None:
        self.parameters, self.rate, self.scores = parameters, rate, scores
        self.sizes = [parameter[0].numel() for parameter in parameters]
        self.velocity = parameters[0].new_zeros(len(parameters[0]), sum(self.sizes))
        self.fisher = torch.diag_embed(self.velocity)
        self.damped, self.factor = torch.empty_like(self.fisher), torch.empty_like(self.fisher).mT
        self.failed = torch.zeros_like(self.velocity[:, 0], dtype=torch.int32)

    def step(self, gradients: Sequence[Tensor], pace: Tensor) -> None:
        scores = self.scores()
        scores -= scores.mean(2, keepdim=True)
        samples = scores.shape[2]
        fresh = min(0.5, samples / MEMORY)
        self.fisher.baddbmm_(scores, scores.mT, beta=1 - fresh, alpha=fresh * samples)
        self.damped.copy_(self.fisher.nan_to_num_(0, 0, 0))
        # The relative part keeps the matrix positive in float32.
        self.damped.diagonal(0, 1, 2).mul_(1.001).add_(DAMPING)
        torch.linalg.cholesky_ex(self.damped.mT, out=(self.factor, self.failed))
        half = _solve(self.factor, _flat(gradients, 1)[..., None], upper=False)
        whole = _solve(self.factor.mT, half, upper=True)[..., 0]
        length = (TRUST_RADIUS / half.norm(dim=1)).clamp(max=self.rate) * (self.failed == 0)[
            :, None
        ]
        self.velocity.mul_(MOMENTUM).add_((whole * length * pace).nan_to_num_(0, 0, 0))
        for parameter, part in zip(
            self.parameters, self.velocity.split(self.sizes, 1), strict=True
        ):
            parameter.data.sub_(part.view_as(parameter))


def _solve(factors: Tensor, vectors: Tensor, upper: bool) -> Tensor:
    # Torch may give more than 8 large systems to MAGMA, which is not safe to capture.
    parts = zip(factors.split(8), vectors.split(8), strict=True)
    return torch.cat([torch.linalg.solve_triangular(*part, upper=upper) for part in parts])


def _flat(gradients: Sequence[Tensor], axis: int) -> Tensor:
    # A restart that overflows on one batch skips it.
    return torch.cat([part.flatten(axis) for part in gradients], axis).nan_to_num_(0, 0, 0)
