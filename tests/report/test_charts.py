import re

import numpy as np
import pytest

from unbraid_core.report import wording
from unbraid_core.report.charts import GRID, LABEL_WIDTH, Axis, Chart


def points_of(path):
    return np.array(re.findall(r"-?\d+", path), int).reshape(-1, 2).cumsum(0)


def test_a_curve_lands_where_its_axes_say():
    chart = Chart("", Axis(0, 10), Axis(1, 100, log=True))
    chart.line([0, 5, 10], [1, 100, 10], "")

    assert (points_of(chart.paths[0][1]) / GRID).tolist() == [[0, 1], [0.5, 0], [1, 0.5]]


def test_thinning_keeps_a_peak_one_point_wide():
    values = np.zeros(200_000)
    values[50_001] = 1
    chart = Chart("", Axis(0, len(values)), Axis(0, 1))
    chart.line(np.arange(len(values)), values, "")

    points = points_of(chart.paths[0][1])
    assert len(points) < 2100
    assert points[points[:, 1].argmin()].tolist() == [GRID // 4, 0]


def test_a_gap_breaks_a_curve():
    chart = Chart("", Axis(0, 4), Axis(0, 1))
    chart.line(range(5), [0, 1, np.nan, 1, 0], "")

    assert chart.paths[0][1].count("M") == 2


def test_marker_labels_never_overlap():
    chart = Chart("", Axis(0, 1), Axis(0, 1))
    chart.mark((x, "", "", "") for x in np.random.default_rng(0).random(30))

    assert chart.lanes > 1
    for lane in range(chart.lanes):
        places = [mark.place for mark in chart.markers if mark.lane == lane]
        assert (np.diff(places) >= 100 * LABEL_WIDTH - 0.01).all()


@pytest.mark.parametrize(
    ("axis", "labels"),
    [
        (Axis(0, 0.5), "0 0.1 0.2 0.3 0.4 0.5"),
        (Axis(-2.7, 2.7, most_ticks=5), "-2 0 2"),
        (Axis(0, 360_000), "0 100k 200k 300k"),
        (Axis(0.3, 20, log=True), "0.5 1 2 5 10 20"),
        (Axis(5e-5, 20, log=True), "10⁻⁴ 10⁻³ 0.01 0.1 1 10"),
        (Axis(0, 9, named=[(1, "May"), (8, "June")]), "May June"),
    ],
)
def test_ticks_are_round(axis, labels):
    assert " ".join(label for _, label in axis.ticks()) == labels


@pytest.mark.parametrize(
    ("value", "sd", "text"),
    [
        (1.234567, 0.00123, "1.2346 ± 0.0012"),
        (1.234567, 0.0996, "1.23 ± 0.10"),
        (12345.6, 234, "12,350 ± 230"),
        (0.5, 12, "0 ± 12"),
        (2.5, 1e-14, "2.5000000 ± 1.0e-14"),
        (1.234567, None, "1.23"),
        (None, None, "–"),
    ],
)
def test_a_value_is_rounded_to_its_precision(value, sd, text):
    assert wording.measured(value, sd) == text
