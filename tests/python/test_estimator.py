"""The scikit-learn transformer."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from tests.core.common import three_from_two
from unbraid_core.estimator import Unbraid, UnbraidWarning


def best_correlations(found, sources):
    return np.abs(np.corrcoef(found.T, sources)[: found.shape[1], found.shape[1] :]).max(0)


@pytest.mark.filterwarnings("ignore")
def test_it_passes_scikit_learns_checks():
    check_estimator(Unbraid())


def test_it_unmixes_and_mixes_again():
    rng = np.random.default_rng(0)
    sources = rng.laplace(size=(3, 3000))
    signals = (rng.normal(size=(4, 3)) @ sources).T * [1, 1000, 1, 1] + 5
    estimator = Unbraid(3, method="fastica")
    found = estimator.fit_transform(signals)
    assert best_correlations(found, sources).min() > 0.99
    np.testing.assert_allclose(estimator.components_ @ estimator.mixing_, np.eye(3), atol=1e-6)
    assert np.abs((estimator.inverse_transform(found) - signals) / signals.std(0)).max() < 1e-3


def test_it_gives_more_sources_than_channels_on_new_data():
    estimator = Unbraid(3).fit(three_from_two(2000)[0].T)
    signals, sources = three_from_two(1000, seed=5)
    assert best_correlations(estimator.transform(signals.T), sources).min() > 0.85


def test_it_says_when_it_has_separated_nothing():
    with pytest.warns(UnbraidWarning, match="too few samples"):
        Unbraid().fit(np.random.default_rng(0).normal(size=(20, 3)))
