"""The store's upkeep. Every API process does it, and the scripts make that safe in parallel."""

import asyncio
import functools
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from redis import RedisError

from unbraid_core.errors import UnbraidError
from unbraid_service.refusals import Refusals
from unbraid_store import archive, migration
from unbraid_store.compaction import Compactor
from unbraid_store.connection import shared
from unbraid_store.jobs import Jobs

log = logging.getLogger("unbraid.api")

PAUSE_AFTER_FAILURE = 5


def upkeep(jobs: Jobs, refusals: Refusals) -> list[Coroutine[Any, Any, None]]:
    settings, redis = jobs.settings, shared(jobs.settings.url)
    attached = False

    async def reap() -> None:
        for job_id in await jobs.reap():
            log.warning("job lost its worker", extra={"job": job_id})

    def prepare() -> None:
        """What `serve` does at its start, for a Redis or an archive that was away then."""
        nonlocal attached
        migration.migrate(redis, settings)
        if settings.archive_url and not (attached and archive.Archive.of(redis)):
            archive.attach(redis, settings.archive_url)
            attached = True

    blocking: dict[str, Callable[[], object]] = {
        "preparing the store": prepare,
        "archiving": jobs.archiver.move,
        "sweeping the archive": jobs.archiver.sweep,
        "rewriting the log": Compactor(redis, settings).step,
    }
    return [
        repeat("reaping", reap, min(0.5, settings.lease_seconds / 10)),
        repeat("counting refusals", refusals.save, 1),
        *(
            repeat(name, functools.partial(asyncio.to_thread, step), 1)
            for name, step in blocking.items()
        ),
    ]


async def repeat(name: str, step: Callable[[], Awaitable[object]], seconds: float) -> None:
    """Pause between steps, but not after one that returns a true value: there may be more to do."""
    while True:
        try:
            if await step():
                continue
        except RedisError as error:
            log.debug("%s cannot reach Redis: %s", name, error)
        except UnbraidError as error:
            log.warning("%s must wait: %s", name, error)
            await asyncio.sleep(PAUSE_AFTER_FAILURE)
        except Exception:
            log.exception("%s met an error", name)
        await asyncio.sleep(seconds)
