"""The thread that keeps a worker counted and its lease alive while a job computes."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from redis import RedisError

from unbraid_core.errors import Cancelled
from unbraid_store.leases import Lease, Leases

log = logging.getLogger("unbraid.worker")

# A fit that has not stopped this long after losing its lease goes with its process.
GRACE_SECONDS = 5
# Each report is a write to the log, so an idle worker makes few.
REPORT_SECONDS = 4


@dataclass
class Attempt:
    lease: Lease
    done: float = 0.0
    lost_at: float | None = None

    def progress(self, fraction: float) -> None:
        if self.lost_at is not None:
            raise Cancelled("The job was stopped.")
        self.done = min(1.0, max(self.done, float(fraction)))


class Heartbeat:
    def __init__(self, leases: Leases, alive_file: Path | None) -> None:
        self._leases, self._alive_file = leases, alive_file
        self._attempt: Attempt | None = None
        threading.Thread(target=self._run, daemon=True, name="heartbeat").start()

    @contextlib.contextmanager
    def keeping(self, lease: Lease) -> Iterator[Attempt]:
        self._attempt = Attempt(lease)
        try:
            yield self._attempt
        finally:
            self._attempt = None

    def _run(self) -> None:
        period = min(1.0, self._leases.seconds / 5)
        while True:
            try:
                with self._leases.subscribe() as messages:
                    # After a failover, the report finds the subscription left on the old server.
                    while self._leases.report():
                        until = time.monotonic() + REPORT_SECONDS
                        while time.monotonic() < until:
                            self._beat()
                            if self._alive_file is not None:
                                self._alive_file.touch()
                            messages.get_message(timeout=period)  # a cancel cuts this short
            except (RedisError, OSError) as error:
                log.warning("the heartbeat failed: %s", error)
            time.sleep(period)

    def _beat(self) -> None:
        if (attempt := self._attempt) is None:
            return
        if attempt.lost_at is None:
            if not self._leases.renew(attempt.lease, attempt.done):
                attempt.lost_at = time.monotonic()
        elif time.monotonic() - attempt.lost_at > GRACE_SECONDS:
            log.warning(
                "job did not stop, so its process ends", extra={"job": attempt.lease.job.id}
            )
            os._exit(1)
