"""The events that wait to be sent, and how sending has gone. These calls block."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

import orjson
from pydantic import BaseModel, Field

from unbraid_store import webhooks
from unbraid_store.connection import Script, key
from unbraid_store.entries import moment

Lane = Literal["baselines", "jobs"]

# The wait after a failed attempt triples, from the first of these to the second.
FIRST_WAIT, LONGEST_WAIT = timedelta(seconds=2), timedelta(hours=1)
GIVE_UP_AFTER = timedelta(days=3)
FAILURES_KEPT = 50
# How long a secret that was replaced still signs beside the new one.
OVERLAP_SECONDS = 86400


@dataclass(frozen=True)
class Event:
    """`at` is its time in microseconds, which no other event has. `data` is JSON."""

    owner: str
    url: str
    type: str
    at: str
    data: str

    @property
    def id(self) -> str:
        return f"msg_{self.at}"


@dataclass(frozen=True)
class Attempt:
    event: Event
    lane: Lane
    queue: str
    number: int
    started_at: datetime


class Failure(BaseModel):
    id: str = Field(description="The event's webhook-id.")
    type: str
    url: str
    at: datetime
    attempt: int
    error: str
    retry_at: datetime | None = Field(description="null when the event was abandoned.")


class Deliveries(BaseModel):
    waiting: int = Field(0, description="Events that no receiver has taken yet.")
    delivered: int = 0
    failed_attempts: int = 0
    abandoned: int = Field(0, description="Events that failed for three days.")
    failures: list[Failure] = Field(description="The last failed attempts, newest first.")


class Outbox:
    def __init__(self, redis: Any) -> None:
        self._redis = redis
        self._take = Script(redis, "outbox_take")
        self._report = Script(redis, "outbox_report")
        self._secrets = Script(redis, "webhook_secrets")

    def take(self, lane: Lane, most: int) -> list[Attempt]:
        return [
            Attempt(Event(**orjson.loads(event)), lane, queue.decode(), number, moment(now))
            for queue, number, now, event in self._take(lane=lane, most=most)
        ]

    def report(self, attempt: Attempt, error: str | None) -> None:
        """`error` is None if the receiver took the event."""
        event, now, failure, wait = attempt.event, attempt.started_at, None, None
        if error is not None:
            if now - moment(event.at) < GIVE_UP_AFTER:
                wait = min(FIRST_WAIT * 3 ** min(attempt.number - 1, 10), LONGEST_WAIT)
            failure = Failure(
                id=event.id,
                type=event.type,
                url=event.url,
                at=now,
                attempt=attempt.number,
                error=error,
                retry_at=now + wait if wait else None,
            )
        self._report(
            lane=attempt.lane,
            queue=attempt.queue,
            owner=event.owner,
            at=event.at,
            failure=failure and failure.model_dump_json(),
            failures_kept=FAILURES_KEPT,
            retry_seconds=wait and wait.total_seconds(),
        )

    def secrets(self, owner: str, rotate: bool = False) -> list[str]:
        """Those that sign the owner's events, newest first."""
        fresh = webhooks.new_secret()
        found = self._secrets(
            owner=owner, fresh=fresh, rotate=rotate, overlap_seconds=OVERLAP_SECONDS
        )
        return [secret.decode() for secret in found]

    def deliveries(self, owner: str) -> Deliveries:
        stored = self._redis.hgetall(key("webhooks", owner))
        failures = self._redis.lrange(key("webhooks", owner, "failures"), 0, -1)
        counts = {name.decode(): int(n) for name, n in stored.items() if name != b"secret"}
        return Deliveries(**counts, failures=list(map(Failure.model_validate_json, failures)))
