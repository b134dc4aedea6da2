"""The API's background work for monitoring: keep standings up to date, and send events.

Every API process does both. The store's scripts make that safe in parallel.
"""

import asyncio
import contextlib
import functools
import logging
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, get_args

import httpx
import orjson
from redis import RedisError

from unbraid_core.errors import UnbraidError
from unbraid_core.version import __version__
from unbraid_service.chores import repeat
from unbraid_store import entries, standings, webhooks
from unbraid_store.connection import shared
from unbraid_store.errors import BaselineNotFound, JobNotFound
from unbraid_store.outbox import Attempt, Event, Lane, Outbox

if TYPE_CHECKING:
    from unbraid_service.context import Context

log = logging.getLogger("unbraid.api")

PAUSE_SECONDS = 0.5
STANDINGS_AT_ONCE = 100
# For each lane: how many receivers may be waited for at once, and for how long.
MOST_IN_FLIGHT, TIMEOUT_SECONDS = 64, 10


async def keep_standings(context: "Context") -> None:
    """So that a structure falls overdue, and changes are told, while nobody reads its state."""
    redis = shared(context.settings.url)

    def update_stale() -> None:
        for owner, name in standings.stale(redis, STANDINGS_AT_ONCE):
            with _surviving("updating a standing"), contextlib.suppress(BaselineNotFound):
                standings.update(redis, owner, name)

    await repeat("finding stale standings", lambda: asyncio.to_thread(update_stale), PAUSE_SECONDS)


async def deliver(context: "Context") -> None:
    await asyncio.gather(*(_Sender(context, lane).run() for lane in get_args(Lane)))


class _Sender:
    def __init__(self, context: "Context", lane: Lane) -> None:
        self._context, self._lane = context, lane
        self._outbox = Outbox(shared(context.settings.url))
        self._in_flight: set[asyncio.Task[None]] = set()

    @functools.cached_property
    def _transport(self) -> httpx.AsyncHTTPTransport:
        """Unlike a client, it follows no redirect, keeps no cookie and takes no proxy."""
        return httpx.AsyncHTTPTransport()

    async def run(self) -> None:
        await repeat("taking events", self._send_due, PAUSE_SECONDS)

    async def _send_due(self) -> None:
        while room := MOST_IN_FLIGHT - len(self._in_flight):
            if not (attempts := await asyncio.to_thread(self._outbox.take, self._lane, room)):
                return
            for attempt in attempts:
                self._in_flight.add(task := asyncio.create_task(self._attempt(attempt)))
                task.add_done_callback(self._in_flight.discard)
            await asyncio.wait(self._in_flight, timeout=PAUSE_SECONDS)

    async def _attempt(self, attempt: Attempt) -> None:
        event = attempt.event
        with _surviving("sending an event"):
            if (error := await self._post(event)) is not None:
                facts = {"event": event.id, "owner": event.owner, "attempt": attempt.number}
                log.warning("webhook failed", extra=facts | {"error": error})
            await asyncio.to_thread(self._outbox.report, attempt, error)

    async def _post(self, event: Event) -> str | None:
        """Why the receiver did not take it, if it did not."""
        try:
            # The operator may have taken the host off the list since the event was made.
            webhooks.check_url(event.url, self._context.settings.webhook_hosts)
            async with asyncio.timeout(TIMEOUT_SECONDS):
                reply = await self._transport.handle_async_request(await self._request(event))
                await reply.aclose()
        except TimeoutError:
            return f"No answer within {TIMEOUT_SECONDS} s."
        except (httpx.HTTPError, OSError, UnbraidError) as error:
            return str(error)[:300] or type(error).__name__
        if reply.is_success:
            return None
        return f"HTTP {reply.status_code}." + " Redirects are not followed." * reply.is_redirect

    async def _request(self, event: Event) -> httpx.Request:
        data = orjson.loads(event.data)
        if self._lane == "jobs":
            with contextlib.suppress(JobNotFound):
                job = await self._context.jobs.get(event.owner, data["id"])
                data = orjson.loads(job.to_json())
        content = {"type": event.type, "timestamp": entries.moment(event.at), "data": data}
        body = orjson.dumps(content, option=orjson.OPT_UTC_Z)
        keys = await asyncio.to_thread(self._outbox.secrets, event.owner)
        headers = {"Content-Type": "application/json", "User-Agent": f"Unbraid/{__version__}"}
        headers |= webhooks.signed_headers(event.id, int(time.time()), body, keys)
        return httpx.Request("POST", event.url, headers=headers, content=body)


@contextlib.contextmanager
def _surviving(what: str) -> Iterator[None]:
    """One that fails holds up no other. It is still due in the store, so it is tried again."""
    try:
        yield
    except RedisError as error:
        log.debug("%s cannot reach Redis: %s", what, error)
    except Exception:
        log.exception("%s met an error", what)
