"""Sign-in sessions. Only a token's hash is stored, so a copy of Redis signs nobody in."""

import hashlib
import secrets
from typing import Any

from unbraid_store.connection import key


class Sessions:
    def __init__(self, redis: Any) -> None:
        self._redis = redis

    async def open(self, value: str, seconds: float) -> str:
        """A new token, for which `find` gives `value` until it expires or is closed."""
        token = secrets.token_urlsafe(32)
        await self._redis.set(_key(token), value, px=round(1000 * seconds))
        return token

    async def find(self, token: str) -> str | None:
        value = await self._redis.get(_key(token))
        return value and value.decode()

    async def close(self, token: str) -> None:
        await self._redis.delete(_key(token))


def _key(token: str) -> str:
    return key("session", hashlib.sha256(token.encode()).hexdigest())
