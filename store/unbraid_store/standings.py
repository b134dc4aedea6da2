"""Keep each baseline's stored standing up to date. These calls block.

Whatever adds to a history also marks its standing as stale. Whoever next reads it, or the API's
background work, takes the new entries in and stores the standing together with the events of its
changes. So no kill can lose a change, and no reader sees a stale state.
"""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pydantic import TypeAdapter

from unbraid_core.monitoring.baseline import Baseline, InvalidBaseline
from unbraid_core.monitoring.observation import Judgement
from unbraid_core.monitoring.status import Evidence, Standing, state_of
from unbraid_store import entries, histories
from unbraid_store.connection import Script, key
from unbraid_store.errors import BaselineNotFound, StoreUnavailable

TRIES = 8
# Of the changes within one upload, only the last so many are told.
MOST_EVENTS = 50
# A member's time of arrival and its digest.
IDENTITY = 32

EVIDENCE = TypeAdapter(Evidence)


def stale(redis: Any, most: int) -> list[tuple[str, str]]:
    """The owners and names of some baselines whose standings are stale."""
    now = entries.score(histories.clock(redis))
    found = redis.zrangebyscore(key("standings"), "-inf", now, 0, most)
    return list(map(entries.owner_and_name, found))


def update(redis: Any, owner: str, name: str, note: str | None = None) -> Standing:
    """The standing as it is now. `note` acknowledges it."""
    base = entries.baseline_key(owner, name)
    for _ in range(TRIES):
        change = _worked_out(redis, base, name)
        if note is not None:
            change.acknowledge(note)
        standing, due = change.standing, change.evidence.next_change(change.now)
        saved = Script(redis, "save_standing")(
            [standing.model_dump_json(), EVIDENCE.dump_json(change.evidence)],
            base=base,
            owner=owner,
            turn=change.turn,
            taken=change.taken,
            due=due and entries.score(due),
            events=[
                {"type": f"baseline.{each.state}", "data": each.model_dump_json()}
                for each in change.events[-MOST_EVENTS:]
            ],
        )
        if saved:
            return standing
    raise StoreUnavailable("Other requests keep changing this baseline. Try again.")


@dataclass
class _Change:
    """`turn` names what was read, and `taken` counts the pending entries that were taken in."""

    turn: str
    now: datetime
    evidence: Evidence
    taken: int
    standing: Standing
    events: list[Standing] = field(default_factory=list)

    def acknowledge(self, note: str) -> None:
        if self.standing.state == "ok":
            raise InvalidBaseline("The structure's state is ok, so it has no alarm to acknowledge.")
        self.standing.acknowledged, self.standing.acknowledged_at = note, self.now


def _worked_out(redis: Any, base: str, name: str) -> _Change:
    together = redis.pipeline()
    together.hmget(base, "origin", "turn", "standing", "evidence").llen(f"{base}:pending")
    (origin, turn, stored, stored_evidence), waiting = together.execute()
    if origin is None:
        raise BaselineNotFound(name)
    if stored_evidence is None:
        (evidence, known), skipped = _from_history(redis, base, name), waiting
    else:
        evidence, known, skipped = EVIDENCE.validate_json(stored_evidence), set(), 0
    pending = redis.lrange(f"{base}:pending", skipped, -1)
    now, records = histories.clock(redis), redis.zcard(f"{base}:history")

    before = Standing.model_validate_json(stored) if stored else None
    # Each change is told, also an alarm that begins and ends within one long upload.
    events, state = [], before.state if before else "unknown"
    for item in pending:
        entered_at, member = item[: entries.TIME_DIGITS], item[entries.TIME_DIGITS :]
        if member[:IDENTITY] not in known:
            evidence.add(
                Judgement.model_validate(entries.unpack(member)), entries.moment(entered_at)
            )
            if state != (state := state_of(evidence.reason(now))):
                events.append(evidence.standing(name, records, now))
    standing = evidence.standing(name, records, now)
    if standing.state != state:
        events.append(standing)
    if before and not events and (state == "changed" or standing.reason == before.reason):
        standing.acknowledged = before.acknowledged
        standing.acknowledged_at = before.acknowledged_at
    return _Change((turn or b"").decode(), now, evidence, skipped + len(pending), standing, events)


def _from_history(redis: Any, base: str, name: str) -> tuple[Evidence, set[bytes]]:
    """With the members that it was made from, as more may come while it is read."""
    if (document := redis.hget(base, "document")) is None:
        raise BaselineNotFound(name)
    evidence, known = Evidence.before_any(Baseline.model_validate_json(document)), set()
    for member in histories.members(redis, base):
        evidence.add(Judgement.model_validate(entries.unpack(member)))
        known.add(member[:IDENTITY])
    return evidence, known
