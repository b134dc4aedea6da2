"""The Whittle likelihood's gradient and Fisher information.

Each derivative of S has rank two at most, so Fisher's entries are products of small matrices.
The parameter vector is each component's block in turn (its column's real parts, their imaginary
parts if any, its kernel's parameters), then the log variances of white noise.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from unbraid_core.priors.kernel import MOST_PARAMETERS
from unbraid_core.solvers.whittle.estimate.likelihood import Evaluation
from unbraid_core.solvers.whittle.model import SpectralModel

CLUSTER = 4
BANDS_PER_CLUSTER = 96


def column_size(model: SpectralModel) -> int:
    return model.channels * (2 if model.mixing.is_complex() else 1)


def blocks_of(model: SpectralModel, vector: Tensor) -> Tensor:
    """A view of the components' part of (batch, parameters), as (batch, components, block)."""
    size = column_size(model) + model.kernel_size
    return vector[:, : model.count * size].unflatten(1, (model.count, size))


def unpack(model: SpectralModel, vector: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A parameter vector's parts, shaped as the model's mixing, kernel parameters and noise."""
    mixing, kernel = blocks_of(model, vector).split([column_size(model), model.kernel_size], 2)
    if model.mixing.is_complex():
        mixing = torch.complex(*mixing.chunk(2, 2))
    noise = vector[:, model.count * (column_size(model) + model.kernel_size) :]
    return mixing.mT, pad(kernel, (0, MOST_PARAMETERS - model.kernel_size)), noise


def shifted(model: SpectralModel, vector: Tensor) -> SpectralModel:
    mixing, kernel, noise = unpack(model, vector)
    parts = model.kernel_parameters + kernel, model.mixing + mixing, model.noise.shifted(noise)
    return SpectralModel(model.kernels, *parts)


def pack_mixing(model: SpectralModel, mixing: Tensor) -> Tensor:
    """Changes of the mixing alone, (batch, channels, components), as parameter vectors."""
    vector = pad(_split(mixing.mT, 2), (0, model.kernel_size)).flatten(1)
    return pad(vector, (0, model.noise.log_variances.shape[1]))


def gradient(evaluation: Evaluation) -> Tensor:
    """(batch, parameters), from an evaluation with gradient."""
    model, residual = evaluation.model, evaluation.inverse - evaluation.excess
    densities = evaluation.densities[:, :, : 1 + model.kernel_size] * evaluation.bands.weights
    products = _weighted(densities.flatten(1, 2), residual).unflatten(1, densities.shape[1:3])
    columns = model.mixing.mT[:, :, None]
    products = (products * columns[..., None, :]).sum(
        4
    )  # (batch, components, 1 + kernel, channels)
    by_kernel = (products[:, :, 1:] * columns.conj()).sum(3).real
    found = torch.cat([_split(2 * products[:, :, 0], 2), by_kernel], 2).flatten(1)
    if model.noise.local:
        return found
    by_noise = (
        evaluation.bands.weights
        @ residual.diagonal(dim1=2, dim2=3).real
        * model.noise.log_variances.exp()
    )
    return torch.cat([found, by_noise], 1)


def fisher(evaluation: Evaluation) -> Tensor:
    """(batch, parameters, parameters), from an evaluation with gradient."""
    model, roots = evaluation.model, evaluation.bands.weights.sqrt()
    densities = evaluation.densities[:, :, : 1 + model.kernel_size] * roots
    inverse, columns = evaluation.inverse, model.mixing
    if columns.is_complex():  # fitted above a floor, which keeps the matrix well conditioned
        densities = densities.float()
        inverse, columns = inverse.to(torch.complex64), columns.to(torch.complex64)
    if model.noise.local:
        return _by_clusters(model, inverse[0], columns[0], densities[0]).double()[None]
    among, seen = _among_components(inverse, columns, densities)
    # A channel's noise is a white source with a fixed column.
    levels = model.noise.log_variances.exp().to(densities)
    weighted = (inverse * roots.to(densities)[:, None, None] * levels[:, None, None]).permute(
        0, 3, 1, 2
    )
    seen = seen.permute(0, 2, 3, 1)  # (batch, channels, components, bands)
    by_column = 2 * (seen * densities[:, None, :, 0]) @ weighted
    sizes = _squared(seen) * (levels[..., None, None] * roots.to(densities))
    by_kernel = (densities[:, :, 1:] @ sizes.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
    across = torch.cat([_split(by_column, 3), by_kernel], 3).flatten(2)
    own = _squared(weighted).sum(2) * levels[:, None] / levels[..., None]
    return torch.cat([torch.cat([among, across.mT], 2), torch.cat([across, own], 2)], 1).double()


def _among_components(inverse: Tensor, columns: Tensor, densities: Tensor) -> tuple[Tensor, Tensor]:
    """Fisher's block for the components, and S⁻¹A as (batch, bands, channels, components).

    `densities` carry the square roots of the bands' weights.
    """
    batch, bands, channels, _ = inverse.shape
    count, power, derivatives = columns.shape[2], densities[:, :, 0], densities[:, :, 1:]
    seen = (inverse.flatten(1, 2) @ columns).unflatten(1, (bands, channels))
    rows = seen.permute(0, 3, 2, 1).contiguous()  # (batch, components, channels, bands)
    gram = columns.mH[:, None] @ rows  # [j, i] is aᵢᴴ S⁻¹ aⱼ
    reach = _scaled(gram, power[:, None])

    direct = _scaled(reach, power[:, :, None]).flatten(1, 2) @ inverse.flatten(2)
    direct = direct.view(batch, count, count, channels, channels).permute(0, 2, 4, 1, 3)
    scaled = _scaled(rows, power[:, :, None]).flatten(1, 2)
    crossed = (
        (scaled @ scaled.mT).view(batch, count, channels, count, channels).transpose(2, 4).conj()
    )
    among_columns = 2 * (direct + crossed)
    if among_columns.is_complex():
        either = 2 * (direct - crossed)
        top = torch.cat([among_columns.real, either.imag], 4)
        among_columns = torch.cat([top, torch.cat([-among_columns.imag, either.real], 4)], 2)

    derived = _scaled(rows[:, :, None], derivatives[:, :, :, None]).flatten(2, 3)
    across = 2 * (derived @ reach.mH).unflatten(2, (-1, channels)).transpose(3, 4)
    across = _split(across, 4)  # (batch, j, kernel, i, column)
    overlap = (_squared(gram)[:, :, :, None] * derivatives[:, None]).flatten(2, 3)
    among_kernels = (derivatives @ overlap.mT).unflatten(3, (count, -1))
    top = torch.cat([among_columns, across.permute(0, 3, 4, 1, 2)], 4)
    whole = torch.cat([top, torch.cat([across, among_kernels], 4)], 2)
    return whole.flatten(3).flatten(1, 2), seen


def _by_clusters(
    model: SpectralModel, inverse: Tensor, columns: Tensor, densities: Tensor
) -> Tensor:
    """Beside smooth noise only neighbouring peaks bear on each other, and only nearby."""
    size = column_size(model) + model.kernel_size
    centres, rates = model.poles()
    clusters = _clusters(np.argsort(centres), centres, rates)
    members = np.full((len(clusters), max(map(len, clusters))), model.count)
    for row, cluster in zip(members, clusters, strict=True):
        row[: len(cluster)] = cluster
    chosen = torch.as_tensor(members, device=columns.device)
    outer = (columns.T.conj()[..., None] * columns.T[:, None]).flatten(1)
    bearing = (densities[:, 0] * (outer @ inverse.flatten(1).T).real).square()
    bearing = pad(bearing / bearing.sum(1, keepdim=True).clamp(min=1e-30), (0, 0, 0, 1))
    near = bearing[chosen].sum(1).topk(min(BANDS_PER_CLUSTER, len(inverse)), sorted=False).indices
    densities = pad(densities, (0, 0, 0, 0, 0, 1))[chosen]
    densities = densities.gather(3, near[:, None, None].expand(*densities.shape[:3], -1))
    blocks, _ = _among_components(inverse[near], pad(columns, (0, 1)).T[chosen].mT, densities)
    places = (chosen[..., None] * size + torch.arange(size, device=chosen.device)).flatten(1)
    whole = blocks.new_zeros((model.count + 1) * size, (model.count + 1) * size)
    whole[places[:, :, None], places[:, None]] = blocks
    return whole[:-size, :-size]


def _clusters(order: np.ndarray, centres: np.ndarray, rates: np.ndarray) -> list[np.ndarray]:
    """Cut peaks, in order of frequency, at their widest gaps until few are left together."""
    if len(order) <= CLUSTER:
        return [order]
    gaps = np.diff(centres[order]) / (
        rates[order[1:]] + rates[order[:-1]] + 0.01 * centres[order[1:]]
    )
    cut = int(gaps.argmax()) + 1
    return _clusters(order[:cut], centres, rates) + _clusters(order[cut:], centres, rates)


def _weighted(weights: Tensor, matrices: Tensor) -> Tensor:
    """Real (batch, rows, bands) times (batch, bands, channels, channels)."""
    if not matrices.is_complex():
        return (weights @ matrices.flatten(2)).unflatten(2, matrices.shape[2:])
    parts = torch.view_as_real(matrices)
    return torch.view_as_complex((weights @ parts.flatten(2)).unflatten(2, parts.shape[2:]))


def _scaled(values: Tensor, factors: Tensor) -> Tensor:
    return values * factors.to(values.dtype)


def _squared(values: Tensor) -> Tensor:
    return (values * values.conj()).real


def _split(values: Tensor, axis: int) -> Tensor:
    return torch.cat([values.real, values.imag], axis) if values.is_complex() else values
