"""Small mixtures with known sources, and short ways to fit them."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.stats import zscore

from benchmarks.paper_tables import errors
from unbraid_core import Spec, make_record, separate
from unbraid_core.solvers.variational import training

PUBLISHED = {"prior": "squared-exponential", "posterior": "shared-variance"}
SKEWED = np.array([[1.0, 0.6], [0.5, 1.0]])


def smooth(scales, samples, seed=0):
    white = np.random.default_rng(seed).normal(size=(len(scales), samples + 400))
    rows = [
        gaussian_filter1d(r, s / 2**0.5, truncate=6) for r, s in zip(white, scales, strict=True)
    ]
    return zscore(np.array(rows)[:, 200:-200], axis=1)


def spiky_and_flat(samples):
    rng = np.random.default_rng(0)
    return zscore([rng.laplace(size=samples), rng.uniform(size=samples)], axis=1)


def noisy(signals):
    return signals + 0.02 * np.random.default_rng(1).normal(size=signals.shape)


def curved(sources):
    """Three sensors that each bend a mixture of two sources their own way."""
    first, second = sources
    return noisy(
        np.array(
            [
                np.tanh(0.8 * first + 0.4 * second + 0.5),
                second - 0.4 * first + 0.25 * first**2,
                np.logaddexp(0, first - second) + 0.2 * first * second,
            ]
        )
    )


def fit(signals, rate=None, *, device="cpu", keep="all", **spec):
    return separate(make_record(signals, rate), Spec(**spec), device=device, keep=keep)


fit_two = partial(fit, sources=2)


def rmse(result, sources):
    return errors(result.means, sources).mean()


def shorten(monkeypatch, **steps):
    for name, count in steps.items():
        monkeypatch.setattr(training, name, replace(getattr(training, name), steps=count))
