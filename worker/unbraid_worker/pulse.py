"""A worker's two processes watch each other, and kill the other when it is frozen.

Each touches a file that holds its pid, every second. Redis plays no part, so that its outages
kill nobody.
"""

import contextlib
import logging
import os
import threading
import time
from pathlib import Path

import psutil

log = logging.getLogger("unbraid.worker")


def watch(own: Path, other: Path, patience: float) -> None:
    """The other process is watched from its first pulse, so that it may take long to start."""

    def run() -> None:
        # Counted in this process's own beats, so a machine that was asleep does no harm.
        last, silent = None, 0
        while True:
            time.sleep(1)
            with contextlib.suppress(OSError, ValueError, psutil.Error):
                own.touch()
                pulse = other.stat().st_mtime_ns
                last, silent = pulse, silent + 1 if pulse == last else 0
                if silent > patience:
                    _kill(other)

    own.write_text(str(os.getpid()))
    threading.Thread(target=run, daemon=True, name="pulse").start()


def _kill(pulse: Path) -> None:
    me, frozen = psutil.Process(), psutil.Process(int(pulse.read_text()))
    pulse.unlink()
    if frozen in (me.parent(), *me.children()):  # a pid may have passed to a stranger
        log.warning("a frozen process is killed", extra={"frozen_pid": frozen.pid})
        frozen.kill()
