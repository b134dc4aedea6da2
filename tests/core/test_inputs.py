"""What is refused before a fit, and what the refusal says."""

import numpy as np
import pytest
from pydantic import ValidationError

from unbraid_core import Spec, UnbraidError, make_record
from unbraid_core.pipeline.validation import check

ROWS = np.random.default_rng(0).normal(size=(2, 100))


def test_time_is_the_long_axis_and_nothing_is_copied():
    for signals in (ROWS, ROWS.T):
        record = make_record(signals)
        assert record.signals.shape == (2, 100)
        assert np.shares_memory(record.signals, ROWS)


def test_null_is_a_missing_sample():
    rows = ROWS.tolist()
    rows[1][7] = None
    assert np.argwhere(np.isnan(make_record(rows).signals)).tolist() == [[1, 7]]


@pytest.mark.parametrize(
    ("signals", "options", "cause"),
    [
        (ROWS[:, :9], {}, "9 samples"),
        ([], {}, "empty"),
        ([[1, 2], [3]], {}, "equal length"),
        (ROWS[None], {}, "3 axes"),
        (np.eye(40), {}, "time_axis"),
        (ROWS * 1j, {}, "complex"),
        (ROWS * np.inf, {}, "infinite"),
        (ROWS * np.nan, {}, "missing"),
        (ROWS * 0, {}, "constant"),
        (np.zeros((300, 600)), {}, "300 channels"),
        (ROWS, {"sample_rate": 0}, "sample_rate"),
        (ROWS, {"channels": ["a"]}, "1 names"),
        (ROWS, {"channels": ["a", "a"]}, "2 times"),
        (ROWS, {"labels": [1, 2]}, "2 values"),
    ],
)
def test_a_bad_record_names_its_fault(signals, options, cause):
    with pytest.raises(UnbraidError, match=cause):
        make_record(signals, **options)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"source": 2}, "Use method, sources"),
        ({"sources": 0}, "whole number"),
        ({"sources": True}, "whole number"),
        ({"method": "ica"}, "fastica"),
        ({"band": [3, 1]}, "lower frequency first"),
        ({"method": "pca", "prior": "matern"}, "does not take prior"),
        ({"from_job": "x", "sources": 2}, "Leave out sources"),
    ],
)
def test_a_bad_spec_names_its_fault(spec, cause):
    with pytest.raises(ValidationError, match=cause):
        Spec(**spec)


@pytest.mark.parametrize(("band", "cause"), [((6, 9), "nothing above 5"), ((1, 1.1), "too narrow")])
def test_a_band_must_suit_the_record(band, cause):
    with pytest.raises(UnbraidError, match=cause):
        check(make_record(ROWS, 10), Spec(band=band))


def test_arrays_past_the_limit_are_refused_unless_they_are_not_kept():
    record = make_record(np.arange(1_000_000, dtype=np.float32))
    with pytest.raises(UnbraidError, match="summary"):
        check(record, Spec(sources=60))
    check(record, Spec(sources=60), "summary")
