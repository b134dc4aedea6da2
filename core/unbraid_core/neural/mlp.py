"""A free network, for encoders, decoders and critics."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor, nn

from unbraid_core.neural.storage import Stored


class MLP(nn.Module):
    """One network per restart: (restarts, widths[0], samples) -> (restarts, widths[-1], samples).

    An input without the first axis goes to every restart. `last_gain` scales the last layer's
    first weights: at 0 the network starts as the zero function.
    """

    STORED: ClassVar[Stored] = {"weights": "weights", "biases": "biases"}

    def __init__(
        self,
        restarts: int,
        widths: Sequence[int],
        activation: Callable[[Tensor], Tensor] = nn.functional.silu,
        last_gain: float = 1.0,
    ) -> None:
        super().__init__()
        weights = [torch.randn(restarts, out, into) / into**0.5 for into, out in pairwise(widths)]
        biases = [0.3 * torch.randn(restarts, out, 1) for out in widths[1:]]
        weights[-1] *= last_gain
        biases[-1].zero_()
        self.weights, self.biases = nn.ParameterList(weights), nn.ParameterList(biases)
        self.activation = activation

    def forward(self, values: Tensor) -> Tensor:
        return torch.baddbmm(self.biases[-1], self.weights[-1], self.hidden(values))

    def hidden(self, values: Tensor) -> Tensor:
        """What the last layer takes in."""
        *layers, (last, _) = zip(self.weights, self.biases, strict=True)
        values = values.expand(len(last), -1, -1)
        for weight, bias in layers:
            values = self.activation(torch.baddbmm(bias, weight, values))
        return values


class PerSource(nn.Module):
    """A small network of absolute-value units for each source, summed over the sources.

    (restarts, sources, inputs, samples) -> (restarts, samples). It starts as the zero function.
    """

    def __init__(self, restarts: int, sources: int, inputs: int, units: int) -> None:
        super().__init__()
        self.into = nn.Parameter(torch.randn(restarts, sources, units, inputs) / inputs**0.5)
        self.biases = nn.Parameter(torch.randn(restarts, sources, units, 1))
        self.out = nn.Parameter(torch.zeros(restarts, 1, sources * units))

    def forward(self, values: Tensor) -> Tensor:
        return (self.out @ (self.into @ values + self.biases).abs().flatten(1, 2))[:, 0]
