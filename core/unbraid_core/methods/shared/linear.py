"""Count the sources, and run a linear method on the whitened channels."""

from collections.abc import Callable

import torch
from torch import Tensor

from unbraid_core.cleaning.whitening import whitening_of
from unbraid_core.errors import InvalidRecord
from unbraid_core.types.task import Found, Separation, Task

Unmix = Callable[[Task, Tensor], tuple[Tensor, bool]]
"""From a whitening, (sources, channels), to an unmixing like it and whether that settled."""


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
