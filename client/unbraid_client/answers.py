"""What the service gives back. Fields that a later version adds are passed over."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Array = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Answer:
    """An object of the API, field by field. A field that the service does not send is None."""

    @classmethod
    def parse(cls, body: Mapping[str, Any]) -> Self:
        return cls(**_known(cls, body))

    @classmethod
    def parse_all(cls, bodies: Sequence[Mapping[str, Any]] | None) -> list[Self] | None:
        return None if bodies is None else [cls.parse(body) for body in bodies]


@dataclass(frozen=True)
class Job(Answer):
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
    title: str = field(repr=False)
    deadline: float | None = field(repr=False)
    every: float | None = field(repr=False)
    setups: bool = field(repr=False)
    geometry: dict[str, Any] | None = field(repr=False)
    reference_modes: list[dict[str, Any]] | None = field(repr=False)
    webhook_url: str | None = field(repr=False)
    metadata: dict[str, Any]
    error: dict[str, Any] | None
    summary: dict[str, Any] | None = field(repr=False)

    @property
    def ended(self) -> bool:
        return self.status not in ("queued", "running")


@dataclass(frozen=True)
class Comparison(Answer):
    """A baseline's mode in one record. Shifts are fractions, and None where it was not seen."""

    mode_id: str
    source: int | None
    expected_frequency: float
    frequency_shift: float | None
    damping_shift: float | None
    mac: float | None
    changed: bool
    cause: str | None
    moved_channels: list[str]


@dataclass(frozen=True)
class Source(Answer):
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
    confidence: float | None
    shape_sd: Array | None

    @classmethod
    def parse(cls, body: Mapping[str, Any]) -> Self:
        arrays = {name: _array(body.get(name)) for name in ("shape", "phases", "shape_sd")}
        return super().parse({**body, **arrays})


@dataclass(frozen=True)
class Candidate(Answer):
    """A peak whose confidence is too low for a mode."""

    frequency: float
    damping_ratio: float
    confidence: float


@dataclass(frozen=True)
class Pairing(Answer):
    """A reference mode, and the source that it is, if any. `macs` has its MAC with each source."""

    reference_frequency: float
    source: int | None
    mac: float | None
    frequency_shift: float | None
    macs: list[float | None] = field(repr=False)


@dataclass(frozen=True)
class Setup(Answer):
    """One set-up of a roving test. The last two lists have a place for each source."""

    name: str
    channels: list[str]
    samples: int
    frequencies: list[float | None]
    reference_macs: list[float | None]


@dataclass(frozen=True, eq=False)
class _Findings(Answer):
    """What a whole record and one of its windows both have."""

    sources: list[Source]
    warnings: list[dict[str, str]]
    comparison: list[Comparison] | None = field(repr=False)
    new_modes: list[int] | None = field(repr=False)
    channel_health: list[dict[str, Any]] = field(repr=False)

    @property
    def modes(self) -> list[Source]:
        """By rising frequency. They come first, so mode `i` is source `i`."""
        return [source for source in self.sources if source.kind == "mode"]

    @property
    def changed(self) -> list[Comparison]:
        """The baseline's modes that have changed."""
        return [mode for mode in self.comparison or () if mode.changed]

    @classmethod
    def parse(cls, body: Mapping[str, Any]) -> Self:
        sources, compared = body["sources"], body.get("comparison")
        parsed = {
            "sources": Source.parse_all(sources),
            "comparison": Comparison.parse_all(compared),
        }
        return super().parse({**body, **parsed})


@dataclass(frozen=True, eq=False)
class Window(_Findings):
    """One window of a record that `every` cut. `start` is in seconds from the record's start."""

    start: float
    samples: int = field(repr=False)
    recorded_at: datetime | None
    conditions: dict[str, float] = field(repr=False)


@dataclass(frozen=True, eq=False)
class Result(_Findings):
    """`means` and `variances` are (sources, samples), and `mixing` is (channels, sources).

    An array that the method does not give, or that was not kept, is None. A source without a
    length scale has NaN. `summary` is all but `means` and `variances`, as the service sent it.
    """

    job_id: str
    channels: list[str]
    sample_rate: float | None
    candidates: list[Candidate] = field(repr=False)
    windows: list[Window] | None = field(repr=False)
    setups: list[Setup] | None = field(repr=False)
    pairing: list[Pairing] | None = field(repr=False)
    geometry: dict[str, Any] | None = field(repr=False)
    means: Array | None = field(repr=False)
    variances: Array | None = field(repr=False)
    mixing: Array | None = field(repr=False)
    offsets: Array = field(repr=False)
    noise_variances: Array | None = field(repr=False)
    length_scales: Array = field(repr=False)
    diagnostics: dict[str, Any] = field(repr=False)
    summary: dict[str, Any] = field(repr=False)

    @classmethod
    def of_job(cls, job_id: str, summary: dict[str, Any], arrays: Mapping[str, Array]) -> Self:
        small = ("mixing", "offsets", "noise_variances", "length_scales")
        return cls.parse(
            summary
            | {"job_id": job_id, "summary": summary}
            | {name: summary["diagnostics"][name] for name in ("channels", "sample_rate")}
            | {name: _array(summary[name]) for name in small}
            | {name: arrays.get(name) for name in ("means", "variances")}
            | {
                "candidates": Candidate.parse_all(summary.get("candidates", [])),
                "windows": Window.parse_all(summary.get("windows")),
                "setups": Setup.parse_all(summary.get("setups")),
                "pairing": Pairing.parse_all(summary.get("pairing")),
            }
        )

    def without(self, signals: ArrayLike, sources: int | Sequence[int]) -> Any:
        """The signals that were sent, less those sources, in the same layout and type."""
        if self.means is None or self.mixing is None:
            raise ValueError('without needs a linear model, and the arrays: use keep="all".')
        chosen = np.unique(np.array(sources, int))
        if not all(0 <= source < len(self.sources) for source in chosen):
            raise ValueError(f"The result has {len(self.sources)} sources, counted from 0.")
        part = self._part(self.mixing, self.means, chosen)
        given: Any = np.array(signals, float) if isinstance(signals, list | tuple) else signals
        for laid_out in (part, part.T, part.squeeze()):
            if laid_out.shape == np.shape(given):
                return given - laid_out
        raise ValueError(
            f"The signals have the shape {np.shape(given)}, and the result is of {len(part)} "
            f"channels and {part.shape[1]} samples. Give those that were separated."
        )

    def _part(self, mixing: Array, means: Array, chosen: NDArray[np.int_]) -> Array:
        """What these sources add to each channel. A mode's phases and a channel's lag delay it."""
        columns = mixing[:, chosen].astype(complex)
        for column, source in zip(columns.T, (self.sources[at] for at in chosen), strict=True):
            if source.shape is not None and source.phases is not None:
                column[:] = source.shape * np.exp(1j * source.phases)
        lags = np.array([each.get("lag", 0) for each in self.channel_health])
        if not columns.imag.any() and not lags.any():
            return columns.real @ means[chosen]
        samples = means.shape[1]
        hertz = np.fft.rfftfreq(2 * samples, 1 / (self.sample_rate or 1))
        spectra = columns @ np.fft.rfft(means[chosen], 2 * samples)
        return np.fft.irfft(spectra * np.exp(-2j * np.pi * np.outer(lags, hertz)))[:, :samples]


def _known(cls: type, body: Mapping[str, Any]) -> dict[str, Any]:
    values = {known.name: body.get(known.name) for known in fields(cls)}
    times = {k: datetime.fromisoformat(v) for k, v in values.items() if k.endswith("_at") and v}
    return values | times


def _array(values: list[Any] | None) -> Array | None:
    return None if values is None else np.array(values, float)
