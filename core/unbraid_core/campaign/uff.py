"""Modes and geometry in the Universal File Format.

Data set 55 is a mode, 15 and 2411 are nodes, 82 is a path through nodes, and 2412 is elements.
"""

import itertools
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyuff

from unbraid_core.campaign.shapes import complex_shape
from unbraid_core.errors import InvalidRecord, InvalidSpec
from unbraid_core.modal.shapes import signed
from unbraid_core.types.geometry import Geometry, Sensor
from unbraid_core.types.messages import quote
from unbraid_core.types.result import Source, Summary

NORMAL_MODE, COMPLEX_MODES = 2, (3, 7)
TRANSLATIONS, DISPLACEMENT = 2, 8
TRIANGLE, QUADRILATERAL = 41, 44
# Plane and shell elements with nodes at their corners alone.
FLAT_ELEMENTS = (41, 44, 91, 94)
LONGEST_TRACE = 250
# A mode whose phases are less collinear than this is written as a complex mode.
REAL_MPC = 0.9
# A node stands for a point that is within this share of the geometry's size.
NEAR = 0.05
# A free structure's rigid-body modes come out of a solver at about 0 Hz.
RIGID_BODY = 1e-3
# A node and a direction, as data set 58 names a channel: 12+Z.
DEGREE_OF_FREEDOM = re.compile(r"0*([1-9]\d{0,8})[ :_]?([+-]?)([XYZ])", re.IGNORECASE)


def to_uff(summary: Summary) -> bytes:
    """The geometry, and a data set 55 for each mode."""
    modes = [source for source in summary.sources if source.kind == "mode" and source.shape]
    if not modes:
        raise InvalidRecord("The result has no modes, and uff holds only those. Use json or npz.")
    if summary.diagnostics.sample_rate is None:
        raise InvalidRecord("uff gives frequencies in Hz. Submit the record with a sample_rate.")
    channels = summary.diagnostics.channels
    geometry = summary.geometry or _in_a_row(channels)
    nodes = _node_numbers(list(geometry.points))
    x, y, z = np.transpose(list(geometry.points.values()))
    sets = [{"type": 15, "node_nums": list(nodes.values()), "x": x, "y": y, "z": z}]
    sets += _traces([[nodes[name] for name in line] for line in geometry.lines])
    if geometry.faces:
        sets.append(_elements([[nodes[name] for name in face] for face in geometry.faces]))
    for number, mode in enumerate(modes, 1):
        moved = geometry.displacements(channels, complex_shape(mode))
        sets.append(_mode_set(mode, moved) | {"mode_n": number, "node_nums": list(nodes.values())})
    with tempfile.TemporaryDirectory() as folder:  # pyuff writes only to a path
        path = Path(folder, "modes.uff")
        pyuff.UFF(str(path)).write_sets(sets, "overwrite")
        return path.read_bytes()


def _in_a_row(channels: Sequence[str]) -> Geometry:
    """For want of a geometry: the nodes that the names give, or else one for each channel."""
    sensors = _named_sensors(channels)
    if len(sensors) < len(channels):
        sensors = {c: Sensor(point=str(n), direction=(0, 0, 1)) for n, c in enumerate(channels, 1)}
    names = dict.fromkeys(sensor.point for sensor in sensors.values())
    return Geometry(points={name: (x, 0, 0) for x, name in enumerate(names)}, sensors=sensors)


def _named_sensors(channels: Sequence[str]) -> dict[str, Sensor]:
    sensors = {}
    for channel in channels:
        if found := DEGREE_OF_FREEDOM.fullmatch(channel):
            x, y, z = (float(f"{found[2]}1") * (axis == found[3].upper()) for axis in "XYZ")
            sensors[channel] = Sensor(point=found[1], direction=(x, y, z))
    return sensors


def _node_numbers(points: list[str]) -> dict[str, int]:
    """The points' names where all are numbers, and else their places, from 1."""
    numbered = all(re.fullmatch(r"[1-9][0-9]{0,8}", name) for name in points)
    return {name: int(name) if numbered else place for place, name in enumerate(points, 1)}


def _traces(lines: list[list[int]]) -> Iterator[dict[str, Any]]:
    """A 0 lifts the pen. A trace that is full goes on in the next from its last node."""
    path = [node for node, _ in itertools.groupby(n for line in lines for n in (0, *line))][1:]
    for number, start in enumerate(range(0, len(path) - 1, LONGEST_TRACE - 1), 1):
        nodes = np.array(path[start : start + LONGEST_TRACE])
        yield {"type": 82, "trace_num": number, "nodes": nodes}


def _elements(faces: list[list[int]]) -> dict[Any, Any]:
    elements: dict[Any, Any] = {"type": 2412}
    numbers = itertools.count(1)
    for face in faces:
        fan = [[face[0], *pair] for pair in itertools.pairwise(face[1:])]
        for corners in [face] if len(face) == 4 else fan:
            kind = QUADRILATERAL if len(corners) == 4 else TRIANGLE
            elements.setdefault(kind, []).append(
                {"element_nums": next(numbers), "fe_descriptor": kind, "nodes_nums": corners}
                | {"num_nodes": len(corners), "phys_table": 1, "mat_table": 1, "color": 0}
            )
    return elements


def _mode_set(mode: Source, moved: np.ndarray) -> dict[str, Any]:
    frequency, damping = mode.frequency or 0, mode.damping_ratio or 0
    found: dict[str, Any] = {"type": 55, "id1": f"Mode at {frequency:.6g} Hz", "load_case": 1}
    found |= {"id2": "Identified by Unbraid from responses alone, so not scaled to unit mass"}
    found |= {"data_ch": TRANSLATIONS, "spec_data_type": DISPLACEMENT}
    if mode.mpc is None or mode.mpc >= REAL_MPC:
        moved = moved.real
        found |= {"analysis_type": NORMAL_MODE, "freq": frequency, "modal_damp_vis": damping}
    else:
        pole = 2 * np.pi * frequency * (-damping + np.emath.sqrt(damping**2 - 1))
        found |= {"analysis_type": COMPLEX_MODES[0], "eig": complex(pole)}
    return found | dict(zip(("r1", "r2", "r3"), moved.T, strict=True))


def _read(path: Path, *kinds: int) -> list[dict[Any, Any]]:
    file = pyuff.UFF(str(path))
    return [file.read_sets(at) for at, kind in enumerate(file.get_set_types()) if kind in kinds]


def _nodes(path: Path) -> dict[int, tuple[float, float, float]]:
    return {
        int(node): (float(x), float(y), float(z))
        for found in _read(path, 15, 2411)
        for node, x, y, z in zip(*(found[key] for key in ("node_nums", *"xyz")), strict=True)
    }


def geometry(path: Path, channels: Sequence[str]) -> dict[str, Any]:
    """The JSON of a `Geometry`. UFF has no sensors, so the channels' names must place them."""
    if not (nodes := _nodes(path)):
        raise InvalidSpec("It has no nodes (data set 15 or 2411).")
    if not (sensors := _named_sensors(channels)):
        raise InvalidSpec("Name the channels by node and direction, such as 12+Z, to place them.")
    lines = [
        [f"{node:.0f}" for node in run]
        for trace in _read(path, 82)
        for drawn, run in itertools.groupby(trace["nodes"], bool)
        if drawn
    ]
    faces = [
        list(map(str, element["nodes_nums"]))
        for found in _read(path, 2412)
        for kind in FLAT_ELEMENTS
        for element in found.get(kind, ())
    ]
    points = {str(node): place for node, place in nodes.items()}
    lines = [line for line in lines if len(line) > 1]
    return {"points": points, "sensors": sensors, "lines": lines, "faces": faces}


def reference_modes(
    path: Path, channels: Sequence[str], geometry: Geometry | None
) -> list[dict[str, Any]]:
    """The JSON of each `ReferenceMode`: the nodes' motion along each sensor."""
    sets = [s for s in _read(path, 55) if s["analysis_type"] in (NORMAL_MODE, *COMPLEX_MODES)]
    if not sets:
        raise InvalidSpec("It has no mode shapes (data set 55, a normal or complex mode).")
    sensors = geometry.sensors if geometry else _named_sensors(channels)
    if not sensors:
        raise InvalidSpec(
            "Its shapes are at nodes. Send a geometry that places the sensors, or name the "
            "channels by node and direction, such as 12+Z."
        )
    moving = {int(node) for found in sets for node in found["node_nums"]}
    places = {node: at for node, at in _nodes(path).items() if node in moving}
    nodes = _sensor_nodes(sensors, geometry, places, moving)
    modes = []
    for found in sets:
        motions = np.transpose([found[axis] for axis in ("r1", "r2", "r3")])
        rows = {int(node): row for row, node in enumerate(found["node_nums"])}
        shape = {
            channel: motions[rows[node]] @ sensor.direction / np.linalg.norm(sensor.direction)
            for channel, sensor in sensors.items()
            if (node := nodes[sensor.point]) in rows
        }
        frequency = found["freq"] if "freq" in found else abs(found["eig"]) / (2 * np.pi)
        if frequency > RIGID_BODY:
            amplitudes, phases = signed(np.array(list(shape.values())))
            mode = {"frequency": frequency, "shape": dict(zip(shape, amplitudes, strict=True))}
            modes.append(mode | {"phases": {c: p for c, p in zip(shape, phases, strict=True) if p}})
    return modes


def _sensor_nodes(
    sensors: dict[str, Sensor],
    geometry: Geometry | None,
    places: dict[int, tuple[float, float, float]],
    moving: set[int],
) -> dict[str, int]:
    """Each sensor's node. A model numbers its nodes its own way, so coordinates come first."""
    points = list(dict.fromkeys(sensor.point for sensor in sensors.values()))
    named = {name: int(name) for name in points if name.isdecimal() and int(name) in moving}
    unplaced = [name for name in points if name not in named]
    if geometry is not None and places:
        size = np.linalg.norm(np.ptp(list(geometry.points.values()), axis=0))
        numbers, coordinates = list(places), np.array(list(places.values()))
        nearest = {}
        for name in points:
            distances = np.linalg.norm(coordinates - geometry.points[name], axis=1)
            # Of two nodes at one place, as across a joint, the one that the point is named for.
            closest = [numbers[at] for at in np.flatnonzero(distances == distances.min())]
            if distances.min() <= NEAR * size:
                nearest[name] = named[name] if named.get(name) in closest else closest[0]
        if len(nearest) == len(points):
            return nearest
        unplaced = unplaced and [name for name in points if name not in nearest]
    if unplaced:
        raise InvalidSpec(
            f"It has no node at the point {quote(unplaced[0])}, and none of that number. Use the "
            "model's coordinates and units in geometry, or name the points by their nodes."
        )
    return named
