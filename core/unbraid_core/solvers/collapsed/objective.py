"""The collapsed bound, its gradient and its Fisher matrix.

With the best posterior put in, the ELBO is the marginal likelihood, which over bands is
Σ w (ln det S + tr S⁻¹P). Each derivative of S has rank two at most, so Fisher's entries are
products of small matrices. The parameter vector is the mixing columns (real parts, then
imaginary), the kernels' parameters, and the log variances of white noise.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from unbraid_core.solvers.collapsed.bands import Bands
from unbraid_core.solvers.collapsed.model import Model


@dataclass(frozen=True)
class Evaluation:
    """A model on some bands. `inverse` is S⁻¹, (batch, bands, channels, channels)."""

    model: Model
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
    def excess(self) -> Tensor:
        """S⁻¹ P S⁻¹, which is S⁻¹ where the model is right."""
        return self.inverse @ self.spectra @ self.inverse

    def along(self, columns: Tensor) -> tuple[Tensor, Tensor]:
        """aᴴS⁻¹a and aᴴS⁻¹PS⁻¹a, (batch, columns, bands): all that a rank-one change needs."""
        outer = (columns.mT.conj()[..., None] * columns.mT[..., None, :]).flatten(2)
        expected, seen = (outer @ part.flatten(2).mT for part in (self.inverse, self.excess))
        return expected.real, seen.real


def evaluate(model: Model, bands: Bands, with_slopes: bool = False) -> Evaluation:
    densities = model.densities(bands, with_slopes)
    inverse, log_determinants = invert(
        model.spectrum(densities[:, :, 0], bands.centres, bands.floor)
    )
    return Evaluation(model, bands, densities, inverse, log_determinants)


def invert(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """The inverses and log determinants of positive matrices; NaN where one is not."""
    if matrices.shape[-1] == 2:  # the commonest case, where LAPACK's overhead is all the cost
        a, b, c, d = matrices.flatten(-2).unbind(-1)
        determinant = (a * d - b * c).real
        adjugate = torch.stack([d, -b, -c, a], -1) / determinant[..., None]
        return adjugate.unflatten(-1, (2, 2)), determinant.log()
    whitener = whiten(matrices)
    return whitener.mH @ whitener, -2 * whitener.diagonal(dim1=-2, dim2=-1).real.log().sum(-1)


def whiten(matrices: Tensor) -> Tensor:
    """The inverse of each Cholesky factor."""
    root, failed = torch.linalg.cholesky_ex(matrices)
    root[..., 0, 0].masked_fill_(failed > 0, torch.nan)
    identity = torch.eye(root.shape[-1], dtype=root.dtype, device=root.device)
    return torch.linalg.solve_triangular(root, identity, upper=False)


def prior_size(model: Model) -> int:
    """How many of each kernel's four parameters are in the parameter vector."""
    if model.background is not None:
        return 4
    return 3 if model.oscillates.any() else 1


def derivatives(at: Evaluation) -> tuple[Tensor, Tensor]:
    """The gradient (batch, parameters) and the Fisher matrix, from an evaluation with slopes."""
    model, weights, inverse = at.model, at.bands.weights, at.inverse
    count, channels, size = model.count, model.channels, prior_size(model)
    power = at.densities[:, :, 0].mT  # (batch, bands, components)
    slopes = at.densities[:, :, 1 : 1 + size].flatten(1, 2).mT
    owners = torch.arange(count, device=power.device).repeat_interleave(size)
    columns = model.mixing
    if model.background is None:
        # A channel's noise is a white source with a fixed column.
        axes = torch.eye(channels, device=power.device).expand(model.batch, -1, -1)
        columns = torch.cat([columns, axes], 2)
        slopes = torch.cat([slopes, model.noise.exp()[:, None].expand(-1, len(weights), -1)], 2)
        owners = torch.cat([owners, count + torch.arange(channels, device=power.device)])

    def applied(matrices: Tensor) -> Tensor:
        return (matrices.flatten(1, 2) @ columns).unflatten(1, (-1, channels))

    seen, pull = applied(inverse), applied(inverse - at.excess)
    weighted = weights[:, None] * slopes
    by_column = 2 * (pull[..., :count] * (weights[:, None] * power)[:, :, None]).sum(1).mT
    by_prior = (weighted * (columns.conj()[:, None] * pull).sum(2).real[..., owners]).sum(1)
    gradient = torch.cat([_split(by_column.flatten(1), 1), by_prior], 1)

    gram = (seen.mT.flatten(1, 2) @ columns.conj()).unflatten(1, (len(weights), -1)).mT
    scaled = weights.sqrt()[:, None] * power
    among_columns = _among_columns(inverse, seen[..., :count], gram[..., :count, :count], scaled)
    reach = (gram[:, :, :count] * (weights[:, None] * power)[..., None]).permute(0, 3, 2, 1)
    across = (reach[:, owners] * slopes.mT[:, :, None]) @ seen.permute(0, 3, 1, 2)[:, owners].conj()
    across = _split(2 * across.flatten(2).conj(), 2)
    overlap = (gram * gram.conj()).real.permute(0, 2, 3, 1)[:, :, owners] * slopes.mT[:, None]
    among_priors = (overlap[:, owners] @ weighted.mT[..., None])[..., 0]
    top, bottom = torch.cat([among_columns, across.mT], 2), torch.cat([across, among_priors], 2)
    return gradient, torch.cat([top, bottom], 1)


def _among_columns(inverse: Tensor, seen: Tensor, gram: Tensor, power: Tensor) -> Tensor:
    """Fisher's block for the mixing: component i, channel a against component j, channel b."""
    batch, _, channels, count = seen.shape
    pairs = (gram * (power[..., None] * power[..., None, :])).flatten(2)
    direct = pairs.mT @ inverse.flatten(2)
    direct = direct.view(batch, count, count, channels, channels).permute(0, 1, 4, 2, 3)
    rows = (seen * power[:, :, None]).flatten(2)
    crossed = (rows.mT @ rows).view(batch, channels, count, channels, count).permute(0, 2, 3, 4, 1)
    shape = batch, count * channels, count * channels
    both = (2 * (direct + crossed.conj())).reshape(shape)
    if not both.is_complex():
        return both
    either = (2 * (direct - crossed.conj())).reshape(shape)
    return torch.cat(
        [torch.cat([both.real, either.imag], 2), torch.cat([-both.imag, either.real], 2)], 1
    )


def _split(values: Tensor, axis: int) -> Tensor:
    return torch.cat([values.real, values.imag], axis) if values.is_complex() else values
