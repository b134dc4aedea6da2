"""Each part on planted sources that need it."""

import numpy as np
import pytest
import torch

from benchmarks.mixtures import held
from benchmarks.paper_tables import errors
from tests.support.planted import (
    PUBLISHED,
    SKEWED,
    curved,
    fit_two,
    noisy,
    rmse,
    shorten,
    smooth,
    spiky_and_flat,
)

SMOOTH = smooth((2, 8), 600)
SPIKY = spiky_and_flat(1000)


@pytest.mark.parametrize("method", ["half-avae", "gp-avae"])
def test_the_published_forms_separate_from_a_random_start(method):
    signals = noisy(SKEWED @ SMOOTH)

    result = fit_two(signals, method=method, start="random", **PUBLISHED)

    assert rmse(result, SMOOTH) < 0.12 < 0.4 < errors(signals, SMOOTH).mean()
    assert sorted(result.summary.length_scales) == pytest.approx([2, 8], rel=0.25)
    assert np.ptp(result.variances, axis=1).max() == 0


def test_half_vae_reaches_one_optimum_from_either_start():
    signals = noisy(SKEWED @ SMOOTH)
    usual = fit_two(signals, method="half-vae", **PUBLISHED)
    random = fit_two(signals, start="random", method="half-vae", **PUBLISHED)

    assert rmse(random, usual.means) < 0.03
    # The bias of a shared variance, which the adversary undoes.
    assert rmse(usual, SMOOTH) > 0.2


def test_the_adversary_separates_white_sources():
    signals = noisy(SKEWED @ SPIKY)
    without = fit_two(signals, adversary_weight=0, enhancement=False, **PUBLISHED)
    assert rmse(fit_two(signals, enhancement=False, **PUBLISHED), SPIKY) < 0.1
    assert rmse(without, SPIKY) > 0.3
    assert without.summary.diagnostics.loss.adversary is None


def test_the_mixture_prior_separates_white_sources_from_a_random_start():
    result = fit_two(
        noisy(SKEWED @ SPIKY), method="half-vae", prior="gaussian-mixture", start="random"
    )
    assert rmse(result, SPIKY) < 0.08
    assert result.summary.length_scales == [None, None]
    assert result.variances.mean() < 0.005


def test_the_variances_widen_for_white_gaussian_sources_which_stay_mixed():
    sources = np.random.default_rng(0).normal(size=(2, 1000))
    result = fit_two(noisy(SKEWED @ sources), method="half-vae", prior="gaussian-mixture")
    assert result.variances.mean() > 0.015


def test_equation_19_finds_three_sources_in_two_channels():
    sources = np.sin(2 * np.pi * np.arange(400) / np.array([[130], [37], [9]]) + 1)
    signals = noisy(np.array([[1, 0.5, -0.6], [0.2, 1, 0.9]]) @ sources)
    assert rmse(fit_two(signals, sources=3, **PUBLISHED), sources) < 0.2


def test_the_mlp_decoder_undoes_a_curved_mixing_from_a_random_start():
    linear = fit_two(curved(SMOOTH))

    result = fit_two(curved(SMOOTH), decoder="mlp", start="random")

    assert rmse(result, SMOOTH) < 0.15 < 0.25 < rmse(linear, SMOOTH)
    assert result.summary.mixing is None
    assert np.sqrt(result.summary.noise_variances) == pytest.approx([0.02] * 3, rel=0.3)
    assert held(result, SMOOTH) > 0.8
    assert result.variances.mean() < 0.05


def test_gp_avae_undoes_a_curved_mixing_from_a_random_start():
    result = fit_two(curved(SMOOTH), method="gp-avae", decoder="mlp", start="random")
    assert result.summary.diagnostics.start == "random"
    assert rmse(result, SMOOTH) < 0.2


def test_each_enhancement_term_has_its_effect(monkeypatch):
    shorten(monkeypatch, LINEAR=100)
    signals = noisy(smooth((3, 4), 300))

    def scales_and_variance(**weights):
        result = fit_two(signals, method="half-vae", enhancement=weights, **PUBLISHED)
        return np.array(result.summary.length_scales), result.variances.mean()

    scales, variance = scales_and_variance()
    assert np.ptp(scales_and_variance(separation=10)[0]) > 1.5 * np.ptp(scales)
    assert scales_and_variance(length=300)[0].sum() < 0.8 * scales.sum()
    assert scales_and_variance(variance=1e4)[1] < 0.5 * variance


@pytest.mark.parametrize("prior", ["auto", "oscillator"])
def test_an_oscillator_gives_its_frequency(prior, monkeypatch):
    shorten(monkeypatch, LINEAR=100)
    sources = np.array([SMOOTH[1], 2**0.5 * np.sin(2 * np.pi * 0.11 * np.arange(600))])
    result = fit_two(noisy(SKEWED @ sources), posterior="shared-variance", prior=prior)
    assert any(s.frequency == pytest.approx(0.11, rel=0.02) for s in result.summary.sources)
    assert rmse(result, sources) < 0.1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(
    ("spec", "sources", "signals"),
    [
        (PUBLISHED, SMOOTH, noisy(SKEWED @ SMOOTH)),
        ({"method": "gp-avae"}, SMOOTH, noisy(SKEWED @ SMOOTH)),
        ({"prior": "gaussian-mixture"}, SPIKY, noisy(SKEWED @ SPIKY)),
        ({"decoder": "mlp"}, SMOOTH, curved(SMOOTH)),
    ],
)
def test_a_gpu_agrees_with_the_cpu(spec, sources, signals):
    on_gpu, on_cpu = fit_two(signals, device="cuda", **spec), fit_two(signals, **spec)
    assert rmse(on_gpu, on_cpu.means) < 0.05
    assert rmse(on_gpu, sources) < 0.15
    np.testing.assert_array_equal(on_gpu.means, fit_two(signals, device="cuda", **spec).means)
