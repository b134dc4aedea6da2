"""The API's side of the store: accept, find, list, cancel and delete jobs."""

import asyncio
import hashlib
import itertools
import shutil
import uuid
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import orjson

from unbraid_core.errors import TooLarge, UnbraidError
from unbraid_store import bundles, entries, packing
from unbraid_store.connection import Script, connect_async, key
from unbraid_store.errors import JobNotFound, KeyReused, QueueFull, StoreFull, StoreUnavailable
from unbraid_store.job import Job, Status, Submission, checked_id
from unbraid_store.settings import Settings

# An input up to this size goes in with its job, in one write.
INLINE_BYTES = 256 * 1024
# Redis stops when it cannot write its log, so this much of its disk stays free.
SPARE_DISK = 64 * 10**6
# A page of a list ends early, with a cursor, after looking at this many jobs.
MOST_SCANNED = 2000

_MAKE_ROOM = 'Try again later, delete jobs that you have fetched, or set keep to "summary".'
REFUSALS: dict[bytes, tuple[type[UnbraidError], str]] = {
    b"key_reused": (
        KeyReused,
        "This Idempotency-Key was used for a request with other content. Use a new key.",
    ),
    b"queue_full": (
        QueueFull,
        "You have as many jobs waiting as the queue allows. Try again when some have ended.",
    ),
    b"memory_full": (StoreFull, f"The store's memory has no room for this job. {_MAKE_ROOM}"),
    b"disk_full": (StoreFull, f"The store's disk has no room for this job. {_MAKE_ROOM}"),
    b"never_fits": (
        TooLarge,
        "The record and its result would not fit in the store even if it were empty. Send a "
        'shorter stretch, give a number of sources, set keep to "summary", or give Redis more '
        "memory.",
    ),
    b"input_lost": (StoreUnavailable, "Redis lost the record while it came in. Send it again."),
}


@dataclass(frozen=True)
class IdempotencyKey:
    """An Idempotency-Key, and the digest of the request that came with it."""

    key: str
    digest: str

    def name(self, owner: str) -> str:
        return key("once", owner, hashlib.sha256(self.key.encode()).hexdigest())


Once = IdempotencyKey


@dataclass(frozen=True)
class QueueStats:
    figures: dict[str, float]
    counters: dict[str, int]


class Jobs:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.redis = connect_async(settings.url)
        self._reserve = Script(self.redis, "room", "admission", "reserve")
        self._submit = Script(self.redis, "room", "admission", "submit")
        self._cancel = Script(self.redis, "cancel")
        self._delete = Script(self.redis, "delete")
        self._reap = Script(self.redis, "reap")
        self._stats = Script(self.redis, "stats")

    async def submit(
        self, owner: str, submission: Submission, once: IdempotencyKey | None = None
    ) -> Job:
        """Store a job for good, or return the one that `once` was first used for."""
        bundle = packing.pack_input(submission.records, submission.model)
        large = sum(array.nbytes for array in bundle.arrays.values()) > INLINE_BYTES
        # An array that is not contiguous is copied, which takes a while if it is large.
        content = await asyncio.to_thread(bundle.fields) if large else bundle.fields()
        terms = self._terms(owner, submission, once)
        terms["input_bytes"] = sum(map(len, content.values()))
        if large:
            reply = await self._reserve(**terms, staging_seconds=bundles.STAGING_SECONDS)
            if reply[0] != b"reserved":
                return _job_or_refusal(reply)
            pipeline = self.redis.pipeline()
            for _ in bundles.stage(pipeline, {key("staged", terms["id"]): content}):
                await pipeline.execute()
            await pipeline.execute()
        periods = {name: str(getattr(self.settings, name)) for name in _PERIODS}
        inline = [] if large else list(itertools.chain(*content.items()))
        reply = await self._submit(
            inline, **terms, fields=submission.fields() | periods, input_fields=len(content)
        )
        return _job_or_refusal(reply)

    def _terms(
        self, owner: str, submission: Submission, once: IdempotencyKey | None
    ) -> dict[str, Any]:
        return {
            "id": uuid.uuid4().hex,
            "owner": owner,
            "once": once and once.name(owner),
            "digest": once and once.digest,
            "result_bytes": submission.result_bytes(),
            "queue_depth": self.settings.queue_depth,
            "disk_free": self.disk_free(),
            "list": submission.options.baseline
            and entries.job_list_key(owner, submission.options.baseline),
        }

    def disk_free(self) -> int | None:
        """What may still be written to Redis's disk, where this process can see that."""
        folder = self.settings.redis_dir
        return None if folder is None else shutil.disk_usage(folder).free - SPARE_DISK

    async def first_with(self, owner: str, once: IdempotencyKey) -> Job | None:
        """The job that this very request made before, if it is still kept."""
        job_id = await self.redis.get(once.name(owner))
        fields = job_id and await self.redis.hgetall(key("job", job_id.decode()))
        return Job(fields) if fields and fields[b"digest"] == once.digest.encode() else None

    async def get(self, owner: str, job_id: str) -> Job:
        fields = await self.redis.hgetall(key("job", checked_id(job_id)))
        return Job.of_owner(fields, owner, job_id)

    async def page(
        self,
        owner: str,
        limit: int,
        cursor: int | None = None,
        status: Status | None = None,
        finished_after: datetime | None = None,
        baseline: str | None = None,
    ) -> tuple[list[Job], int | None]:
        """Jobs, newest first, and the cursor of the next page. One list gives the order."""
        name = key("list", owner, "finished" if finished_after else status or "all")
        if baseline and not finished_after:
            name = entries.job_list_key(owner, baseline)
        oldest = f"({entries.score(finished_after)}" if finished_after else "-inf"
        found: list[Job] = []
        for _ in range(MOST_SCANNED // limit):
            newest = "+inf" if cursor is None else f"({cursor}"
            listed = await self.redis.zrevrangebyscore(name, newest, oldest, 0, limit + 1, True)
            pipeline = self.redis.pipeline(transaction=False)
            for job_id, _ in listed:
                pipeline.hgetall(key("job", job_id.decode()))
            for (_, score), fields in zip(listed, await pipeline.execute(), strict=True):
                job = Job(fields)
                if fields and status in (None, job.status) and baseline in (None, job.baseline):
                    if len(found) == limit:
                        return found, cursor
                    found.append(job)
                cursor = int(score)
            if len(listed) <= limit:
                return found, None
        return found, cursor

    async def cancel(self, owner: str, job_id: str) -> Job:
        """Stop a job. One that has ended stays as it is."""
        if not (reply := await self._cancel(id=checked_id(job_id), owner=owner)):
            raise JobNotFound(job_id)
        return Job.from_reply(reply)

    async def delete(self, owner: str, job_id: str) -> None:
        await self.get(owner, job_id)
        await self._delete(id=job_id, owner=owner)

    async def reap(self) -> list[str]:
        """Take back the jobs whose lease ran out, and wake workers if any job waits."""
        reaped = await self._reap(lease_seconds=self.settings.lease_seconds)
        return [job_id.decode() for job_id in reaped]

    async def stats(self) -> QueueStats:
        figures, flat = await self._stats()
        pairs = zip(flat[::2], flat[1::2], strict=True)
        return QueueStats(
            orjson.loads(figures), {name.decode(): int(value) for name, value in pairs}
        )

    async def close(self) -> None:
        await self.redis.aclose()


# Each job carries its own, so that workers need not be told them.
_PERIODS = ("arrays_seconds", "job_seconds")


def _job_or_refusal(reply: list[Any]) -> Job:
    if reply[0] in REFUSALS:
        error, detail = REFUSALS[reply[0]]
        raise error(detail)
    return Job.from_reply(reply[1])
