"""Baselines and their histories. Nothing here expires. These calls block."""

import contextlib
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from unbraid_core.errors import TooLarge
from unbraid_core.monitoring.baseline import Baseline, Outline
from unbraid_core.monitoring.observation import Entry
from unbraid_core.monitoring.status import Standing
from unbraid_store import entries, histories, standings
from unbraid_store.connection import Script
from unbraid_store.entries import baseline_key
from unbraid_store.errors import BaselineNotFound, StoreFull, StoreUnavailable

MOST_BASELINES = 10_000
TRIES = 8


@dataclass(frozen=True)
class StoredBaseline:
    """`origin` stays while the baseline is not deleted. `revision` changes with each write."""

    baseline: Baseline
    origin: str
    revision: str


class Baselines:
    """One owner's. `disk_free` is the room on Redis's disk, where that is known."""

    def __init__(self, redis: Any, owner: str, disk_free: int | None = None) -> None:
        self._redis, self.owner, self._disk_free = redis, owner, disk_free

    def find(self, name: str) -> StoredBaseline | None:
        document, *marks = self._redis.hmget(self._key(name), "document", "origin", "revision")
        return document and StoredBaseline(
            Baseline.model_validate_json(document), *map(bytes.decode, marks)
        )

    def baseline(self, name: str) -> Baseline:
        return Baseline.model_validate_json(self._field(name, "document"))

    def outline(self, name: str) -> Outline:
        return Outline.model_validate_json(self._field(name, "outline"))

    def revise(self, name: str, change: Callable[[Baseline | None], Baseline]) -> None:
        """Keep what `change` makes of the baseline, and try again if another write came between."""
        for _ in range(TRIES):
            stored = self.find(name)
            baseline = change(stored.baseline if stored else None)
            outcome = self._run(
                ("room", "history", "save_baseline"),
                name,
                [baseline.model_dump_json()],
                read_revision=stored.revision if stored else "",
                revision=secrets.token_hex(8),
                outline=baseline.model_dump_json(include=set(Outline.model_fields)),
                webhook_url=baseline.webhook_url,
                most=MOST_BASELINES,
            )
            if _accepted(outcome, name):
                return
        raise StoreUnavailable("Other requests keep changing this baseline. Try again.")

    def add_history(self, name: str, added: Sequence[Entry]) -> None:
        """Each entry is given the time of its arrival, unless it has an earlier one."""
        now = histories.clock(self._redis)
        for batch in histories.batches(added):
            members = []
            for entry in batch:
                entry.received_at = min(entry.received_at or now, now)
                members.append(entries.stamp(entry.received_at) + entries.pack(entry))
            outcome = self._run(
                ("room", "history", "import_history"),
                name,
                members,
                times=[entries.score(entry.recorded_at) for entry in batch],
                bytes=2 * sum(map(len, members)),  # each also waits to enter the standing
            )
            _accepted(outcome, name)

    def history(
        self, name: str, first: datetime | None = None, last: datetime | None = None
    ) -> Iterator[dict[str, Any]]:
        """Each entry from `first` to `last`, both included, oldest first."""
        self._field(name, "origin")
        return map(entries.unpack, histories.members(self._redis, self._key(name), first, last))

    def conditions(
        self, name: str, first: datetime | None, last: datetime | None
    ) -> list[tuple[datetime, dict[str, float]]]:
        """The time and the conditions of each entry of that stretch."""
        found = self.history(name, first, last)
        return [(datetime.fromisoformat(each["recorded_at"]), each["conditions"]) for each in found]

    def dates_of(self, name: str, digests: Iterable[str]) -> list[datetime | None]:
        """Under which date the history has each of these records, if it has."""
        scores = self._redis.zmscore(f"{self._key(name)}:digests", list(digests))
        return [None if score is None else entries.moment(f"{score:.0f}") for score in scores]

    def overrule(self, name: str, first: datetime, last: datetime, before: datetime) -> None:
        """Mark as adopted the entries of that stretch that came up to `before` and were not ok."""
        overruled = [
            (member, entries.as_adopted(member))
            for member in histories.members(self._redis, self._key(name), first, last)
            if (entry := entries.unpack(member))["verdict"] != "ok"
            and entry["received_at"] <= before
        ]
        histories.rewrite(self._redis, self._key(name), overruled)

    def fleet(self) -> list[Standing]:
        return sorted(self._standings(None), key=lambda standing: standing.name)

    def standing(self, name: str) -> Standing:
        if not (found := self._standings(name)):
            raise BaselineNotFound(name)
        return found[0]

    def acknowledge(self, name: str, note: str) -> Standing:
        return standings.update(self._redis, self.owner, name, note)

    def delete(
        self, name: str, stretch: tuple[datetime | None, datetime | None] | None = None
    ) -> None:
        """That stretch of its history or, without one, the baseline and all of its history."""
        if not self._run(
            ("history", "forget"), name, stretch=stretch and entries.stretch(*stretch)
        ):
            raise BaselineNotFound(name)

    def _standings(self, name: str | None) -> list[Standing]:
        found = []
        for each, stored in self._run(("standings",), name):
            with contextlib.suppress(BaselineNotFound):  # deleted just now
                found.append(
                    Standing.model_validate_json(stored)
                    if stored
                    else standings.update(self._redis, self.owner, each.decode())
                )
        return found

    def _key(self, name: str) -> str:
        return baseline_key(self.owner, name)

    def _field(self, name: str, field: str) -> bytes:
        if (value := self._redis.hget(self._key(name), field)) is None:
            raise BaselineNotFound(name)
        return value

    def _run(
        self, files: tuple[str, ...], name: str | None, rest: Sequence[Any] = (), **args: Any
    ) -> Any:
        place = {"owner": self.owner, "name": name, "base": name and self._key(name)}
        return Script(self._redis, *files)(rest, **place, disk_free=self._disk_free, **args)


def _accepted(outcome: list[bytes], name: str) -> bool:
    match outcome[0]:
        case b"absent":
            raise BaselineNotFound(name)
        case b"too_many":
            raise TooLarge(
                f"You have {MOST_BASELINES:,} baselines, which is the limit. Delete one."
            )
        case b"full":
            raise StoreFull(
                "The store has no room for this. Delete jobs that you have fetched, or old "
                "history, or give Redis more memory and disk."
            )
    return outcome[0] == b"saved"
