"""What a record holds beside its modes: machines, other signals, noise, and a logger's filters."""

import numpy as np
from numpy.random import Generator
from scipy import fft, signal

from unbraid_core.simulation.randomness import between, colour, shaped, unit, wiggle


def machine(rng: Generator, channels: int, samples: int) -> tuple[np.ndarray, np.ndarray]:
    """A rotor or mains hum. Also gives its lines, as rows of (frequency, half-width)."""
    speed = between(rng, max(0.003, 12 / samples), 0.3)
    wander = rng.choice([0, between(rng, 1e-4, 2e-3), between(rng, 2e-3, 2e-2)])
    speeds = speed * (1 + wander * wiggle(rng, samples, between(rng, 1, 60)))
    turns, orders = np.cumsum(speeds), np.arange(1.0, rng.choice([2, 4, 6, 13, 25]))
    orders = orders[:: rng.choice([1, 1, 2])]
    sizes = orders ** -rng.uniform(0, 2) * rng.lognormal(0, 0.8, len(orders))
    if rng.random() < 0.25:  # sidebands, from a gear, a bearing or a logger's own clock
        sides = np.delete(np.arange(-5, 6), 5)
        orders = np.append(orders[:3], 1 + between(rng, 0.02, 0.15) * sides)
        sizes = np.append(sizes[:3], sizes[0] * between(rng, 0.02, 0.4) / np.abs(sides))
    kept = orders * speed < 0.49
    orders, sizes = orders[kept], sizes[kept]
    shapes = rng.normal(size=(channels, rng.choice([1, len(orders)]), 2)) @ [1, rng.random() * 1j]
    shapes = shapes * sizes * np.exp(2j * np.pi * rng.random(len(orders)))
    angles = (2 * np.pi * (orders[:, None] * turns % 1)).astype("f")
    signals = shapes.real @ np.cos(angles) - shapes.imag @ np.sin(angles)
    signals *= np.exp(rng.choice([0, 0.05, 0.2]) * wiggle(rng, samples, between(rng, 1, 30)))
    if rng.random() < 0.1:
        signals[:, : int(samples * rng.uniform(0.1, 0.6))] = 0
    return signals / signals.std(), np.outer(orders, [speeds.mean(), np.ptp(speeds) / 2])


def other_signal(rng: Generator, samples: int) -> tuple[np.ndarray, np.ndarray]:
    """No structure's: a wave, a heartbeat, a voice or a smooth curve. Also gives its lines."""
    pitch, style = between(rng, max(0.002, 3 / samples), 0.12), rng.choice([0, 0, 1, 1, 1, 2, 3])
    if style == 0:
        gains = np.exp(-((fft.rfftfreq(2 * samples) / pitch) ** 2)) + rng.choice([0, 0.01])
        return unit(shaped(rng.standard_normal(2 * samples), gains)[:samples]), np.zeros((0, 2))
    unsteady = (0, between(rng, 0.003, 0.08), between(rng, 0.05, 0.2))[style - 1]
    pitches = pitch * np.exp(unsteady * wiggle(rng, samples, between(rng, 3, 40)))
    wave = signal.sawtooth(2 * np.pi * (np.cumsum(pitches) + rng.random()), rng.choice([0.5, 1]))
    if style == 1 and rng.random() < 0.5:
        wave = np.sin(2 * np.pi * np.cumsum(pitches))
        wave = np.sign(wave) if rng.random() < 0.25 else wave
    if style == 2:
        wave = np.exp(-((wave / between(rng, 0.03, 0.3)) ** 2))
    beats = np.zeros((0, 2))
    if style == 3:  # syllables, through a mouth that changes
        syllables = [wiggle(rng, samples, between(rng, 6, 30)).clip(0) ** 2 for _ in range(3)]
        wave = np.sum([shaped(wave * each, colour(rng, samples, 1)) for each in syllables], 0)
    elif rng.random() < 0.3:
        beats = np.outer([-1, 1], [pitch / rng.uniform(5, 15), 0])
        wave *= 1 + rng.uniform(0.2, 0.7) * np.sin(2 * np.pi * beats[1, 0] * np.arange(samples))
    lines = np.outer(np.arange(1, 0.5 / pitch), [pitches.mean(), np.ptp(pitches) / 2])
    lines = np.vstack([lines, lines[0] + beats])
    return unit(wave - wave.mean()), lines[: len(lines) * (unsteady < 0.02)]


def noise(rng: Generator, channels: int, samples: int) -> np.ndarray:
    """Of about unit variance: white, with a slow part, and often a part that the sensors share."""
    frequencies = fft.rfftfreq(samples) + 1 / samples
    gains = np.hypot(1, (between(rng, 1e-4, 3e-2) / frequencies) ** rng.uniform(0.5, 2)).clip(
        0, 100
    )
    own = shaped(rng.standard_normal((channels, samples)), gains)
    own *= rng.lognormal(0, rng.uniform(0, 0.7), (channels, 1))
    for _ in range(rng.choice([0, 0, 1, 2])):
        shared = unit(
            shaped(rng.standard_normal(samples), colour(rng, samples, rng.uniform(0, 0.9)))
        )
        shared *= np.exp(rng.choice([0, 1]) * wiggle(rng, samples, between(rng, 3, 60)))
        own += between(rng, 0.3, 5) * np.outer(rng.standard_normal(channels), shared)
    return own


def logged(rng: Generator, signals: np.ndarray, low: float, high: float) -> np.ndarray:
    """Through a logger's filters and clocks, for modes from `low` to `high`."""
    channels, samples = signals.shape
    for kind, corner in (
        ("low", high * between(rng, 0.7, 4)),
        ("high", low * between(rng, 0.1, 1)),
    ):
        if rng.random() < 0.3:
            order, corner = rng.choice([2, 4, 8]), min(corner, 0.45)
            design = signal.butter(order, corner, kind, fs=1, output="sos")
            if rng.random() < 0.2:
                design = signal.cheby1(
                    order, rng.uniform(0.05, 1), corner, kind, fs=1, output="sos"
                )
            signals = rng.choice([signal.sosfilt, signal.sosfiltfilt])(design, signals)
    if rng.random() < 0.15:  # wireless nodes, a little out of step
        lags = rng.normal(size=(channels, 1)) * between(rng, 0.02, 0.5) / high
        signals = shaped(signals, np.exp(-2j * np.pi * fft.rfftfreq(samples) * lags))
    steps = signals.std(1, keepdims=True) * between(rng, 1e-6, 3e-2) + 1e-300
    return np.round(signals / steps)
