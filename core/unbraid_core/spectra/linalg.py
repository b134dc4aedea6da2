"""Batches of small positive matrices, one for each frequency."""

import torch
from torch import Tensor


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
    if failed.any():
        root = root.masked_fill(failed[..., None, None] > 0, torch.nan)
    identity = torch.eye(root.shape[-1], dtype=root.dtype, device=root.device)
    return torch.linalg.solve_triangular(root, identity, upper=False)
