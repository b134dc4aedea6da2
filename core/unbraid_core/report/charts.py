"""Charts as data, which the `chart` macro of templates/parts.html writes as inline SVG.

Curves live on a GRID × GRID square that is stretched to fit, while text is placed by
percentages, so that a chart takes any width and its labels keep their size.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

GRID = 2000
COLUMNS = 1000  # finer than this, only a curve's extremes are drawn
DOTS = (200, 40)  # places across and down: more dots than these would only overlap
LANES = 6  # rows of marker labels
LABEL_WIDTH = 0.062  # as a share of a chart's width on a phone

Tick = tuple[float, str]


@dataclass(frozen=True)
class Axis:
    """`named` is (value, label) pairs in place of round numbers, such as dates."""

    low: float
    high: float
    label: str = ""
    log: bool = False
    most_ticks: int = 7
    named: Sequence[Tick] | None = None

    def place(self, values: ArrayLike) -> np.ndarray:
        """Where values lie along the axis: 0 at `low`, 1 at `high`."""
        points, ends = np.asarray(values, np.float64), np.array([self.low, self.high], np.float64)
        if self.log:
            points, ends = np.log(np.maximum(points, 1e-300)), np.log(ends)
        return (points - ends[0]) / (ends[1] - ends[0] or 1)

    def ticks(self) -> list[Tick]:
        """Each tick's place in percent, and its label."""
        ticks = self.named
        if ticks is None:
            ticks = self._decades() if self.log and self.high >= 100 * self.low else self._steps()
        return [(round(100 * float(self.place(value)), 2), label) for value, label in ticks]

    def _decades(self) -> list[Tick]:
        first, last = math.ceil(math.log10(self.low)), math.floor(math.log10(self.high))
        step = (last - first) // self.most_ticks + 1
        raised = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
        return [
            (
                10.0**power,
                f"{10**power:g}" if -3 < power < 4 else f"10{str(power).translate(raised)}",
            )
            for power in range(first, last + 1, step)
        ]

    def _steps(self) -> list[Tick]:
        if not self.high > self.low:
            return [(self.low, f"{self.low:g}")]
        if self.log and self.high >= 10 * self.low:
            values = np.outer(10.0 ** np.arange(3), [1, 2, 5]).ravel()
            values *= 10.0 ** math.floor(math.log10(self.low))
        else:
            least = (self.high - self.low) / self.most_ticks
            decade = 10.0 ** math.floor(math.log10(least))
            step = next(size * decade for size in (1, 2, 5, 10) if size * decade >= least)
            values = step * np.arange(math.floor(self.low / step), self.high / step + 1)
        inside = np.abs(self.place(values) - 0.5) < 0.5001
        return [(value, _short(value)) for value in values[inside].tolist()]


@dataclass(frozen=True)
class Marker:
    """A labelled upright line. `place` is in percent; without a lane, the label had no room."""

    place: float
    label: str
    style: str
    hint: str
    lane: int | None


@dataclass
class Chart:
    """Each `style` is a CSS class. `title` is what a screen reader says."""

    title: str
    x: Axis
    y: Axis
    paths: list[tuple[str, str]] = field(default_factory=list)
    markers: list[Marker] = field(default_factory=list)

    @property
    def lanes(self) -> int:
        return max((mark.lane + 1 for mark in self.markers if mark.lane is not None), default=0)

    def line(self, x: ArrayLike, y: ArrayLike, style: str) -> None:
        """A curve over rising `x`. A value that is not finite breaks it."""
        runs = (_path(*_thin(*run)) for run in self._runs(x, y))
        self.paths.append((f"line {style}", "".join(runs)))

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, style: str) -> None:
        """The area between two curves."""
        runs = (
            _path(np.r_[across, across[::-1]], np.r_[top, bottom[::-1]]) + "z"
            for across, bottom, top in self._runs(x, low, high)
        )
        self.paths.append((f"band {style}", "".join(runs)))

    def stems(self, x: ArrayLike, y: ArrayLike, style: str) -> None:
        """An upright stroke from zero to each value."""
        zero = round(GRID * (1 - float(self.y.place(0))))
        strokes = (
            f"M{at} {zero}V{to}"
            for across, down in self._runs(x, y)
            for at, to in zip(across.tolist(), down.tolist(), strict=True)
        )
        self.paths.append((f"line {style}", "".join(strokes)))

    def dots(self, x: ArrayLike, y: ArrayLike, style: str) -> None:
        """A dot at each point that is finite."""
        points = np.hstack([np.zeros((2, 0), int), *self._runs(x, y)]).T
        kept = np.unique(points * DOTS // GRID, axis=0, return_index=True)[1]
        self.paths.append(
            (f"dots {style}", "".join(f"M{a} {b}h0" for a, b in points[kept].tolist()))
        )

    def mark(self, marks: Iterable[tuple[float, str, str, str]]) -> None:
        """Add (x, label, style, hint) markers, their labels stacked so that none overlap."""
        ends = [-1.0] * LANES
        for x, label, style, hint in sorted(marks):
            if 0 <= (place := float(self.x.place(x))) <= 1:
                lane = next((i for i, end in enumerate(ends) if place - end >= LABEL_WIDTH), None)
                if lane is not None:
                    ends[lane] = place
                self.markers.append(Marker(round(100 * place, 2), label, style, hint, lane))

    def _runs(self, x: ArrayLike, *curves: ArrayLike) -> list[np.ndarray]:
        """Grid coordinates, (1 + curves, points), of each unbroken stretch near the chart."""
        points = np.stack([self.x.place(x), *(1 - self.y.place(y) for y in curves)])
        drawn = np.flatnonzero(np.isfinite(points).all(0) & (np.abs(points[0] - 0.5) < 0.7))
        points = np.rint(GRID * points[:, drawn].clip(-1, 2)).astype(int)
        return np.split(points, np.flatnonzero(np.diff(drawn) > 1) + 1, 1) if len(drawn) else []


def _thin(across: np.ndarray, down: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep the top and bottom of each column, so that no peak is lost."""
    if len(across) <= 2 * COLUMNS:
        return across, down
    starts = np.unique(across * COLUMNS // GRID, return_index=True)[1]
    extremes = [np.minimum.reduceat(down, starts), np.maximum.reduceat(down, starts)]
    return across[starts].repeat(2), np.stack(extremes, 1).ravel()


def _path(across: np.ndarray, down: np.ndarray) -> str:
    """Steps between points are far shorter to write than the points."""
    steps = np.diff(np.stack([across, down], 1), axis=0).ravel().tolist() or [0, 0]
    return f"M{across[0]} {down[0]}l" + (" %d" * len(steps) % tuple(steps)).replace(" -", "-")


def _short(value: float) -> str:
    for suffix, size in (("M", 1e6), ("k", 1e3)):
        if abs(value) >= max(size, 1e4):
            return f"{value / size:.6g}{suffix}"
    return f"{value:z.6g}"
