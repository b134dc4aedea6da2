"""One record as monitoring sees it, and what came of comparing it with a baseline."""

import hashlib
import math
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from unbraid_core.limits import MOST_CHANNELS, MOST_SOURCES
from unbraid_core.types.read_options import Name
from unbraid_core.types.record import LARGEST_VALUE
from unbraid_core.types.result import Finite, ModeComparison, Source, Summary

State = Literal["ok", "changed", "unknown"]
Unit = Literal["Hz", "cycles/sample"]
# Between these years, a time in microseconds is exact as a double.
FIRST_YEAR, LAST_YEAR = 1700, 2250
MOST_CONDITIONS = 16


def _in_utc(time: datetime) -> datetime:
    if not FIRST_YEAR <= time.year <= LAST_YEAR:
        raise ValueError(f"Give a time between the years {FIRST_YEAR} and {LAST_YEAR}.")
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


Time = Annotated[datetime, AfterValidator(_in_utc)]
Number = Annotated[float, Field(ge=-LARGEST_VALUE, le=LARGEST_VALUE)]
Frequency = Annotated[float, Field(ge=1e-30, le=1e30)]
Size = Annotated[float, Field(ge=0, le=1e30)]
Share = Annotated[float, Field(ge=0, le=1)]
ModeId = Annotated[str, Field(min_length=1, max_length=64)]
Channels = Annotated[dict[str, Annotated[Number, Field(gt=0)]], Field(max_length=MOST_CHANNELS)]
Conditions = Annotated[dict[Name, Number], Field(max_length=MOST_CONDITIONS)]
Lagged = Annotated[dict[Annotated[int, Field(gt=0, le=1000)], Conditions], Field(max_length=8)]


class ObservedMode(Finite):
    """A mode in one record. `shape` and `phases` have a value for each of its `channels`."""

    frequency: Frequency
    frequency_sd: Size | None = None
    damping_ratio: Size | None = None
    shape: list[Number] = Field([])
    phases: list[Number] = Field([])
    confidence: Share | None = None
    explained_variance: Number | None = None
    mode_id: ModeId | None = Field(None, description="Where the caller said which mode it is.")


class Observation(Finite):
    """The modes of one record, in the order of its sources."""

    recorded_at: Time
    job: Name | None = None
    digest: Annotated[str, Field(pattern="^[0-9a-f]{16}$")] | None = Field(
        None, description="The same for the same record."
    )
    conditions: Conditions
    unit: Unit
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


class Judgement(Finite):
    """The part of an entry that a structure's standing is made from."""

    recorded_at: Time
    received_at: Time | None = None
    verdict: State = Field(description="Of this record alone.")
    comparison: list[ComparedMode] = Field(max_length=MOST_SOURCES)
    warnings: list[Name] = Field(description="The codes of the comparison's warnings.")
    adopted: bool = Field(False, description="Its verdict was since overruled as healthy.")


class Entry(Judgement, Observation):
    """A record in a baseline's history, as it was judged when it came."""

    new_modes: list[int] = Field(max_length=MOST_SOURCES)

    @model_validator(mode="after")
    def _sources_exist(self) -> Self:
        sources = {*self.new_modes, *(mode.source for mode in self.comparison)} - {None}
        if not sources <= set(range(len(self.modes))):
            raise ValueError("Each source must be a place in modes.")
        return self


def unit_of(sample_rate: float | None) -> Unit:
    return "Hz" if sample_rate else "cycles/sample"


def digest_of(parts: Iterable[bytes | memoryview]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:16]


def observations_of(
    summary: Summary, recorded_at: datetime, conditions: dict[str, float], job: str | None = None
) -> list[Observation]:
    """One for each window of a result, or one for all of it.

    Windows without a date of their own are taken to end at `recorded_at`, when they were sent.
    """
    if not summary.windows:
        return [observation_of(summary, recorded_at, conditions, job)]
    last = summary.windows[-1]
    end = last.start + last.samples / (summary.diagnostics.sample_rate or 1)
    return [
        observation_of(
            summary.of_window(window),
            window.recorded_at or recorded_at - timedelta(seconds=end - window.start),
            window.conditions,
            job,
        )
        for window in summary.windows
    ]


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
        confidence=mode.confidence and round(mode.confidence, 2),
        explained_variance=rounded(mode.explained_variance, 2),
    )


def rounded(value: float, digits: int = 3) -> float:
    """History is kept for ever, so it keeps no digits that are only noise."""
    return float(f"{value:.{digits}g}")
