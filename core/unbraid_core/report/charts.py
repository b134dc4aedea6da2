"""Charts as data, which the `chart` macro of templates/parts.html writes as inline SVG.

Curves live on a GRID × GRID square that is stretched to fit, while text is placed by
percentages, so that a chart takes any width and its labels keep their size. The console draws
the same layers with zoom, from `Chart.data`.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from unbraid_core.report import dates

GRID = 2000
COLUMNS = 1000  # finer than this, only a curve's extremes are drawn
DOTS = (200, 40)  # places across and down: more dots than these would only overlap
MOST_DOTS = 3000  # in `data`: more are thinned as for drawing
LANES = 6  # rows of marker labels
LABEL_WIDTH = 0.062  # as a share of a chart's width on a phone

Tick = tuple[float, str]


@dataclass(frozen=True)
class Axis:
    """`named` is (value, label) pairs in place of round numbers. `dated` is seconds since 1970."""

    low: float
    high: float
    label: str = ""
    log: bool = False
    most_ticks: int = 7
    named: Sequence[Tick] | None = None
    dated: bool = False

    @classmethod
    def around(cls, values: ArrayLike, ticks: int = 5) -> "Axis":
        """Just wider than the values, of which one at least must be finite."""
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        margin = 0.08 * (high - low) or 0.01 * abs(high) or 1
        return cls(low - margin, high + margin, most_ticks=ticks)

    @classmethod
    def of_dates(cls, first: float, last: float) -> "Axis":
        margin = 0.02 * (last - first) or dates.HOUR
        low, high = first - margin, last + margin
        return cls(low, high, named=dates.ticks(low, high), dated=True)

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
            # An axis with one tick has no scale, so there is always room for two.
            least = (self.high - self.low) / max(self.most_ticks, 5)
            decade = 10.0 ** math.floor(math.log10(least))
            step = next(size * decade for size in (1, 2, 5, 10) if size * decade >= least)
            values = step * np.arange(math.floor(self.low / step), self.high / step + 1)
        inside = np.abs(self.place(values) - 0.5) < 0.5001
        return [(value, _short(value)) for value in values[inside].tolist()]


@dataclass(frozen=True)
class Marker:
    """A labelled upright line. `place` is in percent; without a lane, the label had no room."""

    x: float
    place: float
    label: str
    style: str
    hint: str
    lane: int | None


@dataclass(frozen=True)
class Layer:
    """`values` is x and y, or for a band x, low and high. `style` is a CSS class."""

    kind: Literal["line", "band", "stems", "dots"]
    style: str
    values: np.ndarray


@dataclass
class Chart:
    """`title` is what a screen reader says. `picture` is the address of an image that fills it."""

    title: str
    x: Axis
    y: Axis
    picture: str | None = None
    layers: list[Layer] = field(default_factory=list)
    markers: list[Marker] = field(default_factory=list)

    @property
    def lanes(self) -> int:
        return max((mark.lane + 1 for mark in self.markers if mark.lane is not None), default=0)

    def line(self, x: ArrayLike, y: ArrayLike, style: str) -> None:
        """A curve over rising `x`. A value that is not finite breaks it."""
        self.layers.append(Layer("line", style, np.array([x, y], float)))

    def band(self, x: ArrayLike, low: ArrayLike, high: ArrayLike, style: str) -> None:
        """The area between two curves."""
        self.layers.append(Layer("band", style, np.array([x, low, high], float)))

    def stems(self, x: ArrayLike, y: ArrayLike, style: str) -> None:
        """An upright stroke from zero to each value."""
        self.layers.append(Layer("stems", style, np.array([x, y], float)))

    def dots(self, x: ArrayLike, y: ArrayLike, style: str) -> None:
        """A dot at each point that is finite."""
        values = np.array([x, y], float)
        if (finite := np.isfinite(values).all(0)).any():
            self.layers.append(Layer("dots", style, values[:, finite]))

    def mark(self, marks: Iterable[tuple[float, str, str, str]]) -> None:
        """Add (x, label, style, hint) markers, their labels stacked so that none overlap."""
        ends = [-1.0] * LANES
        for x, label, style, hint in sorted(marks):
            if 0 <= (place := float(self.x.place(x))) <= 1:
                lane = next((i for i, end in enumerate(ends) if place - end >= LABEL_WIDTH), None)
                if lane is not None:
                    ends[lane] = place
                self.markers.append(Marker(x, round(100 * place, 2), label, style, hint, lane))

    @property
    def paths(self) -> list[tuple[str, str]]:
        """Each layer's CSS classes and SVG path."""
        return [(f"{layer.kind} {layer.style}", self._drawn(layer)) for layer in self.layers]

    def data(self) -> dict[str, Any]:
        """For orjson, which writes what is not finite as null."""
        layers = []
        for layer in self.layers:
            crowded = layer.kind == "dots" and layer.values.shape[1] > MOST_DOTS
            values = layer.values[:, self._distinct(layer)] if crowded else layer.values
            layers.append(vars(layer) | {"values": values.tolist()})
        return vars(self) | {"layers": layers, "lanes": self.lanes}

    def _drawn(self, layer: Layer) -> str:
        runs = self._runs(*layer.values)
        match layer.kind:
            case "line":
                return "".join(_path(*_thin(*run)) for run in runs)
            case "band":
                return "".join(
                    _path(np.r_[across, across[::-1]], np.r_[top, bottom[::-1]]) + "z"
                    for across, bottom, top in runs
                )
            case "stems":
                zero = round(GRID * (1 - float(self.y.place(0))))
                return "".join(f"M{at} {zero}V{to}" for run in runs for at, to in run.T.tolist())
            case "dots":
                runs = self._runs(*layer.values[:, self._distinct(layer)])
                return "".join(f"M{at} {to}h0" for run in runs for at, to in run.T.tolist())

    def _distinct(self, dots: Layer) -> np.ndarray:
        """The index of one dot in each place where any lie."""
        places = np.stack([self.x.place(dots.values[0]), self.y.place(dots.values[1])], 1)
        return np.sort(np.unique(np.floor(places * DOTS), axis=0, return_index=True)[1])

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
