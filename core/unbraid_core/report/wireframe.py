"""Each mode shape on the structure's geometry, as SVG paths that move without a script."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unbraid_core.report.mac import complex_shape
from unbraid_core.types.result import Summary

RADIUS = 400  # of the structure at rest, in the drawing's units
SWING = 0.22  # the largest displacement, as a share of that
TURN, TILT = 30, 22  # degrees: about the z axis, then towards the viewer
FRAMES = 8  # in a cycle, so that a complex shape travels. Two are enough to swing to and fro.
MOST_VERTICES = 60_000  # in all frames of all shapes, which keeps a report under 2 MB


@dataclass(frozen=True)
class Wireframe:
    """`points` is (points, 3), and `shapes` the complex displacement of each, by source.

    `layers` has the strokes of each CSS class, as lists of points.
    """

    points: np.ndarray
    layers: dict[str, list[list[int]]]
    shapes: dict[int, np.ndarray]
    frames: int

    @property
    def view_box(self) -> str:
        across, down = np.abs(_projected(self.points)).max(0) + round(1.15 * SWING * RADIUS)
        return f"{-across} {-down} {2 * across} {2 * down}"

    def at_rest(self) -> dict[str, str]:
        return self._paths(self.points)

    def moving(self, source: int) -> dict[str, list[str]]:
        """Each layer's path in each frame of one cycle, from the full swing back to it."""
        phases = np.exp(2j * np.pi * np.arange(self.frames + 1) / self.frames)
        frames = [self._paths(self.points + (self.shapes[source] * at).real) for at in phases]
        return {style: [frame[style] for frame in frames] for style in self.layers}

    def data(self) -> dict[str, Any]:
        """For the console, which draws it from any side."""
        shapes = {
            str(source): np.rint([shape.real, shape.imag]).astype(int).tolist()
            for source, shape in self.shapes.items()
        }
        view = {"turn": TURN, "tilt": TILT, "margin": round(1.15 * SWING * RADIUS)}
        return view | {"points": self.points.tolist(), "layers": self.layers, "shapes": shapes}

    def _paths(self, points: np.ndarray) -> dict[str, str]:
        places = [f"{across} {down}" for across, down in _projected(points).tolist()]
        return {
            style: "".join(f"M{' '.join(places[at] for at in stroke)}" for stroke in strokes)
            for style, strokes in self.layers.items()
        }


def of(summary: Summary) -> Wireframe | None:
    """With as many of the modes as fit, from the lowest."""
    modes = {index: each for index, each in enumerate(summary.sources) if each.kind == "mode"}
    if (geometry := summary.geometry) is None or not modes:
        return None
    place = {name: index for index, name in enumerate(geometry.points)}
    linked = {name for names in (*geometry.lines, *geometry.faces) for name in names}
    dotted = {sensor.point for sensor in geometry.sensors.values()} | place.keys() - linked
    strokes = {
        "faces": [[*face, face[0]] for face in geometry.faces],
        "edges": geometry.lines,
        "points": [[name, name] for name in place if name in dotted],
    }
    layers = {
        style: [[place[name] for name in stroke] for stroke in group]
        for style, group in strokes.items()
        if group
    }
    vertices = sum(len(stroke) for group in layers.values() for stroke in group)
    # Beside the frames of a cycle there are its closing frame, the still and the outline at rest.
    frames = FRAMES if len(modes) * vertices * (FRAMES + 3) <= MOST_VERTICES else 2
    shown = list(modes)[: max(1, MOST_VERTICES // (vertices * (frames + 3)))]

    # A dead channel's zero is no node of the shape.
    alive = np.array([np.nan if each.status == "dead" else 1 for each in summary.channel_health])
    channels = summary.diagnostics.channels
    moved = {i: geometry.displacements(channels, alive * complex_shape(modes[i])) for i in shown}
    points = np.array(list(geometry.points.values()))
    points = _scaled(points - (points.min(0) + points.max(0)) / 2, RADIUS)
    shapes = {index: _scaled(each, SWING * RADIUS) for index, each in moved.items()}
    return Wireframe(points.round(1), layers, shapes, frames)


def _scaled(vectors: np.ndarray, longest: float) -> np.ndarray:
    return vectors * longest / (np.hypot.reduce(np.abs(vectors), 1).max() or 1)


def _projected(points: np.ndarray) -> np.ndarray:
    """(points, 2): across and down."""
    turn, tilt = np.radians([TURN, TILT])
    across = [np.cos(turn), np.sin(turn), 0]
    down = [np.sin(turn) * np.sin(tilt), -np.cos(turn) * np.sin(tilt), -np.cos(tilt)]
    return np.rint(points @ np.transpose([across, down])).astype(int)
