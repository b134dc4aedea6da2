"""Have Redis rewrite its log, which keeps deleted data and its disk space until then."""

import logging
import time
from typing import Any

from redis import ResponseError

from unbraid_store.connection import key
from unbraid_store.settings import SPARE_DISK, Settings

log = logging.getLogger("unbraid.store")

ERASURES = key("erasures")


class Compactor:
    """Call `step` again and again. An erasure is forgotten only once a rewrite has ended well."""

    def __init__(self, redis: Any, settings: Settings) -> None:
        self._redis, self._settings = redis, settings
        self._begun: tuple[int, str] | None = None  # when, and by which run of Redis
        self._not_before = 0.0

    def step(self) -> None:
        info = self._redis.info()
        now = info["server_time_usec"]
        if info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"]:
            return
        if not info["aof_enabled"]:
            self._forget(now)
        elif self._begun is not None:
            (began, run), self._begun = self._begun, None
            if run == info["run_id"] and info["aof_last_bgrewrite_status"] == "ok":
                self._forget(began)
            # At most a tenth of the time goes on rewriting.
            self._not_before = time.monotonic() + 10 * (now - began) / 1e6
        elif time.monotonic() >= self._not_before and self._is_due(info):
            self._begin(now, info["run_id"])

    def _is_due(self, info: dict[str, Any]) -> bool:
        oldest = self._redis.zrange(ERASURES, 0, 0, withscores=True)
        if (free := self._settings.disk_free()) is not None:
            if free + SPARE_DISK < info["used_memory_dataset"]:
                return False  # the new log would fill the disk, which stops Redis
            grown = info["aof_current_size"] > 1.25 * info["aof_base_size"] + 10**6
            if info["aof_current_size"] > free and (oldest or grown):
                return True
        overdue = info["server_time_usec"] - self._settings.purge_seconds * 1e6
        return bool(oldest) and oldest[0][1] <= overdue

    def _begin(self, now: int, run: str) -> None:
        try:
            self._redis.bgrewriteaof()
        except ResponseError as error:
            log.warning("Redis would not rewrite its log, so deleted data stays in it: %s", error)
            self._not_before = time.monotonic() + self._settings.purge_seconds
        else:
            self._begun = now, run

    def _forget(self, until: int) -> None:
        self._redis.zremrangebyscore(ERASURES, "-inf", until)
