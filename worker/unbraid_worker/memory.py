"""The cap on a job's memory.

Resident memory is watched, since a limit on address space would also count what CUDA and the
allocators only reserve, and macOS ignores it.
"""

import contextlib
import logging
import os
import threading
from collections.abc import Iterator

import psutil

from unbraid_store.leases import Lease, Leases
from unbraid_store.settings import Settings

log = logging.getLogger("unbraid.worker")

LOOK_SECONDS = 0.05


@contextlib.contextmanager
def capped(settings: Settings, lease: Lease) -> Iterator[None]:
    """If the process grows by more than the cap, fail the job and end the process."""
    process, done = psutil.Process(), threading.Event()
    options, most = lease.job.options, process.memory_info().rss + settings.worker_memory

    def watch() -> None:
        while not done.wait(LOOK_SECONDS):
            forked = _in_children(process) if options.every or options.setups else 0
            if process.memory_info().rss + forked > most:
                _give_up(settings, lease)

    threading.Thread(target=watch, daemon=True, name="memory").start()
    try:
        yield
    finally:
        done.set()


def _in_children(process: psutil.Process) -> int:
    """What the processes that fit windows or set-ups hold, beyond what they inherited."""

    def own(member: psutil.Process) -> int:
        sizes = member.memory_info()
        return sizes.rss - sizes.shared

    total = 0
    for child in process.children():
        with contextlib.suppress(psutil.NoSuchProcess):
            total += max(0, own(child) - own(process))
    return total


def _give_up(settings: Settings, lease: Lease) -> None:
    detail = (
        f"The job needed more than {settings.worker_memory.human_readable(True)} of memory, which "
        "is the most that UNBRAID_WORKER_MEMORY allows. Send a shorter record or fewer channels, "
        'ask for fewer sources, or set keep to "summary".'
    )
    try:
        log.warning("job passed the cap on memory", extra={"job": lease.job.id})
        # The fit goes on growing meanwhile, so do not wait for a Redis that is away.
        Leases(settings, "", retries=0).fail(lease, "out_of_memory", detail)
    finally:
        os._exit(1)
