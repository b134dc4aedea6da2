import numpy as np
import openpyxl
import pytest
from pydantic import ValidationError

from unbraid_core import UnbraidError, make_record
from unbraid_core.campaign.files import with_files
from unbraid_core.types.geometry import Geometry
from unbraid_core.types.request import RunOptions

POINTS = {"a": [0, 0, 0], "b": [1, 0, 0], "c": [2, 0, 0]}
UP = {"point": "a", "direction": [0, 0, 2]}


def test_skew_and_repeated_sensors_followers_and_constraints():
    sensors = {"up": UP, "again": UP, "skew": {"point": "a", "direction": [1, 0, 1]}}
    geometry = Geometry(
        points=POINTS,
        sensors=sensors,
        followers={"c": {"b": [1, 1, 0]}, "b": {"a": 0.5}},
        constraints={"b": {"up": [0, -1, 0]}},
    )

    moved = geometry.displacements(["up", "again", "skew"], [2j, 2j, 6j / np.sqrt(2)])

    np.testing.assert_allclose(moved, 1j * np.array([[4, 0, 2], [2, -2, 1], [2, -2, 0]]), atol=1e-9)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"lines": [["a", "attic"]]}, "lines names the point 'attic'"),
        ({"sensors": {"up": UP | {"point": "attic"}}}, "'attic'"),
        ({"sensors": {"up": UP | {"direction": [0, 0, 0]}}}, "the way that the sensor points"),
        ({"followers": {"b": {"c": 1}, "c": {"b": 1}}}, "circle"),
        ({"sensors": {}}, "Nothing would move"),
    ],
)
def test_a_fault_is_named(change, cause):
    with pytest.raises(ValidationError, match=cause):
        Geometry(**{"points": POINTS, "sensors": {"up": UP}} | change)


def read(paths, channels):
    record = make_record(np.random.default_rng(0).random((len(channels), 99)), channels=channels)
    return with_files(RunOptions(), [record], [(path.name, path) for path in paths]).geometry


def test_a_workbook_that_maps_sensors_to_points(tmp_path):
    sheets = {
        "INFO": [["notes"]],
        "sensors names": [["setup", 1, 2], [1, "r", "s"], [2, "r", "t"]],
        "points coordinates": [["name", *"xyz"], [1, 0, 0, 3], [2, 4, 0, 3], [3, 4, 2, 3]],
        "mapping": [["name", *"xyz"], [1, "REF1", "s", 0], [2, "REF1", "t"], [3, "mid", "t", 0]],
        "constraints": [["name", "REF1", "s", "t"], ["mid", 1, 0.5, None]],
        "sensors sign": [["name", *"xyz"], [1, 1, -1, 0], [2, 1, 1, 0], [3, 1, 1, 0]],
        "sensors lines": [["line", "from", "to"], [1, 1, 2]],
        "sensors surfaces": [["face", *"ijk"], [1, 1, 2, 3]],
        "BG nodes": [["name", *"xyz"], [1, 0, 0, 0], [2, 4, 0, 0]],
        "BG lines": [["line", "from", "to"], [1, 1, 2]],
    }
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "geo2.xlsx")

    geometry = read([tmp_path / "geo2.xlsx"], ["r", "s", "t"])

    moved = geometry.displacements(["r", "s", "t"], [1.0, 10.0, 100.0])
    np.testing.assert_allclose(moved[:3], [[1, -10, 0], [1, 100, 0], [6, 100, 0]], atol=1e-9)
    assert not moved[3:].any()
    assert geometry.lines == [["1", "2"], ["background 1", "background 2"]]
    assert geometry.faces == [["1", "2", "3"]]


def test_text_tables_that_list_sensors_as_a_german_spreadsheet_saves_them(tmp_path):
    tables = {
        "my_sensors_names": "setup;1;2;3\r\n1;Süd z;Süd y;Nord\r\n",
        "my_sensors_coordinates": "name;x;y;z\r\nNord;7,5;0;0\r\nSüd y;0;0;0\r\nSüd z;0;0;0\r\n",
        "my_sensors_directions": "name;x;y;z\r\nNord;;;1\r\nSüd y;;-1;\r\nSüd z;;;1\r\n;;;\r\n",
        "my_sensors_lines": "line;from;to\r\n1;1;2\r\n2;2;3\r\n",
    }
    for name, text in tables.items():
        (tmp_path / f"{name}.csv").write_bytes(text.encode("cp1252"))
    channels = ["Nord", "Süd y", "Süd z"]

    geometry = read(list(tmp_path.iterdir()), channels)

    assert geometry.points == {"Süd z": (0, 0, 0), "Nord": (7.5, 0, 0)}
    assert geometry.lines == [["Süd z", "Nord"]]
    moved = geometry.displacements(channels, [1.0, 2.0, 3.0])
    np.testing.assert_allclose(moved, [[0, -2, 3], [0, 0, 1]], atol=1e-9)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"name,x,y,z\na,0,0,0", "needs the tables"),
        (b"", "needs the tables"),
        (b'{"points": {"a": [0, 0]}}', r"points\.a"),
        (b'{"points":', "'shape.dat' is damaged"),
        (b"PK\x03\x04 cut", "'shape.dat' is damaged"),
    ],
)
def test_a_file_that_is_no_geometry_is_named(tmp_path, content, cause):
    (tmp_path / "shape.dat").write_bytes(content)

    with pytest.raises(UnbraidError, match=cause):
        read([tmp_path / "shape.dat"], ["a"])
