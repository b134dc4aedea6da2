"""Short ways to plant sources and to fit them."""

import numpy as np
import torch

from benchmarks.paper_tables import errors
from tests.support.planted import smooth
from unbraid_core.solvers.whittle.model import SpectralModel
from unbraid_core.solvers.whittle.noise import WhiteNoise

WIDE = np.array([[1.0, 0.7, 0.2], [0.1, 0.7, -1.0]])


def three_from_two(samples, seed=0):
    sources = smooth((2, 8, 30), samples, seed)
    noise = np.random.default_rng(seed + 1).normal(size=(2, samples))
    return WIDE @ sources + 0.05 * noise, sources


def rmse(result, sources):
    return errors(result.means, sources).mean()


def of_kind(result, kind="mode"):
    return [source for source in result.summary.sources if source.kind == kind]


def frequencies(result, kind="mode"):
    return [source.frequency for source in of_kind(result, kind)]


def codes(result):
    return [notice.code for notice in result.summary.warnings]


def model_of(kernels, length_scales, mixing, noise=0.01, frequency=0.9):
    priors = [[np.log(length), frequency, 1.0, -0.7] for length in length_scales]
    mixing = torch.tensor(np.asarray(mixing))[None]
    levels = torch.full((1, mixing.shape[1]), np.log(noise), dtype=torch.float64)
    return SpectralModel(
        np.array([kernels], object),
        torch.tensor([priors], dtype=torch.float64),
        mixing,
        WhiteNoise(levels),
    )
