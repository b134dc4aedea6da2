"""Which reading `prior: "auto"` takes, and that the other solver then does not run."""

import numpy as np
import pytest

from tests.support.planted import smooth
from unbraid_core import separate
from unbraid_core.simulation import building, vibrate
from unbraid_core.simulation.voices import SAMPLE_RATE, mix, voices
from unbraid_core.solvers import time_frequency, whittle


def forbid(monkeypatch, module, name):
    monkeypatch.setattr(module, name, lambda *_: pytest.fail(f"{module.__name__} ran"))


def read(signals, sample_rate=50, **options):
    summary = separate(signals, sample_rate=sample_rate, keep="summary", **options).summary
    return summary.diagnostics.reading, [notice.code for notice in summary.warnings]


def gusty():
    return building(0, 12_000).signals * np.exp(0.7 * smooth((400,), 12_000))


def struck():
    times = (np.arange(3000) / 50 - 5).clip(0)
    omegas = 2 * np.pi * np.array([[2.1], [6.3]])
    ringing = np.array([[1, 0.6], [0.5, -1]]) @ (
        np.exp(-0.01 * omegas * times) * np.sin(omegas * times)
    )
    return ringing + 0.003 * np.random.default_rng(0).normal(size=ringing.shape)


def humming():
    return building(0, 12_000).signals + np.outer([0.5, 0.3], np.sin(0.9 * np.arange(12_000)))


@pytest.mark.parametrize("make", [gusty, struck, humming])
def test_a_structure_is_read_as_modes_under_any_load(monkeypatch, make):
    forbid(monkeypatch, time_frequency, "fit")
    reading, codes = read(make())
    assert reading == "modes"
    assert "other_reading" not in codes


def test_smooth_sources_keep_their_kernels(monkeypatch):
    forbid(monkeypatch, time_frequency, "fit")
    assert read(mix(smooth((2, 8, 30), 1000), 2).signals, sources=3)[0] == "kernels"


@pytest.mark.parametrize(("seed", "sample_rate"), [(0, SAMPLE_RATE), (1, None)])
def test_voices_are_not_searched_for_modes(monkeypatch, seed, sample_rate):
    forbid(monkeypatch, whittle, "solve")
    assert read(mix(voices(2, 2.0, seed), 2).signals, sample_rate) == ("time-frequency", [])


@pytest.mark.parametrize(
    "asked", [{"band": (1, 8)}, {"prior": "matern"}, {"frequencies": [3]}, {"needs_modes": True}]
)
def test_a_request_for_kernels_is_kept_to(monkeypatch, asked):
    forbid(monkeypatch, time_frequency, "fit")
    signals = mix(np.random.default_rng(0).laplace(size=(2, 1000)), 2).signals
    assert read(signals, **asked)[0] in ("modes", "kernels")


def test_a_symmetric_tower_is_modes_and_says_that_it_is_also_two_sources():
    axes = np.array([[1.0, 0, 1, 0], [0, 1, 0, 1]])
    tower = vibrate([1.5, 1.9, 6, 7.5], 0.015, axes, samples=12_000)
    reading, codes = read(tower.signals)
    assert reading == "modes"
    assert "other_reading" in codes
    assert read(tower.signals, prior="time-frequency")[0] == "time-frequency"
