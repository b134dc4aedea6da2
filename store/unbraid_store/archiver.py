"""Move results from Redis to the archive, and delete blobs that are due. These calls block."""

import threading
from typing import Any

from unbraid_store import bundles
from unbraid_store.archive import PARTS, Archive, blob_name
from unbraid_store.bundles import Fields
from unbraid_store.connection import Script, key
from unbraid_store.job import Job

# Callers fetch a result soon or seldom, and a small Redis restarts quickly.
RESIDENT_SECONDS = 3600
# How long a request that needs room waits for a move that is under way.
PATIENCE_SECONDS = 5


class Archiver:
    def __init__(self, redis: Any) -> None:
        self._redis = redis
        self._moving = threading.Lock()
        self._begin_move = Script(redis, "room", "begin_move")
        self._end_move = Script(redis, "end_move")
        self._swept = Script(redis, "swept")

    def move(self, older_than: float = RESIDENT_SECONDS) -> int:
        """Move the oldest result, if it is old or memory is short. Returns the bytes moved."""
        archive = Archive.of(self._redis)
        if archive is None or not self._moving.acquire(timeout=PATIENCE_SECONDS):
            return 0
        try:
            reply = self._begin_move(older_than=older_than)
            return self._move(archive, Job.from_reply(reply)) if reply else 0
        finally:
            self._moving.release()

    def make_room(self, needed: int) -> bool:
        """Move results of any age until so many bytes are free. False if none is left."""
        while needed > 0:
            if not (moved := self.move(older_than=0)):
                return False
            needed -= moved
        return True

    def _move(self, archive: Archive, job: Job) -> int:
        parts: dict[str, Fields] = {"summary": {"json": job.fields[b"summary"]}}
        for part in PARTS[1:]:
            if fields := bundles.stored_fields(self._redis, key("job", job.id, part)):
                parts[part] = fields
        attempt = saved_attempt(job)
        archive.write(attempt, parts)
        self._end_move(id=job.id, attempt=attempt, parts=list(parts))
        return sum(map(bundles.size, parts.values()))

    def sweep(self) -> int:
        """Delete some blobs of deleted and expired jobs, and of attempts that died."""
        seconds, microseconds = self._redis.time()
        now = seconds * 10**6 + microseconds
        due = [entry.decode() for entry in self._redis.zrangebyscore(key("blobs"), 0, now, 0, 200)]
        if not due or (archive := Archive.of(self._redis)) is None:
            return 0
        names = []
        for entry in due:
            attempt, _, only = entry.partition(":")
            names += [blob_name(attempt, part) for part in ([only] if only else PARTS)]
        archive.delete(names)
        self._swept(entries=due, due_at=now)
        return len(due)


def saved_attempt(job: Job) -> str:
    """What the blobs of a job that succeeded are named after."""
    return f"{job.id}.{job.fields[b'saved_by'].decode()}"
