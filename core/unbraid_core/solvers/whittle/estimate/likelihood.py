"""The Whittle likelihood.

With the best posterior put in, the ELBO is the marginal likelihood. Over bands of weight w, that
is -Σ w (ln det S + tr S⁻¹P), for the model's spectrum S and the periodogram P.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from unbraid_core.solvers.whittle.model import SpectralModel
from unbraid_core.spectra.linalg import invert
from unbraid_core.spectra.periodogram import Bands


@dataclass(frozen=True)
class Evaluation:
    """A model on some bands. `inverse` is S⁻¹, (batch, bands, channels, channels)."""

    model: SpectralModel
    bands: Bands
    densities: Tensor
    inverse: Tensor
    log_determinants: Tensor

    @property
    def spectra(self) -> Tensor:
        return self.bands.spectra if self.inverse.is_complex() else self.bands.real_spectra

    @cached_property
    def loss(self) -> Tensor:
        """The negative log likelihood of each candidate, less a constant."""
        traces = (self.inverse * self.spectra.mT).sum((2, 3)).real
        return ((self.log_determinants + traces) @ self.bands.weights).nan_to_num(torch.inf)

    @cached_property
    def spectrum(self) -> Tensor:
        return self.model.spectrum(self.densities[:, :, 0], self.bands.centres, self.bands.floor)

    @cached_property
    def excess(self) -> Tensor:
        """S⁻¹ P S⁻¹, which is S⁻¹ where the model is right."""
        return self.inverse @ self.spectra @ self.inverse

    def evidence(self) -> Tensor:
        """The nats that the first candidate would lose without each component, all else held."""
        power = self.densities[0, :, 0]
        expected, seen = (part[0] for part in self.along(self.model.mixing))
        rest = (1 - power * expected).clamp(min=1e-9)  # Sherman and Morrison
        return (power * seen / rest + rest.log()) @ self.bands.weights

    def along(self, columns: Tensor) -> tuple[Tensor, Tensor]:
        """aᴴS⁻¹a and aᴴS⁻¹PS⁻¹a, (batch, columns, bands): all that a rank-one change needs."""
        outer = (columns.mT.conj()[..., None] * columns.mT[..., None, :]).flatten(2)
        expected, seen = (outer @ part.flatten(2).mT for part in (self.inverse, self.excess))
        return expected.real, seen.real


def evaluate(model: SpectralModel, bands: Bands, with_gradient: bool = False) -> Evaluation:
    densities = model.densities(bands.nodes, bands.leakage, with_gradient)
    inverse, log_determinants = invert(
        model.spectrum(densities[:, :, 0], bands.centres, bands.floor)
    )
    return Evaluation(model, bands, densities, inverse, log_determinants)
