"""What the routes work with."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fastapi import Request

from unbraid_service import notifying
from unbraid_service.chores import upkeep
from unbraid_service.pool import Pool
from unbraid_service.refusals import Refusals
from unbraid_store.baselines import Baselines
from unbraid_store.connection import shared
from unbraid_store.jobs import Jobs
from unbraid_store.sessions import Sessions
from unbraid_store.settings import Settings
from unbraid_store.waiting import JobWaiter


class Context:
    """`spool` is a private folder for uploads and exports on their way."""

    def __init__(self, settings: Settings, spool: Path) -> None:
        self.settings = settings
        self.spool = spool
        self.jobs = Jobs(settings)
        self.waiter = JobWaiter(self.jobs)
        self.refusals = Refusals(self.jobs.redis)
        self.sessions = Sessions(self.jobs.redis)
        # Uploads wait on disk. This bounds how many large records are in memory at once.
        self.large_records = asyncio.Semaphore(settings.readers)
        self.pool = Pool(settings, spool)

    def baselines(self, owner: str) -> Baselines:
        return Baselines(shared(self.settings.url), owner)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Run the background work for as long as the API serves."""
        # The default is 4 more than the cores, which chores that wait for Redis or S3 could fill.
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(32))
        work = [self.waiter.listen(), *upkeep(self.jobs, self.refusals)]
        work += [notifying.keep_standings(self), notifying.deliver(self)]
        chores = list(map(asyncio.create_task, work))
        yield
        for chore in chores:
            chore.cancel()
        self.pool.close()
        await self.jobs.close()


def of(request: Request) -> tuple[Context, str]:
    """The context and the caller. Not a FastAPI dependency, which would slow every read."""
    return request.app.state.context, request.scope.get("owner", "")
