"""Whether a Redis is fit to hold our data. Asked once, when a command starts."""

import logging

import redis

from unbraid_store.connection import FORMAT, connect, key
from unbraid_store.settings import CannotStart

log = logging.getLogger("unbraid.store")


def inspect(url: str) -> None:
    """Refuse what can never work, and warn of what can lose a job. One that is away may come."""
    try:
        with connect(url, retries=0) as client:
            stored, info = client.get(key("format")), client.info()
    except (redis.AuthenticationError, redis.ResponseError, ValueError) as error:
        raise CannotStart(f"Redis cannot be used: {error} Check UNBRAID_REDIS_URL.") from None
    except redis.RedisError as error:
        log.warning("Redis does not answer yet: %s", error)
        return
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
    if not info.get("aof_enabled"):
        log.warning("Redis has appendonly off, so accepted jobs are lost if it restarts")
