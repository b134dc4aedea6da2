"""What the routes work with."""

import asyncio
from pathlib import Path

from fastapi import Request

from unbraid_service.pool import Pool
from unbraid_store.baselines import Baselines
from unbraid_store.connection import shared
from unbraid_store.endings import Endings
from unbraid_store.jobs import Jobs
from unbraid_store.settings import Settings


class Context:
    """`spool` is a private folder for uploads and exports on their way."""

    def __init__(self, settings: Settings, spool: Path) -> None:
        self.settings = settings
        self.spool = spool
        self.jobs = Jobs(settings)
        self.endings = Endings(self.jobs)
        # Uploads wait on disk. This bounds how many large records are in memory at once.
        self.large_records = asyncio.Semaphore(settings.readers)
        self.pool = Pool(settings, spool)

    def baselines(self, owner: str) -> Baselines:
        return Baselines(shared(self.settings.url), owner)


def of(request: Request) -> tuple[Context, str]:
    """The context and the caller. Not a FastAPI dependency, which would slow every read."""
    return request.app.state.context, request.scope.get("owner", "")
