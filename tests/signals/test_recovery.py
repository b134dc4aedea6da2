"""Plant voices and textbook sources, and ask for them back with no settings."""

from functools import cache

import numpy as np
import pytest
from scipy import signal
from scipy.stats import zscore

from benchmarks.separation import held
from benchmarks.signals import peer
from tests.support.second_device import DEVICE, watched
from unbraid_core import devices, separate
from unbraid_core.simulation.voices import SAMPLE_RATE, matched_decibels, mix, voices

TIMES = np.arange(4000)


@cache
def spoken(count, channels, noise=0.01, seed=0):
    return mix(voices(count, 2.0, seed), channels, noise, seed)


def fit(signals, **options):
    return separate(signals, sample_rate=SAMPLE_RATE, **options)


def decibels(result, sources):
    return matched_decibels(result.means, sources).mean()


def codes(result):
    return [notice.code for notice in result.summary.warnings]


@pytest.mark.parametrize(
    ("count", "channels", "noise"), [(2, 2, 0.1), (3, 6, 0.1), (3, 2, 0.01), (4, 2, 0.01)]
)
def test_voices_are_counted_and_come_out_ahead_of_the_peer(count, channels, noise):
    mixture = spoken(count, channels, noise)

    result = fit(mixture.signals)

    assert result.summary.diagnostics.reading == "time-frequency"
    assert len(result.means) == count
    theirs = matched_decibels(peer(mixture), mixture.sources).mean()
    assert decibels(result, mixture.sources) > theirs + 2
    assert 0.88 < held(result, mixture.sources) < 0.99
    assert codes(result) == []
    assert all(0 < scale < 0.01 for scale in result.summary.length_scales)
    rebuilt = np.array(result.summary.mixing) @ result.means
    assert (mixture.signals - rebuilt).std() < 1.5 * noise * mixture.signals.std()


def test_noise_does_not_bend_columns_that_are_nearly_parallel():
    sources, mixing = spoken(2, 2).sources, np.array([[1, 0.8], [0.8, 1]])
    signals = mixing @ sources + 0.15 * np.random.default_rng(0).normal(size=sources.shape)
    summary = fit(signals).summary
    ratios = np.sort(np.divide(*summary.mixing))
    assert ratios == pytest.approx([0.8, 1.25], rel=0.02)
    assert summary.noise_variances == pytest.approx([0.15**2] * 2, rel=0.25)


def blinks(rng):
    pulses = np.exp(-(((TIMES - rng.uniform(0, 4000, (12, 1))) / 12) ** 2)).sum(0)
    rhythm = signal.lfilter([1], [1, -1.8, 0.95], rng.normal(size=4000))
    return [pulses, rhythm, rng.normal(size=4000) * (np.sin(TIMES / 150) > 0.5)]


TEXTBOOK = {
    "uniform": (lambda rng: rng.uniform(size=(6, 4000)), 6, 0),
    "heavy-tailed": (lambda rng: rng.standard_t(2, (3, 4000)), 3, 0),
    "skewed": (lambda rng: rng.exponential(size=(3, 4000)), 3, 0),
    "binary": (lambda rng: rng.integers(2, size=(3, 4000)), 3, 0),
    "one Gaussian": (lambda rng: [rng.normal(size=4000), *rng.laplace(size=(2, 4000))], 3, 0),
    "rank-deficient": (lambda rng: rng.laplace(size=(3, 4000)), 6, 0),
    "waves in noise": (lambda rng: [np.sin(TIMES / 90), TIMES % 333, rng.random(4000)], 8, 0.05),
    "blinks": (blinks, 6, 0.05),
}


@pytest.mark.parametrize("case", TEXTBOOK)
def test_what_fastica_can_do_needs_no_settings(case):
    make, channels, noise = TEXTBOOK[case]
    mixture = mix(zscore(np.array(make(np.random.default_rng(0)), float), axis=1), channels, noise)

    result = separate(mixture.signals, sample_rate=250)

    assert len(result.means) == len(mixture.sources)
    theirs = matched_decibels(peer(mixture), mixture.sources).mean()
    assert decibels(result, mixture.sources) > min(theirs - 1.5, 30)


def test_uniform_sources_need_the_adversary():
    sources = np.random.default_rng(0).uniform(-1, 1, (2, 4000))
    signals, options = np.array([[1, 2], [3, -1]]) @ sources, {"prior": "time-frequency"}
    assert decibels(fit(signals, sources=2, **options), sources) > 30
    assert decibels(fit(signals, sources=2, adversary_weight=0, **options), sources) < 20


def test_gaps_are_filled_and_their_bands_are_wide():
    mixture, lost = spoken(2, 2, 0.1), np.arange(2 * SAMPLE_RATE) % 4000 >= 3800
    holed = np.where(lost, np.nan, mixture.signals)
    holed[np.random.default_rng(0).random(holed.shape) < 0.02] = np.nan

    whole, cut = fit(mixture.signals), fit(holed)

    before, after = (
        matched_decibels(result.means[:, ~lost], mixture.sources[:, ~lost]).mean()
        for result in (whole, cut)
    )
    assert after > before - 1.5
    assert cut.variances[:, lost].mean() > 20 * cut.variances[:, ~lost].mean()
    assert held(cut, mixture.sources) > 0.88


def test_a_stored_model_separates_other_words_in_the_same_order():
    first, later = spoken(3, 2), voices(3, 1.0, seed=5)
    fitted = fit(first.signals)
    order = np.abs(np.corrcoef(fitted.means, first.sources)[:3, 3:]).argmax(1)

    again, applied = (
        fit(rows, model=fitted.model) for rows in (first.signals, first.mixing @ later)
    )

    assert np.abs(again.means - fitted.means).mean() < 0.01
    assert applied.summary.diagnostics.reading == "time-frequency"
    assert np.corrcoef(applied.means, later[order])[:3, 3:].diagonal().min() > 0.9


def test_a_summary_is_that_of_the_whole_result():
    whole, brief = (fit(spoken(3, 2).signals, keep=keep) for keep in ("all", "summary"))
    assert brief.means is None
    assert np.array(brief.summary.mixing) == pytest.approx(np.array(whole.summary.mixing), rel=0.05)


def test_fewer_sources_than_there_are_come_out_clean_with_a_warning():
    mixture = spoken(4, 4)
    result = fit(mixture.signals, sources=2)
    assert np.sort(matched_decibels(result.means, mixture.sources))[-2] > 20
    assert codes(result) == ["poor_fit"]


def test_more_sources_than_there_are_get_a_warning():
    result = fit(spoken(2, 2).signals, sources=3)
    assert len(result.means) == 3
    assert codes(result) == ["sources_dependent"]


def test_echoes_get_a_warning():
    sources = spoken(2, 2).sources
    room = np.random.default_rng(0).normal(size=(2, 2, 1000)) * np.exp(-np.arange(1000) / 200)
    heard = signal.fftconvolve(sources[None], room, axes=2).sum(1)
    assert "sources_dependent" in codes(fit(heard, prior="time-frequency"))


@pytest.mark.parametrize(
    ("channels", "samples", "sources"),
    [(1, 32, "auto"), (1, 500, 2), (2, 32, "auto"), (2, 33, 5), (40, 50, "auto"), (18, 3000, 18)],
)
def test_any_shape_gives_a_finite_answer(channels, samples, sources):
    signals = np.random.default_rng(0).laplace(size=(samples, channels))
    result = fit(signals, prior="time-frequency", sources=sources, time_axis=0)
    assert result.means.shape[1] == samples
    assert sources in ("auto", len(result.means))
    assert (result.variances > 0).all()


@pytest.mark.parametrize("shape", [(3, 2), (2, 4, 0.1)])
def test_no_tensor_is_on_the_wrong_device(monkeypatch, shape):
    signals = spoken(*shape).signals.copy()
    signals[0, 3000:3100] = np.nan
    monkeypatch.setattr(devices, "choose", lambda *_: DEVICE)
    with watched():
        result = fit(signals)
        fit(signals, model=result.model)
    assert result.summary.diagnostics.reading == "time-frequency"
