"""The one training loop: Adam on all restarts at once, replayed as a CUDA graph on a GPU."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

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
QUEUED_STEPS = 64


@dataclass(frozen=True)
class Group:
    """Parameters that share a peak learning rate. An `opposed` group climbs the loss."""

    parameters: Iterable[Tensor]
    rate: float
    opposed: bool = False


def train(
    objective: Objective,
    groups: Sequence[Group],
    steps: int,
    progress: Progress,
    betas: tuple[float, float] = (0.9, 0.99),
) -> Tensor:
    """Minimise with a short warm-up and a cosine decay. Parameters in no group stay as they are.

    Returns each restart's mean loss over the last tenth of the steps.
    """
    adam = _Adam(groups, steps, betas)
    total = adam.values.new_zeros(0)

    def step() -> None:
        nonlocal total
        done, counted = adam.advance()
        with torch.enable_grad():
            losses = objective(done)
            adam.descend(losses.sum())
        if not len(total):
            total = torch.zeros_like(losses)
        total.add_(losses.detach().nan_to_num(1e30, 1e30, 1e30) * counted)

    reported = time.monotonic()
    with _on(adam.values.device):
        for taken in _repeat(step, steps, adam.values.is_cuda):
            if time.monotonic() - reported > REPORT_SECONDS:
                progress(taken / steps)
                reported = time.monotonic()
    progress(1.0)
    return total


class _Adam:
    """Adam on one flat vector that the parameters are views of, so that a step is a few kernels."""

    def __init__(self, groups: Sequence[Group], steps: int, betas: tuple[float, float]) -> None:
        rated = [
            (parameter, -group.rate if group.opposed else group.rate)
            for group in groups
            for parameter in group.parameters
        ]
        self.parameters = [parameter for parameter, _ in rated]
        self.values = torch.cat([parameter.detach().flatten() for parameter in self.parameters])
        self.rates = torch.cat([p.new_full((p.numel(),), rate) for p, rate in rated])
        views = self.values.split([parameter.numel() for parameter in self.parameters])
        for parameter, view in zip(self.parameters, views, strict=True):
            parameter.data = view.view_as(parameter)
        self.mean, self.square = torch.zeros_like(self.values), torch.zeros_like(self.values)
        self.betas = betas
        self.schedule = _schedule(steps, betas).to(self.values)
        self.taken = torch.zeros(1, dtype=torch.long, device=self.values.device)

    def advance(self) -> tuple[Tensor, Tensor]:
        """Begin a step: the share done, and this step's weight in the final loss."""
        done, counted, self.pace = self.schedule.index_select(0, self.taken)[0]
        self.taken += 1
        return done, counted

    def descend(self, loss: Tensor) -> None:
        parts = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        # A restart that overflows on one batch skips it.
        gradient = torch.cat([part.flatten() for part in parts]).nan_to_num_(0, 0, 0)
        self.mean.lerp_(gradient, 1 - self.betas[0])
        self.square.lerp_(gradient.square_().clamp_(1e-16, 1e30), 1 - self.betas[1])
        self.values.addcmul_(self.mean * self.square.rsqrt(), self.rates * self.pace, value=-1)


def _schedule(steps: int, betas: tuple[float, float]) -> Tensor:
    """A row per step: the share done, its weight in the final loss, the factor on the rates."""
    count = torch.arange(1, steps + 1, dtype=torch.float64)
    done, last = (count - 1) / steps, max(1, steps // 10)
    pace = (count / min(WARM_UP, last)).clamp(max=1) * (1 + torch.cos(math.pi * done)) / 2
    unbiased = (1 - betas[1] ** count).sqrt() / (1 - betas[0] ** count)
    return torch.stack([done, (count > steps - last).double() / last, pace * unbiased], 1)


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
