"""The API's side of the store: accept, find, list, cancel and delete jobs."""

import asyncio
import contextlib
import hashlib
import itertools
import uuid
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import orjson

from unbraid_core.errors import TooLarge, UnbraidError
from unbraid_store import bundles, entries, packing, results
from unbraid_store.archiver import Archiver
from unbraid_store.bundles import INLINE_BYTES, Fields
from unbraid_store.connection import Script, connect_async, key, shared
from unbraid_store.errors import (
    ArchiveUnavailable,
    JobNotFound,
    KeyReused,
    QueueFull,
    StoreFull,
    StoreUnavailable,
)
from unbraid_store.job import Job, Status, Submission, checked_id
from unbraid_store.settings import Settings

# A page of a list ends early, with a cursor, after looking at this many jobs.
MOST_SCANNED = 2000

_MAKE_ROOM = "Try again later, or delete jobs that you have fetched."
REFUSALS: dict[bytes, tuple[type[UnbraidError], str]] = {
    b"key_reused": (
        KeyReused,
        "This Idempotency-Key was used for a request with other content. Use a new key.",
    ),
    b"queue_full": (
        QueueFull,
        "You have as many jobs waiting as the queue allows. Try again when some have ended.",
    ),
    b"share_full": (
        QueueFull,
        "Your waiting records fill your share of the store. Try again when some have ended.",
    ),
    b"memory_full": (StoreFull, f"The store's memory has no room for this job. {_MAKE_ROOM}"),
    b"disk_full": (StoreFull, f"The store's disk has no room for this job. {_MAKE_ROOM}"),
    b"never_fits": (
        TooLarge,
        "The record would not fit in the store even if that were empty. Send a shorter stretch "
        "or fewer channels, or give Redis more memory.",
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
        self._stats = Script(self.redis, "room", "stats")
        self.archiver = Archiver(shared(settings.url))
        self._owners = len(set(settings.owners.values()))
        self._server: bytes | None = None

    async def submit(
        self, owner: str, submission: Submission, once: IdempotencyKey | None = None
    ) -> Job:
        """Store a job for good, or return the one that `once` was first used for."""
        bundle = packing.pack_input(submission.records, submission.model)
        large = sum(array.nbytes for array in bundle.arrays.values()) > INLINE_BYTES
        # An array that is not contiguous is copied, which takes a while if it is large.
        content = await asyncio.to_thread(bundle.fields) if large else bundle.fields()
        terms = {
            "id": uuid.uuid4().hex,
            "owner": owner,
            "owners": self._owners,
            "once": once and once.name(owner),
            "digest": once and once.digest,
            "input_bytes": (size := bundles.size(content)),
            "queue_depth": self.settings.queue_depth,
            "disk_free": self.settings.disk_free(),
            "list": (name := submission.options.baseline) and entries.job_list_key(owner, name),
        }
        fields = submission.fields() | {
            # Each job carries these, so that workers need not be told them.
            "arrays_seconds": str(self.settings.arrays_seconds),
            "job_seconds": str(self.settings.job_seconds),
            "most_seconds": str(self.settings.deadline_seconds),
        }
        reply, more_to_move = await self._store(terms, fields, content, large), True
        while reply[0] in (b"memory_full", b"share_full") and more_to_move:
            more_to_move = False
            with contextlib.suppress(ArchiveUnavailable):
                more_to_move = await asyncio.to_thread(self.archiver.make_room, size)
            reply = await self._store(terms, fields, content, large)
        if reply[0] in REFUSALS:
            error, detail = REFUSALS[reply[0]]
            raise error(detail)
        return await self._whole(Job.from_reply(reply[1]))

    async def _store(
        self, terms: dict[str, Any], fields: dict[str, str], content: Fields, large: bool
    ) -> list[Any]:
        if large:
            reply = await self._reserve(**terms, staging_seconds=bundles.STAGING_SECONDS)
            if reply[0] != b"reserved":
                return reply
            pipeline = self.redis.pipeline()
            for _ in bundles.stage(pipeline, {key("staged", terms["id"]): content}):
                await pipeline.execute()
            await pipeline.execute()
        inline = [] if large else list(itertools.chain(*content.items()))
        return await self._submit(inline, **terms, fields=fields, input_fields=len(content))

    async def first_with(self, owner: str, once: IdempotencyKey) -> Job | None:
        """The job that this very request made before, if it is still kept."""
        job_id = await self.redis.get(once.name(owner))
        fields = job_id and await self.redis.hgetall(key("job", job_id.decode()))
        same = fields and fields[b"digest"] == once.digest.encode()
        return await self._whole(Job(fields)) if same else None

    async def get(self, owner: str, job_id: str) -> Job:
        return await self._whole(await self._stored(owner, job_id))

    async def _stored(self, owner: str, job_id: str) -> Job:
        fields = await self.redis.hgetall(key("job", checked_id(job_id)))
        return Job.of_owner(fields, owner, job_id)

    async def _whole(self, job: Job) -> Job:
        if results.summary_is_archived(job):
            return await asyncio.to_thread(results.with_summary, self.settings.url, job)
        return job

    async def page(
        self,
        owner: str,
        limit: int,
        cursor: int | None = None,
        status: Status | None = None,
        finished_after: datetime | None = None,
        baseline: str | None = None,
    ) -> tuple[list[Job], int | None]:
        """Jobs, newest first, and the cursor of the next page."""
        stored, cursor = await self._scan(owner, limit, cursor, status, finished_after, baseline)

        async def whole_or_gone(job: Job) -> Job | None:
            with contextlib.suppress(JobNotFound):
                return await self._whole(job)
            return None

        jobs: list[Job] = []
        # A few at a time, so that one long page does not take every thread.
        for start in range(0, len(stored), 4):
            jobs += filter(
                None, await asyncio.gather(*map(whole_or_gone, stored[start : start + 4]))
            )
        return jobs, cursor

    async def _scan(
        self,
        owner: str,
        limit: int,
        cursor: int | None,
        status: Status | None,
        finished_after: datetime | None,
        baseline: str | None,
    ) -> tuple[list[Job], int | None]:
        """One list gives the order, and the other filters are applied to what it holds."""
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
        return await self._whole(Job.from_reply(reply))

    async def delete(self, owner: str, job_id: str) -> None:
        await self._stored(owner, job_id)
        await self._delete(id=job_id, owner=owner)

    async def reap(self) -> list[str]:
        """Take back the jobs whose lease ran out, and wake workers if any job waits."""
        server, reaped = await self._reap(lease_seconds=self.settings.lease_seconds)
        if self._server not in (None, server):
            # After a failover, connections that only read would stay on the old server.
            await self.redis.connection_pool.disconnect(inuse_connections=False)
            shared(self.settings.url).connection_pool.disconnect(inuse_connections=False)
        self._server = server
        return [job_id.decode() for job_id in reaped]

    async def stats(self) -> QueueStats:
        figures, flat = await self._stats(disk_free=self.settings.disk_free())
        pairs = zip(flat[::2], flat[1::2], strict=True)
        return QueueStats(
            orjson.loads(figures), {name.decode(): int(value) for name, value in pairs}
        )

    async def close(self) -> None:
        await self.redis.aclose()
