"""The parameters that are fitted: S(f) = Σ pᵢ(f) aᵢaᵢᴴ + N(f)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from unbraid_core.priors import spectra as kernels
from unbraid_core.priors.spectra import Kernel
from unbraid_core.solvers.whittle.noise import Background
from unbraid_core.spectra.periodogram import Bands, Periodogram


@dataclass(frozen=True)
class Model:
    """A batch of candidates with the same number of components.

    `kernels` is (batch, components), `priors` (batch, components, 4), `mixing` (batch, channels,
    components) and `noise` (batch, channels), as log variances. With a `background`, the batch
    is one candidate and the white noise is not used.
    """

    kernels: np.ndarray
    priors: Tensor
    mixing: Tensor
    noise: Tensor
    background: Background | None = None

    @staticmethod
    def of_noise(noise: Tensor, background: Background | None = None) -> "Model":
        kind = noise.dtype if background is None else torch.complex128
        mixing = noise.new_zeros(1, len(noise), 0, dtype=kind)
        return Model(
            np.zeros((1, 0), int), noise.new_zeros(1, 0, 4), mixing, noise[None], background
        )

    @property
    def batch(self) -> int:
        return len(self.kernels)

    @property
    def count(self) -> int:
        return self.kernels.shape[1]

    @property
    def channels(self) -> int:
        return self.mixing.shape[1]

    @cached_property
    def oscillates(self) -> np.ndarray:
        return self.kernels >= int(Kernel.OSCILLATOR)

    @property
    def parameters(self) -> np.ndarray:
        """How many free parameters each candidate has."""
        phased = self.kernels == Kernel.PHASED_OSCILLATOR
        each = self.channels + 1 + 2 * self.oscillates + (self.channels - 1) * phased
        return each.sum(1) + (self.background.parameters if self.background else self.channels)

    def candidates(self, chosen: list[int] | np.ndarray) -> "Model":
        rows = torch.as_tensor(chosen, dtype=torch.long)
        parts = self.priors[rows], self.mixing[rows], self.noise[rows]
        return Model(self.kernels[chosen], *parts, self.background)

    def components(self, chosen: list[int] | np.ndarray) -> "Model":
        columns = torch.as_tensor(chosen, dtype=torch.long)
        return replace(
            self,
            kernels=self.kernels[:, chosen],
            priors=self.priors[:, columns],
            mixing=self.mixing[:, :, columns],
        )

    def adding(self, kernel: Kernel, priors: Tensor, columns: Tensor) -> "Model":
        """`priors` is (batch, new, 4) and `columns` (batch, channels, new)."""
        return replace(
            self,
            kernels=np.hstack([self.kernels, np.full(priors.shape[:2], kernel)]),
            priors=torch.cat([self.priors, priors], 1),
            mixing=torch.cat([self.mixing, columns], 2),
        )

    def to(self, device: torch.device) -> "Model":
        priors, mixing, noise = (part.to(device) for part in (self.priors, self.mixing, self.noise))
        background = self.background and Background(
            self.background.knots.to(device), self.background.covariances.to(device)
        )
        return Model(self.kernels, priors, mixing, noise, background)

    def poles(self) -> tuple[np.ndarray, np.ndarray]:
        """Each component's frequency and decay rate, in the first candidate."""
        priors = self.priors[0].cpu().numpy()
        return priors[:, 1], np.exp(-priors[:, 0])

    def similarity(self) -> np.ndarray:
        """The modal assurance criterion of each pair of the first candidate's columns."""
        columns = torch.nn.functional.normalize(self.mixing[0], dim=0, eps=1e-100)
        return (columns.mH @ columns).abs().square().cpu().numpy()

    def edges(self, periodogram: Periodogram) -> np.ndarray:
        """Bands that resolve the first candidate's peaks."""
        centres, rates = (values[self.oscillates[0]] for values in self.poles())
        return periodogram.edges(centres, kernels.half_width(rates, periodogram.leakage.width))

    def densities(self, bands: Bands, with_slopes: bool = False) -> Tensor:
        """(batch, components, 1 or 5, bands): each component's spectrum, then its slopes."""
        local = self.background is not None
        return kernels.spectra(
            self.kernels, self.priors, bands.nodes, bands.leakage, local, with_slopes
        )

    def spectrum(self, densities: Tensor, frequencies: Tensor, floor: Tensor | float) -> Tensor:
        """(batch, bands, channels, channels), from `densities` (batch, components, bands)."""
        columns = self.mixing.mT
        outer = (columns[..., None] * columns[..., None, :].conj()).flatten(2)
        if outer.is_complex():
            parts = densities.mT @ torch.view_as_real(outer).flatten(2)
            total = torch.view_as_complex(parts.unflatten(2, (-1, 2)))
        else:
            total = densities.mT @ outer
        total = total.unflatten(2, (self.channels, self.channels))
        if self.background is None:
            floor = floor + self.noise.exp()[:, None]
        else:
            total += self.background.spectrum(self.background.hats(frequencies))
        total.diagonal(dim1=2, dim2=3).add_(floor)
        return total


def stack(models: list[Model]) -> Model:
    """One batch from several, all with white noise."""
    return Model(
        np.vstack([model.kernels for model in models]),
        torch.cat([model.priors for model in models]),
        torch.cat([model.mixing for model in models]),
        torch.cat([model.noise for model in models]),
    )
