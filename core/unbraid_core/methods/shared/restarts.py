"""Train the restarts of a model that has no invertible network, and keep the best."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from unbraid_core.methods.shared.outputs import FITTING
from unbraid_core.neural import ParameterGroup, fit_variances, keep, ranking, train
from unbraid_core.neural.samplers import Sampler
from unbraid_core.progress import stage
from unbraid_core.types.task import Task

VALIDATION_BATCHES = 32
T = TypeVar("T")


def rows_of(signals: Tensor, size: int, run: int = 1) -> Callable[[], Tensor]:
    """Draws (channels, samples) minibatches or, of runs, (channels, samples, run)."""
    sampler = Sampler(signals, run=run)
    return lambda: sampler(size).signals[0].mT.squeeze(2)


class Best(NamedTuple):
    loss: float  # of the whole record
    variances: np.ndarray  # of each standardised source's error, where `sources` was given


def fit_best(
    task: Task,
    model: nn.Module,
    draw: Callable[[], T],
    steps: int,
    rate: float | Sequence[ParameterGroup],
    betas: tuple[float, float] = (0.9, 0.99),
    sources: Callable[[T], Tensor] | None = None,
) -> Best:
    """Train `model(minibatch, share done)`, and keep the best restart.

    `sources` gives every restart's (restarts, sources, samples) for a minibatch.
    """
    groups = [ParameterGroup(model.parameters(), rate)] if isinstance(rate, float) else rate
    progress = stage(task.progress, 0, FITTING)
    train(lambda done: model(draw(), done), groups, task.spec.steps or steps, progress, betas)
    with torch.no_grad():
        done, losses, outputs = task.signals.new_ones(()), [], []
        for _ in range(VALIDATION_BATCHES):
            losses.append(model(batch := draw(), done))
            outputs += [sources(batch)] if sources else []
            progress(1)
    mean = torch.stack(losses).mean(0)
    order, variances = ranking(mean), np.zeros(0)
    if outputs:
        ranked = torch.cat(outputs, 2)[order]
        variances = fit_variances(ranked[0], ranked[1:]).numpy()
    keep(model, order[:1])
    return Best(float(mean[order[0]]) * task.signals.shape[1], variances)
