"""Log and count every request that is answered with a problem, whichever layer refused it."""

import logging
from collections import Counter
from typing import Any

import orjson
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from unbraid_store.connection import key

log = logging.getLogger("unbraid.api")

PROBLEM = (b"content-type", b"application/problem+json")
PREFIX = "refused:"


class Refusals:
    """Counts wait in memory, so that those made while Redis is away are not lost."""

    def __init__(self, redis: Any) -> None:
        self._redis = redis
        self._unsaved: Counter[str] = Counter()

    def watch(self, app: ASGIApp) -> ASGIApp:
        async def watched(scope: Scope, receive: Receive, send: Send) -> None:
            refused = False

            async def passing(message: Message) -> None:
                nonlocal refused
                if refused:
                    self._note(scope, orjson.loads(message["body"]))
                refused = PROBLEM in message.get("headers", ())
                await send(message)

            # /readyz reports a state, and refuses nobody.
            await app(scope, receive, send if scope.get("path") == "/readyz" else passing)

        return watched

    def _note(self, scope: Scope, problem: dict[str, Any]) -> None:
        self._unsaved[problem["code"]] += 1
        facts = {name: problem[name] for name in ("code", "status", "detail")}
        facts |= {
            "owner": scope.get("owner"),
            "request": f"{scope['method']} {scope['path'][:200]}",
        }
        level = logging.WARNING if problem["status"] >= 429 else logging.INFO
        log.log(level, "request refused", extra=facts)

    async def save(self) -> None:
        while self._unsaved:
            code, count = self._unsaved.popitem()
            try:
                await self._redis.hincrby(key("stats"), PREFIX + code, count)
            except Exception:
                self._unsaved[code] += count
                raise
