"""Each fault is repaired and named, and nothing that only looks like one is touched."""

import numpy as np
import pytest
import torch
from scipy import signal

from unbraid_core import Spec, make_record, separate
from unbraid_core.cleaning.clean import Policy, clean
from unbraid_core.simulation import vibrate

SHAPES = np.array([[0.5, 1.0, 0.8], [0.8, 0.5, -0.9], [1.0, -0.8, 0.6]])
CASE = vibrate([2.3, 5.9, 10.7], 0.015, SHAPES, samples=12_000)
SIGNALS, TIMES = CASE.signals, np.arange(12_000)


def cleaned(signals, rate=50, **spec):
    torch.manual_seed(0)
    return clean(make_record(signals, rate), Policy.of(Spec(**spec)), torch.device("cpu"), int)


def codes(cleaned):
    return [notice.code for notice in cleaned.warnings]


def restored(cleaned):
    return cleaned.centres[:, None] + cleaned.scales[:, None] * cleaned.signals.numpy()


def noise(seed, shape=SIGNALS.shape):
    return np.random.default_rng(seed).normal(size=shape)


def share_near(row, hertz, rate=50):
    frequencies, power = signal.periodogram(np.nan_to_num(row), rate)
    return power[np.abs(frequencies - hertz) < 0.2].sum() / power.sum()


@pytest.mark.parametrize(
    ("signals", "marker", "where"),
    [
        (SIGNALS, -9999, np.s_[:, 700:704]),
        (SIGNALS, -9999, np.s_[:, 700]),
        (SIGNALS, 9.9e37, np.s_[0, 700]),
        (SIGNALS, -999, np.s_[1, 1000:10_000]),
        (SIGNALS, 999, np.s_[2, ::37]),
        (np.round(500 * SIGNALS).astype(np.int16), 32767, np.s_[:, -4:]),
        (np.round(500 * SIGNALS).astype(np.int16), -9999, np.s_[0, 50:60]),
        (9.81 + 0.3 * SIGNALS.astype(np.float32), 0, np.s_[2, 3000:3050]),
    ],
)
def test_a_marker_is_a_gap(signals, marker, where):
    marked, blank = signals.copy(), signals.astype(float)
    marked[where], blank[where] = marker, np.nan
    result = cleaned(marked)
    assert codes(result) == ["error_codes", "gaps"]
    assert f"{marker:g}" in result.warnings[0].message
    torch.testing.assert_close(result.signals, cleaned(blank).signals, equal_nan=True)


def test_a_channel_may_have_several_markers():
    marked = SIGNALS.copy()
    marked[0, 100:110], marked[0, 200:210], marked[0, 300:310] = -9999, 9999, -999
    assert cleaned(marked).signals.isnan().sum() == 30


def test_a_mask_is_a_gap():
    masked = np.ma.array(np.round(100 * SIGNALS).astype(int), mask=noise(0) > 3)
    assert np.array_equal(cleaned(masked).signals.isnan(), masked.mask)


def test_a_method_that_takes_no_gaps_gets_markers_bridged():
    marked = SIGNALS.copy()
    marked[0, 700:704] = -9999
    assert np.abs(restored(cleaned(marked, method="fastica")) - SIGNALS).max() < 1


def test_a_method_without_time_order_is_told_of_spikes_only_if_they_matter():
    spiky = SIGNALS.copy()
    spiky[0, 500] = 30
    assert codes(cleaned(spiky)) == ["spikes"]
    assert codes(cleaned(spiky, method="fastica")) == []
    spiky[0, 500] = 300
    assert "left in" in cleaned(spiky, method="fastica").warnings[0].message


def test_float32_and_float64_give_the_same_signals():
    signals = (981 + 0.37 * SIGNALS + TIMES / 1000).astype(np.float32)
    assert torch.equal(cleaned(signals).signals, cleaned(signals.astype(float).T).signals)


@pytest.mark.parametrize("spec", [{}, {"posterior": "shared-variance"}, {"method": "gp-avae"}])
def test_drift_is_taken_off_for_every_solver(spec):
    result = cleaned(SIGNALS + 40 * (TIMES / 12_000) ** 2, **spec)
    assert codes(result) == ["drift"]
    assert (restored(result) - SIGNALS).std(1).max() < 0.02


@pytest.mark.parametrize("spec", [{"sources": 4}, {"method": "fastica"}])
def test_drift_that_may_be_a_source_is_named_and_kept(spec):
    result = cleaned(drifting := SIGNALS + 40 * (TIMES / 12_000) ** 2, **spec)
    assert "left in" in result.warnings[0].message
    np.testing.assert_allclose(restored(result), drifting, atol=1e-4)


@pytest.mark.parametrize(
    ("present", "image"),
    [(TIMES % 2 == 0, 25 - 5.9), (TIMES % 4 == 1, 12.5 - 5.9), (TIMES % 3 > 0, 50 / 3 + 2.3)],
)
def test_a_blank_slow_channel_is_filled_without_images(present, image):
    signals = SIGNALS.copy()
    signals[0, ~present] = np.nan
    result = cleaned(signals)
    assert codes(result) == ["slow_channel"]
    filled = restored(result)[0]
    assert share_near(filled, image) < 0.03
    for hertz in CASE.frequencies:
        assert share_near(filled, hertz) == pytest.approx(share_near(SIGNALS[0], hertz), rel=0.25)


@pytest.mark.parametrize("period", [2, 2.5, 4])
def test_held_samples_leave_no_images(period):
    held = np.round(20 * SIGNALS)[:, (np.arange(int(12_000 * period)) / period).astype(int)]
    result = cleaned(held, rate := 50 * period)
    assert codes(result) == ["slow_channel"]
    assert result.highest_frequency == pytest.approx(0.5 / period, rel=0.03)
    before, after = (share_near(rows[0], 50 - 10.7, rate) for rows in (held, restored(result)))
    assert after < before / 10


def test_a_slow_channel_keeps_its_true_gaps():
    signals = SIGNALS.copy()
    signals[0, 1::2] = signals[0, 4000:5000] = np.nan
    result = cleaned(signals)
    assert codes(result) == ["slow_channel", "gaps"]
    assert int(result.signals.isnan().sum()) == pytest.approx(1000, abs=3)


@pytest.mark.parametrize("velocity", [False, True])
def test_late_sensors_are_brought_into_step(velocity):
    signals, lags = SIGNALS.copy(), np.array([0, 21.4, -27.7])
    if velocity:
        signals[1] = signal.lfilter([1, 1], [1, -0.995], signals[1])
    delays = np.exp(-2j * np.pi * np.outer(lags, np.fft.rfftfreq(12_000)))
    result = cleaned(np.fft.irfft(np.fft.rfft(signals) * delays))
    assert codes(result) == ["channel_lags"]
    assert [50 * channel.lag for channel in result.health] == pytest.approx(lags, abs=0.1)
    assert (np.nanstd(restored(result) - signals, 1) < 0.15 * signals.std(1)).all()


def test_complex_shapes_are_no_lag():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        modes = vibrate(rng.uniform(1, 15, 3), 0.02, np.eye(3), seed=seed, samples=6000).responses
        shapes = rng.normal(size=(4, 3)) + 1j * rng.normal(size=(4, 3))
        assert not codes(cleaned((shapes @ signal.hilbert(modes)).real + 0.1 * noise(0, (4, 6000))))


def decay(start):
    after = (TIMES - start).clip(0) / 50
    omegas = 2 * np.pi * CASE.frequencies[:, None]
    return SHAPES @ (np.exp(-0.015 * omegas * after) * np.cos(omegas * after) * (start <= TIMES))


def pulses(period, width):
    return np.exp(-(((TIMES % period - period // 2) / width) ** 2))


NO_FAULTS = {
    "blow": lambda: decay(4000) + 1e-3 * noise(0),
    "blow without noise": lambda: decay(11_900),
    "blow and its force": lambda: (
        np.r_[decay(4000), [TIMES == 4000]] + 1e-3 * noise(0, (4, 12_000))
    ),
    "free decay": lambda: decay(0) + 1e-3 * noise(0),
    "earthquake": lambda: SIGNALS * (1 + 300 * (TIMES > 5000) * 0.998 ** np.abs(TIMES - 5000)),
    "heartbeat": lambda: np.outer([1, -2, 0.5], pulses(211, 2)) + 0.01 * noise(0),
    "square waves": lambda: SHAPES @ signal.square(np.outer([0.31, 0.113, 0.05], TIMES)),
    "one square wave": lambda: [TIMES // 8 % 2, SIGNALS[0]],
    "silences": lambda: SHAPES @ (noise(0) * (np.sin(np.outer([7, 11, 13], TIMES) / 3000) > 0.3)),
    "coarse converter": lambda: np.round(2 * signal.lfilter([0.1], [1, -0.99], noise(0))),
}


@pytest.mark.parametrize("case", NO_FAULTS)
def test_a_signal_that_looks_like_a_fault_is_kept(case):
    result = cleaned(signals := np.array(NO_FAULTS[case](), float))
    assert codes(result) == []
    np.testing.assert_allclose(restored(result), signals, atol=1e-5 * np.abs(signals).max())


def test_random_gaps_are_no_slow_clock():
    for share in (0.15, 0.5):
        lost = np.random.default_rng(0).random(SIGNALS.shape) < share
        assert codes(cleaned(np.where(lost, np.nan, SIGNALS))) == ["gaps"]


def test_a_record_with_all_these_faults_gives_its_modes_and_no_others():
    signals = SIGNALS.copy()
    signals[0, 1::2], signals[2] = np.nan, np.roll(signals[2], 30)
    signals[1, 7000:7010] = -9999
    summary = separate(signals, sample_rate=50, keep="summary").summary
    modes = [source.frequency for source in summary.sources if source.kind == "mode"]
    assert modes == pytest.approx(CASE.frequencies, rel=0.01)
