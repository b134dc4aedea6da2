"""A kernel from outside the package."""

import numpy as np
import pytest
import torch
from scipy import signal

from tests.core.common import rmse
from tests.support.planted import fit
from unbraid_core import make_record, priors, separate
from unbraid_core.types.catalogue import PRIORS


class Exponential(priors.Kernel):
    name = "exponential"

    def autocovariance(self, lags, length_scale, frequency=0.0):
        return torch.exp(-lags.abs() / length_scale)


@pytest.fixture
def registered():
    priors.register(Exponential())
    yield
    PRIORS.remove(priors.KERNELS.pop("exponential").name)


def test_a_new_kernel_needs_only_its_autocovariance(registered):
    rng, lengths = np.random.default_rng(0), [2, 25]
    sources = np.array(
        [signal.lfilter([1], [1, -np.exp(-1 / each)], rng.normal(size=6000)) for each in lengths]
    )
    sources /= sources.std(1, keepdims=True)
    signals = np.array([[1, 0.7], [-0.6, 1], [0.3, 0.8]]) @ sources
    signals += 0.02 * rng.normal(size=signals.shape)

    result = fit(signals, sources=2, prior="exponential")

    assert {source.prior for source in result.summary.sources} == {"exponential"}
    assert sorted(result.summary.length_scales) == pytest.approx(lengths, rel=0.25)
    assert rmse(result, sources) < 0.1
    again = separate(make_record(signals), model=result.model)
    np.testing.assert_allclose(again.means, result.means, atol=1e-3)
