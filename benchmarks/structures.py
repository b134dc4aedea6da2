"""Random structures with what real ones have and the model lacks.

Loads are coloured and shared between modes, noise is coloured, channels mix displacement,
velocity and acceleration, and an anti-alias filter cuts the top of the spectrum.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

KINDS = ("bridge", "slab", "tower")


@dataclass(frozen=True)
class Case:
    """`signals` is (channels, samples). `visible` flags the modes that stand clear of the rest
    in some channel; the others are neither required nor false."""

    name: str
    signals: np.ndarray
    sample_rate: float
    frequencies: np.ndarray
    damping_ratios: np.ndarray
    visible: np.ndarray
    band: tuple[float, float]  # where the list of modes is complete


def structure(seed: int, sensors: int | None = None, minutes: float | None = None) -> Case:
    rng = np.random.default_rng(seed)
    kind = KINDS[seed % len(KINDS)]
    sensors = sensors or int(rng.choice([1, 2, 2, 3, 4, 6, 8, 16, 32]))
    minutes = minutes or float(
        rng.choice([1, 3, 5, 10, 10, 20, 60, 120] if sensors < 8 else [3, 10])
    )
    rate = 50.0
    frequencies, shape_at = _modes(kind, rng, 0.36 * rate)
    damping = np.exp(rng.uniform(np.log(0.003), np.log(0.035))) * rng.uniform(
        0.7, 1.4, len(frequencies)
    )
    samples = int(60 * minutes * rate)
    size = 1 << (samples + 30_000).bit_length()
    hertz = np.fft.rfftfreq(size, 1 / rate)[1:]
    ratio = hertz / frequencies[:, None]
    transfer = ratio**2 / (1 - ratio**2 + 2j * damping[:, None] * ratio)
    transfer *= (1 + hertz / 2) ** rng.uniform(-1, 0)  # the load's colour

    def white(rows: int) -> np.ndarray:
        return rng.standard_normal((rows, len(hertz))) + 1j * rng.standard_normal(
            (rows, len(hertz))
        )

    loads, shapes = shape_at(rng.random((12, 2))).T / 12**0.5, shape_at(rng.random((sensors, 2)))
    integrations = rng.choice([0, 1, 2], sensors, p=[0.8, 0.15, 0.05])[:, None]
    sensing = (0.3 + 1j * hertz) ** -integrations.astype(float)
    own = np.abs(transfer) ** 2 * (loads**2).sum(1)[:, None]
    power = shapes**2 @ own * np.abs(sensing) ** 2
    noise = np.median(power, 1)[:, None] * rng.uniform(0.02, 0.5) * (1 + 0.5 / hertz)
    spectra = sensing * (shapes @ (transfer * (loads @ white(12)))) + np.sqrt(noise) * white(
        sensors
    )
    spectra /= np.sqrt(1 + (hertz / (0.42 * rate)) ** 60)
    signals = np.fft.irfft(np.pad(spectra, ((0, 0), (1, 0))))[:, :samples]

    peaks = np.searchsorted(hertz, frequencies)
    at_peak = shapes**2 * own[np.arange(len(peaks)), peaks] * np.abs(sensing[:, peaks]) ** 2
    share = (at_peak / (power + noise)[:, peaks]).max(0)
    cycles = frequencies * 60 * minutes
    name = f"{kind}, {sensors} sensors, {minutes:g} min, {100 * damping.mean():.1f}% damping"
    visible = (share > 0.85) & (cycles > 100)
    return Case(name, signals, rate, frequencies, damping, visible, (0.0, 0.4 * rate))


def _modes(
    kind: str, rng: np.random.Generator, highest: float
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Frequencies in Hz, and a function from places (points, 2) to shapes (points, modes)."""
    along, across = (grid.ravel() for grid in np.meshgrid(np.arange(1, 7), np.arange(3)))
    if kind == "bridge":  # bending, then two torsional families
        torsion = rng.uniform(2.2, 3.4) * along * across**1.3
        frequencies = rng.uniform(0.8, 2.5) * np.where(across, torsion, along**2)
    elif kind == "slab":  # nearly square, so its modes come in close pairs
        frequencies = rng.uniform(0.9, 1.6) * (
            along**2 + (rng.uniform(1.03, 1.2) * (across + 1)) ** 2
        )
    else:  # two sways and a twist at each height
        families = np.array([1, rng.uniform(1.04, 1.15), rng.uniform(1.25, 1.5)])
        frequencies = rng.uniform(0.6, 2.2) * (2 * along - 1) * families[across]
    kept = np.argsort(frequencies)[: min(np.count_nonzero(frequencies < highest), 12)]
    along, across = along[kept] - 0.5 * (kind == "tower"), across[kept]

    def shape_at(places: np.ndarray) -> np.ndarray:
        return np.sin(np.pi * places[:, :1] * along) * np.cos(np.pi * places[:, 1:] * across)

    return frequencies[kept], shape_at
