"""Random numbers and curves that the field's simulator is made of."""

import numpy as np
from numpy.random import Generator
from scipy import fft, signal


def between(rng: Generator, low: float, high: float) -> float:
    """Uniform in the logarithm."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def wiggle(rng: Generator, length: int, swings: float) -> np.ndarray:
    """A smooth random curve of about unit variance, with about this many independent values."""
    knots = rng.standard_normal(int(swings) + 3)
    fine = signal.resample(knots, 8 * len(knots))
    return np.interp(np.linspace(0, 8 * swings, length), np.arange(len(fine)), fine)


def shaped(rows: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Each row, multiplied by `gains` at its Fourier frequencies."""
    return fft.irfft(fft.rfft(rows) * gains, rows.shape[-1])


def colour(rng: Generator, length: int, roughness: float) -> np.ndarray:
    """Gains for `shaped`: a slope, with bumps of `roughness` nepers in log frequency."""
    logs = np.log(np.arange(length // 2 + 1) + 3.0)
    curve = wiggle(rng, 1024, (logs[-1] - logs[0]) * between(rng, 0.7, 5))
    bumps = np.interp(logs, np.linspace(logs[0], logs[-1], 1024), curve)
    return np.exp(rng.uniform(-0.8, 0.4) * (logs - logs[-1]) + roughness * bumps)


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / (rows.std(-1, keepdims=True) + 1e-300)
