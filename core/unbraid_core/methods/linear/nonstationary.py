"""Pham and Cardoso (2001): minimise Σ_u n_u [log det diag(W C_u W') - log det(W C_u W')]."""

import torch
from torch import Tensor

from unbraid_core.methods.shared.linear import moment, separate_linearly
from unbraid_core.neural.samplers import segments_of
from unbraid_core.progress import Progress, stage
from unbraid_core.types.task import Separation, Task

MOST_ROUNDS = 500
TOLERANCE = 1e-6


def nonstationary(task: Task) -> Separation:
    return separate_linearly(task, _unmix)


def _unmix(task: Task, whitening: Tensor) -> tuple[Tensor, bool]:
    white = whitening.to(task.signals) @ task.signals
    segments = segments_of(white, task.labels)
    covariances: list[Tensor] = []
    for times in segments.rows():
        task.progress(0.5 * len(covariances) / len(segments.sizes))
        part = white[:, times]
        # A tenth of a sample of the whole record keeps a short or silent segment positive.
        covariances.append(moment(part, part) + 0.1 * torch.eye(len(white)) / len(times))
    shares = segments.sizes.cpu().double() / len(segments.times)
    matrix, settled = _diagonalise(torch.stack(covariances), shares, stage(task.progress, 0.5, 1))
    return matrix / matrix.norm(dim=1, keepdim=True) @ whitening, settled


def _diagonalise(covariances: Tensor, shares: Tensor, progress: Progress) -> tuple[Tensor, bool]:
    """Newton steps with the Hessian of the solution, where each pair of sources stands alone."""

    def criterion(matrix: Tensor) -> Tensor:
        variances = ((matrix @ covariances) * matrix).sum(2)
        return shares @ variances.log().sum(1) - 2 * torch.linalg.slogdet(matrix).logabsdet

    identity = matrix = torch.eye(covariances.shape[1], dtype=torch.float64)
    for done in range(MOST_ROUNDS):
        progress(done / MOST_ROUNDS)
        current = matrix @ covariances @ matrix.T
        variances = current.diagonal(0, 1, 2)
        gradient = torch.einsum("u,uij->ij", shares, current / variances[:, :, None]) - identity
        if gradient.abs().max() < TOLERANCE:
            return matrix, True
        ratios = (shares[:, None] / variances).T @ variances
        step = (ratios.T * gradient - gradient.T) / (ratios * ratios.T - 1).clamp(min=1e-9)
        before = criterion(matrix)
        while not criterion(matrix - step @ matrix) < before and step.abs().max() > 1e-12:
            step = step / 2
        matrix = matrix - step @ matrix
    return matrix, False
