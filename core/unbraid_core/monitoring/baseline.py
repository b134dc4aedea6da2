"""A structure's healthy state, as it is stored, exported and imported."""

from collections import Counter
from collections.abc import Collection
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from unbraid_core.errors import UnbraidError
from unbraid_core.limits import MOST_SOURCES
from unbraid_core.monitoring.observation import (
    MOST_CONDITIONS,
    Channels,
    Conditions,
    Frequency,
    Lagged,
    ModeId,
    Number,
    Share,
    Size,
    Time,
    Unit,
)
from unbraid_core.types.geometry import Geometry
from unbraid_core.types.messages import listing, quote
from unbraid_core.types.read_options import Name
from unbraid_core.types.result import Finite, Notice

# Raise this when a baseline or an entry changes shape, and keep reading the versions before it.
FORMAT = 2
MOST_RECORDS = 1000
MOST_LEVELS = 12
MOST_TERMS = 8

FalseAlarmRate = Annotated[float, Field(ge=1e-9, le=0.5)]
Persistence = Annotated[int, Field(ge=1, le=10_000)]
Interval = Annotated[float, Field(ge=0.1, le=1e9)]


class InvalidBaseline(UnbraidError):
    code = "invalid_baseline"


class BaselineMode(Finite):
    """`frequency`, `scatter` and `seen` sum up `records`, which are what a test is made from."""

    mode_id: ModeId
    frequency: Frequency = Field(description="The median.")
    scatter: Size = Field(description="Standard deviation that conditions leave, as a fraction.")
    seen: Annotated[int, Field(ge=1)] = Field(description="In how many of the records.")
    damping_ratio: Size | None = Field(description="The median.")
    explained_variance: Number | None = Field(None, description="The median.")
    shape: list[Number | None] = Field(description="Per channel; null where never measured.")
    phases: list[Number | None]
    mac: Share = Field(description="Of a typical record's shape.")


class HealthyRecord(Finite):
    recorded_at: Time
    job: Name | None = None
    conditions: Conditions
    lagged: Lagged = Field({}, description="Running means of the conditions, by hours of lag.")
    level: Annotated[int, Field(ge=0, lt=MOST_LEVELS)] = Field(
        0, description="Each step in the frequencies that was adopted starts a level."
    )
    modes: dict[ModeId, tuple[Frequency, Size | None, Size | None]] = Field(
        max_length=MOST_SOURCES, description="Frequency, its sd and damping ratio, by mode_id."
    )
    macs: dict[ModeId, Share] = Field(
        {}, max_length=MOST_SOURCES, description="Of each mode's shape with the baseline's."
    )
    strays: Annotated[int, Field(ge=0, le=MOST_SOURCES)] = Field(
        description="How many of its modes do not recur."
    )


class Term(Finite):
    """A way in which a condition moves the frequencies."""

    condition: Name
    lag_hours: Annotated[int, Field(ge=0)] = Field(0, description="0 is its present value.")
    at: Number | None = Field(None, description="The slope changes here. null is a plain slope.")


class Knee(Term):
    """A place that the sharpest change of slope may have, and how likely that is."""

    at: Number
    weight: Annotated[float, Field(gt=0, le=1)]


class Settings(Finite):
    """What the owner chooses. Learning anew keeps them."""

    false_alarm_rate: FalseAlarmRate = Field(0.01, description="For a record, over all its modes.")
    persistence: Persistence = Field(3, description="Changed records in a row for state changed.")
    expected_every: Interval | None = Field(
        None, description="Seconds between records. null takes what the history shows."
    )
    webhook_url: Annotated[str, Field(max_length=2000)] | None = Field(
        None, description="Where to post each change of state."
    )
    geometry: Geometry | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Settings.model_fields}


class Outline(Finite):
    """All that a submission is checked against."""

    format: int = FORMAT
    unit: Unit
    channels: Channels = Field(description="The typical rms of each, which weighs the shapes.")

    @field_validator("format")
    @classmethod
    def _readable(cls, version: int) -> int:
        """Format 2 only added fields, each with a default."""
        if not 1 <= version <= FORMAT:
            raise ValueError(f"This version reads formats up to {FORMAT}. Upgrade Unbraid.")
        return FORMAT


class Baseline(Settings, Outline):
    conditions: Annotated[dict[Name, tuple[Number, Number]], Field(max_length=MOST_CONDITIONS)] = (
        Field(description="The lowest and highest value of each condition that is allowed for.")
    )
    knees: list[Knee] = Field(max_length=16)
    terms: list[Term] = Field(
        [], max_length=MOST_TERMS, description="Beside the knee and a slope for each condition."
    )
    modes: list[BaselineMode] = Field(min_length=1, max_length=MOST_SOURCES)
    dropped: list[BaselineMode] = Field(
        [], max_length=MOST_SOURCES, description="Modes that are recognised and not judged."
    )
    columns: list[ModeId] = Field(
        [], max_length=MOST_SOURCES, description="The mode of each of an observation's frequencies."
    )
    modes_named: Annotated[int, Field(ge=0, le=10**9)] = Field(
        description="How many ids were ever given out, so that none is used twice."
    )
    records: list[HealthyRecord] = Field(min_length=1, max_length=MOST_RECORDS)

    @property
    def all_modes(self) -> list[BaselineMode]:
        return self.modes + self.dropped

    @property
    def levels(self) -> list[int]:
        return sorted({record.level for record in self.records})

    def dropping(self, drop: Collection[str], follow: Collection[str] = ()) -> Self:
        """The same, but that `drop` are no longer judged and `follow` are judged again."""
        ids = [mode.mode_id for mode in self.all_modes]
        if unknown := [each for each in (*drop, *follow) if each not in ids]:
            raise InvalidBaseline(
                f"The baseline has no mode {listing(map(quote, unknown))}. "
                f"Its modes are {listing(map(quote, ids))}."
            )
        gone = {mode.mode_id for mode in self.dropped}.difference(follow).union(drop)
        if len(gone) == len(ids):
            raise InvalidBaseline("drop would leave no mode to follow. Keep at least one.")
        ordered = sorted(self.all_modes, key=lambda mode: mode.frequency)
        modes = [mode for mode in ordered if mode.mode_id not in gone]
        dropped = [mode for mode in ordered if mode.mode_id in gone]
        return self.model_copy(update={"modes": modes, "dropped": dropped})

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        ids = Counter(mode.mode_id for mode in self.all_modes)
        if max(ids.values()) > 1 or set(ids) != {i for each in self.records for i in each.modes}:
            raise ValueError("modes and records must hold the same mode_ids, each once in modes.")
        if any(not len(m.shape) == len(m.phases) == len(self.channels) for m in self.all_modes):
            raise ValueError("Each mode needs a shape and a phase at each channel.")
        if any(low > high for low, high in self.conditions.values()):
            raise ValueError("Each of conditions must be [lowest, highest].")
        if any(term.condition not in self.conditions for term in (*self.knees, *self.terms)):
            raise ValueError("Each knee and term must be in one of conditions.")
        self.columns = self.columns or list(ids)
        if len(set(self.columns)) < len(self.columns):
            raise ValueError("columns must name each mode once.")
        return self


class Band(Finite):
    low: float
    high: float
    lowest_mac: float | None = Field(description="null where the shape is not judged.")


class BandChange(Finite):
    """In the conditions of the last record that was adopted."""

    mode_id: str
    before: Band | None
    after: Band
    widening: float | None = Field(description="The width after, over the width before.")


class Adoption(Finite):
    bands: list[BandChange]
    notices: list[Notice]
