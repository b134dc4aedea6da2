"""`separate` and its result, as a Python caller uses them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import signal

from unbraid_core import Spec, UnbraidError, make_record, separate
from unbraid_core.simulation import vibrate

RNG = np.random.default_rng(0)
SOURCES = RNG.laplace(size=(3, 2000))
MIXING = np.array([[1, 0.5, 0.2], [0.3, 1, -0.6], [-0.5, 0.4, 1]])
SIGNALS = (MIXING @ SOURCES).T + np.array([10, 0, -3])
TIMES = pd.date_range("2025-03-01 12:00", periods=2000, freq="20ms", tz="Europe/Berlin")
FRAME = pd.DataFrame(SIGNALS, TIMES, ["x", "y", "z"])


def ica(signals, **options):
    return separate(signals, method="fastica", **options)


def codes(result):
    return [notice.code for notice in result.summary.warnings]


def test_every_kind_of_input_gives_the_same_sources(tmp_path):
    FRAME.to_csv(path := tmp_path / "record.csv")
    expected = separate(make_record(SIGNALS), Spec(method="fastica")).means
    table = pl.DataFrame(SIGNALS)
    for signals in (SIGNALS, SIGNALS.T.tolist(), FRAME, pd.read_csv(path), table, path, str(path)):
        np.testing.assert_allclose(ica(signals).means, expected, atol=1e-4)


def test_a_frame_keeps_its_names_and_its_time_index():
    result = ica(FRAME)
    facts = result.summary.diagnostics
    assert (facts.channels, facts.sample_rate) == (["x", "y", "z"], 50)
    assert facts.recorded_at == TIMES[0]
    pd.testing.assert_index_equal(result.to_frame().index, TIMES)


def test_rows_that_a_frame_lost_are_gaps():
    result = separate(FRAME.drop(TIMES[500:520]), prior="matern", sources=1)
    assert "gaps" in codes(result)
    assert (result.to_frame().index == TIMES).all()


def test_without_takes_sources_off_in_the_layout_that_it_was_given():
    result = ica(FRAME)
    kept = np.abs(result.means @ SOURCES[1]).argmax()
    others = [index for index in range(3) if index != kept]
    left = result.without(SIGNALS, others)
    assert np.std(left - np.outer(SOURCES[1], MIXING[:, 1]), 0).max() < 0.1
    assert left.mean(0) == pytest.approx(SIGNALS.mean(0), abs=1e-4)
    np.testing.assert_allclose(result.without(SIGNALS.T, others), left.T)
    np.testing.assert_allclose(result.without(make_record(SIGNALS), others).signals, left.T)
    noted = FRAME.assign(note="a")[["z", "note", "x", "y"]]
    expected = noted.assign(x=left[:, 0], y=left[:, 1], z=left[:, 2])
    pd.testing.assert_frame_equal(result.without(noted, others), expected)


@pytest.mark.parametrize("change", ["complex shape", "lag"])
def test_without_follows_a_modes_phases(change):
    shapes = np.array([[1, 0.8], [0.7, -1], [0.5, 0.6]])
    case = vibrate([3, 8], 0.02, shapes, samples=8000)
    signals = case.signals.copy()
    if change == "lag":
        signals[1] = np.roll(signals[1], 13)
    else:
        signals[1] = (signal.hilbert(signals[1]) * np.exp(0.9j)).real
    result = separate(signals, sample_rate=50, prior="oscillator")
    left = result.without(signals, range(len(result.means)))
    assert (left.std(1) < 0.25 * signals.std(1)).all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: separate(SIGNALS, rate=50), "'rate' is not an option"),
        (lambda: separate(SIGNALS, model={"sources": 2}), "result.model"),
        (lambda: separate(make_record(SIGNALS), sample_rate=50), "read already"),
        (lambda: ica(SIGNALS).without(SIGNALS, [3]), "3 sources"),
        (lambda: ica(SIGNALS).without(SIGNALS[:-1], 0), "2,000 samples"),
        (lambda: ica(SIGNALS, keep="summary").without(SIGNALS, 0), "no arrays"),
    ],
)
def test_a_mistake_is_named(call, cause):
    with pytest.raises(UnbraidError, match=cause):
        call()


def test_leaving_out_a_source_is_a_poor_fit_and_leaving_out_noise_is_not():
    whole, part = ica(SIGNALS), ica(SIGNALS, sources=1)
    assert whole.summary.diagnostics.explained_variance == pytest.approx(1)
    assert codes(whole) == []
    wide = RNG.normal(size=(8, 3)) @ SOURCES
    assert codes(ica(wide, sources=1)) == ["poor_fit"]
    assert part.summary.diagnostics.explained_variance < 0.6
    noisy = ica(wide + wide.std(1)[:, None] * RNG.normal(size=wide.shape), sources=3)
    assert noisy.summary.diagnostics.explained_variance < 0.75
    assert codes(noisy) == []


def test_a_model_is_judged_on_the_record_that_it_is_applied_to():
    mixing = RNG.normal(size=(8, 3))
    model = ica(mixing[:, :1] @ SOURCES[:1] + 0.01 * RNG.normal(size=(8, 2000)), sources=1).model
    assert (
        codes(
            separate(mixing[:, :1] @ SOURCES[2:] + 0.01 * RNG.normal(size=(8, 2000)), model=model)
        )
        == []
    )
    assert codes(separate(mixing @ SOURCES, model=model)) == ["poor_fit"]
