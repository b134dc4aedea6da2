"""Loads as the field has them. Each maker gives (loads, samples), for modes from `low` to `high`.

Frequencies are in cycles per sample.
"""

import numpy as np
from numpy.random import Generator
from scipy import fft, signal

from unbraid_core.simulation.randomness import between, colour, shaped, unit, wiggle

LEAD_IN = 0.2  # of the simulated time, which is not recorded


def wind(rng: Generator, samples: int, low: float, high: float) -> np.ndarray:
    """Several coloured loads, steady or in gusts."""
    loads = rng.standard_normal((rng.choice([2, 3, 5, 8, 12]), samples))
    loads = shaped(loads, colour(rng, samples, rng.uniform(0, 0.5)))
    return loads * np.exp(rng.choice([0, 0.2, 0.5]) * wiggle(rng, samples, between(rng, 2, 40)))


def traffic(rng: Generator, samples: int, low: float, high: float) -> np.ndarray:
    """Vehicles or people pass one by one, each with a colour of its own, over a faint wind."""
    loads = between(rng, 0.01, 0.5) * rng.standard_normal((4, samples))
    count = int(between(rng, 1.5, 40))
    for _ in range(count):
        length = max(16, int(samples * between(rng, 0.1, 0.9) / count**0.7))
        start = rng.integers(samples - length)
        passing = shaped(rng.standard_normal((4, length)), colour(rng, length, rng.uniform(0, 0.6)))
        loads[:, start : start + length] += (
            unit(passing) * np.hanning(length) * rng.lognormal(0, 0.6)
        )
    return loads


def shaker(rng: Generator, samples: int, low: float, high: float) -> np.ndarray:
    """Random, swept or multisine, within a band, and often played in a loop."""
    count, repeats = rng.choice([1, 1, 2]), rng.choice([1, between(rng, 2, 20)])
    period = int(min(max(samples / repeats, 5 / low), samples))
    if repeats > 1 and rng.random() < 0.6:  # a laboratory records whole periods
        recorded = samples * (1 - LEAD_IN)
        period = round(recorded / max(1, round(recorded / period)))
    frequencies = fft.rfftfreq(period)
    ends = low * rng.uniform(0.3, 0.9), min(high * rng.uniform(1.1, 2), 0.49)
    phases = rng.random((count, len(frequencies)))
    sizes = np.ones_like(phases)
    if (style := rng.random()) < 0.4:
        sizes = rng.rayleigh(size=phases.shape)
    edge = rng.choice([8, 30, 100])
    outside = np.maximum(ends[0] / (frequencies + 1e-9), frequencies / ends[1]).clip(1)
    gains = sizes * outside ** -float(edge) * colour(rng, period, rng.uniform(0, 0.2))
    loads = fft.irfft(gains * np.exp(2j * np.pi * phases), period)
    if style > 0.75:
        start, way = int(LEAD_IN * period) * (period == samples), rng.choice(["linear", "log"])
        loads = np.zeros((1, period))
        loads[0, start:] = signal.chirp(
            np.arange(period - start), ends[0], period - start, ends[1], way
        )
    loads = loads[:, np.arange(samples) % period]
    if rng.random() < 0.4:  # switched on and off within the record
        loads[:, : int(samples * rng.uniform(0.15, 0.4))] = 0
        loads[:, int(samples * rng.uniform(0.8, 1)) :] = 0
    return loads


def blows(rng: Generator, samples: int, low: float, high: float) -> np.ndarray:
    """A hammer, a jump or a release, once or a few times, at one place or at several."""
    count = rng.choice([1, 1, 1, 2, 2, 3, 5, 10])
    first = rng.choice([rng.uniform(0.15, 0.21), 0.2, rng.uniform(0.2, 0.55)])
    places = np.arange(count) + rng.choice([0.02, 0.3]) * rng.uniform(-1, 1, count) * np.arange(
        count
    ).clip(0, 1)
    loads = np.zeros((rng.choice([1, 1, count]), samples))
    for index, at in enumerate((samples * (first + (1 - first) * places / count)).astype(int)):
        loads[index % len(loads), at] = rng.lognormal(0, 0.4)
    if rng.random() < 0.3:  # the hammer bounces, or the jumper lands twice
        loads += rng.uniform(0.1, 0.7) * np.roll(loads, int(between(rng, 0.3, 6) / low), 1)
    softness = np.exp(-2 * np.pi * between(rng, low, 4 * high))
    for _ in range(rng.integers(3)):
        loads = signal.lfilter([1], [1, -softness], loads)
    stir = between(rng, 1e-4, 1e-1) * loads.std() * rng.standard_normal((2, samples))
    return np.vstack([loads, stir])


def earthquake(rng: Generator, samples: int, low: float, high: float) -> np.ndarray:
    """A few seconds of strong ground motion, through the soil's own broad resonance."""
    count, frequencies = rng.choice([1, 2, 3, 3, 5]), fft.rfftfreq(samples)
    loads, times = np.zeros((count, samples)), np.arange(samples)
    for _ in range(rng.choice([1, 2, 2, 3])):  # waves that arrive in turn, or aftershocks
        ratio = 1j * frequencies / between(rng, low / 2, min(2 * high, 0.4))
        soil = 1 + 2 * rng.uniform(0.25, 0.7) * ratio
        gains = soil / (soil + ratio**2) * colour(rng, samples, rng.uniform(0.1, 0.6))
        gains *= 1 - np.exp(-((frequencies / (low * between(rng, 0.1, 1))) ** 2))
        rise = max(samples * between(rng, 0.008, 0.08), 1 / low)
        after = ((times - samples * rng.uniform(0.22, 0.6)) / rise).clip(0)
        envelope = after * np.exp(1 - after) + between(rng, 0.02, 0.3) * after / (1 + after**2)
        motion = unit(shaped(rng.standard_normal((count, samples)), gains))
        loads += motion * (envelope + 0.002) * rng.lognormal(0, 0.7)
    return loads * rng.lognormal(0, 0.6, (count, 1))


LOADS = {
    "wind": wind,
    "traffic": traffic,
    "shaker": shaker,
    "blows": blows,
    "earthquake": earthquake,
}
