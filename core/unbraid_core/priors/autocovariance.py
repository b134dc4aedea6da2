"""The kernels of the sources' Gaussian-process priors.

A kernel gives only its autocovariance, at unit variance. Lags and length scales are in samples,
frequencies in radians per sample, and all arguments broadcast.
"""

import math

import torch
from torch import Tensor

# exp() is many times slower where it underflows.
_FLOOR = -60.0


def squared_exponential(lags: Tensor, length_scale: Tensor) -> Tensor:
    """Equation 15 of Wei and Sun."""
    return (-0.5 * (lags / length_scale) ** 2).clamp(min=_FLOOR).exp()


def matern(lags: Tensor, length_scale: Tensor) -> Tensor:
    """Matérn 3/2."""
    distance = math.sqrt(3) * lags.abs() / length_scale
    return (1 + distance) * (-distance).clamp(min=_FLOOR).exp()


def oscillator(lags: Tensor, decay_time: Tensor, frequency: Tensor) -> Tensor:
    """A damped cosine: what a mode under broadband load remembers of its past."""
    return (-lags.abs() / decay_time).clamp(min=_FLOOR).exp() * torch.cos(frequency * lags)
