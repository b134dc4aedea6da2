"""Reads that come together go to Redis together: a trip costs more than the read itself."""

import asyncio
from typing import Any

Hash = dict[bytes, bytes]


class HashReader:
    """A read joins a batch that has not left yet, so it sees every write made before it."""

    def __init__(self, redis: Any) -> None:
        self._redis = redis
        self._names: list[str] = []
        self._batch: asyncio.Task[list[Hash]] | None = None

    async def read(self, name: str) -> Hash:
        if self._batch is None:
            self._batch = asyncio.create_task(self._send())
        place = len(self._names)
        self._names.append(name)
        # One caller that gives up must not take the others' answers with it.
        return (await asyncio.shield(self._batch))[place]

    async def _send(self) -> list[Hash]:
        names, self._names, self._batch = self._names, [], None
        if len(names) == 1:
            return [await self._redis.hgetall(names[0])]
        pipeline = self._redis.pipeline(transaction=False)
        for name in names:
            pipeline.hgetall(name)
        return await pipeline.execute()
