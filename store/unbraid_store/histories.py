"""Read and rewrite the members of a baseline's history. `base` is its key. These calls block."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from typing import Any, TypeVar

from unbraid_store import entries
from unbraid_store.connection import Script, key

# Entries in one command.
BATCH = 500

Item = TypeVar("Item")


def batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, BATCH)), [])


def clock(redis: Any) -> datetime:
    """Redis's, so that machines' clocks need not agree."""
    seconds, microseconds = redis.time()
    return entries.moment(str(seconds * 10**6 + microseconds))


def members(
    redis: Any, base: str, first: datetime | None = None, last: datetime | None = None
) -> Iterator[bytes]:
    """From `first` to `last`, both included, oldest first."""
    (low, high), read_at_low = entries.stretch(first, last), 0
    while batch := redis.zrangebyscore(f"{base}:history", low, high, read_at_low, BATCH, True):
        yield from (member for member, _ in batch)
        # Under a stuck clock, many members have one time.
        end = batch[-1][1]
        read_at_low = read_at_low * (float(low) == end) + sum(at == end for _, at in batch)
        low = f"{end:.0f}"


def rewrite(redis: Any, base: str, pairs: Iterable[tuple[bytes, bytes]]) -> None:
    """Put each pair's second member in the place of its first."""
    script = Script(redis, "history", "rewrite_history")
    for batch in batches(pairs):
        script([member for pair in batch for member in pair], base=base)


def migrate(redis: Any) -> None:
    """From format 1, which stored no standings. It kept the times of the entries that counted as
    ok and as changed, so an entry was adopted if it no longer counted as it was judged."""
    now = entries.stamp(clock(redis))
    for fleet in redis.scan_iter(key("baselines", "*"), 1000):
        for base in map(bytes.decode, redis.hvals(fleet)):
            if redis.hexists(base, "persistence"):
                rewrite(redis, base, _migrated(redis, base, now))
                together = redis.pipeline()
                together.unlink(f"{base}:ok", f"{base}:changed").hdel(base, "persistence")
                together.zadd(key("standings"), {base: 0}).execute()


def _migrated(redis: Any, base: str, now: bytes) -> Iterator[tuple[bytes, bytes]]:
    counted = {
        time.decode(): verdict
        for verdict in ("ok", "changed")
        for time in redis.zrange(f"{base}:{verdict}", 0, -1)
    }
    for old in members(redis, base):
        entry = entries.unpack(old)
        time = entries.score(datetime.fromisoformat(entry["recorded_at"]))
        # An imported entry had no time of arrival.
        new = old if int(old[: len(now)]) else now + old[len(now) :]
        if counted.get(time, "unknown") != entry["verdict"]:
            new = entries.as_adopted(new)
        if new != old:
            yield old, new
