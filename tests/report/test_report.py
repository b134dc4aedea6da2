import re
from dataclasses import replace

import numpy as np
import pytest

from tests.report.made import made
from tests.report.parsed import Page
from unbraid_core import Spec
from unbraid_core.types.result import ChannelHealth, ModeComparison, Notice, Sketch, Source


def test_shows_each_mode_in_the_table_the_spectrum_the_shapes_and_over_time():
    page = Page(*made(), title="bridge.csv")

    assert "bridge.csv 3 modes in 4 channels, 30,000 samples at 100 Hz (5 min)" in page.text
    assert page.has_row("1", "mode", "16.000 ± 0.034", "1.23 ± 0.23", "30.0", "0.98")
    assert page.has_row("floor 3", "ok", "1.50", "0.100", "0.0")
    assert [mark["cx"] for tag, mark in page.tags if tag == "circle"] == ["4.0%", "32.0%", "60.0%"]
    assert len(page.styled("line measured")) == len(page.styled("line fitted")) == 1
    assert len(page.styled("bars")) == len(page.styled("band interval")) == 3


def test_a_shape_is_scaled_to_its_largest_channel_and_keeps_its_signs():
    summary, sketch = made(modes=1, channels=3)
    summary.sources[0].shape, summary.sources[0].phases = [4, -2, 1], [0, 0.01, np.pi / 4]

    assert "floor 0 1.00 floor 1 -0.50 floor 2 0.25 ∠45°" in Page(summary, sketch).text


def test_a_dead_channel_is_not_shown_as_a_node():
    summary, sketch = made(modes=1, channels=2)
    summary.sources[0].shape = [1, 0]
    summary.channel_health[1] = ChannelHealth(rms=0, missing=0, status="dead")

    assert "floor 0 1.00 floor 1 dead" in Page(summary, sketch).text


def test_needs_nothing_from_elsewhere():
    page = Page(*made())

    assert not re.search(r"https?:|url\(|@import", page.html)
    assert [tag for tag, held in page.tags if {"src", "href"} & set(held)] == ["link"]


def test_users_text_stays_text():
    name = '"></title></style><script>alert(1)</script>{{ 7 * 7 }}'
    seen = {"source": 0, "frequency_shift": 0, "damping_shift": 0, "mac": 1, "changed": False}
    summary, sketch = made(
        channels=1,
        names=[name],
        warnings=[Notice(code=name, message=name)] * 2,
        comparison=[ModeComparison(mode_id=name, expected_frequency=2, **seen)],
    )

    page = Page(summary, sketch, Spec(from_job=name), title=name)

    assert "script" not in [tag for tag, _ in page.tags]
    assert page.has_row(name, "ok", "1.50")


def test_a_harmonic_is_marked_apart_from_the_modes():
    summary, sketch = made()
    summary.sources[2] = Source(kind="harmonic", prior=None, explained_variance=0.1, frequency=25)

    page = Page(summary, sketch)

    assert "2 modes and 1 harmonic" in page.text
    assert len(page.styled("marker harmonic")) == 1
    assert page.has_row("2", "harmonic", "25.000", "–")


def test_peaks_that_crowd_one_end_get_a_close_up():
    summary, sketch = made(modes=2)
    assert "Close-up" not in Page(summary, sketch).text
    summary.sources[1].frequency = 2.2
    assert "Close-up" in Page(summary, sketch).text


def test_comparison_with_a_baseline():
    seen = {"source": 1, "frequency_shift": -0.031, "damping_shift": 0.2, "mac": 0.9}
    comparison = [
        ModeComparison(mode_id="a", expected_frequency=16.5, changed=True, **seen),
        ModeComparison(mode_id="b", expected_frequency=22, changed=False, **dict.fromkeys(seen)),
    ]

    page = Page(*made(comparison=comparison, new_modes=[0, 2]))

    assert page.has_row("a", "changed", "1", "16.50", "-3.10", "+20.00", "0.900")
    assert page.has_row("b", "not seen", "–", "22.00")
    assert "1 changed and 1 could not be seen. Not in the baseline: sources 0, 2." in page.text
    assert "baseline" not in Page(*made()).text


def test_no_sources():
    summary, sketch = made(modes=0)

    page = Page(summary, replace(sketch, times=None, traces=None))

    assert "No sources in 4 channels" in page.text
    assert page.styled("line measured")


def test_only_the_summary_of_a_nonlinear_model_without_a_rate():
    summary, sketch = made(rate=None, mixing=None, noise_variances=None)

    page = Page(summary, Sketch(sketch.frequencies, sketch.measured))

    assert "Frequency (cycles/sample)" in page.text
    assert "Only the summary was kept" in page.text
    assert not re.search("Hz|fitted model|Shapes|Noise", page.text)


def test_claims_no_band_for_a_method_without_variances():
    summary, sketch = made()

    page = Page(summary, replace(sketch, traces=sketch.traces[:, [0, 1, 0, 1]]))

    assert len(page.styled("band mean")) == 3
    assert "95% band" not in page.text


@pytest.mark.parametrize("level", [0, np.nan, np.inf, 1e-38, 1e38])
def test_a_degenerate_sketch_still_gives_a_page(level):
    summary, sketch = made()
    flat = np.full(len(sketch.measured), level, np.float32)
    traces = np.full(sketch.traces.shape, level, np.float32)

    page = Page(summary, replace(sketch, measured=flat, fitted=flat, traces=traces))

    assert page.has_row("0", "mode")
    assert not re.search(r"\b(nan|inf)\b", page.html)


def test_settings_are_those_that_the_method_takes():
    summary, sketch = made()
    text = Page(summary, sketch, Spec(band=(1, 9), seed=7)).text
    assert re.search(r"band \[1.0, 9.0\] .*seed 7", text)
    summary.diagnostics.method = "pca"
    assert (
        "method pca sources 2 seed 0" in Page(summary, sketch, Spec(method="pca", sources=2)).text
    )


def test_stays_under_two_megabytes_at_the_limits():
    names = [f"{index} " + "long name " * 500 for index in range(256)]
    warnings = [Notice(code="clipped_channel", message=f"{name} is clipped.") for name in names]

    page = Page(*made(64, 256, samples=10**8, names=names, warnings=warnings))

    assert len(page.html.encode()) < 2_000_000
    assert "255: 255 long name" in page.text
    assert len(page.styled("marker mode")) == len(page.styled("band interval")) == 64
