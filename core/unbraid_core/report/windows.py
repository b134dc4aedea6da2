"""The modes over time, for a record that `every` cut into windows."""

from dataclasses import dataclass

import numpy as np

from unbraid_core.report import wording
from unbraid_core.report.charts import Axis, Chart
from unbraid_core.report.wording import Table
from unbraid_core.types.result import Summary

# Frequencies belong to one track until a gap of this share parts them.
GAP = 0.015
# A track gets a row and a chart of its own if it is in this share of the windows.
RECURS = 0.25
MOST_TRACKS = 24


@dataclass(frozen=True)
class Track:
    """Modes of the windows, with one place for each in every array."""

    times: np.ndarray
    frequencies: np.ndarray
    dampings: np.ndarray
    changed: np.ndarray

    def part(self, chosen: np.ndarray) -> "Track":
        return Track(*(values[chosen] for values in vars(self).values()))


def charts(summary: Summary) -> list[Chart]:
    """All modes together, then each track on its own scale, where a small change shows."""
    every = _all_modes(summary)
    if not len(every.times):
        return []
    times, unit = _times(summary), wording.units(summary)[1]
    if _dated(summary):
        x = Axis.of_dates(min(times), max(times))
    else:
        margin = 0.02 * (times[-1] - times[0]) or 1
        x = Axis(times[0] - margin, times[-1] + margin, f"Start ({wording.units(summary)[0]})")
    titled = {f"All modes ({unit})": every} | {
        f"Near {wording.number(np.median(track.frequencies), 4)} {unit}": track
        for track in _tracks(summary)
    }
    found = []
    for title, track in titled.items():
        found.append(chart := Chart(title, x, Axis.around(track.frequencies)))
        for style, chosen in (("mode", track.changed == 0), ("changed", track.changed == 1)):
            chart.dots(track.times[chosen], track.frequencies[chosen], style)
    return found


def table(summary: Summary) -> Table:
    unit, windows = wording.units(summary)[1], len(summary.windows or ())
    rows = [
        [
            wording.number(np.median(track.frequencies), 4),
            f"{len(np.unique(track.times)):,} of {windows:,}",
            wording.number(track.frequencies.min(), 4),
            wording.number(track.frequencies.max(), 4),
            wording.number(100 * np.median(track.dampings), 2),
            f"{int(track.changed.sum()):,}" if track.changed.any() else wording.ABSENT,
        ]
        for track in _tracks(summary)
    ]
    headings = [f"Median ({unit})", "Windows", f"Lowest ({unit})", f"Highest ({unit})"]
    return Table([*headings, "Damping (%)", "Alarms"], rows).trimmed()


def _tracks(summary: Summary) -> list[Track]:
    """By frequency alone, so modes that come within GAP of each other share a track."""
    every = _all_modes(summary)
    order = every.frequencies.argsort()
    breaks = np.flatnonzero(np.diff(np.log(every.frequencies[order])) > GAP) + 1
    tracks = [every.part(np.sort(chosen)) for chosen in np.split(order, breaks)]
    fewest = max(1, RECURS * len(summary.windows or ()))
    return [track for track in tracks if len(np.unique(track.times)) >= fewest][:MOST_TRACKS]


def _all_modes(summary: Summary) -> Track:
    rows = []
    for time, window in zip(_times(summary), summary.windows or (), strict=True):
        changed = {mode.source for mode in window.comparison or () if mode.changed}
        rows += [
            (time, source.frequency, source.damping_ratio, index in changed)
            for index, source in enumerate(window.sources)
            if source.kind == "mode"
        ]
    return Track(*np.array(rows, float).reshape(-1, 4).T)


def _dated(summary: Summary) -> bool:
    return all(window.recorded_at for window in summary.windows or ())


def _times(summary: Summary) -> list[float]:
    dated = _dated(summary)
    return [
        window.recorded_at.timestamp() if dated and window.recorded_at else window.start
        for window in summary.windows or ()
    ]
