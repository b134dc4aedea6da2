"""Train the restarts of a model that has no invertible network, and keep the best."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from unbraid_core.methods.shared.outputs import FITTING
from unbraid_core.neural import ParameterGroup, keep, ranking, train
from unbraid_core.neural.samplers import Sampler
from unbraid_core.progress import stage
from unbraid_core.types.task import Task

VALIDATION_BATCHES = 32


def rows_of(signals: Tensor, size: int, run: int = 1) -> Callable[[], Tensor]:
    """Draws (channels, samples) minibatches or, of runs, (channels, samples, run)."""
    sampler = Sampler(signals, run=run)
    return lambda: sampler(size).signals[0].mT.squeeze(2)


def fit_best(
    task: Task,
    model: nn.Module,
    draw: Callable[[], Tensor],
    steps: int,
    rate: float | Sequence[ParameterGroup],
    betas: tuple[float, float] = (0.9, 0.99),
) -> float:
    """Train `model(minibatch, share done)`, keep the best restart, and give its total loss."""
    groups = [ParameterGroup(model.parameters(), rate)] if isinstance(rate, float) else rate
    progress = stage(task.progress, 0, FITTING)
    train(lambda done: model(draw(), done), groups, task.spec.steps or steps, progress, betas)
    with torch.no_grad():
        done, losses = task.signals.new_ones(()), []
        for _ in range(VALIDATION_BATCHES):
            losses.append(model(draw(), done))
            progress(1)
        mean = torch.stack(losses).mean(0)
    best = ranking(mean)[:1]
    keep(model, best)
    return float(mean[best]) * task.signals.shape[1]
