"""Each method finds planted sources where FastICA, or PCA for the linear ones, does not."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from scipy import stats

from benchmarks import mixtures
from benchmarks.mixtures import held, mcc
from unbraid_core import Spec, make_record, separate
from unbraid_core.methods.generative import snica
from unbraid_core.neural import invertible
from unbraid_core.types.catalogue import FAMILY, METHODS

SMALL = {"seed": 0, "sources": 3, "samples": 8192}
SEGMENTS = partial(mixtures.segmented, segments=20, **SMALL)
STEPS = partial(mixtures.sparse_steps, **SMALL)
DISTORTED = partial(mixtures.distorted, 1, sources=3, samples=8192)
QUICK = {"depth": 5, "steps": 120, "restarts": 3}
PAIR = QUICK | {"restarts": 2}
# Each method's case, its options, and the MCC that it must reach and the floor must miss.
CASES = {
    "fastica": (partial(mixtures.non_gaussian, **SMALL), {}, 0.998),
    "sobi": (partial(mixtures.coloured, **SMALL), {}, 0.998),
    "nonstationary": (partial(SEGMENTS, layers=1, gaussian=True), {}, 0.998),
    "likelihood": (SEGMENTS, QUICK, 0.98),
    "tcl": (SEGMENTS, QUICK, 0.98),
    "gcl": (SEGMENTS, QUICK, 0.98),
    "ice-beem": (SEGMENTS, QUICK, 0.98),
    "ivae": (SEGMENTS, QUICK, 0.98),
    "pcl": (STEPS, PAIR, 0.98),
    "slow-vae": (STEPS, QUICK, 0.98),
    "iia": (partial(mixtures.driven, **SMALL), PAIR | {"steps": 150}, 0.98),
    "hm-nica": (partial(mixtures.hidden_chain, **SMALL), PAIR, 0.98),
    "snica": (
        partial(mixtures.switching, 0, sources=2, samples=8192),
        {"steps": 250, "restarts": 2},
        0.92,
    ),
    "post-nonlinear": (DISTORTED, {"steps": 400}, 0.98),
    "adversarial": (DISTORTED, {"steps": 900, "restarts": 2}, 0.98),
}
# The methods that have a shared start, and the steps that they need without it.
COLD_STEPS = dict.fromkeys(("tcl", "gcl", "ice-beem", "iia", "snica"), 600)
COLD_STEPS |= dict.fromkeys(("pcl", "hm-nica", "post-nonlinear"), 300)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def found(case, method, device="cpu", **options):
    spec = Spec(method=method, sources=len(case.sources), **options)
    return separate(case.record, spec, device=device)


def score(case, method, device="cpu", **options):
    return mcc(found(case, method, device, **options).means, case.sources)


def test_every_identifiable_method_has_a_case():
    assert {*CASES, *FAMILY} == {name for name, info in METHODS.items() if info.identifiable}


@pytest.mark.parametrize("method", CASES)
def test_recovers_planted_sources(method):
    make, options, threshold = CASES[method]
    case = make()
    floor = "pca" if method in ("fastica", "nonstationary") else "fastica"
    assert score(case, floor) < threshold - 0.05
    assert score(case, method, **options) > threshold


@pytest.mark.parametrize("method", COLD_STEPS)
def test_its_own_objective_separates_from_a_random_start(method):
    make, options, _ = CASES[method]
    case = make()
    assert score(case, "fastica") < 0.88
    result = found(case, method, start="random", **options | {"steps": COLD_STEPS[method]})
    assert mcc(result.means, case.sources) > 0.92
    assert result.summary.diagnostics.start == "random"


def test_a_borrowed_start_is_reported():
    assert found(SEGMENTS(), "tcl", steps=2).summary.diagnostics.start == "likelihood"


def test_ivae_follows_shifting_means_and_its_band_holds():
    shares = []
    # All of a record's samples share the error of a few parameters, so one record says little.
    for seed in range(8):
        case = mixtures.shifting(seed, sources=3, samples=8000, layers=1)
        result = found(case, "ivae", depth=3, steps=200)
        assert mcc(result.means, case.sources) > 0.99
        shares.append(held(result, case.sources))
    assert 0.85 < np.mean(shares) < 0.99


def test_ivaes_band_widens_with_noise_that_no_spare_channel_shows():
    clean = SEGMENTS()
    signals = np.random.default_rng(0).normal(clean.signals, 0.05)
    result = found(
        mixtures.Planted(signals, clean.sources, clean.labels), "ivae", depth=5, steps=250
    )
    assert 0.75 < held(result, mixtures.unit(clean.sources)) < 0.998


def test_snicas_refinement_takes_out_cross_talk_and_its_band_holds():
    case = mixtures.switching(1, sources=2, samples=8192)
    result = found(case, "snica", steps=400, restarts=2)
    arrays = {name: x for name, x in result.model.arrays.items() if "refinement" not in name}
    unrefined = separate(case.record, model=replace(result.model, arrays=arrays))
    assert 1 - mcc(result.means, case.sources) < 0.7 * (1 - mcc(unrefined.means, case.sources))
    assert 0.85 < held(result, mixtures.unit(case.sources)) < 0.998


@pytest.mark.parametrize(("layers", "warnings"), [(1, []), (3, ["sources_dependent"])])
def test_nonstationary_follows_shifting_means_or_warns(layers, warnings):
    case = mixtures.shifting(0, layers=layers)
    result = found(case, "nonstationary")
    assert [notice.code for notice in result.summary.warnings] == warnings
    assert (mcc(result.means, case.sources) > 0.999) == (not warnings)


def test_a_network_too_wide_for_the_whole_fisher_matrix_separates(monkeypatch):
    monkeypatch.setattr(invertible, "MOST_NATURAL", 0)
    assert score(SEGMENTS(), "likelihood", depth=5, steps=400, restarts=2) > 0.98


@needs_gpu
@pytest.mark.parametrize("method", CASES)
def test_a_gpu_finds_what_the_cpu_finds(method):
    make, options, threshold = CASES[method]
    case = make()
    first, again = (found(case, method, "cuda", **options) for _ in range(2))
    assert mcc(first.means, found(case, method, **options).means) > threshold
    np.testing.assert_array_equal(first.means, again.means)


def test_pca_decorrelates_and_does_not_separate():
    case = mixtures.non_gaussian(0)
    means = found(case, "pca").means
    np.testing.assert_allclose(np.cov(means), np.eye(8), atol=1e-3)
    assert mcc(means, case.sources) < 0.8


def test_the_vae_keeps_the_channels_and_does_not_separate():
    case = mixtures.sparse_steps(0, samples=4096)
    means = found(case, "vae", steps=500).means
    features = np.vstack([means, np.abs(means)]).T
    errors = np.linalg.lstsq(features - features.mean(0), case.signals.T)[1]
    assert errors.max() / 4096 < 0.2
    assert mcc(means, case.sources) < 0.85


def test_darmois_is_uniform_independent_and_wrong():
    case = STEPS()
    means = found(case, "darmois", steps=400).means
    uniform = means / 12**0.5 + 0.5
    assert max(stats.kstest(row, "uniform").statistic for row in uniform) < 0.03
    squares = np.corrcoef(np.vstack([means, means**2]))
    assert np.abs(squares - np.eye(6)).max() < 0.06
    assert max(abs(stats.spearmanr(row, case.signals[0]).statistic) for row in means) > 0.9999
    assert mcc(means, case.sources) < 0.85


def test_snica_starts_from_sources_and_not_from_the_square_of_one(monkeypatch):
    rng = np.random.default_rng(0)
    sources = mixtures.unit(mixtures.follow(rng.standard_normal((2, 8192)), np.array([0.97, 0.7])))
    signals = mixtures.mix(rng, np.vstack([sources, sources[0] ** 2]), 1)
    starts = []
    monkeypatch.setattr(snica, "_imitate", lambda task, _, made: starts.extend(made @ task.signals))
    found(mixtures.Planted(signals, sources), "snica", steps=1)
    assert mcc(starts[0].numpy(), sources) > 0.98


def test_gaussian_sources_keep_their_waveform():
    assert score(SEGMENTS(gaussian=True), "tcl", **QUICK) > 0.995


@pytest.mark.parametrize("make", [SEGMENTS, STEPS])
def test_likelihood_needs_no_labels(make):
    case = make()
    result = separate(make_record(case.signals), Spec(method="likelihood", **QUICK), device="cpu")
    assert mcc(result.means, case.sources) > 0.98
    assert not result.summary.warnings


@pytest.mark.parametrize("method", ["ivae", "post-nonlinear"])
def test_fewer_sources_than_noisy_channels(method):
    rng = np.random.default_rng(0)
    case = SEGMENTS(sources=2, channels=4, layers=2 if method == "ivae" else 1)
    clean = case.signals if method == "ivae" else mixtures.kink(case.signals)
    case = mixtures.Planted(rng.normal(clean, 0.02), case.sources, case.labels)
    result = found(case, method, **(PAIR if method == "ivae" else {}) | {"steps": 400})
    assert (result.summary.noise_variances is not None) == (method == "ivae")
    assert result.means.shape == case.sources.shape
    assert mcc(result.means, case.sources) > 0.95 > score(case, "fastica")


def test_sources_with_nothing_to_tell_them_apart_come_with_a_warning():
    signals = np.random.default_rng(0).standard_normal((3, 4096))
    doubtful = separate(make_record(signals), Spec(method="likelihood", **PAIR)).summary
    assert "starts_disagree" in [warning.code for warning in doubtful.warnings]
    assert not doubtful.diagnostics.converged
