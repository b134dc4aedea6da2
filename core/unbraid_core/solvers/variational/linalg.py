"""Linear algebra that never waits for the device, so that a CUDA graph can hold it.

Small matrices lie along the first two axes, and the samples along the last.
"""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

Operator = Callable[[Tensor], Tensor]
TINY = 1e-30


def diagonal_of(matrices: Tensor) -> Tensor:
    """(n, n, ...) -> (n, ...), as a view."""
    return matrices.diagonal().movedim(-1, 0)


def as_diagonal(vectors: Tensor) -> Tensor:
    """(n, ...) -> (n, n, ...)."""
    return torch.diag_embed(vectors.movedim(0, -1), dim1=0, dim2=1)


def times(matrices: Tensor, vectors: Tensor) -> Tensor:
    """(m, n, ...) and (n, ...) -> (m, ...)."""
    return (matrices * vectors).sum(1)


def invert(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """Inverses and log determinants of positive definite (n, n, ...), by the sweep operator."""
    pivots = []
    for index in range(len(matrices)):
        # Rounding can take a pivot below zero where the noise is very small.
        pivot = matrices[index, index].clamp(min=1e-6)
        row = matrices[index] / pivot
        matrices = torch.addcmul(matrices, matrices[:, index, None], row, value=-1)
        matrices[index], matrices[:, index], matrices[index, index] = row, row, -1 / pivot
        pivots.append(pivot)
    return -matrices, torch.stack(pivots).log().sum(0)


def inner(left: Tensor, right: Tensor) -> Tensor:
    return torch.dot(left.flatten(), right.flatten())


def conjugate_gradients(
    matrix: Operator, precondition: Operator, target: Tensor, hint: Tensor | None = None
) -> Iterator[tuple[Tensor, Tensor]]:
    """Ever better solutions, each with the preconditioned square of the residual before it.

    `hint` is a direction to try first.
    """
    solution, residual = torch.zeros_like(target), target
    if hint is not None:
        image = matrix(hint)
        length = inner(hint, target) / inner(hint, image).clamp(min=TINY)
        solution, residual = length * hint, target - length * image
    direction = precondition(residual)
    energy = inner(residual, direction)
    while True:
        image = matrix(direction)
        length = energy / inner(direction, image).clamp(min=TINY)
        solution = torch.addcmul(solution, length, direction)
        yield solution, energy
        residual = torch.addcmul(residual, length, image, value=-1)
        smoothed = precondition(residual)
        energy, previous = inner(residual, smoothed), energy
        direction = torch.addcmul(smoothed, energy / previous.clamp(min=TINY), direction)
