"""The invertible network: square layers with a learnt bend between each two.

A bend is y -> cosh(θ) y + sinh(θ) sqrt(y² + κ²). Its slope runs from exp(-θ) to exp(θ), so it
is a smooth leaky ReLU that starts as the identity, and its inverse is the same with -θ.

The backward pass is written out. That takes a third of autograd's operations, and leaves each
sample's own gradient at hand for the natural gradient.
"""

import math
from functools import partial, reduce
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from unbraid_core.neural.optimisers import KFAC, MOMENTUM, LayerGradients, Natural
from unbraid_core.neural.regrowth import regrown
from unbraid_core.neural.storage import Stored
from unbraid_core.neural.training import ParameterGroup

FIRST_ROUNDING = 0.3  # κ
# Beyond this many parameters, the whole Fisher matrix costs more than K-FAC's extra steps.
MOST_NATURAL = 1200


def is_small(width: int, depth: int) -> bool:
    """Whether a network of this size is trained with its whole Fisher matrix."""
    return depth * width * (width + 3) <= MOST_NATURAL


class Invertible(nn.Module):
    """(restarts or 1, width, run, samples) -> (restarts, width, run, samples).

    A sample is a run of times that the loss takes together. Each row of `layers` is one unit:
    its weights, then its bias, θ and log κ. The last layer has no use for the last two.
    """

    STORED: ClassVar[Stored] = {"layers": "layers"}

    def __init__(self, restarts: int, width: int, depth: int) -> None:
        super().__init__()
        weights = torch.linalg.qr(torch.randn(restarts, depth, width, width)).Q
        rest = torch.tensor([0, 0, math.log(FIRST_ROUNDING)]).expand(restarts, depth, width, 3)
        self.layers = nn.Parameter(torch.cat([weights, rest], 3))
        self.width, self.depth = width, depth
        self.cost = width * depth  # values held for each sample
        self.gradients: list[LayerGradients] = []

    @staticmethod
    def identity(restarts: int, width: int, depth: int) -> "Invertible":
        """One that changes nothing yet, and whose bends lie in random directions."""
        network = Invertible(restarts, width, depth)
        *turns, last = network.layers.data[..., :width].unbind(1)
        last.copy_(reduce(torch.bmm, reversed(turns)).mT)
        return network

    @property
    def restarts(self) -> int:
        return len(self.layers)

    @staticmethod
    def inputs(signals: Tensor) -> Tensor:
        """What the network takes in, from a whole record."""
        return signals

    def forward(self, values: Tensor) -> Tensor:
        return self.run(values, volume=False)[0]

    def with_volume(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs, and log |det J| as (restarts, run, samples)."""
        return self.run(values, volume=True)

    def of_columns(self, signals: Tensor) -> Tensor:
        """The first restart's outputs: (channels, samples) -> (width, samples)."""
        return self(signals[None, :, None])[0, :, 0]

    def variances(self, signals: Tensor, steps: Tensor) -> Tensor:
        """Of `of_columns` under noise, from a step of one deviation to each side on each channel.

        `steps` is (channels, channels, samples or 1), and diagonal in its first two axes.
        """
        ends = self((signals[:, None] + torch.cat([steps, -steps], 1))[None])[0]
        above, below = ends.chunk(2, 1)
        return ((above - below) / 2).square().sum(1)

    def run(
        self, values: Tensor, volume: bool, shifts: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """`shifts` adds to the biases of each sample: (depth, restarts, width, run * samples)."""
        return _Layers.apply(values, self.layers, shifts, volume, self.gradients)

    @torch.no_grad()
    def inverse(self, outputs: Tensor) -> Tensor:
        """(restarts, width, samples) -> the same."""
        weights, biases, cosh, sinh, floors = _unpack(self.layers)
        for layer in reversed(range(self.depth)):
            if layer < self.depth - 1:
                outputs = cosh[layer] * outputs - sinh[layer] * (outputs**2 + floors[layer]).sqrt()
            outputs = torch.linalg.solve(weights[layer], outputs - biases[layer])
        return outputs

    def groups(self, rate: float, momentum: float = MOMENTUM) -> list[ParameterGroup]:
        """How to train it. `rate` is the natural gradient's, where 1 is a full step."""
        if is_small(self.width, self.depth):
            natural = partial(Natural, momentum=momentum, scores=self.scores)
            return [ParameterGroup([self.layers], rate, optimiser=natural)]
        return [
            ParameterGroup(
                [self.layers], rate, optimiser=partial(KFAC, gradients=self.gradients.pop)
            )
        ]

    def regrown(self, signals: Tensor, depth: int) -> "Invertible":
        """A network of this depth with nearly the same outputs, and some new layers to train."""
        network = Invertible(self.restarts, self.width, depth).to(signals.device)
        for layers, old in zip(network.layers.data, self.layers.data, strict=True):
            layers.copy_(regrown(old, signals, depth, FIRST_ROUNDING))
        return network

    def scores(self) -> Tensor:
        """Each sample's part of the last gradient, without the weights' log determinant."""
        inputs, sums, bends, roundings = (part.transpose(0, 1) for part in self.gradients.pop())
        scores = inputs.new_empty(*self.layers.shape, inputs.shape[-1])
        weights, rest = scores[:, :, :, : self.width], scores[:, :, :, self.width :]
        torch.mul(sums[..., :1, :], inputs[:, :, None, :, 0], out=weights)
        for time in range(1, inputs.shape[3]):
            weights.addcmul_(sums[..., time, None, :], inputs[:, :, None, :, time])
        rest[:, :, :, 0] = sums.sum(3)
        rest[:, :-1, :, 1], rest[:, :-1, :, 2] = bends.sum(3), roundings.sum(3)
        rest[:, -1, :, 1:].zero_()
        return scores.flatten(1, 3)


def _unpack(layers: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Weights, biases, cosh θ, sinh θ and κ², with the layers along the first axis."""
    weights, biases, bends, roundings = layers.transpose(0, 1).split([layers.shape[2], 1, 1, 1], 3)
    bends, roundings = bends[:-1], roundings[:-1]
    return weights.contiguous(), biases, bends.cosh(), bends.sinh(), roundings.exp().square_()


def gram_factor(matrices: Tensor) -> Tensor:
    """The Cholesky factor of W W', whose diagonal multiplies to |det W|.

    A CUDA graph can hold this, but not the batched LU factorisation of `slogdet`.
    """
    matrices = matrices.double()
    return torch.linalg.cholesky_ex(matrices @ matrices.mT).L


class _Layers(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        values: Tensor,
        layers: Tensor,
        shifts: Tensor | None,
        volume: bool,
        gradients: list[LayerGradients],
    ) -> tuple[Tensor, Tensor | None]:
        weights, biases, cosh, sinh, floors = _unpack(layers)
        biases = biases if shifts is None else biases + shifts
        inputs = values.new_empty(*weights.shape[:3], values[0, 0].numel())
        inputs[0] = values.flatten(2)
        sums, radii = torch.empty_like(inputs[1:]), torch.empty_like(inputs[1:])
        parts = (
            inputs[:-1],
            weights[:-1],
            biases[:-1],
            cosh,
            sinh,
            floors,
            sums,
            radii,
            inputs[1:],
        )
        for into, weight, bias, even, odd, floor, y, radius, out in zip(
            *(part.unbind() for part in parts), strict=True
        ):
            torch.baddbmm(bias, weight, into, out=y)
            torch.addcmul(floor, y, y, out=radius).sqrt_()
            torch.mul(even, y, out=out).addcmul_(odd, radius)
        outputs = torch.baddbmm(biases[-1], weights[-1], inputs[-1]).unflatten(2, values.shape[2:])
        sides = sums.div_(radii)
        slopes = (sides * sinh).add_(cosh)
        factor = gram_factor(weights) if volume else None
        ctx.save_for_backward(inputs, weights, cosh, sinh, floors, sides, radii, slopes, factor)
        ctx.gradients, ctx.shape = gradients, values.shape
        if factor is None:
            return outputs, None
        constant = factor.diagonal(0, 2, 3).log().sum((0, 2)).to(values.dtype)
        logs = slopes.log().sum((0, 2)).add_(constant[:, None])
        return outputs, logs.unflatten(1, values.shape[2:])

    @staticmethod
    def backward(ctx: Any, at_outputs: Tensor, at_volume: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weights, cosh, sinh, floors, sides, radii, slopes, factor = ctx.saved_tensors
        at_sums, at_bent = torch.zeros_like(inputs), torch.empty_like(sides)
        at_sums[-1] = at_outputs.flatten(2)
        widening = (sinh * floors) / radii  # how the output moves with log κ
        if factor is not None:
            at_slopes = at_volume.flatten(1)[:, None] / slopes
            torch.mul(at_slopes, widening, out=at_sums[:-1]).div_(radii).div_(radii)
        steps = (weights[1:].mT, at_sums[1:], at_bent, slopes, at_sums[:-1])
        for back, above, bent, slope, own in reversed(
            list(zip(*(part.unbind() for part in steps), strict=True))
        ):
            own.addcmul_(torch.bmm(back, above, out=bent), slope)
        at_weights = at_sums @ inputs.mT
        at_bends = (at_bent * radii).mul_(slopes)  # radius * slope = sinh θ y + cosh θ radius
        if factor is not None:
            at_bends.addcmul_(at_slopes, (sides * cosh).add_(sinh))
            at_bent.sub_(at_slopes.mul_(sides).div_(radii))
            half = torch.linalg.solve_triangular(factor, weights.double(), upper=False)
            inverse = torch.linalg.solve_triangular(factor.mT, half, upper=True)
            at_weights += inverse * at_volume.sum((1, 2))[:, None, None]
        at_roundings = at_bent.mul_(widening)
        gradients = (inputs, at_sums, at_bends, at_roundings)
        ctx.gradients[:] = [
            LayerGradients(*(part.unflatten(3, ctx.shape[2:]) for part in gradients))
        ]
        at_shapes = torch.stack([at_bends.sum(3), at_roundings.sum(3)], 3)
        at_shapes = nn.functional.pad(at_shapes, (0, 0, 0, 0, 0, 0, 0, 1))
        at_layers = torch.cat([at_weights, at_sums.sum(3, keepdim=True), at_shapes], 3)
        at_values = None
        if ctx.needs_input_grad[0]:
            at_values = (weights[0].mT @ at_sums[0]).unflatten(2, ctx.shape[2:])
        at_shifts = at_sums if ctx.needs_input_grad[2] else None
        return at_values, at_layers.transpose(0, 1), at_shifts, None, None
