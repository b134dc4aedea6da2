"""SOBI (Belouchrani et al. 1997): the rotation that makes the lagged covariances diagonal."""

import numpy as np
import torch
from torch import Tensor

from unbraid_core.cleaning.whitening import moment
from unbraid_core.methods.shared.linear import separate_linearly
from unbraid_core.progress import Progress, stage
from unbraid_core.types.task import Separation, Task

# The long lags tell apart sources that are sampled much faster than they change.
LAGS = (*range(1, 11), 16, 32, 64, 128)
MOST_SWEEPS = 100
TOLERANCE = 1e-5  # radians


def sobi(task: Task) -> Separation:
    return separate_linearly(task, unmix)


def unmix(task: Task, whitening: Tensor) -> tuple[Tensor, bool]:
    white = whitening.to(task.signals) @ task.signals
    covariances: list[np.ndarray] = []
    for lag in (lag for lag in LAGS if 4 * lag < white.shape[1]):
        task.progress(0.5 * len(covariances) / len(LAGS))
        lagged = moment(white[:, lag:], white[:, :-lag])
        covariances.append((lagged + lagged.T).numpy() / 2)
    rotation, settled = _diagonalise(np.stack(covariances), stage(task.progress, 0.5, 1))
    return torch.from_numpy(rotation) @ whitening, settled


def _diagonalise(matrices: np.ndarray, progress: Progress) -> tuple[np.ndarray, bool]:
    """Jacobi rotations that minimise the squared off-diagonals, on disjoint pairs at once."""
    size = matrices.shape[1]
    rotation, rows = np.eye(size), np.arange(size)
    for sweep in range(MOST_SWEEPS):
        largest = 0.0
        for total in rows:
            progress(sweep / MOST_SWEEPS)
            # Each pair meets once a sweep: in the round that is the sum of its indices.
            partners = (total - rows) % size
            first, second = rows[rows < partners], partners[rows < partners]
            gaps = matrices[:, first, first] - matrices[:, second, second]
            links = 2 * matrices[:, first, second]
            angles = np.arctan2(2 * (gaps * links).sum(0), (gaps**2 - links**2).sum(0)) / 4
            turn = np.eye(size)
            turn[first, first] = turn[second, second] = np.cos(angles)
            turn[first, second], turn[second, first] = np.sin(angles), -np.sin(angles)
            matrices, rotation = turn @ matrices @ turn.T, turn @ rotation
            largest = np.abs(angles).max(initial=largest)
        if largest < TOLERANCE:
            return rotation, True
    return rotation, False
