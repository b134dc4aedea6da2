"""Pham and Cardoso (2001): minimise Σ_u n_u [log det diag(W C_u W') - log det(W C_u W')]."""

from dataclasses import replace

import torch
from torch import Tensor

from unbraid_core.cleaning.whitening import moment
from unbraid_core.methods.shared.linear import separate_linearly
from unbraid_core.neural.samplers import segments_of
from unbraid_core.progress import Progress, stage
from unbraid_core.types.result import Notice
from unbraid_core.types.task import Separation, Task

MOST_ROUNDS = 500
TOLERANCE = 1e-6
DEPENDENCE = 0.04  # the mean squared correlation within segments that earns a warning
DEPENDENT = Notice(
    code="sources_dependent",
    message="The outputs are still correlated within segments, so no linear unmixing fits this "
    "record. Try likelihood, which allows a nonlinear mixing.",
)


def nonstationary(task: Task) -> Separation:
    warnings = []

    def unmix(task: Task, whitening: Tensor) -> tuple[Tensor, bool]:
        halves, sizes = _covariances(task, whitening.to(task.signals) @ task.signals)
        shares, progress = sizes / sizes.sum(), stage(task.progress, 0.5, 1)
        # A tenth of a sample of the whole record keeps a short or silent segment positive.
        covariances = halves.mean(0) + 0.1 * torch.eye(len(whitening)) / sizes[:, None, None]
        matrix, settled = _diagonalise(covariances, shares, progress)
        if _stay_correlated(matrix @ halves @ matrix.T, shares):
            warnings.append(DEPENDENT)
        # Unit variance over the whole record, the segments' means included.
        return matrix / matrix.norm(dim=1, keepdim=True) @ whitening, settled

    found = separate_linearly(task, unmix)
    return replace(found, warnings=tuple(warnings))


def _covariances(task: Task, white: Tensor) -> tuple[Tensor, Tensor]:
    """About each segment's mean, those of its two halves: (2, segments, n, n). And the sizes."""
    segments = segments_of(white, task.labels)
    covariances: list[Tensor] = []
    for times in segments.rows():
        task.progress(0.5 * len(covariances) / len(segments.sizes))
        part = white[:, times]
        part -= part.mean(1, keepdim=True)
        halves = part[:, : (len(times) + 1) // 2], part[:, len(times) // 2 :]
        covariances.append(torch.stack([moment(half, half) for half in halves]))
    return torch.stack(covariances, 1), segments.sizes.cpu().double()


def _stay_correlated(halves: Tensor, shares: Tensor) -> bool:
    """Whether some pair of outputs is correlated within segments.

    The product of the two halves' correlations is zero on average for independent sources,
    whatever their tails, where a squared correlation would count chance too.
    """
    deviations = halves.mean(0).diagonal(0, 1, 2).sqrt()
    correlations = (halves / (deviations[:, :, None] * deviations[:, None])).nan_to_num(0, 0, 0)
    products = (correlations.prod(0) * shares[:, None, None]).triu(1)
    total, scatter = products.sum(0), products.square().sum(0).sqrt()
    return bool(((total > DEPENDENCE) & (total > 3 * scatter)).any())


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
