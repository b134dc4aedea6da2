"""The figures of a separation's report."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unbraid_core.report import pictures, wording
from unbraid_core.report.charts import Axis, Chart
from unbraid_core.types.result import Sketch, Source, Summary

DECADES = 9  # of a spectrum: below that lies only the anti-alias filter
MOST_BARS = 16  # channels that a shape can name one by one
DETAILED_TRACES = 16  # more share as many points, which keeps a report under 2 MB
CROWDED = 0.45  # peaks within this share of the spectrum get a close-up


@dataclass(frozen=True)
class Shape:
    """A source on each channel, the largest being ±1: as named bars or, for many, a chart."""

    bars: list[tuple[str, float, float, int]]  # channel, amplitude, its sd, phase in degrees
    chart: Chart | None


def caption(source: Source, summary: Summary) -> str:
    if source.frequency is None:
        return source.kind
    return f"{source.kind} at {wording.number(source.frequency, 4)} {wording.units(summary)[1]}"


def spectra(summary: Summary, sketch: Sketch) -> list[Chart]:
    curves = {"measured": sketch.measured}
    if sketch.fitted is not None:
        curves["fitted"] = sketch.fitted
    return _with_close_up("Spectrum", summary, sketch.frequencies, curves)


def singular_values(summary: Summary, sketch: Sketch) -> list[Chart]:
    """None for one channel, whose only singular value is its spectrum."""
    if sketch.singular_values is None or len(sketch.singular_values) < 2:
        return []
    assert sketch.singular_frequencies is not None
    values = 10 ** (sketch.singular_values.astype(float) / 10)
    curves = dict(zip(("first", "second", "third"), values, strict=False))
    return _with_close_up("Singular values", summary, sketch.singular_frequencies, curves)


def _with_close_up(
    title: str, summary: Summary, frequencies: np.ndarray, curves: dict[str, np.ndarray]
) -> list[Chart]:
    """The whole spectrum, then a close-up if the peaks crowd into one part of it."""
    positive = frequencies[frequencies > 0]
    if len(positive) < 2:
        return []
    low, high = float(positive[0]), float(positive[-1])
    label = f"Frequency ({wording.units(summary)[1]})"
    peaks = [source.frequency for source in summary.sources if source.frequency]
    # Sources without a peak differ in their slopes and corners, which a log axis shows.
    axes = {title: Axis(low, high, label, log=True)}
    if peaks:
        low, high = min(0 if low < high / 20 else low, *peaks), max(high, *peaks)
        axes = {title: Axis(low, high, label)}
        start, end = max(low, 0.7 * min(peaks)), min(high, 1.2 * max(peaks))
        if len(peaks) > 1 and end - start < CROWDED * (high - low):
            axes["Close-up of the peaks"] = Axis(start, end, label)
    charts = []
    for name, x in axes.items():
        inside = (frequencies >= x.low) & (frequencies <= x.high)
        seen = np.concatenate([curve[inside] for curve in curves.values()])
        if len(seen := seen[np.isfinite(seen) & (seen > 0)]) > 1:
            top = 2 * float(seen.max())
            bottom = max(float(seen.min()) / 1.5, top / 10**DECADES)
            charts.append(chart := Chart(name, x, Axis(bottom, top, log=True)))
            for style, curve in curves.items():
                chart.line(frequencies, curve, style)
            chart.mark(_peaks(summary))
    return charts


def _peaks(summary: Summary) -> Iterator[tuple[float, str, str, str]]:
    for index, source in enumerate(summary.sources):
        if source.frequency:
            yield source.frequency, str(index), source.kind, caption(source, summary)
    for index, peak in enumerate(summary.candidates):
        hint = f"candidate, with confidence {peak.confidence:.2f}"
        yield peak.frequency, wording.candidate_name(index), "candidate", hint


def shapes(summary: Summary) -> list[Shape]:
    """One for each source, or none where the model has no mixing."""
    if summary.mixing is None:
        return []
    names, found = summary.diagnostics.channels, []
    for source, column in zip(summary.sources, np.array(summary.mixing).T, strict=True):
        amplitudes = np.array(source.shape) if source.shape else column
        largest = np.abs(amplitudes).max() or 1
        amplitudes = amplitudes / largest
        if len(names) <= MOST_BARS:
            degrees = np.rint(np.degrees(source.phases or np.zeros(len(names)))).astype(int)
            sds = np.divide(source.shape_sd or np.zeros(len(names)), largest)
            bars = zip(names, amplitudes.tolist(), sds.tolist(), degrees.tolist(), strict=True)
            found.append(Shape(list(bars), None))
        else:
            x = Axis(-1, len(names), "Channel", most_ticks=4)
            chart = Chart(f"Shape of source {len(found)}", x, Axis(-1.05, 1.05, most_ticks=3))
            chart.stems(np.arange(len(names)), amplitudes, "stems")
            found.append(Shape([], chart))
    return found


def has_bands(sketch: Sketch) -> bool:
    return sketch.traces is not None and bool((sketch.traces[:, 3] > sketch.traces[:, 1]).any())


def traces(summary: Summary, sketch: Sketch) -> list[Chart]:
    """Each source over time, or none where the arrays were not kept."""
    if sketch.traces is None or sketch.times is None:
        return []
    x, banded, charts = _time_axis(summary), has_bands(sketch), []
    starts = np.arange(0, len(sketch.times), -(-len(sketch.traces) // DETAILED_TRACES) or 1)
    times = sketch.times[starts]
    for index, edges in enumerate(sketch.traces):
        low, lowest = np.minimum.reduceat(edges[::2], starts, 1)
        high, highest = np.maximum.reduceat(edges[1::2], starts, 1)
        reach = 1.04 * float(np.abs(edges[np.isfinite(edges)]).max(initial=0)) or 1
        chart = Chart(f"Source {index} over time", x, Axis(-reach, reach, most_ticks=5))
        if banded:
            chart.band(times, lowest, highest, "interval")
        chart.band(times, low, high, "mean")
        charts.append(chart)
    return charts


def spectrograms(summary: Summary, sketch: Sketch) -> list[Chart]:
    """One for each of the first sources."""
    if sketch.spectrograms is None or sketch.spectrogram_frequencies is None:
        return []
    x, y = _time_axis(summary), Axis(0, float(sketch.spectrogram_frequencies[-1]))
    return [
        Chart(f"Spectrogram of source {index}", x, y, pictures.shaded(levels[::-1] / 255))
        for index, levels in enumerate(sketch.spectrograms)
    ]


def _time_axis(summary: Summary) -> Axis:
    facts = summary.diagnostics
    return Axis(0, facts.samples / (facts.sample_rate or 1), most_ticks=6)
