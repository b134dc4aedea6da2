"""The parameters that are fitted: S(f) = Σᵢⱼ cᵢⱼ hᵢ(f) hⱼ(f)* aᵢaⱼᴴ + N(f).

A component has a mixing column a, and a response h whose square is its kernel's spectrum. The
coherence c is the identity, unless the components are modes that share their loads.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from unbraid_core.modal.shapes import mac
from unbraid_core.priors.kernel import FREQUENCY, LOG_LENGTH, MOST_PARAMETERS, Grid, Kernel
from unbraid_core.solvers.whittle.noise import Noise, WhiteNoise
from unbraid_core.spectra.leakage import Leakage, half_width
from unbraid_core.spectra.periodogram import Periodogram


@dataclass(frozen=True)
class SpectralModel:
    """A batch of candidates with the same number of components.

    `kernels` is (batch, components) of `Kernel`, `kernel_parameters` is (batch, components,
    MOST_PARAMETERS), and `mixing` is (batch, channels, components). With a `coherence`,
    (components, components), the batch is one candidate.
    """

    kernels: np.ndarray
    kernel_parameters: Tensor
    mixing: Tensor
    noise: Noise
    coherence: Tensor | None = None

    @staticmethod
    def of_noise(noise: Noise, like: Tensor) -> "SpectralModel":
        """No component yet. `like` is a spectrum, (bands, channels, channels), real or complex."""
        mixing = like.new_zeros(1, like.shape[1], 0)
        parameters = like.real.new_zeros(1, 0, MOST_PARAMETERS)
        return SpectralModel(np.empty((1, 0), object), parameters, mixing, noise)

    @property
    def batch(self) -> int:
        return len(self.kernels)

    @property
    def count(self) -> int:
        return self.kernels.shape[1]

    @property
    def channels(self) -> int:
        return self.mixing.shape[1]

    @property
    def log_lengths(self) -> Tensor:
        return self.kernel_parameters[..., LOG_LENGTH]

    @property
    def frequencies(self) -> Tensor:
        return self.kernel_parameters[..., FREQUENCY]

    @cached_property
    def members(self) -> dict[Kernel, np.ndarray]:
        """Which components, (batch, components), have each kernel."""
        each = {id(kernel): kernel for kernel in self.kernels.flat}.values()
        return {kernel: self.kernels == kernel for kernel in each}

    def by_kernel(self, attribute: str) -> np.ndarray:
        """An attribute of each component's kernel, (batch, components)."""
        values = [getattr(kernel, attribute) for kernel in self.kernels.flat]
        return np.array(values).reshape(self.kernels.shape)

    @cached_property
    def resonant(self) -> np.ndarray:
        return self.by_kernel("resonant").astype(bool)

    @cached_property
    def phased(self) -> np.ndarray:
        return self.by_kernel("phased").astype(bool)

    @cached_property
    def kernel_size(self) -> int:
        """How many of each component's kernel parameters are fitted."""
        return max((kernel.size(self.noise.local) for kernel in self.members), default=1)

    @cached_property
    def parameters(self) -> np.ndarray:
        """How many free parameters each candidate has."""
        each = self.channels + (self.channels - 1) * self.phased
        for kernel, members in self.members.items():
            each = each + kernel.size(local=False) * members
        return each.sum(1) + self.noise.parameters

    def candidates(self, chosen: list[int] | np.ndarray) -> "SpectralModel":
        rows = torch.as_tensor(chosen, dtype=torch.long)
        parts = self.kernel_parameters[rows], self.mixing[rows], self.noise.candidates(rows)
        return SpectralModel(self.kernels[chosen], *parts, self.coherence)

    def components(self, chosen: list[int] | np.ndarray) -> "SpectralModel":
        columns = torch.as_tensor(chosen, dtype=torch.long)
        parts = self.kernel_parameters[:, columns], self.mixing[:, :, columns]
        return SpectralModel(self.kernels[:, chosen], *parts, self.noise)

    def adding(self, kernel: Kernel, parameters: Tensor, columns: Tensor) -> "SpectralModel":
        """`parameters` is (batch, new, MOST_PARAMETERS) and `columns` (batch, channels, new)."""
        return replace(
            self,
            kernels=np.hstack([self.kernels, np.full(parameters.shape[:2], kernel)]),
            kernel_parameters=torch.cat([self.kernel_parameters, parameters], 1),
            mixing=torch.cat([self.mixing, columns], 2),
        )

    def to(self, device: torch.device) -> "SpectralModel":
        parts = self.kernel_parameters.to(device), self.mixing.to(device), self.noise.to(device)
        coherence = None if self.coherence is None else self.coherence.to(device)
        return SpectralModel(self.kernels, *parts, coherence)

    def poles(self) -> tuple[np.ndarray, np.ndarray]:
        """Each component's frequency and decay rate, in the first candidate."""
        return self.frequencies[0].cpu().numpy(), np.exp(-self.log_lengths[0].cpu().numpy())

    def similarity(self) -> np.ndarray:
        """The modal assurance criterion of each pair of the first candidate's columns."""
        shapes = self.mixing[0].T.numpy(force=True)
        return mac(shapes, shapes)

    def edges(self, periodogram: Periodogram) -> np.ndarray:
        """Bands that resolve the first candidate's peaks."""
        centres, rates = (values[self.resonant[0]] for values in self.poles())
        return periodogram.edges(centres, half_width(rates, periodogram.leakage.width))

    def densities(self, nodes: Tensor, leakage: Leakage, with_gradient: bool = False) -> Tensor:
        """(batch, components, terms, bands): each component's spectrum, then its derivatives.

        Each is averaged over a band's `nodes`, (nodes, bands). `leakage.width` may have a row for
        each component.
        """
        rows = self.kernel_parameters.flatten(0, 1)
        terms = 1 + self.kernel_size * with_gradient
        out = rows.new_zeros(len(rows), terms, nodes.shape[-1])
        for kernel, chosen in self._rows():
            width = leakage.width
            own = replace(leakage, width=width[chosen]) if isinstance(width, Tensor) else leakage
            grid, parameters = Grid(nodes, own, self.noise.local), rows[chosen].T[..., None, None]
            found = kernel.spectrum(grid, parameters, with_gradient)[:terms]
            out[chosen, : len(found)] = torch.stack(found, 1).mean(2)
        return out.unflatten(0, self.kernels.shape)

    def spectrum(self, densities: Tensor, frequencies: Tensor, floor: Tensor | float) -> Tensor:
        """(batch, bands, channels, channels), from `densities` (batch, components, bands)."""
        if self.coherence is not None:
            responses = self.responses(densities, frequencies)
            return self.noise.add_to(
                (responses @ self.coherence @ responses.mH)[None], frequencies, floor
            )
        columns = self.mixing.mT
        outer = (columns[..., None] * columns[..., None, :].conj()).flatten(2)
        if outer.is_complex():
            parts = densities.mT @ torch.view_as_real(outer).flatten(2)
            total = torch.view_as_complex(parts.unflatten(2, (-1, 2)))
        else:
            total = densities.mT @ outer
        total = total.unflatten(2, (self.channels, self.channels))
        return self.noise.add_to(total, frequencies, floor)

    def responses(self, densities: Tensor, frequencies: Tensor) -> Tensor:
        """(bands, channels, components): each column times its resonance's response."""
        # Products of such batches are several times slower in any other layout.
        return self.mixing.contiguous() * self._transfer(densities, frequencies)[:, None]

    def cross_spectra(self, weights: Tensor, densities: Tensor, frequencies: Tensor) -> Tensor:
        """Between sources and channels, (batch, bands, sources, channels).

        A source is a sum of components, with `weights` (sources, components).
        """
        if self.coherence is not None:
            loads = self.coherence @ self.responses(densities, frequencies).mH
            return (weights @ (self._transfer(densities, frequencies)[..., None] * loads))[None]
        parts = weights.T[..., None] * self.mixing.mH[:, :, None]
        return (densities.mT.to(parts) @ parts.flatten(2)).unflatten(2, parts.shape[2:])

    def _transfer(self, densities: Tensor, frequencies: Tensor) -> Tensor:
        rates = (-self.log_lengths[0]).exp()
        phases = torch.atan2(self.frequencies[0] - frequencies[:, None], rates)
        return torch.polar(densities[0].T.contiguous().sqrt(), phases)

    def _rows(self) -> Iterator[tuple[Kernel, slice | Tensor]]:
        for kernel, members in self.members.items():
            yield kernel, slice(None) if members.all() else torch.as_tensor(np.flatnonzero(members))


def stack(models: list[SpectralModel]) -> SpectralModel:
    """One batch from several, all with white noise."""
    return SpectralModel(
        np.vstack([model.kernels for model in models]),
        torch.cat([model.kernel_parameters for model in models]),
        torch.cat([model.mixing for model in models]),
        WhiteNoise(torch.cat([model.noise.log_variances for model in models])),
    )
