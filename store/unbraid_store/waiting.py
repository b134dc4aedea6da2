"""Wait for jobs to end. All who wait share one subscription, and none holds a thread."""

import asyncio
import contextlib
import time

from redis import RedisError

from unbraid_store.connection import channel
from unbraid_store.job import Job
from unbraid_store.jobs import Jobs

# Messages are lost while Redis is away, so those who wait also look this often.
RECHECK_SECONDS = 1.0


class JobWaiter:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._waiting: dict[str, set[asyncio.Event]] = {}
        self._closed = False

    async def wait(self, owner: str, job_id: str, seconds: float) -> Job:
        """The job as soon as it has ended, or as it is after `seconds`."""
        until, ended = time.monotonic() + seconds, asyncio.Event()
        events = self._waiting.setdefault(job_id, set())
        events.add(ended)
        try:
            while True:
                ended.clear()
                job = await self._jobs.get(owner, job_id)
                left = until - time.monotonic()
                if job.ended or left <= 0 or self._closed:
                    return job
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(ended.wait(), min(left, RECHECK_SECONDS))
        finally:
            events.remove(ended)
            if not events:
                del self._waiting[job_id]

    async def listen(self) -> None:
        """Runs for as long as the API does."""
        redis = self._jobs.redis
        while True:
            with contextlib.suppress(RedisError, OSError):
                async with redis.pubsub(ignore_subscribe_messages=True) as messages:
                    await messages.subscribe(channel(redis, "ended"))
                    while True:
                        if message := await messages.get_message(timeout=10):
                            for event in self._waiting.get(message["data"].decode(), ()):
                                event.set()
            await asyncio.sleep(0.2)

    def close(self) -> None:
        """The API is stopping: answer everyone with what there is."""
        self._closed = True
        for events in self._waiting.values():
            for event in events:
                event.set()
