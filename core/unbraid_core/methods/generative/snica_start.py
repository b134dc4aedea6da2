"""A start for snica: linear outputs that their own past predicts, and no other output does.

A nonlinear mixing into many channels holds the sources and functions of them. SOBI sets these
apart, but the square of a slow source can be more predictable than a quick source is.
"""

import torch
from torch import Tensor

from unbraid_core.methods.linear import sobi
from unbraid_core.types.task import Task

ORDER = 8  # of the autoregression that judges predictability
FEATURES = 48  # random functions of the outputs chosen so far
MOST_SAMPLES = 8192
MOST_CANDIDATES = 32


def guesses(task: Task, whitening: Tensor, sources: int, count: int) -> Tensor:
    """(count, sources, channels) unmixings. Each builds on another first output."""
    unmixing = sobi.unmix(task, whitening[: max(sources, min(4 * sources, MOST_CANDIDATES))])[0]
    ends = torch.randint(ORDER, task.signals.shape[1], (MOST_SAMPLES,))
    runs = task.signals[:, ends[:, None] + torch.arange(-ORDER, 1)].cpu().double()
    runs = torch.tensordot(unmixing, runs, 1)
    information = -_unexplained(runs[..., -1:], runs[..., :-1])[:, 0].clamp(min=1e-9).log()
    firsts = information.argsort(descending=True).repeat(count)[:count].tolist()
    outputs = runs[..., -1].T
    chosen = [_extend([first], outputs, information, sources) for first in firsts]
    return unmixing[torch.tensor(chosen)].to(task.signals)


def _extend(chosen: list[int], outputs: Tensor, information: Tensor, sources: int) -> list[int]:
    while len(chosen) < sources:
        weights = torch.randn(len(chosen), FEATURES).double() / len(chosen) ** 0.5
        features = (outputs[:, chosen] @ weights + torch.randn(FEATURES)).tanh()
        novel = information * _unexplained(outputs, features)
        novel[chosen] = -torch.inf
        chosen.append(int(novel.argmax()))
    return chosen


def _unexplained(targets: Tensor, inputs: Tensor) -> Tensor:
    """The mean square that a regression leaves in each column. Samples run down the rows."""
    fitted = inputs @ (torch.linalg.pinv(inputs.mT @ inputs, hermitian=True) @ inputs.mT @ targets)
    return (targets - fitted).square().mean(-2)
