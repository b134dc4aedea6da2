"""FastICA (Hyvärinen 1999): W <- E[tanh(z) z'] W - diag(E[1 - tanh² z]) W, then orthogonalise."""

import torch
from torch import Tensor

from unbraid_core.devices import blocks
from unbraid_core.methods.shared.linear import separate_linearly
from unbraid_core.progress import Progress, stage
from unbraid_core.types.task import Separation, Task

MOST_ROUNDS = 200
# One minus the cosine by which a row may still turn in the last round.
TOLERANCE, ROUGH_TOLERANCE = 1e-4, 1e-2
# Most rounds go in finding the way, for which this many samples per source do as well as all.
ROUGH_SAMPLES = 300


def fastica(task: Task) -> Separation:
    return separate_linearly(task, lambda t, whitening: unmix(t.signals, whitening, t.progress))


def unmix(signals: Tensor, whitening: Tensor, progress: Progress) -> tuple[Tensor, bool]:
    count = len(whitening)
    rotation = torch.linalg.qr(torch.randn(count, count, dtype=torch.float64)).Q
    few = ROUGH_SAMPLES * max(count, 16)
    if signals.shape[1] >= 3 * few:
        some = signals[:, torch.randint(signals.shape[1], (few,)).sort().values]
        rotation, _ = _iterate(some, whitening, rotation, ROUGH_TOLERANCE, stage(progress, 0, 0.2))
    rotation, settled = _iterate(signals, whitening, rotation, TOLERANCE, stage(progress, 0.2, 1))
    return rotation @ whitening, settled


def _iterate(
    signals: Tensor, whitening: Tensor, rotation: Tensor, tolerance: float, progress: Progress
) -> tuple[Tensor, bool]:
    for done in range(MOST_ROUNDS):
        unmixing = (2 * rotation @ whitening).to(signals)
        step = signals.new_zeros(len(rotation), len(rotation), dtype=torch.float64)
        for block in blocks(signals.shape[1], 2 * len(signals), signals.device):
            progress(done / MOST_ROUNDS)
            doubled = unmixing @ signals[:, block]
            # This is tanh(z) / 2, and quicker.
            squashed = doubled.sigmoid().sub_(0.5)
            step += squashed @ doubled.T
            step.diagonal().sub_(doubled.shape[1] - 4 * squashed.norm(dim=1).square())
        left, _, right = torch.linalg.svd(step.cpu())
        turn = left @ right
        rotation = turn @ rotation
        if 1 - turn.diagonal().abs().min() < tolerance:
            return rotation, True
    return rotation, False
