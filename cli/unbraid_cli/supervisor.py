"""Keep child processes running, and stop them in order."""

import contextlib
import ctypes
import logging
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO

log = logging.getLogger("unbraid.serve")

STOP_SECONDS = 15
# A child that keeps dying within this time is started ever more slowly, up to the same.
STEADY_SECONDS = 10
PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def die_with_parent() -> None:
    """Linux's own tie, which also holds a program that cannot watch its parent, as Redis."""
    if _prctl is not None:
        _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


@dataclass
class Child:
    name: str
    command: Sequence[str]
    environment: Mapping[str, str]
    descriptors: Sequence[int] = ()
    relay: bool = False  # its output is plain text, to be logged line by line
    process: subprocess.Popen[bytes] = field(init=False)
    _started: float = 0
    _pause: float = 0
    _due: float | None = None

    def start(self) -> None:
        self._started, self._due = time.monotonic(), None
        self.process = subprocess.Popen(
            self.command,
            env=self.environment,
            pass_fds=self.descriptors,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE if self.relay else None,
            stderr=subprocess.STDOUT if self.relay else None,
            # Ctrl-C must reach the supervisor alone, or Redis would stop before its clients.
            start_new_session=True,
            preexec_fn=die_with_parent,
        )
        log.info("%s started", self.name, extra={"child": self.name, "child_pid": self.process.pid})
        if self.relay:
            threading.Thread(target=self._relay, args=[self.process.stdout], daemon=True).start()

    def _relay(self, output: IO[bytes]) -> None:
        with output:
            for line in output:
                log.info(line.decode(errors="replace").rstrip(), extra={"child": self.name})

    def revive(self) -> None:
        now = time.monotonic()
        if self._due is None and (status := self.process.poll()) is not None:
            log.warning("%s died with status %s", self.name, status, extra={"child": self.name})
            steady = now - self._started > STEADY_SECONDS
            self._pause = 0 if steady else min(STEADY_SECONDS, 2 * self._pause + 0.1)
            self._due = now + self._pause
        if self._due is not None and now >= self._due:
            self.start()


class Supervisor:
    """A context that stops its children when it ends, the last group first."""

    def __init__(self) -> None:
        self.stopping = False
        self._groups: list[Sequence[Child]] = []

    def __enter__(self) -> "Supervisor":
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, lambda *_: setattr(self, "stopping", True))
        return self

    def start(self, *children: Child) -> None:
        self._groups.append(started := [])
        for child in children:
            child.start()
            started.append(child)

    def run(self) -> None:
        while not self.stopping:
            for group in self._groups:
                for child in group:
                    child.revive()
            time.sleep(0.1)

    def __exit__(self, *_: object) -> None:
        for group in reversed(self._groups):
            for child in group:
                child.process.terminate()
            for child in group:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.process.wait(STOP_SECONDS)
                child.process.kill()
                child.process.wait()
