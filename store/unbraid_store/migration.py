"""Bring data of format 1 to format 2. Safe to interrupt, to repeat and to run side by side."""

import logging
from typing import Any

from unbraid_store import histories
from unbraid_store.connection import FORMAT, Script, key
from unbraid_store.settings import Settings

log = logging.getLogger("unbraid.store")

BATCH = 500


def is_needed(redis: Any) -> bool:
    stored, under_way = redis.mget(key("format"), key("migrating"))
    return bool(under_way) or int(stored or FORMAT) < FORMAT


def migrate(redis: Any, settings: Settings) -> None:
    if not is_needed(redis):
        return
    log.info("migrating the stored data to format %s", FORMAT)
    # The new number comes first, since it stops the scripts of an older process that still runs.
    redis.mset({key("format"): FORMAT, key("migrating"): 1})
    migrate_jobs, cursor = Script(redis, "migrate_jobs"), None
    while cursor != 0:
        cursor, names = redis.scan(cursor or 0, match=key("job", "?" * 32), count=BATCH)
        ids = [name.decode().rpartition(":")[2] for name in names]
        migrate_jobs(ids=ids, most_seconds=settings.deadline_seconds)
    histories.migrate(redis)
    redis.delete(key("migrating"))
