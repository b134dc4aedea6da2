"""The worker's side of the store. Only the holder of a job's live token can end it."""

import contextlib
import logging
import secrets
import socket
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unbraid_core.errors import Cancelled
from unbraid_core.types.record import Record
from unbraid_core.types.result import FittedModel, Result
from unbraid_store import bundles, packing
from unbraid_store.archive import Archive
from unbraid_store.baselines import Baselines
from unbraid_store.bundles import Fields
from unbraid_store.connection import FOR_EVER, Script, channel, connect, key
from unbraid_store.entries import Compared
from unbraid_store.errors import ArchiveUnavailable
from unbraid_store.job import Job
from unbraid_store.settings import Settings

log = logging.getLogger("unbraid.worker")

# A cancel must be noticed within the heartbeat's grace.
LONGEST_PAUSE = 3
# The same in every container of one machine, as a host name is not.
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


@dataclass(frozen=True)
class Lease:
    job: Job
    token: str
    workers_here: int  # on this machine, the holder included

    @property
    def proof(self) -> dict[str, str]:
        return {"id": self.job.id, "token": self.token}


class Leases:
    """By default each call waits for as long as Redis is away."""

    def __init__(self, settings: Settings, worker: str, retries: int = FOR_EVER) -> None:
        self.seconds = settings.lease_seconds
        self._settings, self._worker = settings, worker
        self._redis = connect(settings.url, retries)
        machine = BOOT_ID.read_text().strip() if BOOT_ID.exists() else socket.gethostname()
        self._machine = channel(self._redis, "workers", machine)
        self._own = channel(self._redis, "worker", worker)
        self._attend = Script(self._redis, "attend")
        self._place = Script(self._redis, "room", "place")
        self._claim = Script(self._redis, "claim")
        self._renew = Script(self._redis, "renew")
        self._succeed = Script(self._redis, "history", "succeed")
        self._fail = Script(self._redis, "fail")
        self._hand_back = Script(self._redis, "hand_back")

    def subscribe(self) -> Any:
        """A worker counts as ready while this lasts and it reports. It also hears of cancels."""
        messages = self._redis.pubsub()
        messages.subscribe(channel(self._redis, "workers"), self._machine, self._own)
        messages.get_message(timeout=self.seconds)  # Redis's first confirmation
        return messages

    def report(self) -> bool:
        """Say that this worker is alive. False if its subscription is not on this server."""
        return bool(self._attend(channel=self._own, seconds=self._settings.frozen_seconds))

    def claim(self) -> Lease | None:
        token = f"{self._worker}-{secrets.token_hex(8)}"
        reply = self._claim(token=token, lease_seconds=self.seconds, machine=self._machine)
        return reply and Lease(Job.from_reply(reply[0]), token, max(1, reply[1]))

    def input(self, lease: Lease) -> tuple[list[Record], FittedModel | None]:
        if (bundle := bundles.fetch(self._redis, key("job", lease.job.id, "input"))) is None:
            raise Cancelled("The job's record is no longer in the store. Submit it again.")
        return packing.unpack_input(bundle)

    def baselines(self, owner: str) -> Baselines:
        return Baselines(self._redis, owner)

    def renew(self, lease: Lease, progress: float) -> bool:
        """False when the job was cancelled, deleted or taken back, or is past its deadline."""
        return bool(
            self._renew(**lease.proof, progress=f"{progress:.3f}", lease_seconds=self.seconds)
        )

    def succeed(self, lease: Lease, result: Result, compared: Compared | None = None) -> bool:
        """Write the result aside, then publish all of it in one step. False if too late."""
        parts = {name: part.fields() for name, part in packing.pack_result(result).items()}
        if (place := self._find_place(lease, parts)) == b"stopped":
            return False
        staged = parts if place == b"redis" else {}
        pipeline = self._redis.pipeline()
        named = {key("staged", lease.token, name): fields for name, fields in staged.items()}
        for _ in bundles.stage(pipeline, named):
            pipeline.execute()
        self._succeed(
            [result.summary.model_dump_json(), *(compared.rest if compared else ())],
            pipeline,
            **lease.proof,
            staged={name: len(fields) for name, fields in staged.items()},
            has_arrays="arrays" in parts,
            entry=compared and compared.terms,
        )
        return bool(pipeline.execute()[-1])

    def _find_place(self, lease: Lease, parts: dict[str, Fields]) -> bytes:
        """Get room in Redis, or else write the parts to the archive. Waits until one works."""
        size, try_archive, pause = sum(map(bundles.size, parts.values())), True, 0.5
        while True:
            place = self._place(
                **lease.proof,
                bytes=size,
                archive=try_archive,
                disk_free=self._settings.disk_free(),
                staging_seconds=bundles.STAGING_SECONDS if size > bundles.INLINE_BYTES else None,
            )
            if place == b"wait":
                log.warning("the result waits for room in the store", extra={"job": lease.job.id})
                time.sleep(pause)
                try_archive, pause = True, min(2 * pause, LONGEST_PAUSE)
            elif place != b"archive" or (try_archive := self._archive(lease, parts)):
                return place

    def _archive(self, lease: Lease, parts: dict[str, Fields]) -> bool:
        with contextlib.suppress(ArchiveUnavailable):
            if archive := Archive.of(self._redis):
                archive.write(f"{lease.job.id}.{lease.token}", parts)
                return True
        return False

    def fail(self, lease: Lease, code: str, detail: str, retryable: bool = False) -> bool:
        return bool(self._fail(**lease.proof, code=code, detail=detail, retryable=retryable))

    def retry(self, lease: Lease, code: str, cause: str) -> bool:
        """Count this attempt and queue the job again. The third time, it fails with `code`."""
        return bool(self._fail(**lease.proof, code=code, detail=cause, again=True))

    def hand_back(self) -> list[str]:
        """Queue this worker's jobs again, without counting the attempt."""
        return [job_id.decode() for job_id in self._hand_back(worker=self._worker)]
