"""Planted sources, recovered by the default model."""

import numpy as np
import pytest
import torch
from scipy import signal
from scipy.stats import zscore

from tests.core.common import WIDE, codes, model_of, rmse, three_from_two
from tests.core.dense import dense_posterior
from tests.support.planted import SKEWED, fit, noisy, smooth, spiky_and_flat
from unbraid_core import UnbraidError, make_record, separate
from unbraid_core.priors import SQUARED_EXPONENTIAL


@pytest.fixture(scope="module")
def planted():
    signals, sources = three_from_two(6001)
    return signals, sources, fit(signals, 10)


def test_three_sources_are_counted_and_recovered_from_two_channels(planted):
    signals, sources, result = planted
    summary = result.summary
    assert sorted(summary.length_scales) == pytest.approx([0.2, 0.8, 3], rel=0.1)
    assert rmse(result, sources) < 0.35
    residual = signals - summary.mixing @ result.means - np.c_[summary.offsets]
    assert residual.std() < 0.05
    assert summary.noise_variances == pytest.approx([0.0025, 0.0025], rel=0.1)
    assert summary.diagnostics.converged
    assert not summary.warnings


def test_order_and_sign_follow_the_rule(planted):
    summary = planted[2].summary
    shares = [source.explained_variance for source in summary.sources]
    assert shares == sorted(shares, reverse=True)
    assert all(max(column, key=abs) > 0 for column in np.transpose(summary.mixing))


def test_bands_hold_the_truth_and_widen_at_the_edges(planted):
    _, sources, result = planted
    order = np.argsort(result.summary.length_scales)
    means, variances = result.means[order], result.variances[order]
    truth = sources * np.sign((sources * means).sum(1))[:, None]
    assert 0.9 < np.mean(np.abs(truth - means) < 1.96 * np.sqrt(variances)) < 0.99
    assert (variances[:, [0, -1]] > 1.2 * variances[:, [3000]]).all()


def test_a_short_record_is_near_the_best_possible():
    ours, best = [], []
    for seed in range(4):
        signals, sources = three_from_two(500, seed)
        ours.append(rmse(fit(signals, sources=3), sources))
        true_model = model_of([SQUARED_EXPONENTIAL] * 3, [2, 8, 30], WIDE, noise=0.0025)
        means = dense_posterior(true_model, torch.tensor(signals))[0].numpy()
        best.append(np.sqrt(((zscore(means, axis=1) - sources) ** 2).mean(1)).mean())
    assert np.mean(ours) < 1.3 * np.mean(best)


def test_units_and_offsets_change_only_the_mixing(planted):
    signals, _, plain = planted
    gains = np.array([[1e-9], [1e6]])
    result = fit(gains * (signals + 1000), 10)
    assert np.abs(result.means - plain.means).max() < 0.02
    assert result.summary.mixing / gains == pytest.approx(np.array(plain.summary.mixing), abs=0.01)


def test_a_gap_is_filled_and_its_variances_widen(planted):
    signals, sources, plain = planted
    signals = signals.copy()
    signals[:, 2000:2200] = np.nan
    signals[np.random.default_rng(0).random(signals.shape) < 0.05] = np.nan
    result = fit(signals, 10, sources=3)
    assert rmse(result, sources) < rmse(plain, sources) + 0.08
    assert (result.variances[:, 2100] > 0.7).all()
    assert codes(result) == ["gaps"]


def test_the_same_request_gives_the_same_result(planted):
    assert np.array_equal(fit(planted[0], 10).means, planted[2].means)


def test_a_summary_alone_is_the_same_fit(planted):
    result = fit(planted[0], 10, keep="summary")
    assert result.means is None
    assert result.summary.mixing == planted[2].summary.mixing


def test_a_fitted_model_applies_to_another_record(planted):
    signals, sources = three_from_two(3000, seed=5)
    result = separate(make_record(signals, 10), model=planted[2].model)
    assert result.summary.length_scales == planted[2].summary.length_scales
    assert rmse(result, sources) < 0.4
    with pytest.raises(UnbraidError, match="sample_rate"):
        separate(make_record(signals, 20), model=planted[2].model)


@pytest.mark.parametrize("prior", ["squared-exponential", "matern", "oscillator"])
def test_a_named_prior_is_kept_to(prior):
    sources = smooth((2, 15), 1500)
    result = fit(noisy(SKEWED @ sources), sources=2, prior=prior)
    assert [source.prior for source in result.summary.sources] == [prior, prior]
    assert rmse(result, sources) < 0.2


def test_a_periodic_source_is_one_source():
    times = np.arange(3000)
    waves = [np.sin(times / 25), signal.sawtooth(times / 6.1, 0.5), np.sin(times / 1.4)]
    sources = zscore(waves, axis=1)
    result = fit(noisy(WIDE @ sources))
    assert [source.kind for source in result.summary.sources] == ["harmonic"] * 3
    assert rmse(result, sources) < 0.05


def test_the_adversary_separates_what_spectra_cannot():
    sources = np.vstack([spiky_and_flat(2000), smooth((6,), 2000)])
    signals = noisy(np.array([[1, 0.9, 0.3], [-0.2, 0.8, 1], [0.6, -0.4, 1]]) @ sources)
    with_it, without = (fit(signals, sources=3, adversary_weight=weight) for weight in (None, 0))
    assert rmse(with_it, sources) < min(0.08, rmse(without, sources) / 2)
    assert with_it.summary.diagnostics.loss.adversary == pytest.approx(2 * np.log(2), abs=0.02)
    assert without.summary.diagnostics.loss.adversary is None


def test_each_enhancement_term_has_its_effect():
    signals = noisy(SKEWED @ smooth((4, 5), 600))

    def enhanced(enhancement):
        result = fit(signals, sources=2, prior="squared-exponential", enhancement=enhancement)
        assert (result.summary.diagnostics.loss.enhancement is None) == (enhancement is False)
        lengths = result.summary.length_scales
        return np.ptp(lengths), sum(lengths), result.variances[:, 300].sum()

    apart, length, variance = enhanced(False)
    assert enhanced({"separation": 1})[0] > 1.3 * apart
    assert enhanced({"length": 100})[1] < 0.95 * length
    assert enhanced({"variance": 1000})[2] < 0.9 * variance
    assert enhanced(True)[1] == pytest.approx(length, rel=0.02)


def test_random_walks_are_counted():
    walks = np.random.default_rng(0).normal(size=(2, 4000)).cumsum(1)
    assert len(fit(walks).summary.sources) >= 2


@pytest.mark.parametrize(("shape", "sources"), [((1, 32), 1), ((3, 33), 5), ((40, 500), 2)])
def test_as_many_sources_come_back_as_were_asked_for(shape, sources):
    result = fit(np.random.default_rng(0).normal(size=shape), sources=sources)
    assert result.means.shape == result.variances.shape == (sources, shape[1])
    assert np.isfinite(result.means).all()
    assert (result.variances > 0).all()


def test_progress_only_rises_and_can_stop_a_fit(planted):
    record, seen = make_record(planted[0]), []
    separate(record, progress=seen.append)
    assert seen == sorted(seen)
    assert (seen[0], seen[-1]) == (0, 1)

    def stop(share):
        if share > 0.05:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        separate(record, progress=stop)


def test_taps_on_silence_are_the_signal():
    taps = np.where(np.random.default_rng(0).random(800) < 0.02, 1.0, 0)
    slow = smooth((6,), 800)[0]
    result = fit([taps, slow + taps], sources=2)
    assert not any("channel 0" in notice.message for notice in result.summary.warnings)
    assert rmse(result, np.array([taps, slow])) < 0.1


def test_a_record_without_noise_may_have_gaps():
    signals = np.random.default_rng(0).normal(size=(3, 1)) @ smooth((9,), 1500)
    signals[np.random.default_rng(1).random(signals.shape) < 0.3] = np.nan
    assert rmse(fit(signals, sources=1), smooth((9,), 1500)) < 0.02
