"""Apply a fitted network to a whole record, and scale what comes out."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from unbraid_core.devices import blocks
from unbraid_core.progress import Progress, stage
from unbraid_core.types.task import Found, Separation, Task

FIT_VARIANCES = "outputs.fit_variances"
FITTING = 0.95  # the share of a job that is fitting


@torch.no_grad()
def in_blocks(
    function: Callable[[Tensor], Tensor], signals: Tensor, cost: int, progress: Progress
) -> Tensor:
    """Apply a function of columns to a long record. It holds `cost` values for each column."""
    outputs = signals
    for block in blocks(signals.shape[1], cost, signals.device):
        progress(block.start / signals.shape[1])
        part = function(signals[:, block])
        if not block.start:
            outputs = part.new_empty(*part.shape[:-1], signals.shape[1])
        outputs[..., block] = part
    return outputs


def part_of(task: Task, start: float, end: float) -> Task:
    """The task, for a stage that covers `start` to `end` of its progress."""
    return replace(task, progress=stage(task.progress, start, end))


def applying(task: Task) -> Progress:
    """The progress of the last part of a job, in which the fit is applied."""
    return stage(task.progress, FITTING if task.fitted is None else 0, 1)


def with_fit_error(found: Separation) -> Separation:
    """Add the fit's own error to the variances. The first release stored none."""
    if found.variances is not None and FIT_VARIANCES in found.parameters:
        found.variances.add_(found.variances.new_tensor(found.parameters[FIT_VARIANCES])[:, None])
    return found


def started(task: Task, found: Separation, auto: str = "random") -> Separation:
    """Note what the fit started from. `auto` is the method's own start."""
    if task.fitted is not None:
        return found
    return replace(found, start=auto if task.spec.start == "auto" else "random")


def standardised(
    means: Tensor, variances: Tensor | None, parameters: Mapping[str, np.ndarray]
) -> Separation:
    """Scale a network's outputs, in place, to unit variance on the record that it was fitted to."""
    parameters = dict(parameters)
    if "outputs.centres" not in parameters:
        parameters["outputs.centres"] = means.mean(1, keepdim=True).numpy(force=True)
        parameters["outputs.scales"] = means.std(1, keepdim=True).clamp(min=1e-12).numpy(force=True)
    scales = means.new_tensor(parameters["outputs.scales"])
    means.sub_(means.new_tensor(parameters["outputs.centres"])).div_(scales)
    variances = None if variances is None else variances.div_(scales**2)
    return Separation([Found()] * len(means), parameters, means, variances)
