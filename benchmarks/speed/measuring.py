"""Time and peak memory of one action."""

import contextlib
import ctypes
import threading
import time
from collections.abc import Callable

import psutil

# An action that takes longer than this many seconds is not repeated.
LONG = 3.0


def seconds(action: Callable[[], object], runs: int = 3) -> float:
    """The best of a few runs."""
    times: list[float] = []
    while len(times) < runs and min(times, default=0) < LONG:
        began = time.perf_counter()
        action()
        times.append(time.perf_counter() - began)
    return min(times)


def seconds_and_megabytes(action: Callable[[], object]) -> tuple[float, float]:
    """The memory is the most that this process and its children hold, above where they began."""

    def held() -> int:
        total = 0
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                # Forked processes share pages, which this counts once.
                total += process.memory_full_info().pss
        return total

    # Or glibc would serve the action from what earlier ones have freed, unseen.
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    before = peak = held()
    done = threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.02):
            peak = max(peak, held())

    (watcher := threading.Thread(target=watch)).start()
    try:
        watched = seconds(action, runs=1)
    finally:
        done.set()
        watcher.join()
    # Watching slows an action that is mostly Python.
    return watched if watched > 4 * LONG else seconds(action), (peak - before) / 1e6


def print_header(title: str, *columns: str) -> None:
    print(f"\n## {title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def print_row(*cells: object) -> None:
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)
