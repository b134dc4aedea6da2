"""What the channels hold beside the components: white noise, or noise of any smooth spectrum."""

from dataclasses import dataclass, replace
from typing import ClassVar, Protocol

import numpy as np
import torch
from torch import Tensor

from unbraid_core.spectra.periodogram import Bands, Periodogram

# Knots lie this share of their frequency apart: several times the widest mode's half-width.
SPACING = 0.45
FEWEST_KNOTS = 10
LARGEST_CHANGE = 8.0
QUIETEST = -20.7  # the log of a variance that float32 samples cannot show


class Noise(Protocol):
    """`local` says that the noise can take the far tails of peaks, so that each stands alone."""

    local: ClassVar[bool]

    @property
    def log_variances(self) -> Tensor:
        """(batch, channels or 0): the parameters that are fitted along with the components."""

    @property
    def parameters(self) -> int: ...

    def add_to(self, total: Tensor, frequencies: Tensor, floor: Tensor | float) -> Tensor:
        """Add its spectrum and a diagonal `floor` to (batch, bands, channels, channels)."""

    def shifted(self, change: Tensor) -> "Noise":
        """With `change` added to `log_variances`."""

    def improved(self, bands: Bands, inverse: Tensor, excess: Tensor, rate: float) -> "Noise":
        """After a step on its other parameters.

        `inverse` is S⁻¹ and `excess` is S⁻¹ P S⁻¹ in each band, for the model S and the data P.
        """

    def candidates(self, rows: Tensor) -> "Noise": ...

    def to(self, device: torch.device) -> "Noise": ...

    def to_arrays(self) -> dict[str, np.ndarray]: ...


@dataclass(frozen=True)
class WhiteNoise:
    """Independent in each channel."""

    log_variances: Tensor
    local: ClassVar[bool] = False

    @property
    def parameters(self) -> int:
        return self.log_variances.shape[1]

    def add_to(self, total: Tensor, frequencies: Tensor, floor: Tensor | float) -> Tensor:
        total.diagonal(dim1=2, dim2=3).add_(floor + self.log_variances.exp()[:, None])
        return total

    def shifted(self, change: Tensor) -> "WhiteNoise":
        return WhiteNoise((self.log_variances + change).clamp(min=QUIETEST))

    def improved(self, bands: Bands, inverse: Tensor, excess: Tensor, rate: float) -> "WhiteNoise":
        return self

    def candidates(self, rows: Tensor) -> "WhiteNoise":
        return WhiteNoise(self.log_variances[rows])

    def to(self, device: torch.device) -> "WhiteNoise":
        return WhiteNoise(self.log_variances.to(device))

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"noise": self.log_variances.numpy(force=True)}


@dataclass(frozen=True)
class SmoothNoise:
    """Coloured, and correlated across channels: a covariance at each knot, for all candidates.

    Between knots its level is interpolated geometrically, so that it can follow an anti-alias
    filter down, and its shape linearly.
    """

    knots: Tensor
    covariances: Tensor
    local: ClassVar[bool] = True

    @property
    def log_variances(self) -> Tensor:
        return self.knots.new_zeros(1, 0)

    @property
    def parameters(self) -> int:
        return self.covariances.numel()

    def add_to(self, total: Tensor, frequencies: Tensor, floor: Tensor | float) -> Tensor:
        total += self.spectrum(frequencies)
        total.diagonal(dim1=2, dim2=3).add_(floor)
        return total

    def shifted(self, change: Tensor) -> "SmoothNoise":
        return self

    def candidates(self, rows: Tensor) -> "SmoothNoise":
        return self

    def to(self, device: torch.device) -> "SmoothNoise":
        return SmoothNoise(self.knots.to(device), self.covariances.to(device))

    def to_arrays(self) -> dict[str, np.ndarray]:
        parts = {"knots": self.knots, "background": self.covariances}
        return {name: part.numpy(force=True) for name, part in parts.items()}

    def hats(self, frequencies: Tensor) -> Tensor:
        """Interpolation weights, (frequencies, knots)."""
        knots = self.knots
        left = torch.searchsorted(knots, frequencies).clamp(1, len(knots) - 1) - 1
        along = ((frequencies - knots[left]) / knots.diff()[left]).clamp(0, 1)
        indices = torch.arange(len(knots), device=knots.device)
        return (1 - ((left + along)[:, None] - indices).abs()).clamp(min=0)

    def spectrum(self, frequencies: Tensor) -> Tensor:
        return _combine(self._shares(self.hats(frequencies)), self.covariances)

    def improved(self, bands: Bands, inverse: Tensor, excess: Tensor, rate: float) -> "SmoothNoise":
        """A multiplicative step, which keeps each covariance positive."""
        shares = (self._shares(self.hats(bands.centres)) * bands.weights[:, None]).T
        expected, seen = (_combine(shares, part) for part in (inverse, excess))
        return replace(
            self, covariances=multiplicative_step(self.covariances, expected, seen, rate)
        )

    def _shares(self, hats: Tensor) -> Tensor:
        levels = self.covariances.diagonal(dim1=1, dim2=2).real.sum(1)
        return hats * (hats @ levels.log()).exp()[:, None] / levels


def multiplicative_step(covariances: Tensor, expected: Tensor, seen: Tensor, rate: float) -> Tensor:
    """Scale each covariance by the ratio of the two terms of the likelihood's gradient."""
    root = torch.linalg.cholesky_ex(covariances).L
    # A tenth of an observation holds the directions that the data cannot see.
    inertia = 0.1 * torch.eye(root.shape[-1], device=root.device)
    expected, seen = (
        (root.mH @ part @ root).nan_to_num(0, 0, 0) + inertia for part in (expected, seen)
    )
    values, axes = torch.linalg.eigh(expected)
    whitener = (axes * values.clamp(min=0.1)[..., None, :].rsqrt()) @ axes.mH
    ratios, axes = torch.linalg.eigh(whitener @ seen @ whitener)
    half = (
        root @ axes * ratios.clamp(1 / LARGEST_CHANGE, LARGEST_CHANGE)[..., None, :] ** (rate / 2)
    )
    return _positive(half @ half.mH)


def noise_from_arrays(arrays: dict[str, np.ndarray]) -> Noise:
    if "knots" in arrays:
        return SmoothNoise(torch.tensor(arrays["knots"]), torch.tensor(arrays["background"]))
    return WhiteNoise(torch.tensor(arrays["noise"]))


def smoothed_noise(periodogram: Periodogram, bands: Bands) -> SmoothNoise:
    """The record's own spectrum, smoothed so that a narrow peak counts for little."""
    closest = 24 + 4 * periodogram.channels
    positions = [0.0]
    while positions[-1] < periodogram.count - 1:
        gap = min(SPACING * (positions[-1] + periodogram.first), periodogram.count / FEWEST_KNOTS)
        positions.append(positions[-1] + max(gap, closest))
    low, high = periodogram.limits
    knots = low + bands.weights.new_tensor(positions) * (high - low) / positions[-1]
    shares = SmoothNoise(knots, bands.spectra).hats(bands.centres).T * bands.weights
    shares = shares / shares.sum(1, keepdim=True).clamp(min=1e-9)
    levels = bands.spectra.diagonal(dim1=1, dim2=2).real.sum(1)
    shapes = _combine(shares / levels, bands.spectra)
    return SmoothNoise(knots, _positive(shapes * (shares @ levels.log()).exp()[:, None, None]))


def _combine(shares: Tensor, matrices: Tensor) -> Tensor:
    """Real weights (out, in) on complex matrices (in, ...), at half a complex product's cost."""
    parts = torch.view_as_real(matrices.resolve_conj())
    return torch.view_as_complex((shares @ parts.flatten(1)).unflatten(1, parts.shape[1:]))


def _positive(covariances: Tensor) -> Tensor:
    diagonal = covariances.diagonal(dim1=-2, dim2=-1).real
    return covariances + (1e-7 * diagonal + 1e-30).diag_embed()
