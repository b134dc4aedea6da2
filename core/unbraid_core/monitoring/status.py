"""How a structure stands. It is ok only on recent evidence that no mode is in doubt.

A logger's clock may be stuck or reset, and records may come late, so neither their dates nor
their arrival gives the true order. They are read in both, and ok needs both to agree.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal, Self

from pydantic import BaseModel, Field

from unbraid_core.monitoring.baseline import Baseline
from unbraid_core.monitoring.doubts import Doubts, Finding
from unbraid_core.monitoring.observation import Judgement, State
from unbraid_core.monitoring.pace import DAY, GRACE, SHORTEST, Pace, usual_gap
from unbraid_core.types.messages import listing, quote

Reason = Literal[
    "frequency", "shape", "no_records", "too_few_modes", "mode_not_seen", "overdue", "clock"
]

# A record that is dated further ahead of its arrival comes from a wrong clock.
AHEAD = timedelta(days=1)
# A mode is missing once a healthy structure would hide it for so long with at most this chance.
UNLIKELY = 1e-6


class Standing(BaseModel):
    name: str
    state: State
    reason: Reason | None = Field(None, description="Why it is changed or unknown.")
    detail: str = Field("", description="The same in words.")
    since: datetime | None = None
    acknowledged: str | None = Field(None, description="The note, until the state changes.")
    acknowledged_at: datetime | None = None
    last_recorded_at: datetime | None = None
    last_received_at: datetime | None = None
    overdue_at: datetime | None = Field(None, description="Unless another record comes.")
    changed_in_a_row: int = Field(description="Changed records whose modes are not back yet.")
    changed_modes: list[str] = Field([], description="Those that are in doubt.")
    shifts: dict[str, float] = Field({}, description="Of each, when it was last changed.")
    moved_channels: list[str] = Field([], description="Where their shapes changed.")
    missing_modes: list[str] = Field([], description="Not seen for too long.")
    unseen_modes: list[str] = Field([], description="In the last record.")
    warnings: list[str] = Field([], description="The codes of the last record's warnings.")
    records_compared: int


@dataclass
class Evidence:
    """All that a standing is made from: small, however long the history.

    `patience` has, for each mode that is followed, how many records in a row may lack it.
    `heard_at` is when a record last came, and `advanced_at` when one with a newer date did.
    """

    persistence: int
    expected_every: float | None
    patience: dict[str, int]
    pace: Pace
    by_date: Doubts = field(default_factory=Doubts)
    by_arrival: Doubts = field(default_factory=Doubts)
    heard_at: datetime | None = None
    advanced_at: datetime | None = None
    last_recorded_at: datetime | None = None
    unseen_modes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    clock_warning: str | None = None
    since: datetime | None = None

    @classmethod
    def before_any(cls, baseline: Baseline) -> Self:
        count, patience = len(baseline.records), {}
        for mode in baseline.modes:
            hidden = (max(count - mode.seen, 0) + 1) / (count + 2)
            patience[mode.mode_id] = max(
                baseline.persistence, math.ceil(math.log(UNLIKELY, hidden))
            )
        gap = usual_gap([record.recorded_at.timestamp() for record in baseline.records])
        assumed = gap if gap and gap >= SHORTEST else DAY
        return cls(baseline.persistence, baseline.expected_every, patience, Pace(assumed))

    def add(self, record: Judgement, entered_at: datetime | None = None) -> None:
        """`entered_at` is when it was judged, if that was later than its arrival."""
        followed = [mode for mode in record.comparison if mode.mode_id in self.patience]
        record = record.model_copy(update={"comparison": followed})
        assert record.received_at is not None
        entered_at = entered_at or record.received_at
        before = self.reason(entered_at)
        date, received = record.recorded_at.timestamp(), record.received_at.timestamp()
        ahead = record.recorded_at > record.received_at + AHEAD
        when = record.received_at if ahead else record.recorded_at
        advances = not ahead and date > self.by_date.last_at[0]

        if advances:
            self.advanced_at = entered_at
        if (received, date) >= self.by_arrival.last_at:
            fault = "recorded_in_future" if ahead else "recorded_out_of_order"
            self.clock_warning = None if advances else fault
        if self.advanced_at is None or (not ahead and date >= self.by_date.last_at[0]):
            self.last_recorded_at, self.warnings = record.recorded_at, record.warnings
            self.unseen_modes = [mode.mode_id for mode in followed if mode.source is None]
        self.heard_at = max(entered_at, self.heard_at or entered_at)
        self.pace.add(None if ahead else date, received)
        self.by_arrival.add(record, (received, date), when, self.persistence)
        if not ahead:
            self.by_date.add(record, (date, received), when, self.persistence)
        if self.reason(entered_at) != before:
            self.since = when

    def reason(self, now: datetime) -> Reason | None:
        """Why the structure is not ok, the gravest first."""
        if self.by_date.alarm or self.by_arrival.alarm:
            causes = {found.cause for found in self._in_doubt.values()}
            return "shape" if causes == {"shape"} else "frequency"
        if self.heard_at is None:
            return "no_records"
        if now >= self._expiry(self.heard_at):
            return "overdue"
        if self.advanced_at is None or now >= self._expiry(self.advanced_at):
            return "clock"
        if self.by_date.last_is_blind or self.by_arrival.last_is_blind:
            return "too_few_modes"
        return "mode_not_seen" if self._missing else None

    def next_change(self, now: datetime) -> datetime | None:
        """When the standing changes if no record comes."""
        expiries = [self._expiry(time) for time in (self.advanced_at, self.heard_at) if time]
        return min((expiry for expiry in expiries if expiry > now), default=None)

    def standing(self, name: str, records: int, now: datetime) -> Standing:
        reason, in_doubt = self.reason(now), self._in_doubt
        moved = _distinct(channel for each in in_doubt.values() for channel in each.moved_channels)
        return Standing(
            name=name,
            state=state_of(reason),
            reason=reason,
            detail=self._detail(reason),
            since=self._since(reason),
            last_recorded_at=self.last_recorded_at,
            last_received_at=self.heard_at,
            overdue_at=self.heard_at and self._expiry(self.heard_at),
            changed_in_a_row=self._changed_records,
            changed_modes=list(in_doubt),
            shifts={mode_id: found.shift for mode_id, found in in_doubt.items()},
            moved_channels=moved,
            missing_modes=self._missing,
            unseen_modes=self.unseen_modes,
            warnings=_distinct(filter(None, [*self.warnings, self.clock_warning])),
            records_compared=records,
        )

    @property
    def _changed_records(self) -> int:
        return max(self.by_date.records, self.by_arrival.records)

    @property
    def _in_doubt(self) -> dict[str, Finding]:
        found = self.by_date.modes | self.by_arrival.modes
        return {mode_id: found[mode_id] for mode_id in self.patience if mode_id in found}

    @property
    def _missing(self) -> list[str]:
        allowed = self.patience | dict.fromkeys(self._in_doubt, self.persistence)
        return _distinct(
            mode_id
            for order in (self.by_date, self.by_arrival)
            for mode_id, sightings in order.sightings.items()
            if sightings.unseen_since >= allowed[mode_id]
        )

    @property
    def _interval(self) -> float:
        return self.expected_every or self.pace.interval

    def _expiry(self, time: datetime) -> datetime:
        return time + timedelta(seconds=GRACE * self._interval)

    def _since(self, reason: Reason | None) -> datetime | None:
        if state_of(reason) == "changed":
            orders = (self.by_date, self.by_arrival)
            return next(order.open[0].since for order in orders if order.alarm)
        last = {"overdue": self.heard_at, "clock": self.advanced_at}.get(reason or "")
        return self._expiry(last) if last else self.since

    def _detail(self, reason: Reason | None) -> str:
        match reason:
            case "frequency" | "shape":
                changes = [_in_words(*each) for each in self._in_doubt.items()]
                count = self._changed_records
                words = f"{listing(changes)}, in {count:,} record{'s' * (count != 1)}."
                return words + " The logger's clock may be wrong." * bool(self.clock_warning)
            case "no_records":
                return "No record has been compared yet."
            case "overdue":
                return f"No record has come, and one is expected every {_span(self._interval)}."
            case "clock":
                return "Records come, but their dates lie ahead or do not advance. Check the clock."
            case "too_few_modes":
                return "The last record showed too few of the modes to tell."
            case "mode_not_seen":
                return f"Not seen for too long: {listing(self._missing)}."
        return "No lasting change."


def state_of(reason: Reason | None) -> State:
    return "ok" if reason is None else "changed" if reason in ("frequency", "shape") else "unknown"


def _in_words(mode_id: str, change: Finding) -> str:
    if change.cause == "shape":
        return f"{mode_id} has changed its shape at {listing(map(quote, change.moved_channels))}"
    moved = f"{mode_id} is {abs(change.shift):.2%} {'lower' if change.shift < 0 else 'higher'}"
    return moved + " (seen only with the other modes)" * (change.cause == "pattern")


def _span(seconds: float) -> str:
    units = ((DAY, "days"), (3600, "h"), (60, "min"))
    size, unit = next((each for each in units if seconds >= 2 * each[0]), (1, "s"))
    return f"{seconds / size:.3g} {unit}"


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
