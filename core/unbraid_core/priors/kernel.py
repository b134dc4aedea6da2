"""What a solver may ask of a source's Gaussian-process kernel.

Lags and length scales are in samples, and frequencies in radians per sample. Every kernel has unit
variance, so its spectrum's mean over all frequencies is one.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from unbraid_core.spectra.leakage import Leakage

# Every kernel's parameters start with its log length scale, and a resonant one's go on with its
# frequency. They are padded to one length, so that different kernels fit in one tensor.
LOG_LENGTH, FREQUENCY, MOST_PARAMETERS = 0, 1, 4
SHORTEST = 0.3  # a length scale at which a source is white


@dataclass(frozen=True)
class Grid:
    """Where a spectrum is wanted: at `nodes`, as seen through a record's `leakage`.

    With `local`, smooth noise stands beside the sources, so a peak need only be right nearby.
    """

    nodes: Tensor
    leakage: Leakage
    local: bool = False


@dataclass(frozen=True)
class Kernel(ABC):
    """A kernel with one length scale needs only a `name` and its `autocovariance`."""

    name: ClassVar[str]
    resonant: ClassVar[bool] = False  # whether it has a frequency
    # In length scales: how long a source stays correlated, and how far its Wiener filter looks.
    memory: ClassVar[float] = 6.0
    filter_length: ClassVar[float] = 12.0
    # The length scale of a source whose rms frequency is one.
    length_per_bandwidth: ClassVar[float] = 1.0
    # The mean and standard deviation of a normal prior on each parameter after the frequency.
    shape_priors: ClassVar[Sequence[tuple[float, float]]] = ()

    @property
    def phased(self) -> bool:
        """Whether the source may reach each channel with a phase of its own."""
        return False

    @abstractmethod
    def autocovariance(
        self, lags: Tensor, length_scale: Tensor, frequency: Tensor | float = 0.0
    ) -> Tensor:
        """The covariance at each lag. All arguments broadcast."""

    def size(self, local: bool) -> int:
        """How many parameters are fitted. See `Grid` for `local`."""
        return 1

    def spectrum(self, grid: Grid, parameters: Tensor, with_gradient: bool) -> list[Tensor]:
        """The spectral density, then its derivative by each parameter.

        `parameters` is (MOST_PARAMETERS, sources, 1, 1), and each result is (sources, *nodes).
        This sums the autocovariance's Fourier series; a closed form is quicker.
        """
        lengths, step = parameters[LOG_LENGTH, :, 0].exp(), 1e-4
        lags = torch.arange(int(3 * self.memory * float(lengths.max())) + 2).to(lengths)
        waves = torch.cos(lags[:, None] * grid.nodes.flatten()) * (1 + (lags > 0))[:, None]
        density, longer, shorter = (
            (self.autocovariance(lags, lengths * math.exp(change)) @ waves).unflatten(
                1, grid.nodes.shape
            )
            for change in (0, step, -step)
        )
        return [density.clamp(min=1e-14), (longer - shorter) / (2 * step)]

    def start(self, lengths: Tensor, lowest: float, highest: float) -> Tensor:
        """(..., MOST_PARAMETERS) with about the bandwidth of these length scales.

        `lowest` and `highest` are the frequencies that the record shows.
        """
        parameters = lengths.new_zeros(*lengths.shape, MOST_PARAMETERS)
        parameters[..., LOG_LENGTH] = lengths.log()
        return parameters

    def matching(
        self, frequencies: Tensor, density: Tensor, widths: Tensor, samples: int
    ) -> Tensor:
        """Parameters (sources, MOST_PARAMETERS) that roughly give `density`, (sources, bands)."""
        mass = density * widths
        lengths = (mass.sum(1) / (mass @ frequencies.square())).sqrt()
        return self.start(lengths * self.length_per_bandwidth, *frequencies[[0, -1]].tolist())

    def bounds(
        self, parameters: np.ndarray, samples: int, lowest: float, highest: float, local: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The range of each of `parameters`, (sources, MOST_PARAMETERS). An unused one has none."""
        low, high = parameters.copy(), parameters.copy()
        low[:, LOG_LENGTH], high[:, LOG_LENGTH] = math.log(SHORTEST), math.log(samples / 2)
        return low, high


def decay(exponent: Tensor) -> Tensor:
    """exp(-exponent), which would be many times slower where it underflows."""
    return (-exponent).clamp(min=-60.0).exp()
