"""Networks, samplers, densities and the one training loop.

Data is (restarts, features, samples), and every parameter has a leading axis of restarts, so
that all starts of a fit train as one batch. Build a network on the CPU and move it, so that a
seed gives the same start on every device.
"""

from unbraid_core.neural.mlp import MLP
from unbraid_core.neural.restarts import agreement, fit_variances, keep, ranking
from unbraid_core.neural.storage import Stored, arrays_of, load
from unbraid_core.neural.training import ParameterGroup, train

__all__ = [
    "MLP",
    "ParameterGroup",
    "Stored",
    "agreement",
    "arrays_of",
    "fit_variances",
    "keep",
    "load",
    "ranking",
    "train",
]
