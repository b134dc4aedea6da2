"""Very many channels are fitted through their leading principal components."""

import torch
from torch import Tensor

WIDEST = 32  # the fit's cost grows with the cube of this
GLIMPSE = 20_000
FILLING_ROUNDS = 4


def basis_of(signals: Tensor, sources: int) -> Tensor | None:
    """Orthogonal columns (channels, components), or None where all channels can be kept."""
    channels, width = len(signals), max(WIDEST, sources)
    if channels <= width:
        return None
    glimpse = signals[:, :: max(1, signals.shape[1] // GLIMPSE)].nan_to_num().double()
    axes = torch.linalg.eigh(glimpse @ glimpse.T)[1][:, -width:]
    # So that the components have about unit variance, as channels do.
    return (axes * (channels / width) ** 0.5).float()


def narrowed(signals: Tensor, basis: Tensor) -> Tensor:
    """The components. They are missing where most channels are, and else bridge the gaps."""
    inverse = basis.T / basis.square().sum(0)[:, None]
    components = inverse @ signals.nan_to_num()
    missing = signals.isnan()
    if len(holed := missing.any(0).nonzero()[:, 0]):
        for _ in range(FILLING_ROUNDS):
            guess = torch.where(missing[:, holed], basis @ components[:, holed], signals[:, holed])
            components[:, holed] = inverse @ guess
        components[:, missing.sum(0) > len(signals) / 2] = torch.nan
    return components
