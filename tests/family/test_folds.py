"""What keeps an MLP decoder off its folds, and how its error enters the variances."""

import numpy as np
import pytest
import torch
from scipy.stats import zscore

from benchmarks.paper_tables import errors
from tests.support.planted import noisy, smooth
from unbraid_core import Spec
from unbraid_core.priors import SQUARED_EXPONENTIAL
from unbraid_core.solvers.variational.decoder import Decoder, Windows
from unbraid_core.solvers.variational.model import VariationalModel
from unbraid_core.solvers.variational.robust_weights import LEAST, robust_weights
from unbraid_core.solvers.variational.slow_features import slow_sources
from unbraid_core.solvers.variational.training import Posterior
from unbraid_core.solvers.variational.uncertainty import warp_errors


def test_slow_features_find_a_source_that_no_linear_blend_holds():
    fast, slow = sources = smooth((2, 10), 3000)
    signals = noisy(zscore([fast, slow + fast**2], axis=1))

    found = slow_sources(torch.tensor(signals)[:, None], 2)[:, 0].numpy()

    assert errors(found, sources).max() < 0.25
    blend = np.linalg.lstsq(np.c_[signals.T, np.ones(3000)], slow)[0][:2] @ signals
    assert errors(blend[None], slow[None])[0] > 0.8


def test_only_a_stretch_that_misfits_loses_weight_however_long_the_gaps():
    torch.manual_seed(0)
    decoder, means = Decoder(8, 2, nonlinear=True), torch.randn(2, 1, 1000)
    signals = decoder(means)[0].detach() + 0.1 * torch.randn(8, 1, 1000)
    signals[..., 100:110] += 10
    signals[..., 300:] = torch.nan

    weights = robust_weights(decoder, means, Windows.of(signals))[0]

    assert weights[100:110].tolist() == pytest.approx([LEAST] * 10)
    assert weights[120:290].mean() > 0.98
    assert weights.isfinite().all()


def test_a_leak_between_sources_has_the_variance_of_generalised_least_squares():
    samples, scales = 1000, (2.0, 6.0)
    model = VariationalModel(Spec(), 2, 2, samples).requires_grad_(False)
    model.prior.set([SQUARED_EXPONENTIAL] * 2, torch.tensor(scales), torch.zeros(2))
    model.decoder.loadings.copy_(torch.eye(2))
    means = torch.tensor(smooth(scales, samples)).float()[:, None]

    warps = warp_errors(Posterior(model, Windows.of(means), means))

    times, noise = torch.arange(float(samples)), model.decoder.noise_variances[0]
    for source, scale in enumerate(scales):
        kernel = SQUARED_EXPONENTIAL.autocovariance(times[:, None] - times, scale, 0)
        other = means[1 - source, 0]
        information = other @ torch.linalg.solve(kernel + noise * torch.eye(samples), other)
        leak = warps[source, :, 2 - source].square().sum()
        assert float(leak * information) == pytest.approx(1, abs=0.25)
