"""The pages of a structure and of the fleet."""

import json
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from tests.report.parsed import Parsed
from unbraid_core.monitoring.fit_baseline import learn_from_rows
from unbraid_core.monitoring.status import Standing
from unbraid_core.monitoring.table import Row
from unbraid_core.report.monitoring import render_fleet, render_history
from unbraid_core.report.timeline import Timeline

START = datetime(2024, 1, 1, tzinfo=UTC)
DAY = timedelta(days=1)
NOW = datetime(2026, 1, 1, tzinfo=UTC)


def entry(day, shift=0.0, band=0.01, expected=2.0, **more):
    """A record of one mode, which was not seen if `shift` is None."""
    changed = shift is not None and abs(shift) > band
    mode = {
        "mode_id": "m1",
        "source": None if shift is None else 0,
        "frequency": None if shift is None else expected * (1 + shift),
        "frequency_shift": shift,
        "expected_frequency": expected,
        "low": expected * (1 - band),
        "high": expected * (1 + band),
        "changed": changed,
    }
    return {
        "recorded_at": (START + timedelta(days=day)).isoformat(),
        "job": f"job{day}",
        "verdict": "changed" if changed else "ok",
        "comparison": [mode],
        "conditions": {},
        "new_modes": [],
        "warnings": [],
    } | more


def standing(name="pier", state="ok", **more):
    return Standing(name=name, state=state, changed_in_a_row=0, records_compared=9, **more)


@pytest.fixture(scope="module")
def baseline():
    days = range(-9, 0)
    return learn_from_rows(
        [Row(recorded_at=START + timedelta(days=d), frequencies=[2 + d / 1e4]) for d in days]
    )


def test_an_alarm_is_never_drawn_inside_the_band_however_that_moves():
    rng, days = np.random.default_rng(0), np.arange(20_000) / 60
    history = [
        entry(day, rng.normal(0, 0.002), rng.uniform(0.004, 0.02), 2 + 0.05 * np.sin(6.28 * day))
        for day in days.tolist()
    ]

    shift, _ = Timeline(history, 3, NOW).mode("m1")

    layers = {layer.style: layer.values for layer in shift.layers}
    (edges, low, high), (times, alarms) = layers["interval"], layers["changed"]
    step = np.searchsorted(edges, times)
    assert len(alarms) > 30
    assert ((alarms < low[step]) | (alarms > high[step])).all()
    assert len(edges) <= 800
    assert len(json.dumps(shift.data()["layers"])) < 300_000


@pytest.mark.parametrize(
    ("days", "charted"),
    [
        ([-8000, -7999, *range(30)], 30),  # a clock that was reset
        ([*range(30), 27_000], 30),
        ([*range(30), 600], 31),  # the first record after a long outage is the news
        ([0, 600], 2),
        ([27_000], 1),
        ([5, 5, 5], 3),
    ],
)
def test_only_the_records_of_a_wrong_clock_are_off_the_charts(days, charted):
    timeline = Timeline(map(entry, days), 3, NOW)

    assert timeline.mode("m1")[0].layers[1].values.shape == (2, charted)
    assert sum(count for count, *_ in timeline.off_chart) == len(days) - charted


def test_an_alarm_lasts_until_its_mode_is_seen_again_and_links_to_its_records(baseline):
    shifts = [0, -0.02, 0, -0.03, -0.04, None, -0.03, -0.03]
    changed = standing(state="changed", since=START + timedelta(days=3), changed_modes=["m1"])
    history = [
        entry(day, shift, warnings=["condition_missing"]) for day, shift in enumerate(shifts)
    ]

    page = Parsed(render_history(changed, baseline, history))

    assert page.has_row("2024-01-04 00:00", "changed", "2024-01-07 00:00", "m1 -4.00%", "4 records")
    assert page.has_row("m1", "changed", "1.9400", "2.0000", "-3.00")
    assert ("a", {"href": "../../#/jobs/job6"}) in page.tags
    assert "A condition was missing" in page.text
    assert "condition_missing" not in page.text
    assert "<script" not in page.html


def test_the_fleet_has_trouble_first_and_names_as_people_count():
    fleet = [
        standing("Pier-10"),
        standing("pier-2"),
        standing("sent late", last_recorded_at=START, last_received_at=NOW, overdue_at=NOW + DAY),
        standing("new", "unknown", reason="no_records"),
        standing("silent", "unknown", reason="overdue"),
        standing("a", "changed", acknowledged=""),
        standing("b", "changed"),
    ]

    page = Parsed(render_fleet(fleet, NOW))

    assert [row[0] for row in page.rows[1:]] == [
        "b",
        "a",
        "silent",
        "new",
        "sent late",
        "pier-2",
        "Pier-10",
    ]
    assert "2 changed 1 overdue 1 unknown 3 ok" in page.text
