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
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from ctypes import c_bool
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import TypeVar

import torch

from unbraid_core.errors import Cancelled
from unbraid_core.pipeline.fit import Fitter
from unbraid_core.progress import Progress
from unbraid_core.types.record import Record
from unbraid_core.types.request import Keep
from unbraid_core.types.result import Result
from unbraid_core.types.spec import Spec

Item = TypeVar("Item")
Answer = TypeVar("Answer")
TICK_SECONDS = 0.1
FITS_PER_PROCESS = 2  # fewer do not repay its start
MOST_AT_ONCE = 1 << 23  # values, in all the records that are being fitted

# In a forked process: whether its work is no longer wanted. An `Event` has a lock, which a killed
# process could leave held.
_stop: c_bool


def fit_each(
    fit: Callable[[Fitter, Item, Progress], Answer],
    fitter: Fitter,
    items: Iterable[Item],
    size_of: Callable[[Item], int],
    report: Callable[[Item, float], None],
) -> Generator[tuple[Item, Answer]]:
    """Each item with its fit, in order. `report` takes the item in hand and its share done.

    The search for modes is nearly all the work, so many cores beat a GPU unless one is named.
    """
    items = iter(items)
    ahead = list(islice(items, 1))
    room = MOST_AT_ONCE // size_of(ahead[0]) if ahead else 0
    most = min(most_processes(), room) if fitter.device in ("auto", "cpu") else 1
    ahead += islice(items, FITS_PER_PROCESS * most)
    count, items = min(most, len(ahead) // FITS_PER_PROCESS), chain(iter(ahead), items)
    del ahead  # an item may keep a long record in memory
    if count > 1:  # a GPU does not survive a fork
        yield from _in_processes(partial(fit, replace(fitter, device="cpu")), items, count, report)
    else:
        for item in items:
            yield item, fit(fitter, item, partial(report, item))


def fit_records(
    fitter: Fitter, records: Sequence[Record], spec: Spec, progress: Progress, keep: Keep
) -> Iterator[Result]:
    def report(item: tuple[int, Record], done: float) -> None:
        progress((item[0] + done) / len(records))

    largest = max(record.signals.size for record in records)
    fit = partial(_fit_record, spec, keep)
    for _, result in fit_each(fit, fitter, enumerate(records), lambda _: largest, report):
        yield result


def _fit_record(
    spec: Spec, keep: Keep, fitter: Fitter, item: tuple[int, Record], progress: Progress
) -> Result:
    return fitter.fit(item[1], spec, progress, keep)


def most_processes() -> int:
    """As many as torch has threads. Forking is safe only on Linux, and a daemon may not."""
    may_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    return torch.get_num_threads() if may_fork else 1


def _in_processes(
    function: Callable[[Item, Progress], Answer],
    items: Iterator[Item],
    count: int,
    report: Callable[[Item, float], None],
) -> Generator[tuple[Item, Answer]]:
    context = multiprocessing.get_context("fork")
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
                report(item, 0)
            report(item, 1)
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
