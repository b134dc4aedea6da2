"""Mixtures of planted sources, one for each structure that makes separation identifiable.

Arrays are (rows, samples). Every generator is fixed by its seed.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator, default_rng
from scipy.optimize import linear_sum_assignment
from scipy.signal import lfilter

from unbraid_core import Record, Result, make_record

Curve = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Planted:
    signals: np.ndarray
    sources: np.ndarray
    labels: np.ndarray | None = None

    @property
    def record(self) -> Record:
        return make_record(self.signals, labels=self.labels, time_axis=1)


def match(found: np.ndarray, planted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each planted source, the found row that is paired with it, and their correlation."""
    correlations = np.corrcoef(planted, found)[: len(planted), len(planted) :]
    rows, columns = linear_sum_assignment(-np.abs(correlations))
    return columns, correlations[rows, columns]


def mcc(found: np.ndarray, planted: np.ndarray) -> float:
    """The mean absolute Pearson correlation, with the sources paired one to one."""
    return float(np.abs(match(found, planted)[1]).sum() / len(planted))


def held(result: Result, sources: np.ndarray) -> float:
    """The share of true values inside the 95% band, given each source's free offset and scale."""
    order = match(result.means, sources)[0]
    means, truth = (rows - rows.mean(1, keepdims=True) for rows in (result.means[order], sources))
    truth *= ((means**2).sum(1) / (means * truth).sum(1))[:, None]
    return float(np.mean((truth - means) ** 2 < 1.96**2 * result.variances[order]))


def kink(values: np.ndarray) -> np.ndarray:
    """A leaky ReLU with slopes 1 and 1/5."""
    return np.maximum(values, values / 5)


def saturate(values: np.ndarray) -> np.ndarray:
    """A sensor that is some twenty times less sensitive at the ends of its range."""
    return values / 10 + np.tanh(2 * values)


def unit(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(1, keepdims=True)
    return centred / centred.std(1, keepdims=True)


def matrix(rng: Generator, outputs: int, inputs: int) -> np.ndarray:
    """A random matrix whose largest gain is twice its smallest."""
    left, _, right = np.linalg.svd(rng.standard_normal((outputs, inputs)), full_matrices=False)
    return left * np.linspace(1.4, 0.7, len(right)) @ right


def uniform_matrix(rng: Generator, size: int) -> np.ndarray:
    """The best conditioned of four matrices with uniform entries and unit columns."""
    drawn = rng.uniform(-1, 1, (4, size, size))
    return min(drawn / np.linalg.norm(drawn, axis=1, keepdims=True), key=np.linalg.cond)


def mix(
    rng: Generator, sources: np.ndarray, layers: int, channels: int = 0, curve: Curve = kink
) -> np.ndarray:
    rows = sources
    for layer in range(layers):
        rows = unit(curve(rows) if layer else rows)
        rows = matrix(rng, channels or len(sources), len(rows)) @ rows
    return unit(rows)


def follow(steps: np.ndarray, memories: np.ndarray | float) -> np.ndarray:
    """Each row through s(t) = memory * s(t-1) + step(t)."""
    memories = np.broadcast_to(memories, len(steps))
    return np.stack([lfilter([1], [1, -m], row) for m, row in zip(memories, steps, strict=True)])


def visits(rng: Generator, states: int, samples: int, stay: int) -> np.ndarray:
    """A Markov chain that stays in a state for `stay` samples on average."""
    lengths = rng.geometric(1 / stay, samples)
    lengths = lengths[: np.searchsorted(lengths.cumsum(), samples) + 1]
    return np.repeat(rng.integers(1, states, len(lengths)).cumsum() % states, lengths)[:samples]


def non_gaussian(seed: int, sources: int = 8, samples: int = 20_000) -> Planted:
    """A linear mixing of white sources, half of them peaked and half flat."""
    rng = default_rng(seed)
    peaked = rng.laplace(size=(sources // 2, samples))
    planted = np.vstack([peaked, rng.random((sources - len(peaked), samples))])
    return Planted(mix(rng, planted, 1), planted)


def coloured(seed: int, sources: int = 8, samples: int = 20_000) -> Planted:
    """A linear mixing of Gaussian sources that differ in their spectra alone."""
    rng = default_rng(seed)
    planted = follow(rng.standard_normal((sources, samples)), np.linspace(0.85, -0.75, sources))
    return Planted(mix(rng, planted, 1), planted)


def _swelling(rng: Generator, noise: np.ndarray, segments: int) -> tuple[np.ndarray, np.ndarray]:
    labels = np.arange(noise.shape[1]) * segments // noise.shape[1]
    return unit(noise * rng.uniform(0.1, 1, (len(noise), segments))[:, labels]), labels


def segmented(
    seed: int,
    sources: int = 5,
    samples: int = 20_480,
    layers: int = 3,
    *,
    segments: int = 40,
    channels: int = 0,
    curve: Curve = kink,
    gaussian: bool = False,
) -> Planted:
    """White sources with a scale of their own in each labelled segment."""
    rng = default_rng(seed)
    noise = (rng.normal if gaussian else rng.laplace)(size=(sources, samples))
    planted, labels = _swelling(rng, noise, segments)
    return Planted(mix(rng, planted, layers, channels, curve), planted, labels)


def shifting(seed: int, sources: int = 5, samples: int = 40_000, layers: int = 3) -> Planted:
    """The set-up of Khemakhem et al. for iVAE: Gaussian sources with a mean and scale per label."""
    rng = default_rng(seed)
    labels = np.arange(samples) * 40 // samples
    means, scales = rng.uniform(-5, 5, (sources, 40)), rng.uniform(0.5, 3, (sources, 40))
    planted = rng.normal(means[:, labels], scales[:, labels])
    weights = uniform_matrix(rng, sources)
    rows = weights @ planted
    for _ in range(layers - 1):
        rows = weights @ (rows / 10 + np.tanh(rows))
    return Planted(unit(rows), planted, labels)


def ill_conditioned(case: Planted, seed: int, layers: int) -> Planted:
    """A case's sources behind the mixing of Hyvärinen and Morioka's TCL and PCL papers."""
    rng, rows = default_rng(seed), unit(case.sources)
    for layer in range(layers):
        rows = uniform_matrix(rng, len(rows)) @ (kink(rows) if layer else rows)
    return Planted(unit(rows), case.sources, case.labels)


def sparse_steps(seed: int, sources: int = 5, samples: int = 65_536, layers: int = 3) -> Planted:
    """Stationary sources of one spectrum, with Laplace steps."""
    rng = default_rng(seed)
    planted = follow(rng.laplace(size=(sources, samples)), 0.7)
    return Planted(mix(rng, planted, layers), planted)


def driven(seed: int, sources: int = 5, samples: int = 65_536) -> Planted:
    """A nonlinear system with feedback. The sources are the shocks that drive it."""
    rng = default_rng(seed)
    planted, labels = _swelling(rng, rng.standard_normal((sources, samples)), samples // 512)
    entry, back, middle, out = (matrix(rng, sources, sources) for _ in range(4))
    signals, state = (entry @ planted).T.copy(), np.zeros(sources)
    for row in signals:
        row[:] = state = out @ (1.5 * kink(middle @ (kink(row + np.tanh(back @ state)) - 0.4)))
    return Planted(unit(signals.T), planted, labels)


def hidden_chain(seed: int, sources: int = 5, samples: int = 32_768) -> Planted:
    """Gaussian sources whose means and scales an unseen chain sets."""
    rng = default_rng(seed)
    states = 2 * sources + 1
    path = visits(rng, states, samples, 100)
    means = rng.uniform(-0.5, 0.5, (sources, states))
    scales = rng.uniform(0.1, 1, (sources, states))
    planted = rng.normal(means[:, path], scales[:, path])
    return Planted(mix(rng, planted, 3), planted)


def switching(seed: int, sources: int = 3, samples: int = 32_768, layers: int = 5) -> Planted:
    """Sources that now drift and now ring, in four noisy channels each."""
    rng = default_rng(seed)
    planted = 0.25 * rng.standard_normal((sources, samples))
    for row, turn in zip(planted, rng.uniform(0.2, 0.6, sources), strict=True):
        regimes = ((0.9, 0.0), (1.9 * np.cos(turn), -0.9))
        for time, regime in enumerate(visits(rng, 2, samples - 2, 100).tolist(), 2):
            row[time] += regimes[regime][0] * row[time - 1] + regimes[regime][1] * row[time - 2]
    return Planted(rng.normal(mix(rng, planted, layers, 4 * sources), 0.1), planted)


def distorted(seed: int, sources: int = 4, samples: int = 16_384) -> Planted:
    """A linear mixing of flat sources, read by sensors that each distort in their own way."""
    rng = default_rng(seed)
    planted = rng.random((sources, samples))
    curves: tuple[Curve, ...] = (lambda v: 4**v, lambda v: np.sinh(2.5 * v), saturate)
    rows = [curves[index % 3](row) for index, row in enumerate(mix(rng, planted, 1))]
    return Planted(unit(np.stack(rows)), planted)


def waves(seed: int, samples: int = 16_384, layers: int = 3) -> Planted:
    """A sine, a square wave, a sawtooth and a pulse train, each wandering in phase and level."""
    rng = default_rng(seed)
    paces = rng.normal(1, 0.2, (4, samples)) / np.array([[53], [79], [64], [41]])
    phases = paces.cumsum(1) % 1
    sines = np.sin(2 * np.pi * phases)
    shapes = np.stack([sines[0], phases[1] < 0.5, phases[2], sines[3] ** 3])
    planted = unit(shapes) + unit(follow(rng.laplace(size=shapes.shape), 0.9)) / 5
    return Planted(mix(rng, planted, layers), planted)
