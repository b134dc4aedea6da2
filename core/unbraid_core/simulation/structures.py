"""Simulated structures with known modes, for the demo, the tests and the benchmarks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Structure:
    """`signals` and `responses` have time last; `shapes` is (channels, modes)."""

    signals: np.ndarray
    sample_rate: float
    channels: tuple[str, ...]
    frequencies: np.ndarray
    damping_ratios: np.ndarray
    shapes: np.ndarray
    responses: np.ndarray


def vibrate(
    frequencies: ArrayLike,
    damping_ratios: ArrayLike,
    shapes: np.ndarray,
    *,
    seed: int = 0,
    samples: int = 30_000,
    sample_rate: float = 50.0,
    noise: float = 0.05,
    channels: Sequence[str] | None = None,
) -> Structure:
    """Accelerations of modes under white loads. `noise` is a share of each channel's rms."""
    rng = np.random.default_rng(seed)
    natural = np.asarray(frequencies, float)
    damping = np.broadcast_to(damping_ratios, natural.shape).astype(float)
    # Longer than the record, so that its end does not run into its start.
    size = samples + int(min(sample_rate / (natural * damping).min(), 8 * samples))
    ratio = np.fft.rfftfreq(size, 1 / sample_rate) / natural[:, None]
    transfer = ratio**2 / (1 - ratio**2 + 2j * damping[:, None] * ratio)
    loads = np.fft.rfft(rng.standard_normal((len(natural), size)))
    responses = np.fft.irfft(transfer * loads, size)[:, :samples]
    responses /= responses.std(1, keepdims=True)
    signals = shapes @ responses
    signals += noise * signals.std(1, keepdims=True) * rng.standard_normal(signals.shape)
    names = tuple(channels or (f"sensor {index + 1}" for index in range(len(shapes))))
    return Structure(signals, sample_rate, names, natural, damping, shapes, responses)


def building(
    seed: int = 0,
    samples: int = 30_000,
    storeys: int = 5,
    floors: Sequence[int] = (1, 5),
    *,
    damage: float = 0.0,
    stiffness: float = 1.0,
) -> Structure:
    """A shear building with a sensor on each of `floors`, counted from 1.

    `damage` is the share of its stiffness that the ground storey has lost, and `stiffness`
    scales every storey, as temperature does.
    """
    springs = np.full(storeys, 1200.0 * stiffness)
    springs[0] *= 1 - damage
    drifts = np.eye(storeys) - np.eye(storeys, k=-1)
    squares, shapes = np.linalg.eigh(drifts.T * springs @ drifts)
    return vibrate(
        np.sqrt(squares) / (2 * np.pi),
        np.linspace(0.012, 0.02, storeys),
        shapes[np.subtract(floors, 1)],
        seed=seed,
        samples=samples,
        channels=["roof" if floor == storeys else f"floor {floor}" for floor in floors],
    )
