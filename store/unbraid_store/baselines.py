"""Baselines and their histories. Nothing here expires. These calls block."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from unbraid_core.errors import TooLarge
from unbraid_core.monitoring.baseline import Baseline, Outline
from unbraid_core.monitoring.observation import Entry, State
from unbraid_core.monitoring.status import Standing
from unbraid_store import entries
from unbraid_store.connection import Script
from unbraid_store.entries import baseline_key
from unbraid_store.errors import BaselineNotFound, StoreFull, StoreUnavailable

MOST_BASELINES = 10_000
# Entries in one command.
BATCH = 500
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

    def document(self, name: str) -> bytes:
        """The baseline as JSON."""
        return self._field(name, "document")

    def outline(self, name: str) -> Outline:
        return Outline.model_validate_json(self._field(name, "outline"))

    def revise(
        self,
        name: str,
        change: Callable[[Baseline | None], Baseline],
        healthy: tuple[datetime, datetime] | None = None,
    ) -> None:
        """Keep what `change` makes of the baseline, and try again if another write came between.

        `healthy` is the times of the first and last entries that it adopts.
        """
        for _ in range(TRIES):
            kept = self.find(name)
            baseline = change(kept.baseline if kept else None)
            outcome = self._run(
                ("room", "save_baseline"),
                name,
                [baseline.model_dump_json()],
                read_revision=kept.revision if kept else "",
                revision=secrets.token_hex(8),
                outline=baseline.model_dump_json(include=set(Outline.model_fields)),
                persistence=baseline.persistence,
                healthy=healthy and entries.stretch(*healthy),
                most=MOST_BASELINES,
            )
            if _accepted(outcome, name):
                return
        raise StoreUnavailable("Other requests keep changing this baseline. Try again.")

    def add_history(self, name: str, added: Sequence[Entry]) -> None:
        for start in range(0, len(added), BATCH):
            batch = added[start : start + BATCH]
            packed = list(map(entries.pack, batch))
            outcome = self._run(
                ("room", "history", "import_history"),
                name,
                packed,
                times=[entries.score(entry.recorded_at) for entry in batch],
                verdicts=["ok" if entry.adopted else entry.verdict for entry in batch],
                bytes=sum(map(len, packed)),
            )
            _accepted(outcome, name)

    def history(
        self, name: str, first: datetime | None = None, last: datetime | None = None
    ) -> Iterator[bytes]:
        """Each entry from `first` to `last`, both included, as JSON, oldest first."""
        self._field(name, "origin")
        low, high = entries.stretch(first, last)
        while True:
            together = self._redis.pipeline()
            for part in ("history", "ok", "changed"):
                together.zrangebyscore(f"{self._key(name)}:{part}", low, high, 0, BATCH, True)
            batch, ok, changed = together.execute()
            if not batch:
                return
            counted: dict[float, State] = {at: "ok" for _, at in ok}
            counted |= {at: "changed" for _, at in changed}
            yield from (entries.shown(member, counted.get(at, "unknown")) for member, at in batch)
            low = f"({batch[-1][1]:.0f}"

    def fleet(self) -> list[Standing]:
        return sorted(self._standings(None), key=lambda standing: standing.name)

    def standing(self, name: str) -> Standing:
        if not (found := self._standings(name)):
            raise BaselineNotFound(name)
        return found[0]

    def delete(
        self, name: str, stretch: tuple[datetime | None, datetime | None] | None = None
    ) -> None:
        """That stretch of its history or, without one, the baseline and all of its history."""
        if not self._run(("forget",), name, stretch=stretch and entries.stretch(*stretch)):
            raise BaselineNotFound(name)

    def _standings(self, name: str | None) -> list[Standing]:
        rows = self._run(("standings",), name, ahead_seconds=entries.AHEAD_SECONDS)
        return [
            Standing.of(
                found.decode(),
                Entry.model_validate_json(entries.unpack(last)) if last else None,
                *counts,
            )
            for found, last, *counts in rows
        ]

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
