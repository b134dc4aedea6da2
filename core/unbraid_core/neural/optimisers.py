"""Adam, the natural gradient and K-FAC. All work in place and never leave the device."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

# The most that one step may move a sample's loss, as a standard deviation.
TRUST_RADIUS = 0.3
MOMENTUM = 0.6
# The Fisher matrix remembers about this many samples.
MEMORY = 4096
REFRESH = 8  # steps for each update of it, which costs several times the rest of a step
# K-FAC ignores how layers stand in for each other, so it takes shorter steps with more momentum.
KFAC_RATE, KFAC_RADIUS, KFAC_MOMENTUM = 0.32, 1.6, 0.9
KFAC_SAMPLES = 128  # of each minibatch, that update the factors
KFAC_MEMORY, KFAC_DAMPING = 2048, 0.05


class LayerGradients(NamedTuple):
    """Each layer's inputs, and the loss's gradient at its sums, its θ and its log κ.

    Each is (layers, restarts, width, run, samples). The last layer has no θ or κ.
    """

    inputs: Tensor
    sums: Tensor
    bends: Tensor
    roundings: Tensor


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
    so few parameters that their whole Fisher matrix can be factored.
    """

    def __init__(
        self, parameters: list[Tensor], rate: float, momentum: float, scores: Callable[[], Tensor]
    ) -> None:
        self.parameters, self.rate, self.momentum, self.scores = parameters, rate, momentum, scores
        self.sizes = [parameter[0].numel() for parameter in parameters]
        self.velocity = parameters[0].new_zeros(len(parameters[0]), sum(self.sizes))
        self.fisher = torch.diag_embed(self.velocity)
        self.damped, self.factor = torch.empty_like(self.fisher), torch.empty_like(self.fisher).mT
        self.failed = torch.zeros_like(self.velocity[:, 0], dtype=torch.int32)
        self.taken = 0

    def _refresh(self) -> None:
        scores = self.scores()
        scores -= scores.mean(2, keepdim=True)
        samples = scores.shape[2]
        fresh = min(0.5, samples / MEMORY)
        self.fisher.baddbmm_(scores, scores.mT, beta=1 - fresh, alpha=fresh * samples)
        self.damped.copy_(self.fisher.nan_to_num_(0, 0, 0))
        # The relative part keeps the matrix positive in float32. With less of the other, nearly
        # linear layers take long steps that cancel only to first order.
        self.damped.diagonal(0, 1, 2).mul_(1.001).add_(self.rate / 2)
        torch.linalg.cholesky_ex(self.damped.mT, out=(self.factor, self.failed))

    def step(self, gradients: Sequence[Tensor], pace: Tensor) -> None:
        replayed = self.fisher.is_cuda  # as a graph, in which all steps are alike
        if replayed or self.taken % REFRESH == 0 or self.taken < 2 * REFRESH:
            self._refresh()
        self.taken += 1
        half = _solve(self.factor, _flat(gradients, 1)[..., None], upper=False)
        whole = _solve(self.factor.mT, half, upper=True)[..., 0]
        length = (TRUST_RADIUS / half.norm(dim=1)).clamp(max=self.rate) * (self.failed == 0)[
            :, None
        ]
        self.velocity.mul_(self.momentum).add_((whole * length * pace).nan_to_num_(0, 0, 0))
        for parameter, part in zip(
            self.parameters, self.velocity.split(self.sizes, 1), strict=True
        ):
            parameter.data.sub_(part.view_as(parameter))


class KFAC:
    """The natural gradient of a wide invertible network (Martens and Grosse 2015).

    Each layer's block of the Fisher matrix is taken as the Kronecker product of the moments of
    its inputs and of the gradients at its sums. θ and κ get a diagonal.
    """

    def __init__(
        self, parameters: list[Tensor], rate: float, gradients: Callable[[], LayerGradients]
    ) -> None:
        self.parameters, self.rate, self.gradients = parameters, rate, gradients
        [layers] = parameters
        restarts, depth, width, _ = layers.shape
        self.velocity = torch.zeros_like(layers)
        self.inputs = layers.new_zeros(restarts, depth, width + 1, width + 1)
        self.sums = layers.new_zeros(restarts, depth, width, width)
        self.shapes = layers.new_zeros(restarts, depth, width, 2)

    def step(self, gradients: Sequence[Tensor], pace: Tensor) -> None:
        self._update_factors()
        gradient = gradients[0].nan_to_num(0, 0, 0)
        weights = _inverse(self.sums) @ gradient[..., :-2] @ _inverse(self.inputs)
        step = torch.cat([weights, gradient[..., -2:] / (self.shapes + KFAC_DAMPING)], 3)
        norm = (step * gradient).sum((1, 2, 3), keepdim=True).sqrt()
        length = self.rate * (KFAC_RADIUS / norm).clamp(max=KFAC_RATE)
        self.velocity.mul_(KFAC_MOMENTUM).add_((step * length * pace).nan_to_num_(0, 0, 0))
        self.parameters[0].data.sub_(self.velocity)

    def _update_factors(self) -> None:
        batch = self.gradients()
        inputs, sums, *shapes = (
            part[..., :KFAC_SAMPLES].transpose(0, 1).flatten(3) for part in batch
        )
        inputs = torch.nn.functional.pad(inputs, (0, 0, 0, 1), value=1)
        # The loss is a mean, so a sample's own gradient is larger by the size of the batch.
        count, gain = inputs.shape[3], batch.sums.shape[-1] ** 2
        for factor, moment in (
            (self.inputs, inputs @ inputs.mT / count),
            (self.sums, sums @ sums.mT * (gain / count)),
            (self.shapes[:, :-1], torch.stack(shapes, 3).square().mean(4) * gain),
        ):
            factor.lerp_(moment.nan_to_num_(0, 0, 0), KFAC_SAMPLES / KFAC_MEMORY)


def _inverse(moments: Tensor) -> Tensor:
    damped = moments + torch.diag_embed(1e-3 * moments.diagonal(0, 2, 3) + 1e-5)
    identity = torch.eye(moments.shape[2], device=moments.device)
    half = torch.linalg.solve_triangular(torch.linalg.cholesky_ex(damped).L, identity, upper=False)
    return half.mT @ half


Optimiser = Adam | Natural | KFAC


def _solve(factors: Tensor, vectors: Tensor, upper: bool) -> Tensor:
    # Torch may give more than 8 large systems to MAGMA, which is not safe to capture.
    parts = zip(factors.split(8), vectors.split(8), strict=True)
    return torch.cat([torch.linalg.solve_triangular(*part, upper=upper) for part in parts])


def _flat(gradients: Sequence[Tensor], axis: int) -> Tensor:
    # A restart that overflows on one batch skips it.
    return torch.cat([part.flatten(axis) for part in gradients], axis).nan_to_num_(0, 0, 0)
