"""A structure's healthy state, as it is stored, exported and imported."""

from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from unbraid_core.errors import UnbraidError
from unbraid_core.limits import MOST_SOURCES
from unbraid_core.monitoring.observation import Channels, Conditions, Frequency, Number, Size, Time
from unbraid_core.types.read_options import Name
from unbraid_core.types.result import Finite

# Raise this when a baseline or an entry changes shape, and keep reading the versions before it.
FORMAT = 1
MOST_RECORDS = 1000

ModeId = Annotated[str, Field(min_length=1, max_length=64)]
FalseAlarmRate = Annotated[float, Field(ge=1e-9, le=0.5)]
Persistence = Annotated[int, Field(ge=1, le=10_000)]


class InvalidBaseline(UnbraidError):
    code = "invalid_baseline"


class BaselineMode(Finite):
    """`frequency`, `scatter` and `seen` sum up `records`, which are what a test is made from."""

    mode_id: ModeId
    frequency: Frequency = Field(description="The median.")
    scatter: Size = Field(description="Standard deviation that conditions leave, as a fraction.")
    seen: Annotated[int, Field(ge=1)] = Field(description="In how many of the records.")
    damping_ratio: Size = Field(description="The median.")
    shape: list[Number | None] = Field(description="Per channel; null where never measured.")
    phases: list[Number | None]
    mac: Annotated[float, Field(ge=0, le=1)] = Field(description="Of a typical record's shape.")


class HealthyRecord(Finite):
    recorded_at: Time
    job: Name | None = None
    conditions: Conditions
    modes: dict[ModeId, tuple[Frequency, Size, Size]] = Field(
        max_length=MOST_SOURCES, description="Frequency, its sd and damping ratio, by mode_id."
    )
    strays: Annotated[int, Field(ge=0, le=MOST_SOURCES)] = Field(
        description="How many of its modes do not recur."
    )


class Knee(Finite):
    """A place where the slope against a condition may change, and how likely that is."""

    condition: Name
    at: Number
    weight: Annotated[float, Field(gt=0, le=1)]


class Outline(Finite):
    """All that a submission is checked against, and that a fleet shows."""

    format: int = FORMAT
    false_alarm_rate: FalseAlarmRate = Field(0.01, description="For a record, over all its modes.")
    persistence: Persistence = Field(3, description="Changed records in a row for state changed.")
    unit: Literal["Hz", "cycles/sample"]
    channels: Channels = Field(description="The typical rms of each, which weighs the shapes.")

    @field_validator("format")
    @classmethod
    def _readable(cls, version: int) -> int:
        if not 1 <= version <= FORMAT:
            raise ValueError(f"This version reads formats up to {FORMAT}. Upgrade Unbraid.")
        return version


class Baseline(Outline):
    conditions: Annotated[dict[Name, tuple[Number, Number]], Field(max_length=16)] = Field(
        description="The lowest and highest value of each condition that is allowed for."
    )
    knees: list[Knee] = Field(max_length=16)
    modes: list[BaselineMode] = Field(min_length=1, max_length=MOST_SOURCES)
    modes_named: Annotated[int, Field(ge=0, le=10**9)] = Field(
        description="How many ids were ever given out, so that none is used twice."
    )
    records: list[HealthyRecord] = Field(min_length=1, max_length=MOST_RECORDS)

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        ids = Counter(mode.mode_id for mode in self.modes)
        if max(ids.values()) > 1 or set(ids) != {i for each in self.records for i in each.modes}:
            raise ValueError("modes and records must hold the same mode_ids, each once in modes.")
        if any(not len(m.shape) == len(m.phases) == len(self.channels) for m in self.modes):
            raise ValueError("Each mode needs a shape and a phase at each channel.")
        if any(low > high for low, high in self.conditions.values()):
            raise ValueError("Each of conditions must be [lowest, highest].")
        if any(knee.condition not in self.conditions for knee in self.knees):
            raise ValueError("Each knee must be in one of conditions.")
        return self
