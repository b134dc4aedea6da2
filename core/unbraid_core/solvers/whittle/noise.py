"""Noise that is coloured and correlated across channels, but smooth in frequency."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from unbraid_core.spectra.periodogram import Bands, Periodogram

# Knots lie this share of their frequency apart: several times the widest mode's half-width.
SPACING = 0.45
FEWEST_KNOTS = 10
LARGEST_CHANGE = 8.0


@dataclass(frozen=True)
class Background:
    """A covariance (knots, channels, channels) at each knot.

    Between knots its level is interpolated geometrically, so that it can follow an anti-alias
    filter down, and its shape linearly.
    """

    knots: Tensor
    covariances: Tensor

    @property
    def parameters(self) -> int:
        return self.covariances.numel()

    def hats(self, frequencies: Tensor) -> Tensor:
        """Interpolation weights, (frequencies, knots)."""
        knots = self.knots
        left = torch.searchsorted(knots, frequencies).clamp(1, len(knots) - 1) - 1
        along = ((frequencies - knots[left]) / knots.diff()[left]).clamp(0, 1)
        indices = torch.arange(len(knots), device=knots.device)
        return (1 - ((left + along)[:, None] - indices).abs()).clamp(min=0)

    def spectrum(self, hats: Tensor) -> Tensor:
        return _combine(self._shares(hats), self.covariances)

    def improved(self, bands: Bands, inverse: Tensor, excess: Tensor, rate: float) -> "Background":
        """A multiplicative step, which keeps each covariance positive.

        `inverse` is S⁻¹ and `excess` is S⁻¹ P S⁻¹ in each band, for the model S and the data P.
        """
        shares = (self._shares(self.hats(bands.centres)) * bands.weights[:, None]).T
        root = torch.linalg.cholesky_ex(self.covariances).L
        expected, seen = (root.mH @ _combine(shares, part) @ root for part in (inverse, excess))
        # One observation's worth of inertia holds the directions that the data cannot see.
        inertia = 0.1 * torch.eye(root.shape[-1], device=root.device)
        values, axes = torch.linalg.eigh(expected + inertia)
        whitener = (axes * values[:, None].rsqrt()) @ axes.mH
        ratios, axes = torch.linalg.eigh(whitener @ (seen + inertia) @ whitener)
        half = root @ axes * ratios.clamp(1 / LARGEST_CHANGE, LARGEST_CHANGE)[:, None] ** (rate / 2)
        return replace(self, covariances=_positive(half @ half.mH))

    def _shares(self, hats: Tensor) -> Tensor:
        levels = self.covariances.diagonal(dim1=1, dim2=2).real.sum(1)
        return hats * (hats @ levels.log()).exp()[:, None] / levels


def first_background(periodogram: Periodogram, bands: Bands) -> Background:
    """The record's own spectrum, smoothed so that a narrow peak counts for little."""
    closest = 24 + 4 * periodogram.channels
    positions = [0.0]
    while positions[-1] < periodogram.count - 1:
        gap = min(SPACING * (positions[-1] + periodogram.first), periodogram.count / FEWEST_KNOTS)
        positions.append(positions[-1] + max(gap, closest))
    low, high = periodogram.limits
    knots = low + bands.weights.new_tensor(positions) * (high - low) / positions[-1]
    shares = Background(knots, bands.spectra).hats(bands.centres).T * bands.weights
    shares = shares / shares.sum(1, keepdim=True).clamp(min=1e-9)
    levels = bands.spectra.diagonal(dim1=1, dim2=2).real.sum(1)
    shapes = _combine(shares / levels, bands.spectra)
    return Background(knots, _positive(shapes * (shares @ levels.log()).exp()[:, None, None]))


def _combine(shares: Tensor, matrices: Tensor) -> Tensor:
    """Real weights (out, in) on complex matrices (in, ...), at half a complex product's cost."""
    parts = torch.view_as_real(matrices.resolve_conj())
    return torch.view_as_complex((shares @ parts.flatten(1)).unflatten(1, parts.shape[1:]))


def _positive(covariances: Tensor) -> Tensor:
    diagonal = covariances.diagonal(dim1=1, dim2=2).real
    return covariances + (1e-7 * diagonal + 1e-30).diag_embed()
