"""What a job needs of the variational solver: every combination, gaps, any length, cancel."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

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
from unbraid_core import Spec, make_record, separate
from unbraid_core.errors import Cancelled
from unbraid_core.progress import unwatched
from unbraid_core.solvers import variational
from unbraid_core.solvers.variational import fitting, inference, training
from unbraid_core.solvers.variational.decoder import Windows
from unbraid_core.solvers.variational.model import VariationalModel

SOURCES = smooth((2, 8), 600)
COMBINATIONS = [
    Spec(method=method, prior=prior, decoder=decoder, posterior=posterior, sources=3)
    for method, prior, decoder, posterior in itertools.product(
        ("half-avae", "half-vae", "gp-avae"),
        ("matern", "gaussian-mixture"),
        ("linear", "mlp"),
        ("full", "shared-variance"),
    )
    if method != "gp-avae" or (prior, posterior) == ("matern", "shared-variance")
]


class Sizes(TorchFunctionMode):
    """Counts the values in every tensor that is made."""

    total = 0

    def __torch_function__(self, function, types, arguments=(), options=None):
        made = function(*arguments, **options or {})
        self.total += made.numel() if isinstance(made, torch.Tensor) else 0
        return made


@pytest.fixture
def _hasty(monkeypatch):
    shorten(monkeypatch, LINEAR=4, GAUSS_NEWTON=4, NETWORK=4, TWO_NETWORKS=4)
    monkeypatch.setattr(training, "IMITATION_STEPS", 4)
    monkeypatch.setattr(inference, "DRAWS", 2)


@pytest.mark.usefixtures("_hasty")
@pytest.mark.parametrize(
    "spec",
    [spec for spec in COMBINATIONS if spec.solver == "variational"],
    ids=lambda spec: f"{spec.method}-{spec.prior}-{spec.decoder}-{spec.posterior}",
)
def test_each_combination_has_its_terms_and_a_model_that_can_be_applied(spec):
    record = make_record(curved(SOURCES)[:, :64])

    result = separate(record, spec, device="cpu")
    again = separate(record, model=result.model, device="cpu")

    loss = result.summary.diagnostics.loss
    assert math.isfinite(loss.elbo)
    assert (loss.adversary is not None) == (spec.method != "half-vae")
    assert (loss.enhancement is not None) == (spec.shared_variance and spec.prior == "matern")
    assert (result.summary.mixing is None) == (spec.decoder == "mlp")
    assert any("encoder" in name for name in result.model.arrays) == (spec.method == "gp-avae")
    assert result.variances.min() > 0
    np.testing.assert_allclose(again.means, result.means, atol=1e-5)


@pytest.mark.parametrize(
    "senseless",
    [
        {"method": "gp-avae", "prior": "gaussian-mixture"},
        {"method": "gp-avae", "posterior": "full"},
        {"prior": "gaussian-mixture", "enhancement": True},
        {"prior": "gaussian-mixture", "enhancement": {"separation": 1}},
        {"band": (1, 2), "prior": "gaussian-mixture"},
        {"band": (1, 2), "decoder": "mlp"},
        {"band": (1, 2), "posterior": "shared-variance"},
        {"prior": "time-frequency", "decoder": "mlp"},
        {"prior": "time-frequency", "band": (1, 2)},
        {"prior": "time-frequency", "enhancement": True},
        {"prior": "time-frequency", "frequencies": [1]},
        {"frequencies": [1], "decoder": "mlp"},
        {"frequencies": [1], "prior": "matern"},
    ],
)
def test_a_senseless_combination_is_refused_with_those_that_work(senseless):
    with pytest.raises(ValueError, match="These work: half-avae or half-vae with a kernel prior"):
        Spec(**senseless)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"frequencies": [1, 2], "sources": 1}, "names 2 modes"),
        ({"frequencies": [1, 5], "band": (0, 2)}, "outside band"),
        ({"frequencies": [0]}, "greater than 0"),
        ({"prior": "matérn"}, "is not a prior. Use one of auto"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_cause(fields, cause):
    with pytest.raises(ValueError, match=cause):
        Spec(**fields)


@pytest.mark.usefixtures("_hasty")
def test_a_summary_takes_no_draws(monkeypatch):
    record, spec = make_record(curved(SOURCES)[:, :64]), Spec(sources=2, decoder="mlp")
    whole = separate(record, spec, device="cpu").summary
    monkeypatch.delattr(inference, "_drawn_variances")
    summary = separate(record, spec, device="cpu", keep="summary").summary
    assert (summary.sources, summary.length_scales) == (whole.sources, whole.length_scales)


@pytest.mark.parametrize("spec", [COMBINATIONS[index] for index in (1, 2, 6, -1)])
def test_a_step_reads_no_tensor_and_stays_on_its_device(spec):
    """What a CUDA graph needs. Meta tensors hold no values, and refuse to meet the CPU's."""
    model = VariationalModel(spec, 2, 3, 64).to("meta")
    data = Windows.of(torch.empty(2, 2, 64, device="meta"))
    posterior = training.Posterior(model, data, torch.empty(3, 2, 64, device="meta"))
    config = (
        training.GAUSS_NEWTON if spec.decoder == "mlp" and not model.encoder else training.LINEAR
    )
    assert training.fit(posterior, replace(config, steps=1, rounds=1), unwatched).is_meta


def test_a_steps_work_grows_no_faster_than_t_log_t():
    def values_made(samples):
        model = VariationalModel(Spec(decoder="mlp"), 3, 2, samples).to("meta")
        data = Windows.of(torch.empty(3, 1, samples, device="meta"))
        posterior = training.Posterior(model, data, torch.empty(2, 1, samples, device="meta"))
        with Sizes() as sizes:
            training.fit(posterior, replace(training.GAUSS_NEWTON, steps=1, rounds=1), unwatched)
        return sizes.total

    assert values_made(1 << 20) < 16.5 * values_made(1 << 16)


def test_gaps_and_spikes_are_filled_and_the_model_serves_other_records(monkeypatch):
    shorten(monkeypatch, GAUSS_NEWTON=70)
    signals = curved(SOURCES)
    signals[:, 300:306] = signals[0, 100:150] = signals[1, ::23] = np.nan
    signals[2, 450] = 15

    result = fit_two(signals, decoder="mlp")

    assert rmse(result, SOURCES) < 0.2
    assert [notice.code for notice in result.summary.warnings] == ["gaps", "spikes"]
    assert (result.variances[:, 303] / np.median(result.variances, 1)).max() > 5
    other = smooth((2, 8), 900, seed=5)
    whole = separate(make_record(curved(other)), model=result.model, device="cpu")
    short = separate(make_record(curved(other)[:, :40]), model=result.model, device="cpu")
    assert rmse(whole, other) < 0.25
    np.testing.assert_allclose(short.means[:, :30], whole.means[:, :30], atol=0.05)


def test_a_long_record_is_fitted_on_windows_and_inferred_without_seams(monkeypatch):
    shorten(monkeypatch, LINEAR=100)
    monkeypatch.setattr(fitting, "MOST_FITTED", 1024)
    monkeypatch.setattr(fitting, "WINDOW", 512)
    sources = smooth((2, 8), 5000)
    signals = noisy(SKEWED @ sources)
    signals[:, :1000] = np.nan

    whole = fit_two(signals, **PUBLISHED)
    monkeypatch.setattr(variational, "LONGEST_PIECE", 1024)
    pieces = separate(make_record(signals), model=whole.model, device="cpu")

    assert errors(whole.means[:, 1000:], sources[:, 1000:]).mean() < 0.15
    np.testing.assert_allclose(pieces.means[:, 1000:], whole.means[:, 1000:], atol=0.01)
    assert np.ptp(pieces.variances, axis=1).max() == 0


def test_the_excerpt_avoids_gaps():
    signals = torch.arange(100_000.0)[None]
    signals[:, :10_000] = signals[:, 50_000:70_000] = torch.nan
    windows = fitting.excerpt(signals, 8192)
    assert windows.present.shape == (1, 2, 4096)
    assert windows.present.all()
    assert (windows.signals.diff() == 1).all()


@pytest.mark.usefixtures("_hasty")
@pytest.mark.parametrize(
    ("spec", "signals"),
    [
        ({"decoder": "mlp"}, curved(SOURCES)),
        ({"prior": "gaussian-mixture"}, noisy(np.r_[SKEWED, -SKEWED] @ spiky_and_flat(600))),
        ({"posterior": "shared-variance"}, noisy(np.r_[SKEWED, [[1, -1]]] @ SOURCES)),
    ],
)
def test_auto_counts_the_sources(spec, signals):
    assert len(fit_two(signals, sources="auto", **spec).means) == 2


@pytest.mark.usefixtures("_hasty")
@pytest.mark.parametrize("spec", [{"decoder": "mlp"}, {"prior": "gaussian-mixture"}, PUBLISHED])
@pytest.mark.parametrize("sources", [1, 3])
def test_the_shortest_record_of_one_channel(spec, sources):
    assert fit_two(SOURCES[0, :32], sources=sources, **spec).means.shape == (sources, 32)


@pytest.mark.usefixtures("_hasty")
def test_progress_only_rises_and_a_cancel_stops_any_stage():
    record, spec, reports = make_record(curved(SOURCES)), Spec(sources=2, decoder="mlp"), []
    first = separate(record, spec, reports.append, device="cpu")
    assert (np.diff(reports) > -1e-9).all()
    np.testing.assert_array_equal(first.means, separate(record, spec, device="cpu").means)

    for share in (0.2, 0.6, 0.85, 0.95):

        def cancel(fraction, share=share):
            if share < fraction < 1:
                raise Cancelled

        with pytest.raises(Cancelled):
            separate(record, spec, cancel, device="cpu")
