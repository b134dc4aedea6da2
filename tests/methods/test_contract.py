"""What every method owes its caller, whatever the quality of its fit."""

import gc
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks import mixtures
from unbraid_core import Spec, devices, make_record, separate
from unbraid_core.errors import Cancelled, InvalidRecord, InvalidSpec
from unbraid_core.pipeline.validation import check
from unbraid_core.types.catalogue import FAMILY, METHODS

NAMES = [name for name in METHODS if name not in FAMILY]
CASE = mixtures.segmented(0, sources=3, samples=1500, segments=10)


def brief(method, **more):
    few = {"steps": 4, "restarts": 2} if "steps" in METHODS[method].options else {}
    return Spec(method=method, **few | more)


@pytest.mark.parametrize("method", NAMES)
def test_a_fit_repeats_reports_and_applies_to_new_data(method, monkeypatch):
    seen = []
    fit = separate(CASE.record, brief(method, sources=2), seen.append, device="cpu")
    assert seen == sorted(seen)
    assert len(set(seen)) > 2 or method == "pca"
    assert fit.means.shape == (2, 1500)
    np.testing.assert_allclose(fit.means.std(1), 1, atol=0.01)
    assert (fit.variances is not None) == METHODS[method].has_variances
    assert fit.variances is None or (fit.variances > 0).all()
    again = separate(CASE.record, brief(method, sources=2), device="cpu")
    np.testing.assert_array_equal(again.means, fit.means)
    assert all(array.dtype != object for array in fit.model.arrays.values())

    # A part of the record, with no labels and in many blocks, gives that part of the answer.
    monkeypatch.setattr(devices, "BLOCK", 4096)
    part = separate(make_record(CASE.signals[:, :400]), model=fit.model, device="cpu")
    np.testing.assert_allclose(
        part.means[:, :380], fit.means[:, :380], atol=0.1 if method == "snica" else 0.01
    )
    assert (part.variances is None) == (fit.variances is None)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("method", NAMES)
def test_a_model_fitted_on_a_gpu_gives_the_same_on_the_cpu(method):
    fit = separate(CASE.record, brief(method, sources=2), device="cuda")
    applied = separate(CASE.record, model=fit.model, device="cpu")
    np.testing.assert_allclose(applied.means, fit.means, atol=0.01)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_many_deep_restarts_are_captured_on_a_gpu_and_their_memory_comes_back():
    def held_after(spec):
        separate(CASE.record, spec, device="cuda")
        gc.collect()
        torch.cuda.empty_cache()
        return torch.cuda.memory_allocated()

    before = held_after(brief("likelihood"))
    assert held_after(brief("likelihood", depth=32, restarts=16)) <= before


@pytest.mark.parametrize("method", [name for name in NAMES if "steps" in METHODS[name].options])
def test_training_can_be_cancelled(method):
    def cancel(fraction):
        if fraction > 0:
            raise Cancelled

    with pytest.raises(Cancelled):
        separate(CASE.record, brief(method, steps=200_000), cancel)


@pytest.mark.parametrize("method", NAMES)
def test_auto_counts_the_independent_channels(method):
    signals = np.vstack([CASE.signals[:2], CASE.signals[0] + 2 * CASE.signals[1]])
    assert len(separate(make_record(signals), brief(method)).means) == 2
    assert len(separate(make_record(signals[0]), brief(method)).means) == 1
    with pytest.raises(InvalidRecord, match=r"the record has 2.*half-avae"):
        separate(make_record(signals), brief(method, sources=3))


def test_a_linear_method_rebuilds_the_record():
    signals = CASE.signals * [[1e-3], [1], [1e4]] + 7
    result = separate(make_record(signals), Spec(method="fastica"))
    rebuilt = np.array(result.summary.mixing) @ result.means + np.c_[result.summary.offsets]
    assert (np.abs(rebuilt - signals).max(1) < 1e-4 * signals.std(1)).all()


WITH_GAP = CASE.signals.copy()
WITH_GAP[1, 7] = np.nan


@pytest.mark.parametrize(
    ("changes", "spec", "message"),
    [
        ({}, {"method": "pcl", "sources": 4}, "at most one source per channel.*half-avae"),
        ({"signals": WITH_GAP}, {"method": "sobi"}, "missing samples.*half-avae"),
        ({"labels": np.arange(1500) % 3}, {"method": "tcl"}, "4 segments.*has 3.*nonstationary"),
        ({"labels": np.zeros(1500)}, {"method": "nonstationary"}, "2 segments.*has 1.*fastica"),
        ({"labels": np.arange(7)}, {"method": "gcl"}, "7 values.*1500 samples.*fastica"),
        ({"labels": np.arange(1500.0)}, {"method": "ivae"}, "1,500 distinct.*pcl"),
        ({"signals": CASE.signals[:, :99], "labels": None}, {"method": "snica"}, "99.*half-avae"),
    ],
)
def test_a_refusal_names_a_method_that_would_work(changes, spec, message):
    with pytest.raises((InvalidSpec, InvalidRecord), match=message):
        check(replace(CASE, **changes).record, Spec(**spec))
