"""Clients for Redis, the names of its keys, and the scripts that change them."""

import functools
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import orjson
import redis
import redis.asyncio
import redis.asyncio.retry
import redis.retry
from redis.backoff import ExponentialBackoff

# Raise this when stored data changes shape, and add a step to migration.py.
FORMAT = 2
# The Celery queue, and its one task.
WAKE_QUEUE, WAKE_TASK = "wake", "unbraid.take_jobs"
FOR_EVER = -1

_OPTIONS: dict[str, Any] = {"protocol": 2, "socket_timeout": 10, "socket_connect_timeout": 3}
_BACKOFF = ExponentialBackoff(cap=0.5, base=0.01)
# A retry connects anew, and so leaves a server that has become a replica for the new primary.
# A timeout is not among these: a caller would wait for each one.
_RETRIED: tuple[Any, ...] = (redis.ConnectionError, redis.ReadOnlyError)


def key(*parts: str) -> str:
    return ":".join(("unbraid", *parts))


def channel(client: Any, *parts: str) -> str:
    """Channels, unlike keys, are common to all of a server's databases."""
    return key(str(client.get_connection_kwargs().get("db", 0)), *parts)


def connect(url: str, retries: int = 2) -> Any:
    errors = (*_RETRIED, redis.TimeoutError, TimeoutError) if retries == FOR_EVER else _RETRIED
    return redis.Redis.from_url(url, retry=redis.retry.Retry(_BACKOFF, retries, errors), **_OPTIONS)


@functools.cache
def shared(url: str) -> Any:
    """One client for all of a process's threads."""
    return connect(url)


def connect_async(url: str) -> Any:
    retry = redis.asyncio.retry.Retry(_BACKOFF, 2, _RETRIED)
    return redis.asyncio.Redis.from_url(url, retry=retry, max_connections=10_000, **_OPTIONS)


class Script:
    """A file of lua/, after the parts that it needs. With an async client, await the call.

    redis-py repeats a command whose answer was lost, so every script is safe to run twice.
    """

    def __init__(self, client: Any, *names: str) -> None:
        constants = {"FORMAT": FORMAT, "WAKE_QUEUE": WAKE_QUEUE, "WAKE_TASK": WAKE_TASK}
        constants["CHANNELS"] = channel(client, "")
        # Admission does its own sums, and a full Redis must still let jobs end and be deleted.
        lines = ["#!lua flags=allow-oom"]
        lines += [f"local {name} = '{value}'" for name, value in constants.items()]
        lines += map(_source, ("common", "outbox", *names))
        self._script = client.register_script("\n".join(lines))

    def __call__(self, rest: Sequence[Any] = (), pipeline: Any = None, /, **args: Any) -> Any:
        """The script sees `args` by name, and `rest` from ARGV[2] on."""
        given = {name: value for name, value in args.items() if value is not None}
        return self._script(args=[orjson.dumps(given), *rest], client=pipeline)


@functools.cache
def _source(name: str) -> str:
    return (files(__package__) / "lua" / f"{name}.lua").read_text("utf-8")
