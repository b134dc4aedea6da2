"""What the service gives back. Fields that a later version adds are passed over."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Array = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Job:
    """`summary` is the result without its per-sample arrays, once the job has succeeded."""

    id: str
    status: Status
    progress: float
    attempts: int = field(repr=False)
    created_at: datetime = field(repr=False)
    started_at: datetime | None = field(repr=False)
    finished_at: datetime | None = field(repr=False)
    arrays_expire_at: datetime | None = field(repr=False)
    expires_at: datetime | None = field(repr=False)
    recorded_at: datetime | None = field(repr=False)
    baseline: str | None = field(repr=False)
    conditions: dict[str, float] = field(repr=False)
    model: dict[str, Any] = field(repr=False)
    keep: Literal["all", "summary"] = field(repr=False)
    metadata: dict[str, Any]
    error: dict[str, Any] | None
    summary: dict[str, Any] | None = field(repr=False)

    @property
    def ended(self) -> bool:
        return self.status not in ("queued", "running")

    @classmethod
    def parse(cls, body: Mapping[str, Any]) -> Self:
        return cls(**_known(cls, body))


@dataclass(frozen=True)
class Standing:
    """How a structure stands. The modes and the warnings' codes are those of its last record."""

    name: str
    state: Literal["ok", "changed", "unknown"]
    last_recorded_at: datetime | None
    changed_in_a_row: int
    changed_modes: list[str]
    unseen_modes: list[str]
    warnings: list[str]
    records_compared: int

    @classmethod
    def parse(cls, body: Mapping[str, Any]) -> Self:
        return cls(**_known(cls, body))


@dataclass(frozen=True)
class Comparison:
    """A baseline's mode in one record. Shifts are fractions, and None where it was not seen."""

    mode_id: str
    source: int | None
    expected_frequency: float
    frequency_shift: float | None
    damping_shift: float | None
    mac: float | None
    changed: bool


@dataclass(frozen=True)
class Source:
    """A mode has every field, a harmonic a frequency, and other kinds the first three."""

    kind: str
    prior: str | None
    explained_variance: float
    frequency: float | None
    frequency_sd: float | None
    damping_ratio: float | None
    damping_ratio_sd: float | None
    shape: Array | None
    phases: Array | None
    mpc: float | None

    @classmethod
    def parse(cls, body: Mapping[str, Any]) -> Self:
        arrays: dict[str, Any] = {name: _array(body.get(name)) for name in ("shape", "phases")}
        return cls(**_known(cls, body) | arrays)


@dataclass(frozen=True, eq=False)
class Result:
    """`means` and `variances` are (sources, samples), and `mixing` is (channels, sources).

    An array that the method does not give, or that was not kept, is None. A source without a
    length scale has NaN. `summary` is all but `means` and `variances`, as the service sent it.
    """

    job_id: str
    sources: list[Source]
    channels: list[str]
    sample_rate: float | None
    warnings: list[dict[str, str]]
    comparison: list[Comparison] | None = field(repr=False)
    new_modes: list[int] | None = field(repr=False)
    means: Array | None = field(repr=False)
    variances: Array | None = field(repr=False)
    mixing: Array | None = field(repr=False)
    offsets: Array = field(repr=False)
    noise_variances: Array | None = field(repr=False)
    length_scales: Array = field(repr=False)
    summary: dict[str, Any] = field(repr=False)

    @property
    def modes(self) -> list[Source]:
        """By rising frequency. They come first, so mode `i` is row `i` of `means`."""
        return [source for source in self.sources if source.kind == "mode"]

    @property
    def changed(self) -> list[Comparison]:
        """The baseline's modes that have changed in this record."""
        return [mode for mode in self.comparison or () if mode.changed]

    @classmethod
    def parse(cls, job_id: str, summary: dict[str, Any], arrays: Mapping[str, Array]) -> Self:
        compared = summary["comparison"]
        return cls(
            job_id=job_id,
            sources=[Source.parse(source) for source in summary["sources"]],
            channels=summary["diagnostics"]["channels"],
            sample_rate=summary["diagnostics"]["sample_rate"],
            warnings=summary["warnings"],
            comparison=compared and [Comparison(**_known(Comparison, each)) for each in compared],
            new_modes=summary["new_modes"],
            means=arrays.get("means"),
            variances=arrays.get("variances"),
            mixing=_array(summary["mixing"]),
            offsets=np.array(summary["offsets"], float),
            noise_variances=_array(summary["noise_variances"]),
            length_scales=np.array(summary["length_scales"], float),
            summary=summary,
        )


def _known(cls: type, body: Mapping[str, Any]) -> dict[str, Any]:
    values = {known.name: body.get(known.name) for known in fields(cls)}
    times = {k: datetime.fromisoformat(v) for k, v in values.items() if k.endswith("_at") and v}
    return values | times


def _array(values: list[Any] | None) -> Array | None:
    return None if values is None else np.array(values, float)
