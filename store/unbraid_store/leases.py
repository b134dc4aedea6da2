"""The worker's side of the store. Only the holder of a job's live token can end it."""

import secrets
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unbraid_core.errors import Cancelled
from unbraid_core.types.record import Record
from unbraid_core.types.result import FittedModel, Result
from unbraid_store import bundles, packing
from unbraid_store.baselines import Baselines
from unbraid_store.connection import FOR_EVER, Script, channel, connect, key
from unbraid_store.entries import Compared
from unbraid_store.job import Job
from unbraid_store.settings import Settings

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
        self._worker = worker
        self._redis = connect(settings.url, retries)
        machine = BOOT_ID.read_text().strip() if BOOT_ID.exists() else socket.gethostname()
        self._machine = channel(self._redis, "workers", machine)
        self._claim = Script(self._redis, "claim")
        self._renew = Script(self._redis, "renew")
        self._succeed = Script(self._redis, "history", "succeed")
        self._fail = Script(self._redis, "fail")
        self._hand_back = Script(self._redis, "hand_back")

    def attend(self) -> Any:
        """Be counted as a warm worker while this subscription lasts. It also hears of cancels."""
        messages = self._redis.pubsub()
        messages.subscribe(channel(self._redis, "workers"), self._machine)
        return messages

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
        staged = {key("staged", lease.token, name): fields for name, fields in parts.items()}
        pipeline = self._redis.pipeline()
        for _ in bundles.stage(pipeline, staged):
            pipeline.execute()
        sizes = {name: len(fields) for name, fields in parts.items()}
        rest = [result.summary.model_dump_json(), *(compared.rest if compared else ())]
        entry = compared and compared.terms
        self._succeed(rest, pipeline, **lease.proof, parts=sizes, entry=entry)
        return bool(pipeline.execute()[-1])

    def fail(self, lease: Lease, code: str, detail: str, retryable: bool = False) -> bool:
        return bool(self._fail(**lease.proof, code=code, detail=detail, retryable=retryable))

    def retry(self, lease: Lease, code: str, cause: str) -> bool:
        """Count this attempt and queue the job again. The third time, it fails with `code`."""
        return bool(self._fail(**lease.proof, code=code, detail=cause, again=True))

    def hand_back(self) -> list[str]:
        """Queue this worker's jobs again, without counting the attempt."""
        return [job_id.decode() for job_id in self._hand_back(worker=self._worker)]
