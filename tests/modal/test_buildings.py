"""Modes of simulated structures, with no settings."""

import numpy as np
import pytest
from scipy import signal

from tests.core.common import codes, frequencies, of_kind, rmse
from tests.support.planted import fit
from unbraid_core.simulation import building, vibrate

CASE = building(samples=15_000)
TIMES = np.arange(15_000)


def modes_of(signals, **spec):
    return fit(signals, 50, **{"keep": "summary"} | spec)


def test_five_modes_come_from_two_sensors():
    result = fit(CASE.signals, 50)
    assert frequencies(result) == pytest.approx(CASE.frequencies, rel=0.01)
    assert len(result.summary.sources) == 5
    assert rmse(result, CASE.responses) < 0.4
    for mode, shape in zip(of_kind(result), CASE.shapes.T, strict=True):
        assert abs(shape @ mode.shape) > 0.995 * np.linalg.norm(shape) * np.linalg.norm(mode.shape)
        assert mode.mpc > 0.98


def test_standard_deviations_are_true_to_the_errors():
    scores = []
    for seed in range(1, 9):
        case = building(seed, 15_000)
        truths = zip(case.frequencies, case.damping_ratios, strict=True)
        for mode, (hertz, ratio) in zip(of_kind(modes_of(case.signals)), truths, strict=True):
            errors = mode.frequency - hertz, mode.damping_ratio - ratio
            scores.append(np.divide(errors, (mode.frequency_sd, mode.damping_ratio_sd)))
    assert np.sqrt(np.mean(np.square(scores), 0)) == pytest.approx([1, 1], abs=0.35)


def test_close_modes_are_resolved():
    case = vibrate([4.0, 4.06], 0.01, np.array([[1.0, 0.6], [-0.5, 1.0]]))
    assert frequencies(modes_of(case.signals)) == pytest.approx([4.0, 4.06], abs=0.02)


def test_a_velocity_channel_is_a_quarter_turn_behind():
    velocity = signal.lfilter([1, 1], [1, -0.995], CASE.signals[1])
    modes = of_kind(modes_of([CASE.signals[0], velocity]))
    assert [mode.frequency for mode in modes] == pytest.approx(CASE.frequencies, rel=0.01)
    turns = [abs(np.sin(np.diff(mode.phases)[0])) for mode in modes]
    assert min(turns) > 0.95


def test_a_machines_line_is_no_mode():
    result = modes_of(CASE.signals + 0.2 * np.sin(2 * np.pi * 6 * TIMES / 50))
    assert frequencies(result) == pytest.approx(CASE.frequencies, rel=0.01)
    assert frequencies(result, "harmonic") == pytest.approx([6], abs=0.005)


@pytest.mark.parametrize("seed", range(3))
def test_noise_has_no_modes(seed):
    white = np.random.default_rng(seed).normal(size=(3, 15_000))
    result = fit(white, 50)
    assert result.means.shape == (0, 15_000)
    assert not result.summary.warnings
    assert not of_kind(
        modes_of(signal.lfilter(*signal.butter(4, [0.1, 0.5], "band"), white) + 0.1 * white[::-1])
    )


def test_a_band_leaves_out_the_mode_just_beyond_it():
    found = frequencies(modes_of(CASE.signals, band=(4, 9)))
    assert found == pytest.approx(CASE.frequencies[1:3], rel=0.01)


def test_a_short_record_is_warned_of():
    assert "short_record" in codes(modes_of(CASE.signals[:, :1500]))


def test_a_count_of_modes_keeps_the_best_supported():
    found = frequencies(modes_of(CASE.signals, sources=3))
    assert len(found) == 3
    assert np.abs(np.c_[found] / CASE.frequencies - 1).min(1).max() < 0.01


def rare(share):
    return np.random.default_rng(0).random(CASE.signals.shape) < share


FAULTS = {
    "spikes": lambda x: x + 60 * rare(1e-3),
    "error_codes": lambda x: np.where(rare(1e-3), 9.9e37, x),
    "drift": lambda x: x + 981 + 40 * (TIMES / 15_000) ** 2,
    "gaps": lambda x: np.where(rare(0.1) | (TIMES % 3000 < 100), np.nan, x),
    "clipped_channel": lambda x: x.clip(-2, 2),
    "dead_channel": lambda x: np.vstack([x, np.full(15_000, 3.0)]),
    "duplicate_channel": lambda x: np.vstack([x, -5 * x[0]]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_and_costs_no_mode(fault):
    result = modes_of(FAULTS[fault](CASE.signals))
    assert frequencies(result) == pytest.approx(CASE.frequencies, rel=0.02)
    assert fault in codes(result)


def test_a_strong_burst_costs_no_mode():
    burst = 30 * building(9, 15_000).signals * np.exp(-(((TIMES - 7000) / 400) ** 2))
    assert frequencies(modes_of(CASE.signals + burst)) == pytest.approx(CASE.frequencies, rel=0.03)


def test_a_dead_or_doubled_channel_keeps_its_place():
    first, second = CASE.signals
    summary = modes_of([first, 0 * first, second, -2 * first]).summary
    assert [channel.status for channel in summary.channel_health] == [
        "ok",
        "dead",
        "ok",
        "duplicate",
    ]
    mixing = np.array(summary.mixing)
    assert not mixing[1].any()
    assert mixing[3] == pytest.approx(-2 * mixing[0])


def test_the_peaks_of_a_spiky_source_are_kept():
    rng = np.random.default_rng(0)
    taps = np.where(rng.random(4000) < 0.005, 10.0, 0)
    slow = signal.lfilter(*signal.butter(3, 0.05), rng.normal(size=4000)) * 4
    result = fit(
        np.array([[1, 0.6], [0.5, 1]]) @ [taps, slow] + 0.02 * rng.normal(size=(2, 4000)), sources=2
    )
    assert "spikes" not in codes(result)
    assert rmse(result, np.array([taps, slow])) < 0.1
