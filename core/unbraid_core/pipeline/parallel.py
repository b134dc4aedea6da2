"""Fit many small records on all cores.

Such a fit is thousands of small steps, so threads would only queue for the interpreter. Forked
processes start in milliseconds, since torch is already loaded.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ProcessPoolExecutor, wait
from ctypes import c_bool
from itertools import islice
from typing import TypeVar

import torch

from unbraid_core.errors import Cancelled
from unbraid_core.progress import Progress, Tick

Item = TypeVar("Item")
Answer = TypeVar("Answer")
TICK_SECONDS = 0.1

# In a forked process: whether its work is no longer wanted. An `Event` has a lock, which a killed
# process could leave held.
_stop: c_bool


def most_processes() -> int:
    """As many as torch has threads. Forking is safe only on Linux, and a daemon may not."""
    may_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    return torch.get_num_threads() if may_fork else 1


def in_processes(
    function: Callable[[Item, Progress], Answer], items: Iterable[Item], count: int, tick: Tick
) -> Generator[tuple[Item, Answer]]:
    """Each item with its answer, in order. Items are read only a little ahead.

    `function` cannot use a GPU, which does not survive a fork.
    """
    context, items = multiprocessing.get_context("fork"), iter(items)
    stop, running = context.RawValue(c_bool), deque[tuple[Item, Future[Answer]]]()
    pool = ProcessPoolExecutor(count, context, _start, (stop,))
    try:
        while True:
            for item in islice(items, 2 * count - len(running)):
                running.append((item, pool.submit(function, item, _check)))
            if not running:
                return
            item, future = running.popleft()
            while not wait([future], TICK_SECONDS).done:
                tick()
            yield item, future.result()
    finally:
        stop.value = True
        pool.shutdown(cancel_futures=True)


def _start(stop: c_bool) -> None:
    global _stop
    _stop = stop
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops us
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _check(fraction: float) -> None:
    if _stop.value:
        raise Cancelled("The run was stopped.")
