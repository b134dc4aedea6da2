"""Whitening, and what the linear methods share."""

from collections.abc import Callable

import torch
from torch import Tensor

from unbraid_core.devices import blocks
from unbraid_core.errors import InvalidRecord
from unbraid_core.types.task import Found, Separation, Task

# A direction with less than this share of the strongest one's variance is rounding.
NOTHING = 1e-11
# Below this share, sums in float32 would blur a direction.
FAINT = 1e-4

Unmix = Callable[[Task, Tensor], tuple[Tensor, bool]]
"""From a whitening, (sources, channels), to an unmixing like it and whether that settled."""


def moment(left: Tensor, right: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """E[left right'] over the columns, in float64 on the CPU, where small matrices are quick."""
    total = left.new_zeros(len(left), len(right), dtype=torch.float64)
    for block in blocks(left.shape[1], len(left), left.device):
        total += left[:, block].to(dtype) @ right[:, block].to(dtype).T
    return total.cpu() / left.shape[1]


def whitening_of(signals: Tensor) -> Tensor:
    """A row for each independent direction, strongest first, that gives it unit variance."""
    variances, axes = torch.linalg.eigh(moment(signals, signals))
    if variances[0] < FAINT * variances[-1]:
        variances, axes = torch.linalg.eigh(moment(signals, signals, torch.float64))
    real = variances > NOTHING * variances[-1]
    # An eigenvector's sign is chance, and would make a seed's start differ between machines.
    axes = axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()
    return (axes[:, real] / variances[real].sqrt()).T.flip(0)


def count_sources(task: Task, independent: int) -> int:
    """How many sources to find in a record with this many independent channels."""
    if task.spec.sources == "auto":
        return max(1, min(independent, task.most_sources))
    if task.spec.sources > independent:
        raise InvalidRecord(
            f"{task.spec.method} needs an independent channel for each of {task.spec.sources} "
            f"sources, and the record has {independent}: the rest are sums of those. "
            "Ask for fewer, or use half-avae, which can find more."
        )
    return task.spec.sources


def separate_linearly(task: Task, unmix: Unmix) -> Separation:
    """Fit with `unmix` within the strongest principal components, or apply an earlier fit."""
    converged = True
    if task.fitted is None:
        whitening = whitening_of(task.signals)
        unmixing, converged = unmix(task, whitening[: count_sources(task, len(whitening))])
        parameters = {"unmixing": unmixing.numpy()}
    else:
        parameters = {"unmixing": task.fitted["unmixing"]}
        unmixing = torch.tensor(parameters["unmixing"])
    return Separation(
        [Found()] * len(unmixing),
        parameters,
        means=unmixing.to(task.signals) @ task.signals if task.with_arrays else None,
        mixing=torch.linalg.pinv(unmixing),
        converged=converged,
    )
