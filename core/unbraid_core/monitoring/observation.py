"""One record as monitoring sees it, and what came of comparing it with a baseline."""

import math
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from unbraid_core.limits import MOST_CHANNELS, MOST_SOURCES
from unbraid_core.types.read_options import Name
from unbraid_core.types.record import LARGEST_VALUE
from unbraid_core.types.result import Finite, ModeComparison, Source, Summary

State = Literal["ok", "changed", "unknown"]
# Between these years, a time in microseconds is exact as a double.
FIRST_YEAR, LAST_YEAR = 1700, 2250


def _in_utc(time: datetime) -> datetime:
    if not FIRST_YEAR <= time.year <= LAST_YEAR:
        raise ValueError(f"Give a time between the years {FIRST_YEAR} and {LAST_YEAR}.")
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


Time = Annotated[datetime, AfterValidator(_in_utc)]
Number = Annotated[float, Field(ge=-LARGEST_VALUE, le=LARGEST_VALUE)]
Frequency = Annotated[float, Field(ge=1e-30, le=1e30)]
Size = Annotated[float, Field(ge=0, le=1e30)]
Channels = Annotated[dict[str, Annotated[Number, Field(gt=0)]], Field(max_length=MOST_CHANNELS)]
Conditions = Annotated[dict[Name, Number], Field(max_length=16)]


class ObservedMode(Finite):
    """A mode in one record. `shape` and `phases` have a value for each of its `channels`."""

    frequency: Frequency
    frequency_sd: Size
    damping_ratio: Size
    shape: list[Number]
    phases: list[Number]


class Observation(Finite):
    """The modes of one record, in the order of its sources."""

    recorded_at: Time
    job: Name | None = None
    conditions: Conditions
    unit: Literal["Hz", "cycles/sample"]
    channels: Channels = Field(description="The rms of each channel that worked.")
    modes: list[ObservedMode] = Field(max_length=MOST_SOURCES)

    @model_validator(mode="after")
    def _shapes_fit(self) -> Self:
        if any(not len(m.shape) == len(m.phases) == len(self.channels) for m in self.modes):
            raise ValueError("Each mode needs a shape and a phase at each channel.")
        return self


class ComparedMode(ModeComparison):
    """A comparison, with the frequency found and the band that counts as unchanged."""

    expected_frequency: Frequency
    frequency: Frequency | None
    low: Frequency
    high: Frequency


class Entry(Observation):
    """A record in a baseline's history, as it was judged when it came."""

    verdict: State = Field(description="Of this record alone.")
    comparison: list[ComparedMode] = Field(max_length=MOST_SOURCES)
    new_modes: list[int] = Field(max_length=MOST_SOURCES)
    warnings: list[Name] = Field(description="The codes of the comparison's warnings.")
    adopted: bool = Field(False, description="Its verdict was since overruled as healthy.")

    @model_validator(mode="after")
    def _sources_exist(self) -> Self:
        sources = {*self.new_modes, *(mode.source for mode in self.comparison)} - {None}
        if not sources <= set(range(len(self.modes))):
            raise ValueError("Each source must be a place in modes.")
        return self


def unit_of(sample_rate: float | None) -> Literal["Hz", "cycles/sample"]:
    return "Hz" if sample_rate else "cycles/sample"


def observation_of(
    summary: Summary,
    recorded_at: datetime,
    conditions: dict[str, float] | None = None,
    job: str | None = None,
) -> Observation:
    facts, health = summary.diagnostics, summary.channel_health
    live = [i for i, each in enumerate(health) if each.status in ("ok", "clipped") and each.rms]
    duration = facts.samples / (facts.sample_rate or 1)
    return Observation(
        recorded_at=recorded_at,
        job=job,
        conditions=conditions or {},
        unit=unit_of(facts.sample_rate),
        channels={facts.channels[index]: rounded(health[index].rms) for index in live},
        modes=[_observed_mode(s, live, duration) for s in summary.sources if s.kind == "mode"],
    )


def _observed_mode(mode: Source, live: list[int], duration: float) -> ObservedMode:
    assert mode.frequency
    assert mode.shape
    assert mode.phases
    damping = mode.damping_ratio or 0
    # Where a solver gives none: that of a lone oscillator without noise.
    sd = mode.frequency_sd or math.sqrt(damping * mode.frequency / (math.tau * duration))
    return ObservedMode(
        frequency=rounded(mode.frequency, 7),
        frequency_sd=rounded(sd),
        damping_ratio=rounded(damping),
        shape=[rounded(mode.shape[index]) for index in live],
        phases=[round(mode.phases[index], 2) for index in live],
    )


def rounded(value: float, digits: int = 3) -> float:
    """History is kept for ever, so it keeps no digits that are only noise."""
    return float(f"{value:.{digits}g}")
