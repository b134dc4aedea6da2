"""The steps round a post-nonlinear unmixer: make each channel Gaussian, fit, store and apply."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from unbraid_core.cleaning.whitening import whitening_of
from unbraid_core.methods.shared.linear import count_sources
from unbraid_core.methods.shared.outputs import applying, in_blocks, standardised
from unbraid_core.neural import arrays_of, load
from unbraid_core.neural.marginals import UNITS, RankMap, Unmixer, rank_map
from unbraid_core.progress import stage
from unbraid_core.types.task import Separation, Task

MOST_SAMPLES = 1 << 18  # to learn from


def random_start(whitening: Tensor, sources: int) -> Tensor:
    return torch.linalg.qr(torch.randn(sources, sources)).Q @ whitening[:sources].float()


def through_unmixer(task: Task, fit: Callable[[Tensor, Tensor, int], Unmixer]) -> Separation:
    """`fit` takes the Gaussian channels, their whitening and the number of sources."""
    if task.fitted is not None:
        return _apply(task, task.fitted)
    signals = task.signals
    if signals.shape[1] > MOST_SAMPLES:
        signals = signals[:, torch.randint(signals.shape[1], (MOST_SAMPLES,))]
    ranks = rank_map(signals)
    gaussian = in_blocks(ranks, signals, len(signals), stage(task.progress, 0, 0))
    whitening = whitening_of(gaussian)
    independent = min(len(whitening), len(whitening_of(task.signals)))
    parameters = arrays_of(fit(gaussian, whitening, count_sources(task, independent)))
    curves = {"knots": ranks.knots.numpy(force=True), "levels": ranks.levels.numpy(force=True)}
    return _apply(task, parameters | curves)


def _apply(task: Task, parameters: Mapping[str, np.ndarray]) -> Separation:
    ranks = RankMap(*(task.signals.new_tensor(parameters[name]) for name in ("knots", "levels")))
    unmixer = Unmixer(torch.tensor(parameters["matrices"])).to(task.signals.device)
    load(unmixer, parameters)
    cost = UNITS * len(task.signals)
    means = in_blocks(lambda x: unmixer(ranks(x))[0], task.signals, cost, applying(task))
    return standardised(means, None, parameters)
