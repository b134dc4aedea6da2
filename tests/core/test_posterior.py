"""Means and variances beside the dense Gaussian posterior."""

import numpy as np
import pytest
import torch

from tests.core.common import WIDE, model_of, three_from_two
from tests.core.dense import dense_posterior
from unbraid_core.priors import MATERN, SQUARED_EXPONENTIAL
from unbraid_core.solvers.whittle.posterior import Smoother, posterior
from unbraid_core.spectra import framing as frames
from unbraid_core.spectra import missing as gaps
from unbraid_core.spectra.leakage import Leakage

MODEL = model_of([SQUARED_EXPONENTIAL, MATERN, SQUARED_EXPONENTIAL], [2, 6, 15], WIDE)


def holed(samples, holes):
    signals = torch.tensor(three_from_two(samples)[0]).float()
    if holes == "scattered":
        signals[np.random.default_rng(0).random(signals.shape) < 0.1] = torch.nan
    elif holes == "blocks":
        signals[:, 30:70] = signals[0, 100:190] = signals[1, -9:] = torch.nan
    return signals


def both(signals):
    torch.manual_seed(0)
    prior = Smoother(MODEL, torch.eye(3).double(), np.ones(3), Leakage(0.0, 1.0))
    missing = signals.isnan().any(0) if signals.isnan().any() else None
    means, variances, converged = posterior(signals, prior, missing, lambda: None)
    assert converged
    true_means, true_variances = dense_posterior(MODEL, signals)
    return (means - true_means).abs() / true_variances.sqrt(), variances / true_variances


@pytest.mark.parametrize("samples", [211, 400])
@pytest.mark.parametrize("holes", [None, "scattered", "blocks"])
def test_one_frame_is_exact_at_edges_and_in_gaps(samples, holes):
    error, ratio = both(holed(samples, holes))
    assert error.max() < 0.01
    assert (ratio - 1).abs().max() < 0.01


@pytest.mark.parametrize("holes", ["scattered", "blocks"])
def test_many_gaps_are_solved_for_iteratively(monkeypatch, holes):
    monkeypatch.setattr(gaps, "MOST_DENSE", 0)
    error, ratio = both(holed(333, holes))
    assert error.max() < 0.05
    # These variances come from a few dozen draws.
    assert (ratio - 1).abs().mean() < 0.06
    assert 0.5 < ratio.min() < ratio.max() < 1.7


@pytest.mark.parametrize("holes", [None, "blocks"])
def test_a_long_record_is_filtered_in_frames(monkeypatch, holes):
    def short_frames(samples, memory, reach):
        return frames.Frames(samples, memory, reach, 2 * reach + memory + 52)

    monkeypatch.setattr(frames.Frames, "cut", short_frames)
    error, ratio = both(holed(901, holes))
    assert error.max() < 0.05
    assert (ratio - 1).abs().max() < 0.01
