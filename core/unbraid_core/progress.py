"""How a run reports its progress, and how it is stopped."""

import itertools
from collections.abc import Callable

Progress = Callable[[float], None]
"""Takes the work done, 0 to 1. Raises `Cancelled` to stop the run."""
Tick = Callable[[], None]
"""Reports one more step of work. It too may raise `Cancelled`."""


def unwatched(fraction: float) -> None:
    """The progress of a run that nobody watches."""


def stage(progress: Progress, start: float, end: float) -> Progress:
    """The progress of one stage, which covers `start` to `end` of the whole."""
    return lambda fraction: progress(start + fraction * (end - start))


def creeping(progress: Progress, usual: int) -> Tick:
    """For work of unknown length: half done after `usual` ticks, and never quite all."""
    ticks = itertools.count(1)
    return lambda: progress(1 - usual / (usual + next(ticks)))
