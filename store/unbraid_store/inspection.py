"""Whether a Redis is fit to hold our data. Asked once, when a command starts."""

import contextlib
import logging
from typing import Any

import redis
from redis.exceptions import NoPermissionError

from unbraid_store.connection import FORMAT, channel, connect, key
from unbraid_store.settings import CannotStart

log = logging.getLogger("unbraid.store")

# Scripts with flags came with 7.0.
OLDEST_REDIS = 7
RIGHTS = "~unbraid:* &unbraid:* +@all -@dangerous +info +bgrewriteaof +config|get"


def inspect(url: str) -> bool:
    """Refuse what can never work, and warn of what can lose a job. False if Redis is away."""
    try:
        with connect(url, retries=0) as client:
            stored, info = client.get(key("format")), client.info()
            _check(stored, info)
            _try_rights(client)
            _warn(client, info)
    except NoPermissionError as error:
        raise CannotStart(f"The Redis user lacks a right: {error}. Give it {RIGHTS}") from None
    except (redis.AuthenticationError, redis.ResponseError, ValueError, TypeError) as error:
        raise CannotStart(f"Redis cannot be used: {error} Check UNBRAID_REDIS_URL.") from None
    except redis.RedisError as error:
        log.warning("Redis does not answer yet: %s", error)
        return False
    return True


def _check(stored: bytes | None, info: dict[str, Any]) -> None:
    if int(str(info["redis_version"]).partition(".")[0]) < OLDEST_REDIS:
        raise CannotStart(
            f"This Redis is version {info['redis_version']}, and {OLDEST_REDIS}.0 or later is "
            "needed. Upgrade it, or unset UNBRAID_REDIS_URL to use the embedded one."
        )
    if stored is not None and int(stored) > FORMAT:
        raise CannotStart(
            f"The stored data has format {int(stored)}, and this version reads up to {FORMAT}. "
            "Upgrade Unbraid."
        )
    if info.get("maxmemory") and info.get("maxmemory_policy") != "noeviction":
        raise CannotStart(
            "This Redis evicts keys when it is full, which would lose jobs. "
            "Set its maxmemory-policy to noeviction."
        )


def _try_rights(client: Any) -> None:
    """Redis 7 gives a new user no channels, and some users may run no scripts."""
    client.eval("return 1", 0)
    client.publish(channel(client, "ended"), "")


def _warn(client: Any, info: dict[str, Any]) -> None:
    if not info.get("aof_enabled"):
        log.warning("Redis has appendonly off, so accepted jobs are lost if it restarts")
        return
    with contextlib.suppress(redis.ResponseError):  # hosted servers often hide CONFIG
        options = client.config_get("appendfsync", "save")
        if options["appendfsync"] != "always":
            log.warning(
                "Redis has appendfsync %s, so a power cut can lose accepted jobs: set it to always",
                options["appendfsync"],
            )
        if options["save"]:
            log.warning('Redis also saves snapshots, which keep deleted jobs: set save to ""')
