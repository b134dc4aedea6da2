"""The same three modes under every kind of load, through filters, and beside machines."""

import numpy as np
import pytest
from scipy import signal

from benchmarks import judge
from benchmarks.modes import mistakes, modes_of, simulated
from tests.core.common import codes, frequencies, of_kind, rmse
from tests.support.planted import fit
from unbraid_core import make_record, separate
from unbraid_core.modal.judge.network import MODE, trained_judge

RATE, SAMPLES = 100, 20_000
HERTZ, DAMPING = np.array([3.1, 7.7, 13.3]), np.array([0.012, 0.008, 0.015])
SHAPES = np.array([[0.5, 1.0, 0.7], [0.8, 0.3, -1.0], [1.0, -0.8, 0.5]])
TIMES = np.arange(SAMPLES) / RATE


def responses(loads):
    """Each mode's acceleration, at unit variance."""
    size = loads.shape[-1]
    ratio = 1j * np.fft.rfftfreq(2 * size, 1 / RATE) / HERTZ[:, None]
    gains = ratio**2 / (ratio**2 + 2 * DAMPING[:, None] * ratio + 1)
    rows = np.fft.irfft(gains * np.fft.rfft(loads, 2 * size))[:, :size]
    return rows / rows.std(1, keepdims=True)


def measured(loads, seed=0, noise=0.03):
    clean = SHAPES @ responses(loads)
    return clean + noise * np.random.default_rng(seed + 1000).normal(size=clean.shape)


def white(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def multisine():
    inside = (np.arange(1251) > 25) & (np.arange(1251) < 500)
    return np.tile(np.fft.irfft(inside * np.exp(1j * white(1251) * 9)), 8)


def earthquake():
    return white(2, 6000, seed=1) * np.exp(-(((TIMES[:6000] - 15) / 6) ** 2))


# Each load, and how well it fixes the damping. A random one is held to the stated deviation.
LOADS = {
    "one shaker": (lambda: white(SAMPLES), None),
    "a sweep": (lambda: signal.chirp(TIMES, 1, TIMES[-1], 20), 0.1),
    "a multisine": (multisine, 0.2),
    "a release": (lambda: signal.unit_impulse(2500), 0.1),
    "a blow in a long record": (lambda: signal.unit_impulse(SAMPLES, 7000), 0.05),
    "even blows": (lambda: (np.arange(SAMPLES) % 2500 == 300) * 1.0, 0.15),
    "an earthquake": (lambda: SHAPES[:, :2] @ earthquake(), None),
}


@pytest.mark.parametrize("load", LOADS)
def test_no_setting_names_the_load(load):
    make, error = LOADS[load]
    modes = of_kind(fit(measured(make()), RATE, keep="summary"))
    if load == "a sweep":  # the ripple where it stops may pass for a doubtful mode
        modes = [mode for mode in modes if mode.frequency < 19 or mode.confidence > 0.8]
    assert [mode.frequency for mode in modes] == pytest.approx(HERTZ, rel=0.015)
    for mode, ratio in zip(modes, DAMPING, strict=True):
        assert abs(mode.damping_ratio - ratio) < (
            error * ratio if error else 3 * mode.damping_ratio_sd
        )
    assert min(mode.confidence for mode in modes) > 0.5


def test_responses_under_one_load_are_separated_and_their_model_applies():
    load = signal.lfilter([1], [1, -0.7], white(SAMPLES))
    signals = measured(load)
    result = fit(signals, RATE)
    assert rmse(result, responses(load)) < 0.3
    again = separate(make_record(signals, RATE), model=result.model)
    np.testing.assert_allclose(again.means, result.means, atol=1e-3)


def test_intervals_hold_under_shared_loads_and_coloured_noise():
    scores = []
    for seed in range(10):
        loads = SHAPES[:, :2] @ signal.lfilter([1], [1, -0.5], white(2, SAMPLES, seed=seed))
        rumble = 0.03 * signal.lfilter([1], [1, -0.95], white(SAMPLES, seed=seed + 50))
        modes = of_kind(fit(measured(loads, seed) + rumble, RATE, keep="summary"))
        for mode, hertz, ratio in zip(modes, HERTZ, DAMPING, strict=True):
            errors = mode.frequency - hertz, mode.damping_ratio - ratio
            scores.append(np.divide(errors, (mode.frequency_sd, mode.damping_ratio_sd)))
    assert np.sqrt(np.mean(np.square(scores), 0)) == pytest.approx([1, 1], abs=0.4)


AMBIENT = measured(white(3, SAMPLES))


def dampings(signals, **spec):
    return [mode.damping_ratio for mode in of_kind(fit(signals, RATE, keep="summary", **spec))]


def test_a_band_only_selects():
    assert dampings(AMBIENT, band=(2.8, 8.2)) == pytest.approx(dampings(AMBIENT)[:2], rel=0.03)


@pytest.mark.parametrize(("corners", "kind"), [(16, "low"), ((2.2, 17), "band")])
def test_a_steep_filter_costs_no_mode(corners, kind):
    filtered = signal.sosfiltfilt(signal.butter(8, corners, kind, fs=RATE, output="sos"), AMBIENT)
    assert frequencies(fit(filtered, RATE, keep="summary")) == pytest.approx(HERTZ, rel=0.01)
    # The third mode lies on the filter's knee, which bends its flank.
    assert dampings(filtered)[:2] == pytest.approx(dampings(AMBIENT)[:2], rel=0.1)


def test_a_machine_whose_speed_wanders_is_named_by_its_fundamental():
    turns = np.cumsum(9.5 * (1 + 0.01 * np.sin(TIMES / 11) * np.cos(TIMES / 29))) / RATE
    lines = np.sin(2 * np.pi * turns) + 2 * np.sin(6 * np.pi * turns)
    result = fit(AMBIENT + np.outer([1, 0.4, -0.7], lines), RATE, keep="summary")
    assert frequencies(result) == pytest.approx(HERTZ, rel=0.01)
    assert frequencies(result, "harmonic") == pytest.approx([9.5], rel=0.01)


def test_a_sine_without_noise_has_its_frequency():
    result = fit(np.sin(2 * np.pi * 4.321 * TIMES[:4000]), RATE)
    assert frequencies(result, "harmonic") == pytest.approx([4.321], rel=2e-3)


def test_given_frequencies_overrule_the_search():
    result = fit(AMBIENT, RATE, keep="summary", frequencies=(3.15, 13.2, 21.0))
    assert frequencies(result) == pytest.approx([3.1, 13.3, 21], rel=0.03)
    assert len(result.summary.sources) == 3
    left_out = max(result.summary.candidates, key=lambda each: each.confidence)
    assert left_out.frequency == pytest.approx(7.7, rel=0.01)


def test_a_rough_damping_is_warned_of_by_its_cause():
    assert "short_record" in codes(fit(AMBIENT[:, :2500], RATE, keep="summary"))
    assert not codes(fit(measured(signal.unit_impulse(2500)), RATE, keep="summary"))


def test_unkind_records_all_end_with_few_mistakes():
    cases = [simulated(seed) for seed in range(200_000, 200_016)]
    wrong = sum(mistakes(case, [mode.frequency for mode in modes_of(case)]).sum() for case in cases)
    assert wrong < 0.4 * sum(len(case.frequencies) for case in cases)


def test_the_judge_is_calibrated_on_the_present_features():
    features, labels = judge.joined(list(filter(None, map(judge.example, range(300_000, 300_030)))))
    assert trained_judge().names == list(features)
    confidences, real = trained_judge().chances(features)[:, MODE], labels == MODE
    assert real[confidences > 0.9].mean() > 0.9
    assert real[confidences < 0.1].mean() < 0.05


def test_a_clean_line_in_many_channels_is_no_mode():
    for seed in range(4):
        waves = [np.sin(TIMES[:4000] * 5), signal.sawtooth(TIMES[:4000] * 9.5)]
        signals = white(8, 2, seed=seed) @ waves + 0.05 * white(8, 4000, seed=seed)
        assert not of_kind(fit(signals, RATE, keep="summary", prior="oscillator"))
