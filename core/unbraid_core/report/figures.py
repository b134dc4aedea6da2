"""The figures of a separation's report."""

from dataclasses import dataclass

import numpy as np

from unbraid_core.report import wording
from unbraid_core.report.charts import Axis, Chart
from unbraid_core.types.result import Sketch, Source, Summary

DECADES = 9  # of a spectrum: below that lies only the anti-alias filter
MOST_BARS = 16  # channels that a shape can name one by one
CROWDED = 0.45  # peaks within this share of the spectrum get a close-up


@dataclass(frozen=True)
class Shape:
    """A source on each channel, the largest being ±1: as named bars or, for many, a chart."""

    bars: list[tuple[str, float, int]]  # channel, amplitude, phase in degrees
    chart: Chart | None


def caption(source: Source, summary: Summary) -> str:
    if source.frequency is None:
        return source.kind
    return f"{source.kind} at {wording.number(source.frequency, 4)} {wording.units(summary)[1]}"


def spectra(summary: Summary, sketch: Sketch) -> list[Chart]:
    """The whole spectrum, then a close-up if the peaks crowd into one part of it."""
    frequencies = sketch.frequencies[sketch.frequencies > 0]
    if len(frequencies) < 2:
        return []
    low, high = float(frequencies[0]), float(frequencies[-1])
    label = f"Frequency ({wording.units(summary)[1]})"
    peaks = [source.frequency for source in summary.sources if source.frequency]
    if not peaks:
        # Sources without a peak differ in their slopes and corners, which a log axis shows.
        return _spectrum("Spectrum", Axis(low, high, label, log=True), summary, sketch)
    low, high = min(0 if low < high / 20 else low, *peaks), max(high, *peaks)
    charts = _spectrum("Spectrum", Axis(low, high, label), summary, sketch)
    start, end = max(low, 0.7 * min(peaks)), min(high, 1.2 * max(peaks))
    if len(peaks) > 1 and end - start < CROWDED * (high - low):
        charts += _spectrum("Close-up of the peaks", Axis(start, end, label), summary, sketch)
    return charts


def _spectrum(title: str, x: Axis, summary: Summary, sketch: Sketch) -> list[Chart]:
    curves = {"measured": sketch.measured}
    if sketch.fitted is not None:
        curves["fitted"] = sketch.fitted
    inside = (sketch.frequencies >= x.low) & (sketch.frequencies <= x.high)
    seen = np.concatenate([curve[inside] for curve in curves.values()])
    seen = seen[np.isfinite(seen) & (seen > 0)]
    if len(seen) < 2:
        return []
    top = 2 * float(seen.max())
    bottom = max(float(seen.min()) / 1.5, top / 10**DECADES)
    chart = Chart(title, x, Axis(bottom, top, log=True))
    for style, curve in curves.items():
        chart.line(sketch.frequencies, curve, style)
    chart.mark(
        (source.frequency, str(index), source.kind, caption(source, summary))
        for index, source in enumerate(summary.sources)
        if source.frequency
    )
    return [chart]


def shapes(summary: Summary) -> list[Shape]:
    """One for each source, or none where the model has no mixing."""
    if summary.mixing is None:
        return []
    names, found = summary.diagnostics.channels, []
    for source, column in zip(summary.sources, np.array(summary.mixing).T, strict=True):
        amplitudes = np.array(source.shape) if source.shape else column
        amplitudes = amplitudes / (np.abs(amplitudes).max() or 1)
        if len(names) <= MOST_BARS:
            degrees = np.rint(np.degrees(source.phases or np.zeros(len(names)))).astype(int)
            bars = zip(names, amplitudes.tolist(), degrees.tolist(), strict=True)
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
    facts, banded, charts = summary.diagnostics, has_bands(sketch), []
    x = Axis(0, facts.samples / (facts.sample_rate or 1), most_ticks=6)
    for index, edges in enumerate(sketch.traces):
        low, high, lowest, highest = edges
        reach = 1.04 * float(np.abs(edges[np.isfinite(edges)]).max(initial=0)) or 1
        chart = Chart(f"Source {index} over time", x, Axis(-reach, reach, most_ticks=5))
        if banded:
            chart.band(sketch.times, lowest, highest, "interval")
        chart.band(sketch.times, low, high, "mean")
        charts.append(chart)
    return charts
