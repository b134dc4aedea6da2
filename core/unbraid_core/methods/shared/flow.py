"""The steps round an invertible network: whiten, fit, pick the sources, store and apply."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from unbraid_core.cleaning.whitening import whitening_of
from unbraid_core.methods.shared.linear import count_sources
from unbraid_core.methods.shared.outputs import FITTING, applying, in_blocks, part_of, standardised
from unbraid_core.neural import arrays_of, load
from unbraid_core.neural.depth_search import (
    DepthSchedule,
    FlowModel,
    M,
    TrainingStage,
    schedule_for,
    search,
)
from unbraid_core.neural.invertible import Invertible
from unbraid_core.neural.samplers import Sampler, segments_of
from unbraid_core.progress import Progress, stage
from unbraid_core.types.result import Notice
from unbraid_core.types.task import Separation, Task

STARTS_DISAGREE = Notice(
    code="starts_disagree",
    message="No two starts ended at the same sources, so these may still be mixed. Check that "
    "the record has what the method assumes, or raise depth, steps or restarts.",
)


@dataclass(frozen=True)
class FlowProblem:
    """A record made ready for an invertible network, which has `width` outputs."""

    task: Task
    signals: Tensor  # whitened
    width: int
    sources: int
    network: type[Invertible]

    def sampler(self, *, labelled: bool, run: int = 1) -> Sampler:
        segments = segments_of(self.signals, self.task.labels) if labelled else None
        return Sampler(self.signals, segments, run)

    def search(
        self,
        build: Callable[[Invertible], M],
        sampler: Sampler,
        schedule: DepthSchedule = (),
    ) -> tuple[M, bool]:
        """The best model that `build` makes of a new network, and whether it was found twice."""
        return search(
            lambda restarts, depth: build(self.network(restarts, self.width, depth)),
            sampler,
            self.task.spec,
            self.sources,
            self.progress(0, 0.75),
            schedule or schedule_for(self.width),
        )

    def train(
        self, model: FlowModel, sampler: Sampler, how: TrainingStage, start: float, end: float
    ) -> None:
        model.to(self.signals.device)
        how.run(model, sampler, self.task.spec, self.progress(start, end))

    def part(self, start: float, end: float) -> "FlowProblem":
        return replace(self, task=part_of(self.task, start * FITTING, end * FITTING))

    def progress(self, start: float, end: float) -> Progress:
        return stage(self.task.progress, start * FITTING, end * FITTING)


FlowFit = tuple[FlowModel, bool]
"""The best model, and whether another start agreed with it."""


def through_network(
    task: Task, fit: Callable[[FlowProblem], FlowFit], kind: type[Invertible] = Invertible
) -> Separation:
    """Whiten, fit a network or load an earlier one, and apply it."""
    if task.fitted is not None:
        return _apply(task, task.fitted, kind)
    whitening = whitening_of(task.signals)
    sources = count_sources(task, len(whitening))
    # By Whitney's theorem, 2k + 1 dimensions hold a k-dimensional surface without self-crossings.
    whitening = whitening[: 2 * sources + 1].to(task.signals)
    signals = kind.inputs(whitening @ task.signals)
    model, agreed = fit(FlowProblem(task, signals, len(whitening), sources, kind))
    kept = _most_structured(model.network, signals, task.labels, sources)
    del signals
    parameters = arrays_of(model.network, "network.")
    parameters |= {"whitening": whitening.numpy(force=True), "kept": kept.numpy(force=True)}
    found = replace(_apply(task, parameters, kind), start=model.start)
    return found if agreed else replace(found, converged=False, warnings=(STARTS_DISAGREE,))


def restore(
    parameters: Mapping[str, np.ndarray], device: torch.device, kind: type[Invertible] = Invertible
) -> tuple[Invertible, Tensor, Tensor]:
    """A fitted network, the whitening before it, and which of its outputs are sources."""
    network = kind(1, *parameters["network.layers"].shape[2:0:-1]).to(device)
    load(network, parameters, "network.")
    whitening, kept = (torch.tensor(parameters[k], device=device) for k in ("whitening", "kept"))
    return network, whitening, kept


def _apply(task: Task, parameters: Mapping[str, np.ndarray], kind: type[Invertible]) -> Separation:
    network, whitening, kept = restore(parameters, task.signals.device, kind)
    signals = kind.inputs(whitening @ task.signals)
    means = in_blocks(lambda x: network.of_columns(x)[kept], signals, network.cost, applying(task))
    return standardised(means, None, parameters)


@torch.no_grad()
def _most_structured(
    network: Invertible, signals: Tensor, labels: Tensor | None, count: int
) -> Tensor:
    """The outputs that their past and their segment predict best. The others carry the noise."""
    if count == network.width:
        return torch.arange(count)
    variances = []
    for times in segments_of(signals, labels).rows():
        if len(times) > 2:
            outputs = network.of_columns(signals[:, times[:1024]])
            variances.append(
                torch.stack([outputs.diff().square().mean(1) / 2, outputs.var(1)]).amin(0)
            )
    some = torch.randint(signals.shape[1], (8192,), device=signals.device)
    left = (torch.stack(variances) / network.of_columns(signals[:, some]).var(1)).clamp(min=1e-6)
    return left.log().mean(0).argsort(stable=True)[:count]
