"""Principal components and whitening."""

import torch
from torch import Tensor

from unbraid_core.devices import blocks

# A direction with less than this share of the strongest one's variance is rounding.
NOTHING = 1e-11
# Below this share, sums in float32 would blur a direction.
FAINT = 1e-4


def moment(left: Tensor, right: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """E[left right'] over the columns, in float64 on the CPU, where small matrices are quick."""
    total = left.new_zeros(len(left), len(right), dtype=torch.float64)
    for block in blocks(left.shape[1], len(left), left.device):
        total += left[:, block].to(dtype) @ right[:, block].to(dtype).T
    return total.cpu() / left.shape[1]


def axes_of(covariance: Tensor) -> tuple[Tensor, Tensor]:
    """A real covariance's principal variances, largest first, and its axes as columns."""
    variances, axes = torch.linalg.eigh(covariance)
    # An eigenvector's sign is chance, and would make a seed's start differ between machines.
    axes = axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()
    return variances.flip(0), axes.flip(1)


def principal_axes(signals: Tensor) -> tuple[Tensor, Tensor]:
    """`axes_of` the second moments of (channels, samples), in float64 on the CPU."""
    variances, axes = axes_of(moment(signals, signals))
    if variances[-1] < FAINT * variances[0] and signals.dtype != torch.float64:
        return axes_of(moment(signals, signals, torch.float64))
    return variances, axes


def whitening_of(signals: Tensor, faintest: float = NOTHING) -> Tensor:
    """A row for each direction, strongest first, that gives it unit variance.

    Directions with less than `faintest` of the strongest one's variance are left out.
    """
    variances, axes = principal_axes(signals)
    real = variances > faintest * variances[0]
    return (axes[:, real] / variances[real].sqrt()).T
