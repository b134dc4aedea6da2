"""Which modes are in doubt, when the records are read in one order.

A changed record puts its changed modes in doubt. A mode's doubt ends only when a later record
shows that mode healthy again, so neither silence nor a poor record can end it. Records may be
added out of their order; that can keep a doubt open for longer, and never ends one early.
"""

import math
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from unbraid_core.monitoring.observation import ComparedMode, Judgement

# Beyond this many, the oldest changed records are counted together.
MOST_DOUBTS = 16
# A band that is this many times wider than a change could not have shown it.
TOO_WIDE = 2

Position = tuple[float, float]
START: Position = (-1e18, -1e18)


@dataclass(frozen=True)
class Finding:
    """What one record showed of one mode. `shift` and `half_band` are fractions."""

    shift: float
    half_band: float
    has_shape: bool
    cause: str | None = None
    moved_channels: tuple[str, ...] = ()
    adopted: bool = False

    @classmethod
    def of(cls, mode: ComparedMode, record: Judgement) -> Self:
        return cls(
            mode.frequency_shift or 0,
            round(math.log(mode.high / mode.low) / 2, 6),
            mode.mac is not None and "channel_lost" not in record.warnings,
            mode.cause,
            tuple(mode.moved_channels),
            record.adopted,
        )

    def refutes(self, change: "Finding") -> bool:
        """Whether this healthy finding shows that the change has gone."""
        if self.adopted:
            return True
        if change.moved_channels and not self.has_shape:
            return False
        if self.half_band > TOO_WIDE * max(abs(change.shift), change.half_band):
            return False
        # A shift that lingers just inside the band has not gone. Of a slight one, chance decides.
        lingers = abs(self.shift - change.shift) < abs(self.shift)
        return not (lingers and abs(change.shift) > change.half_band / 2)


@dataclass
class Doubt:
    """`records` changed records, and those of their modes that have not been seen healthy since."""

    position: Position
    since: datetime
    modes: dict[str, Finding]
    records: int = 1


@dataclass
class Sightings:
    """Of one mode: when it was last seen, and last seen healthy."""

    seen_at: Position = START
    unseen_since: int = 0
    healthy_at: Position = START
    healthy: Finding | None = None


@dataclass
class Doubts:
    open: list[Doubt] = field(default_factory=list)
    sightings: dict[str, Sightings] = field(default_factory=dict)
    alarm: bool = False
    last_at: Position = START
    last_is_blind: bool = False

    @property
    def records(self) -> int:
        return sum(doubt.records for doubt in self.open)

    @property
    def modes(self) -> dict[str, Finding]:
        """The last change of each mode that is in doubt."""
        return {key: found for doubt in self.open for key, found in doubt.modes.items()}

    def add(self, record: Judgement, position: Position, since: datetime, persistence: int) -> None:
        verdict = "ok" if record.adopted else record.verdict
        if position >= self.last_at:
            self.last_at, self.last_is_blind = position, verdict == "unknown"
        for mode in record.comparison:
            self._note(mode, record, position, healthy=verdict == "ok")
        changes = {m.mode_id: Finding.of(m, record) for m in record.comparison if m.changed}
        if verdict == "changed":
            self._narrow(record, position)
            self.open.append(Doubt(position, since, changes))
            self.open.sort(key=lambda doubt: doubt.position)
        for doubt in self.open:
            doubt.modes = {k: v for k, v in doubt.modes.items() if not self._is_back(k, doubt)}
        self.open = [doubt for doubt in self.open if doubt.modes]
        if len(self.open) > MOST_DOUBTS:
            first, second = self.open.pop(0), self.open[0]
            second.since, second.modes = first.since, first.modes | second.modes
            second.records += first.records
        # Once raised, an alarm stands until every mode in it is back.
        self.alarm = self.records >= (1 if self.alarm else persistence)

    def _note(self, mode: ComparedMode, record: Judgement, at: Position, healthy: bool) -> None:
        sightings = self.sightings.setdefault(mode.mode_id, Sightings())
        if mode.source is None:
            sightings.unseen_since += at > sightings.seen_at
            return
        if at >= sightings.seen_at:
            sightings.seen_at, sightings.unseen_since = at, 0
        if healthy and at >= sightings.healthy_at:
            sightings.healthy_at, sightings.healthy = at, Finding.of(mode, record)

    def _narrow(self, changed: Judgement, at: Position) -> None:
        """A changed record ends no doubt, but its healthy modes are cleared of those before it."""
        seen = (mode for mode in changed.comparison if mode.source is not None)
        healthy = {mode.mode_id: Finding.of(mode, changed) for mode in seen if not mode.changed}
        for doubt in (each for each in self.open if each.position < at):
            left = {
                key: change
                for key, change in doubt.modes.items()
                if not (key in healthy and healthy[key].refutes(change))
            }
            doubt.modes = left or doubt.modes

    def _is_back(self, mode_id: str, doubt: Doubt) -> bool:
        sightings = self.sightings[mode_id]
        later = sightings.healthy if sightings.healthy_at > doubt.position else None
        return later is not None and later.refutes(doubt.modes[mode_id])
