"""What the routes work with."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from pathlib import Path

from fastapi import Request
from redis import RedisError

from unbraid_service.pool import Pool
from unbraid_store.baselines import Baselines
from unbraid_store.connection import shared
from unbraid_store.jobs import Jobs
from unbraid_store.sessions import Sessions
from unbraid_store.settings import Settings
from unbraid_store.waiting import JobWaiter

log = logging.getLogger("unbraid.api")


class Context:
    """`spool` is a private folder for uploads and exports on their way."""

    def __init__(self, settings: Settings, spool: Path) -> None:
        self.settings = settings
        self.spool = spool
        self.jobs = Jobs(settings)
        self.waiter = self.endings = JobWaiter(self.jobs)
        self.sessions = Sessions(self.jobs.redis)
        # Uploads wait on disk. This bounds how many large records are in memory at once.
        self.large_records = asyncio.Semaphore(settings.readers)
        self.pool = Pool(settings, spool)

    def baselines(self, owner: str) -> Baselines:
        return Baselines(shared(self.settings.url), owner)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Run the background work for as long as the API serves."""
        chores = [asyncio.create_task(chore) for chore in (self.waiter.listen(), self._reap())]
        yield
        for chore in chores:
            chore.cancel()
        self.pool.close()
        await self.jobs.close()

    async def _reap(self) -> None:
        while True:
            try:
                for job_id in await self.jobs.reap():
                    log.warning("job lost its worker", extra={"job": job_id})
            except RedisError as error:
                log.debug("the reaper cannot reach Redis: %s", error)
            except Exception:
                log.exception("the reaper met an error")
            await asyncio.sleep(min(0.5, self.settings.lease_seconds / 10))


def of(request: Request) -> tuple[Context, str]:
    """The context and the caller. Not a FastAPI dependency, which would slow every read."""
    return request.app.state.context, request.scope.get("owner", "")
