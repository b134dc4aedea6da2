"""Gaps that are filled before there is a model."""

import numpy as np
import pytest
import torch
from scipy import signal

from unbraid_core.cleaning import gaps
from unbraid_core.simulation import building
from unbraid_core.spectra.autoregression import Autoregression


def filled(signals, lost, draw):
    torch.manual_seed(0)
    holed = torch.tensor(np.where(lost, np.nan, signals)).float()
    return gaps.bridged(holed, gaps.times_with_gaps(holed), lambda: None, draw).numpy()


def test_the_banded_solve_matches_the_dense_one():
    rng = np.random.default_rng(0)
    stacked = rng.normal(size=(8, 30))
    model = Autoregression.of(stacked @ stacked.T, channels=2)
    dense = np.zeros((40, 2, 40, 2))
    for lag, block in enumerate(model.lags):
        for time in range(40 - lag):
            dense[time + lag, :, time], dense[time, :, time + lag] = block, block.T
    lost = rng.random((40, 2)) < 0.6
    dense, given = dense.reshape(80, 80), rng.normal(size=(lost.sum(), 3))
    expected = np.linalg.solve(dense[lost.ravel()][:, lost.ravel()], given)
    np.testing.assert_allclose(model.factor(*np.nonzero(lost)).solve(given), expected)
    samples, times = rng.normal(size=(40, 2)), np.arange(3, 37)
    product = (dense @ samples.ravel()).reshape(40, 2)
    np.testing.assert_allclose(model.times(samples, times), product[times])


def test_a_draw_keeps_the_spectrum_of_a_record_that_is_mostly_missing(monkeypatch):
    monkeypatch.setattr(gaps, "AT_ONCE", 4096)
    signals = building(0, 12_000).signals
    lost = np.random.default_rng(0).random(signals.shape) < 0.6
    whole = filled(signals, lost, draw=True)
    np.testing.assert_allclose(whole[~lost], signals[~lost], atol=1e-5)
    true, drawn = (signal.welch(rows, nperseg=64)[1].mean(0)[2:] for rows in (signals, whole))
    assert np.abs(10 * np.log10(drawn / true)).max() < 2


def test_means_are_nearer_the_truth_than_a_draw():
    signals = building(0, 4000).signals
    lost = np.random.default_rng(0).random(signals.shape) < 0.2
    mean, draw = ((filled(signals, lost, draw) - signals)[lost].std() for draw in (False, True))
    assert mean < 0.6 * signals.std()
    assert draw == pytest.approx(2**0.5 * mean, rel=0.15)


def test_only_scattered_gaps_are_masked():
    torch.manual_seed(0)
    whole = torch.zeros(1, 30_000)
    scattered = whole.masked_fill(torch.rand(whole.shape) < 0.9, torch.nan)
    in_one_piece = whole.masked_fill(torch.arange(30_000) < 27_000, torch.nan)
    assert float(gaps.masked(whole, scattered).std()) == pytest.approx(1, abs=0.2)
    assert gaps.masked(whole, in_one_piece) is whole
