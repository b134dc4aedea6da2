"""Where a structure's sensors are, and how a mode shape moves its points."""

import graphlib
import math
from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, field_validator, model_validator

from unbraid_core.errors import InvalidSpec
from unbraid_core.limits import MOST_CHANNELS
from unbraid_core.types.read_options import Name
from unbraid_core.types.spec import Strict

MOST_POINTS = 2000
# Names in all lines, faces, followers and constraints together.
MOST_LINKS = 20_000
# Sensors at one point that are within about a degree of each other measure the same direction.
PARALLEL = 0.01

Number = Annotated[float, Field(ge=-1e12, le=1e12)]
Vector = tuple[Number, Number, Number]


class Sensor(Strict):
    point: Name
    direction: Vector = Field(description="The way that a positive reading points. Any length.")

    @field_validator("direction")
    @classmethod
    def _points_somewhere(cls, direction: Vector) -> Vector:
        if not any(direction):
            raise ValueError("Give the way that the sensor points, such as [0, 0, 1].")
        return direction


class Geometry(Strict):
    """A point moves by the sum of what its sensors, leaders and constraints give it."""

    points: Annotated[dict[Name, Vector], Field(min_length=1, max_length=MOST_POINTS)] = Field(
        description="Each point's [x, y, z], with z up."
    )
    sensors: Annotated[dict[Name, Sensor], Field(max_length=MOST_CHANNELS)] = Field(
        {}, description="Where each channel was measured."
    )
    lines: list[Annotated[list[Name], Field(min_length=2)]] = Field(
        [], description="Each is a path through points."
    )
    faces: list[Annotated[list[Name], Field(min_length=3)]] = Field(
        [], description="Each is the corners of a polygon, in order."
    )
    followers: dict[Name, dict[Name, Number | Vector]] = Field(
        {},
        description="{point: {leader: weight}}: the point moves as the weighted sum of other "
        "points. A weight is a number, or one for each of x, y and z.",
    )
    constraints: dict[Name, dict[Name, Vector]] = Field(
        {}, description="{point: {channel: [x, y, z]}}: how far it moves per unit of that channel."
    )

    @model_validator(mode="after")
    def _names_its_own_points(self) -> Self:
        groups = [*self.lines, *self.faces, *self.followers.values(), *self.constraints.values()]
        if sum(map(len, groups)) > MOST_LINKS:
            raise ValueError(f"It links more than {MOST_LINKS:,} points. Send a coarser one.")
        used = {
            "sensors": [sensor.point for sensor in self.sensors.values()],
            "lines": [name for line in self.lines for name in line],
            "faces": [name for face in self.faces for name in face],
            "followers": [name for own, led in self.followers.items() for name in (own, *led)],
            "constraints": list(self.constraints),
        }
        for part, names in used.items():
            if unknown := [name for name in names if name not in self.points]:
                raise ValueError(f"{part} names the point {unknown[0]!r}, which is not in points.")
        if not self.channels:
            raise ValueError("Nothing would move. Say in sensors where each channel was measured.")
        try:
            self._leaders_first()
        except graphlib.CycleError as error:
            raise ValueError(f"followers go round in a circle: {error.args[1][:6]}.") from None
        return self

    @property
    def channels(self) -> list[str]:
        """Those that move a point."""
        constrained = (name for weights in self.constraints.values() for name in weights)
        return list(dict.fromkeys([*self.sensors, *constrained]))

    def check(self, channels: Sequence[str]) -> None:
        """Refuse a geometry that names a channel which the record lacks."""
        if unknown := [name for name in self.channels if name not in channels]:
            raise InvalidSpec(
                f"geometry names the channel {unknown[0]!r}, which the record does not have. "
                f"Its channels are {str(list(channels))[:400]}."
            )

    def displacements(self, channels: Sequence[str], shape: ArrayLike) -> np.ndarray:
        """(points, 3), from a real or complex value per channel. NaN counts as not measured.

        A point does not move in a direction that nothing measures.
        """
        values = np.asarray(shape)
        known = {name: v for name, v in zip(channels, values, strict=True) if np.isfinite(v)}
        moved = {name: np.zeros(3, np.result_type(values, float)) for name in self.points}
        sensed: dict[str, list[str]] = {}
        for channel, sensor in self.sensors.items():
            if channel in known:
                sensed.setdefault(sensor.point, []).append(channel)
        for point, own in sensed.items():
            # A sensor reads the motion's projection, so skew or repeated ones do not simply add.
            axes = [np.divide(d := self.sensors[c].direction, math.hypot(*d)) for c in own]
            moved[point] += np.linalg.pinv(axes, PARALLEL) @ [known[c] for c in own]
        for point, weights in self.constraints.items():
            for channel, per_unit in weights.items():
                moved[point] += np.multiply(per_unit, known.get(channel, 0))
        for point in self._leaders_first():
            for leader, weight in self.followers.get(point, {}).items():
                moved[point] += np.multiply(weight, moved[leader])
        return np.array(list(moved.values()))

    def _leaders_first(self) -> list[str]:
        return list(graphlib.TopologicalSorter(self.followers).static_order())
