"""The one training loop: all restarts at once, replayed as a CUDA graph on a GPU."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from unbraid_core.neural.optimisers import Adam, Optimiser
from unbraid_core.progress import Progress

Objective = Callable[[Tensor], Tensor]
"""Takes the share of the steps done, a tensor from 0 to 1, and gives a loss per restart.

It draws its own minibatch with torch's generator, on the device. On a GPU it runs a few times
and its kernels are then replayed, so it must keep its shapes, never read a tensor into Python
or make one from Python data, and change state only in place.
"""

WARM_UP = 50
REPORT_SECONDS = 0.1
# Steps before capture, so that libraries make their handles and plans outside the graph.
EAGER_STEPS = 2
# Replays between waits for the GPU: the queue would otherwise run far ahead of a cancel.
QUEUED_STEPS = 32


@dataclass(frozen=True)
class ParameterGroup:
    """Parameters that share a peak learning rate. An `opposed` group climbs the loss.

    `optimiser` builds another optimiser than Adam from the parameters and the rate.
    """

    parameters: Iterable[Tensor]
    rate: float
    opposed: bool = False
    optimiser: Callable[[list[Tensor], float], Optimiser] | None = None


def train(
    objective: Objective,
    groups: Sequence[ParameterGroup],
    steps: int,
    progress: Progress,
    betas: tuple[float, float] = (0.9, 0.99),
) -> Tensor:
    """Minimise with a short warm-up and a cosine decay. Parameters in no group stay as they are.

    Returns each restart's mean loss over the last tenth of the steps.
    """
    optimisers = _optimisers(groups, betas)
    parameters = [parameter for optimiser in optimisers for parameter in optimiser.parameters]
    schedule = _schedule(steps, betas).to(parameters[0])
    count, total = schedule.new_zeros(1, dtype=torch.long), schedule.new_zeros(0)

    def step() -> None:
        nonlocal total
        done, counted, pace, unbiased_pace = schedule.index_select(0, count)[0].unbind()
        count.add_(1)
        with torch.enable_grad():
            losses = objective(done)
            gradients = iter(torch.autograd.grad(losses.sum(), parameters, materialize_grads=True))
        for optimiser in optimisers:
            own = [next(gradients) for _ in optimiser.parameters]
            optimiser.step(own, unbiased_pace if isinstance(optimiser, Adam) else pace)
        if not len(total):
            total = torch.zeros_like(losses)
        total.addcmul_(losses.detach().nan_to_num(1e30, 1e30, 1e30), counted)

    reported = time.monotonic()
    with _on(schedule.device):
        for taken in _repeat(step, steps, schedule.is_cuda):
            if time.monotonic() - reported > REPORT_SECONDS:
                progress(taken / steps)
                reported = time.monotonic()
    progress(1.0)
    return total


def _optimisers(groups: Sequence[ParameterGroup], betas: tuple[float, float]) -> list[Optimiser]:
    optimisers: list[Optimiser] = []
    rated = []
    for group in groups:
        if group.optimiser is None:
            rate = -group.rate if group.opposed else group.rate
            rated += [(parameter, rate) for parameter in group.parameters]
        else:
            optimisers.append(group.optimiser(list(group.parameters), group.rate))
    return [*optimisers, Adam(rated, betas)] if rated else optimisers


def _schedule(steps: int, betas: tuple[float, float]) -> Tensor:
    """A row per step: share done, weight in the final loss, factor on the rates, and Adam's."""
    count = torch.arange(1, steps + 1, dtype=torch.float64)
    done, last = (count - 1) / steps, max(1, steps // 10)
    pace = (count / min(WARM_UP, last)).clamp(max=1) * (1 + torch.cos(math.pi * done)) / 2
    unbiased = (1 - betas[1] ** count).sqrt() / (1 - betas[0] ** count)
    return torch.stack([done, (count > steps - last).double() / last, pace, pace * unbiased], 1)


def _repeat(step: Callable[[], None], steps: int, captured: bool) -> Iterator[int]:
    """Take the steps, and yield the count whenever it is safe to stop."""
    eager = min(steps, EAGER_STEPS) if captured else steps
    for taken in range(eager):
        step()
        yield taken + 1
    if eager == steps:
        return
    # torch.cuda.graph() would also empty the allocator's cache, at every stage of a fit.
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(capture_error_mode="thread_local")
    try:
        step()
    finally:
        graph.capture_end()
    for taken in range(eager, steps):
        graph.replay()
        if taken % QUEUED_STEPS == 0 or taken == steps - 1:
            torch.cuda.current_stream().synchronize()
            yield taken + 1


_STREAMS: dict[torch.device, torch.cuda.Stream] = {}


@contextmanager
def _on(device: torch.device) -> Iterator[None]:
    """On a GPU, work on a side stream, since the default one cannot be captured."""
    if device.type != "cuda":
        yield
        return
    # One stream for good: cuBLAS keeps a workspace for each that it has seen.
    if device not in _STREAMS:
        _STREAMS[device] = torch.cuda.Stream(device)
    torch.cuda.synchronize(device)
    try:
        with torch.cuda.device(device), torch.cuda.stream(_STREAMS[device]):
            yield
    finally:
        torch.cuda.synchronize(device)
