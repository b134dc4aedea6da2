"""Synthesised voices and their mixtures, for the demo, the tests and the benchmarks."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

SAMPLE_RATE = 16_000
# Hz: about the first three formants of five vowels.
VOWELS = (
    (730, 1090, 2440),
    (530, 1840, 2480),
    (270, 2290, 3010),
    (570, 840, 2410),
    (300, 870, 2240),
)
FORMANT_WIDTH = 120.0  # Hz


@dataclass(frozen=True)
class Mixture:
    """`signals` is `mixing @ sources` and noise, with time last. Sources have unit variance."""

    signals: np.ndarray
    sources: np.ndarray
    mixing: np.ndarray


def voices(count: int, seconds: float = 4.0, seed: int = 0) -> np.ndarray:
    """(count, samples): speakers from bass to soprano, who all babble at once."""
    rng, samples = np.random.default_rng(seed), round(seconds * SAMPLE_RATE)
    rows = np.array([_voice(rng, samples, pitch) for pitch in np.geomspace(100, 240, count)])
    rows -= rows.mean(1, keepdims=True)
    return rows / rows.std(1, keepdims=True)


def mix(sources: np.ndarray, channels: int, noise: float = 0.01, seed: int = 0) -> Mixture:
    """Panned across two channels, or else through a random matrix that is not near singular.

    `noise` is a share of each channel's rms.
    """
    rng, count = np.random.default_rng(seed), len(sources)
    if channels == 2 < count:
        angles = np.radians(np.linspace(10, 80, count) + rng.uniform(-4, 4, count))
        mixing = np.array([np.cos(angles), np.sin(angles)])
    else:
        tried = rng.standard_normal((8, channels, count))
        mixing = tried[np.linalg.cond(tried).argmin()]
    signals = mixing @ sources
    signals += noise * signals.std(1, keepdims=True) * rng.standard_normal(signals.shape)
    return Mixture(signals, sources, mixing)


def matched_decibels(means: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Each source's signal-to-distortion ratio in the mean that is most like it, at best scale."""
    correlations = np.corrcoef(sources, means)[: len(sources), len(sources) :]
    shares = np.square(correlations).max(1, initial=1e-3).clip(max=1 - 1e-12)
    return 10 * np.log10(shares / (1 - shares))


def _voice(rng: np.random.Generator, samples: int, pitch: float) -> np.ndarray:
    parts: list[np.ndarray] = []
    while sum(map(len, parts)) < samples:
        pause = rng.choice([0.02, 0.05, 0.25]) * rng.uniform(0.5, 1.5)
        parts += [np.zeros(round(pause * SAMPLE_RATE)), _hiss(rng), _vowel(rng, pitch)]
    return np.concatenate(parts)[:samples]


def _hiss(rng: np.random.Generator) -> np.ndarray:
    noise = rng.standard_normal(round(rng.uniform(0.02, 0.08) * SAMPLE_RATE))
    return rng.uniform(0, 0.3) * _shaped(_resonant(noise, rng.uniform(2500, 6000), 1500))


def _vowel(rng: np.random.Generator, pitch: float) -> np.ndarray:
    """Glottal pulses that glide in pitch, through the formants of the vocal tract."""
    samples = round(rng.uniform(0.1, 0.3) * SAMPLE_RATE)
    first, last = pitch * rng.uniform(0.85, 1.2, 2)
    glide = np.linspace(first, last, samples)
    harmonics = np.arange(1, int(0.45 * SAMPLE_RATE / glide.max()))[:, None]
    sound = (np.cos(harmonics * 2 * np.pi * np.cumsum(glide) / SAMPLE_RATE) / harmonics).sum(0)
    for formant in rng.choice(VOWELS):
        sound = _resonant(sound, formant * (pitch / 120) ** 0.2, FORMANT_WIDTH)
    return rng.uniform(0.5, 1.5) * _shaped(sound)


def _resonant(sound: np.ndarray, frequency: float, width: float) -> np.ndarray:
    pole = np.exp(np.pi * (2j * frequency - width) / SAMPLE_RATE)
    return np.asarray(lfilter([1], np.poly([pole, pole.conjugate()]).real, sound))


def _shaped(sound: np.ndarray) -> np.ndarray:
    return sound / sound.std() * np.sqrt(np.hanning(len(sound)))
