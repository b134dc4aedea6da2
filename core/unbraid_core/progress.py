"""How a run reports its progress, and how it is stopped."""

from collections.abc import Callable

Progress = Callable[[float], None]
"""Takes the work done, 0 to 1. Raises `Cancelled` to stop the run."""


def unwatched(fraction: float) -> None:
    """The progress of a run that nobody watches."""


def stage(progress: Progress, start: float, end: float) -> Progress:
    """The progress of one stage, which covers `start` to `end` of the whole."""
    return lambda fraction: progress(start + fraction * (end - start))
