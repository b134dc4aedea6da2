"""What a separation gives back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from unbraid_core.errors import InvalidRecord, InvalidSpec
from unbraid_core.types.campaign import Pairing, Setup
from unbraid_core.types.geometry import Geometry
from unbraid_core.types.spec import Spec

Kind = Literal["mode", "harmonic", "smooth", "broadband", "component"]
# What the Half-AVAE family took a record's sources to be.
Reading = Literal["modes", "kernels", "time-frequency"]


class Finite(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Notice(Finite):
    """Something that was repaired or is doubtful."""

    code: str
    message: str


class Source(Finite):
    """One source. Frequencies are in Hz, or in cycles per sample without a sample rate."""

    kind: Kind
    prior: str | None
    explained_variance: float
    frequency: float | None = None
    frequency_sd: float | None = None
    damping_ratio: float | None = None
    damping_ratio_sd: float | None = None
    shape: list[float] | None = None
    phases: list[float] | None = None
    mpc: float | None = None
    confidence: float | None = None  # the chance that it is a resonance of the structure
    shape_sd: list[float] | None = None


class Candidate(Finite):
    """A peak whose confidence is too low for a mode. Its frequency is in a `Source`'s unit."""

    frequency: float
    damping_ratio: float
    confidence: float


class ChannelHealth(Finite):
    rms: float
    missing: float
    status: Literal["ok", "dead", "clipped", "duplicate"]
    lag: float = 0  # seconds by which it was behind the others, and was moved earlier


class ModeComparison(Finite):
    """One baseline mode in this record. Shifts are fractions."""

    mode_id: str
    source: int | None
    expected_frequency: float
    frequency_shift: float | None
    damping_shift: float | None
    mac: float | None
    changed: bool
    cause: Literal["frequency", "pattern", "shape"] | None = None
    moved_channels: list[str] = []


class Loss(Finite):
    """The terms of the objective, each null where the model has no such term."""

    elbo: float | None = None
    adversary: float | None = None
    enhancement: float | None = None


class Diagnostics(Finite):
    method: str
    samples: int
    sample_rate: float | None
    channels: list[str]
    device: str
    seconds: float
    converged: bool
    version: str
    loss: Loss
    reading: Reading | None = None
    start: str | None = None  # what a network's training started from
    explained_variance: float | None = None  # the share of the record that all sources explain
    # Which part of which file was read: see `Origin`.
    dataset: str | None = None
    window: tuple[float, float] | None = None
    units: list[str] | None = None
    recorded_at: datetime | None = None


class Window(Finite):
    """One window of a record that `every` cut. One that could not be fitted has no sources."""

    start: float  # seconds from the record's start
    samples: int
    recorded_at: datetime | None
    conditions: dict[str, float]
    sources: list[Source]
    comparison: list[ModeComparison] | None = None
    new_modes: list[int] | None = None
    channel_health: list[ChannelHealth]
    warnings: list[Notice]


class Summary(Finite):
    """A result without its per-sample arrays, in the record's units."""

    length_scales: list[float | None]
    mixing: list[list[float]] | None
    offsets: list[float]
    noise_variances: list[float] | None
    sources: list[Source]
    candidates: list[Candidate] = []
    comparison: list[ModeComparison] | None = None
    new_modes: list[int] | None = None
    channel_health: list[ChannelHealth]
    warnings: list[Notice]
    diagnostics: Diagnostics
    windows: list[Window] | None = None
    setups: list[Setup] | None = None
    pairing: list[Pairing] | None = None
    geometry: Geometry | None = None

    def of_window(self, window: Window) -> "Summary":
        """One of `windows`, as the summary of a record of its own."""
        own = {"samples": window.samples, "recorded_at": window.recorded_at}
        shared = {name: value for name, value in window if name in Summary.model_fields}
        return self.model_copy(
            update={
                **shared,
                "length_scales": [None] * len(window.sources),
                "diagnostics": self.diagnostics.model_copy(update=own),
                "windows": None,
            }
        )


@dataclass(frozen=True)
class FittedModel:
    """All that is needed to apply a fit to another record: JSON and arrays, no pickle.

    `channels` names the channels that it was fitted on, dead and doubled ones left out.
    """

    spec: Spec
    channels: tuple[str, ...]
    sample_rate: float | None
    arrays: dict[str, np.ndarray]


@dataclass(frozen=True)
class Sketch:
    """What the report draws: small at any length, so that it can outlive the arrays.

    Spectra are one-sided densities of the standardised channels, averaged over channels.
    `traces` is (sources, 4, points): the lowest and highest mean in each stretch, then the
    lowest and highest edge of its 95% band. `times` is where each stretch starts.
    `singular_values` is (values, frequencies) in dB, of the cross-spectral density.
    `spectrograms` is (sources, rows, columns) levels from 0 to 255, for the first few sources;
    `spectrogram_frequencies` is each row's upper edge.
    """

    frequencies: np.ndarray
    measured: np.ndarray
    fitted: np.ndarray | None = None
    times: np.ndarray | None = None
    traces: np.ndarray | None = None
    singular_frequencies: np.ndarray | None = None
    singular_values: np.ndarray | None = None
    spectrogram_frequencies: np.ndarray | None = None
    spectrograms: np.ndarray | None = None


@dataclass(frozen=True)
class Result:
    """`means` and `variances` are (sources, samples) float32, or None where not computed.

    Windows and set-ups are many fits, so they have no `model`. `index` is that of the pandas
    DataFrame that was separated, if its rows are the samples.
    """

    summary: Summary
    means: np.ndarray | None
    variances: np.ndarray | None
    model: FittedModel | None
    sketch: Sketch
    index: Any = None

    def to_frame(self) -> Any:
        """The means as a pandas DataFrame, on the input's own index or else on its times."""
        import pandas

        facts, means, index = self.summary.diagnostics, self._means(), self.index
        if index is None and facts.sample_rate:
            index = pandas.Index(np.arange(facts.samples) / facts.sample_rate, name="time")
            if facts.recorded_at:
                index = facts.recorded_at + pandas.to_timedelta(index, "s")
        return pandas.DataFrame(means.T, index, [f"source {row}" for row in range(len(means))])

    def without(self, signals: Any, sources: int | Sequence[int]) -> Any:
        """The signals that were separated, less these sources: in the same layout and type.

        Noise, drift and gaps stay as they were. A DataFrame keeps its index and other columns.
        """
        part, names = (
            self._part_of(np.atleast_1d(sources).tolist()),
            self.summary.diagnostics.channels,
        )
        if hasattr(signals, "columns") and hasattr(signals, "iloc"):
            labels = {str(label): label for label in signals.columns}
            if len(signals) == part.shape[1] and labels.keys() >= set(names):
                cleaned = signals.copy()
                cleaned[[labels[name] for name in names]] -= part.T
                return cleaned
        elif hasattr(signals, "signals"):
            return replace(signals, signals=self.without(signals.signals, sources))
        else:
            for view in (part, part.T, part.squeeze()):
                if np.shape(signals) == view.shape:
                    return (
                        np.asarray(signals, float) if isinstance(signals, list) else signals
                    ) - view
        raise InvalidRecord(
            f"without needs what was separated: {part.shape[1]:,} samples of {str(names)[:200]}. "
            "If that was a file, or had lost rows, pass the Record that formats.read gives."
        )

    def _means(self) -> np.ndarray:
        if self.means is None:
            raise InvalidSpec('This result has no arrays. Separate one record with keep="all".')
        return self.means

    def _part_of(self, sources: list[int]) -> np.ndarray:
        """What these sources add to each channel, (channels, samples)."""
        summary, means = self.summary, self._means()
        if summary.mixing is None:
            raise InvalidSpec("without needs a linear model: here the sources do not add up.")
        if any(source not in range(len(means)) for source in sources):
            raise InvalidSpec(f"There are {len(means)} sources, numbered from 0. Got {sources}.")
        chosen = sorted(set(sources))
        mixing = np.array(summary.mixing, complex)[:, chosen]
        for column, source in zip(mixing.T, (summary.sources[i] for i in chosen), strict=True):
            if source.shape and source.phases:
                column[:] = source.shape * np.exp(1j * np.array(source.phases))
        rate = summary.diagnostics.sample_rate or 1
        lags = np.array([channel.lag * rate for channel in summary.channel_health])
        if not mixing.imag.any() and not lags.any():
            return mixing.real @ means[chosen]
        # A complex shape and a lag each turn the phase. Padded, so that the ends do not meet.
        size = 2 * means.shape[1]
        delays = np.exp(-2j * np.pi * np.outer(lags, np.fft.rfftfreq(size)))
        return np.fft.irfft(delays * (mixing @ np.fft.rfft(means[chosen], size)))[:, : size // 2]
