"""A geometry from the tables that pyOMA2 uses, in both of its forms.

Each table has a header, and names in its first column. The first form lists each sensor's
coordinates and direction. The second lists points, and maps sensors to their axes.
"""

import re
from typing import Any

import numpy as np

from unbraid_core.campaign.tables import Table, number
from unbraid_core.errors import InvalidSpec
from unbraid_core.types.messages import listing, quote

TITLES = (
    "sensors names",
    "sensors coordinates",
    "sensors directions",
    "points coordinates",
    "mapping",
    "constraints",
    "sensors sign",
    "sensors lines",
    "sensors surfaces",
    "bg nodes",
    "bg lines",
    "bg surfaces",
)
# What pyOMA2 calls the references of several set-ups, in their order.
REFERENCE = re.compile(r"REF(\d+)")

Tables = dict[str, Table]


def read(given: Tables, channels: list[str]) -> dict[str, Any]:
    """The JSON of a `Geometry`. `given` is by sheet, or by the name of a file that ends as one."""
    tables: Tables = {title: [] for title in TITLES}
    for name, table in given.items():
        plain = re.sub(r"[\W_]+", " ", name).lower().strip()
        tables |= {title: table for title in TITLES if plain.endswith(title)}
    renamed = _references(tables, channels)
    if tables["points coordinates"] and tables["mapping"]:
        geometry, numbered = _by_points(tables, renamed)
    elif tables["sensors coordinates"] and tables["sensors directions"]:
        geometry, numbered = _by_sensors(tables, renamed)
    else:
        raise InvalidSpec(
            "It needs the tables 'sensors coordinates' and 'sensors directions', or 'points "
            "coordinates' and 'mapping', as sheets or as files of those names. It has "
            f"{listing(map(quote, given), 200)}."
        )
    still = {f"background {name}": at for name, at in _vectors(tables, "bg nodes").items()}
    geometry["points"] |= still
    for part, word, fewest in (("lines", "lines", 2), ("faces", "surfaces", 3)):
        links = _links(tables, f"sensors {word}", numbered)
        links += _links(tables, f"bg {word}", list(still))
        geometry[part] = [link for link in links if len(set(link)) >= fewest]
    return geometry


def _references(tables: Tables, channels: list[str]) -> dict[str, str]:
    """The channels behind REF1, REF2, …, where the record does not call them that."""
    names = _shared_names(tables)
    return {f"REF{n}": name for n, name in enumerate(names, 1) if f"REF{n}" not in channels}


def _shared_names(tables: Tables) -> list[str]:
    setups = [row[1:] for row in tables["sensors names"][1:]]
    if len(setups) < 2:
        return []
    return [name for name in setups[0] if name and all(name in own for own in setups)]


def _by_sensors(tables: Tables, renamed: dict[str, str]) -> tuple[dict[str, Any], list[str]]:
    """Also each sensor's point, in the order by which the lines count them."""
    places = _vectors(tables, "sensors coordinates")
    directions = _vectors(tables, "sensors directions")
    if lacking := [name for name in places if name not in directions]:
        raise InvalidSpec(f"'sensors directions' has no row for {quote(lacking[0])}.")
    references = sorted(filter(REFERENCE.fullmatch, places), key=lambda name: int(name[3:]))
    listed = [name for row in tables["sensors names"][1:] for name in row[1:]]
    if len(tables["sensors names"]) > 2:
        listed = [*references, *_shared_names(tables), *listed]
    order = [name for name in dict.fromkeys(listed or places) if name in places]
    # Sensors at one place are one point, so that it moves in all their directions at once.
    points: dict[tuple[float, ...], str] = {}
    sensors = {}
    for name in order:
        channel = renamed.get(name, name)
        point = points.setdefault(places[name], channel)
        sensors[channel] = {"point": point, "direction": directions[name]}
    geometry = {"points": {name: at for at, name in points.items()}, "sensors": sensors}
    return geometry, [points[places[name]] for name in order]


def _by_points(tables: Tables, renamed: dict[str, str]) -> tuple[dict[str, Any], list[str]]:
    points = _vectors(tables, "points coordinates")
    signs = list(_vectors(tables, "sensors sign").values()) or [(1.0, 1.0, 1.0)] * len(points)
    if not len(points) == len(signs) == len(tables["mapping"]) - 1:
        raise InvalidSpec("'mapping' and 'sensors sign' need a row for each point.")
    header, *rows = tables["constraints"] or [[]]
    sums = {
        name: {c: number(v, "'constraints'") for c, v in zip(header[1:], weights, strict=True) if c}
        for name, *weights in rows
    }
    sensors: dict[str, Any] = {}
    constraints: dict[str, dict[str, list[float]]] = {}
    for point, (_, *cells), sign in zip(points, tables["mapping"][1:], signs, strict=True):
        for cell, direction in zip(cells, np.diag(sign), strict=False):
            if cell in ("", "0", "0.0") or not direction.any():
                continue
            if cell not in sums and (channel := renamed.get(cell, cell)) not in sensors:
                sensors[channel] = {"point": point, "direction": direction.tolist()}
                continue
            own = constraints.setdefault(point, {})
            for name, weight in sums.get(cell, {cell: 1.0}).items():
                if weight:
                    channel = renamed.get(name, name)
                    own[channel] = (own.get(channel, 0) + weight * direction).tolist()
    return {"points": points, "sensors": sensors, "constraints": constraints}, list(points)


def _vectors(tables: Tables, title: str) -> dict[str, tuple[float, ...]]:
    vectors = {}
    for name, *cells in tables[title][1:]:
        if len(cells) < 3 or any(cells[3:]):
            raise InvalidSpec(f"{title!r} needs four columns: a name, x, y and z.")
        if name in vectors:
            raise InvalidSpec(f"{title!r} has two rows for {quote(name)}.")
        vectors[name] = tuple(number(cell, repr(title)) for cell in cells[:3])
    return vectors


def _links(tables: Tables, title: str, points: list[str]) -> list[list[str]]:
    """Each row counts its points from 1."""
    links = []
    for _, *cells in tables[title][1:]:
        numbers = [number(cell, repr(title)) for cell in cells if cell]
        if outside := [n for n in numbers if not (n.is_integer() and 1 <= n <= len(points))]:
            raise InvalidSpec(f"{title!r} names point {outside[0]:g}, and there are {len(points)}.")
        links.append([points[int(n) - 1] for n in numbers])
    return links
