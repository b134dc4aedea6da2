"""Random structures under any load, as unkind as the field. Frequencies are in cycles per sample.

Loads are shared, coloured and uneven. Frequencies wander and fall with amplitude, strong modes have
overtones, machines run, sensors differ in kind, and loggers filter. Some records hold no structure.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import fft, signal

from unbraid_core.simulation import clutter
from unbraid_core.simulation.loads import LEAD_IN, LOADS
from unbraid_core.simulation.randomness import between, unit, wiggle

SHARES = {
    "wind": 0.26,
    "traffic": 0.09,
    "shaker": 0.18,
    "blows": 0.19,
    "earthquake": 0.15,
    "none": 0.13,
}


@dataclass(frozen=True)
class FieldRecord:
    """`signals` is (channels, samples) and `shapes` (modes, channels).

    `spreads` is how far each frequency moves within the record. `clearances` is each mode's power
    at its peak over all else there, in its best channel. `lines` are (frequency, half-width) rows.
    """

    load: str
    signals: np.ndarray
    frequencies: np.ndarray
    damping_ratios: np.ndarray
    shapes: np.ndarray
    spreads: np.ndarray
    clearances: np.ndarray
    lines: np.ndarray


def field_record(seed: int) -> FieldRecord:
    rng = np.random.default_rng(seed)
    load = str(rng.choice(list(SHARES), p=list(SHARES.values())))
    channels = rng.choice([1, 1, 2, 2, 2, 2, 2, 3, 3, 4, 4, 5, 6, 8, 12])
    samples = fft.next_fast_len(int(between(rng, 1500, 24_000)), real=True)
    if load == "none":
        return _no_structure(rng, channels, int(between(rng, 200, 12_000)))
    frequencies, damping = _poles(rng, load, samples)
    shapes, ends = _shapes(rng, channels, len(frequencies)), (frequencies[0], frequencies[-1])
    loads = LOADS[load](rng, round(samples / (1 - LEAD_IN)), *ends)
    loads /= loads.std()
    reach = rng.standard_normal((len(frequencies), len(loads)))
    reach *= rng.lognormal(0, rng.uniform(0.2, 0.9), (len(frequencies), 1))
    states, shifts = _respond(rng, load, reach @ loads, frequencies, damping)
    states, shifts, loads = states[:, -samples:], shifts[:, -samples:], loads[:, -samples:]

    # Displacement, velocity and acceleration, each with a resonance of the same height.
    orders = np.full(channels, rng.choice([2, 2, 2, 2, 1, 0]))
    orders[: channels // 2] -= rng.random() < 0.2 and orders[0] > 0
    turns = (1j * np.sqrt(1 - damping**2) - damping)[:, None] ** orders
    columns = shapes * turns * (2 * np.pi * frequencies[:, None]) ** rng.uniform(-0.2, 1.6)
    forces = reach @ loads
    signals = (columns.T @ (states - forces / 2)).imag
    signals += (-columns / (2 * np.pi * frequencies[:, None]) * (orders == 2)).real.T @ forces
    level = signals.std(1, keepdims=True)
    level = np.sqrt(level * level.mean())
    if load == "earthquake" or rng.random() < 0.35:  # the ground, or modes beyond the record's
        direct = rng.standard_normal((channels, len(loads))) @ loads
        signals += (
            direct
            * np.abs(columns).mean()
            / (2 * np.pi * np.median(frequencies))
            * between(rng, 0.1, 2)
        )
    energies = np.abs(states) ** 2
    lines = np.zeros((0, 2))
    if rng.random() < 0.4:
        strongest = int((energies.mean(1) * (np.abs(columns) ** 2).sum(1)).argmax())
        signals += _overtones(rng, states[strongest], columns[strongest], frequencies[strongest])
    for _ in range(rng.choice([0, 0, 0, 1, 1, 2])):
        running, more = clutter.machine(rng, channels, samples)
        quieter = 0.1 if load in ("blows", "earthquake") else 1
        signals, lines = (
            signals + level * running * quieter * between(rng, 0.02, 5),
            np.r_[lines, more],
        )
    quietest, loudest = (1e-3, 0.1) if load in ("blows", "earthquake", "shaker") else (5e-3, 0.8)
    signals += level * between(rng, quietest, loudest) * clutter.noise(rng, channels, samples)

    weights = energies / energies.sum(1, keepdims=True)
    moved = (weights * shifts).sum(1)
    spreads = np.sqrt((weights * (shifts - moved[:, None]) ** 2).sum(1))
    frequencies = frequencies + moved
    clearances = _clearances(signals, states, columns, frequencies, damping)
    scales = signals.std(1)
    signals = clutter.logged(rng, signals, *ends)
    shapes = columns / scales * signals.std(1)
    return FieldRecord(load, signals, frequencies, damping, shapes, spreads, clearances, lines)


def _poles(rng: Generator, load: str, samples: int) -> tuple[np.ndarray, np.ndarray]:
    """Frequencies that grow ever denser, some in close pairs, and their damping ratios."""
    steel = load in ("shaker", "blows") and rng.random() < 0.45
    usual = between(rng, 2e-4, 4e-3) if steel else between(rng, 3e-3, 3e-2)
    cycles = between(rng, 25, 2500)
    if load == "earthquake":
        usual, cycles = between(rng, 5e-3, 6e-2), between(rng, 25, 400)
    first = min(cycles / samples, 0.15)
    count = int(between(rng, 1.5, 28))
    gaps = rng.gamma(2.5, 0.4, count) * between(rng, 0.3, 2.5)
    gaps = np.where(rng.random(count) < 0.12, gaps * between(rng, 0.02, 0.2), gaps)
    frequencies = first * (1 + np.append(0, np.cumsum(gaps[1:]))) ** rng.uniform(1, 1.3)
    frequencies = frequencies[frequencies < 0.47]
    return frequencies, (usual * rng.lognormal(0, 0.45, len(frequencies))).clip(max=0.09)


def _shapes(rng: Generator, channels: int, count: int) -> np.ndarray:
    """A beam's, a tower's in two directions, or any. Sensors may stand close together."""
    places = rng.uniform(0.1, 0.9) + rng.choice([0.1, 0.5, 0.5]) * rng.uniform(-1, 1, channels)
    shapes = np.sin(np.pi * np.outer(np.arange(count) + rng.choice([0.5, 1]), places))
    if (style := rng.random()) < 0.35:
        shapes = rng.standard_normal((count, channels))
    elif style < 0.65:
        along = rng.integers(3, size=(count, 1))
        shapes *= np.where((along == rng.integers(2, size=channels)) | (along == 2), 1, 0.1)
    return shapes + 0.03 * rng.standard_normal((*shapes.shape, 2)) @ [1, rng.uniform(0, 3) * 1j]


def _respond(
    rng: Generator, load: str, forces: np.ndarray, frequencies: np.ndarray, damping: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each mode's complex state, and how far its frequency is from its nominal one at each time."""
    poles = np.exp(2 * np.pi * frequencies * (1j * np.sqrt(1 - damping**2) - damping))

    def ring(inputs: np.ndarray) -> np.ndarray:
        return np.array(
            [signal.lfilter([1], [1, -p], u) for p, u in zip(poles, inputs, strict=True)]
        )

    states, shifts = ring(forces), np.zeros(forces.shape)
    if rng.random() < 0.35:
        return states, shifts
    strongest = 0.05 if load == "earthquake" else 0.015
    softening = np.minimum(between(rng, 0.1, 6) * damping, strongest) * rng.random(len(poles))
    amplitudes = np.abs(states)
    amplitudes = (amplitudes + amplitudes.mean(0)) / 2
    amplitudes /= amplitudes.max(1, keepdims=True) + 1e-300
    drift = (
        between(rng, 0.05, 1.5)
        * damping.mean()
        * wiggle(rng, forces.shape[1], between(rng, 0.5, 8))
    )
    shifts = frequencies[:, None] * (drift.clip(-0.02, 0.02) - softening[:, None] * amplitudes)
    angles = np.cumsum(2 * np.pi * shifts, 1).astype("f")
    turned = np.cos(angles) + 1j * np.sin(angles)
    return turned * ring(forces * turned.conj()), shifts


def _overtones(
    rng: Generator, state: np.ndarray, column: np.ndarray, frequency: float
) -> np.ndarray:
    """A joint or a sensor that is not quite linear."""
    size, signals = np.abs(state), np.zeros((len(column), len(state)))
    phase, share = state / (size + 1e-300), between(rng, 1e-3, 5e-2)
    growth = size * (size / size.max()) ** rng.uniform(0, 1)
    for order in range(2, min(int(0.48 / frequency) + 1, rng.choice([4, 8]))):
        shape = column * (1 + rng.choice([0.1, 1]) * rng.standard_normal(len(column)))
        signals += (
            np.outer(shape, growth * phase**order).real * share * rng.lognormal(0, 0.7) / order
        )
    return signals


def _clearances(
    signals: np.ndarray,
    states: np.ndarray,
    columns: np.ndarray,
    frequencies: np.ndarray,
    damping: np.ndarray,
) -> np.ndarray:
    samples, clearances = signals.shape[1], []
    whole, own = fft.rfft(signals), fft.fft(states.astype("F"))
    for index, centre in enumerate(frequencies * samples):
        reach = damping[index] * centre + 2
        bins = slice(int(centre - reach), min(int(centre + reach) + 1, whole.shape[1]))
        part = np.outer(columns[index], own[index, bins]) / 2j
        powers = [(np.abs(each) ** 2).sum(1) for each in (part, whole[:, bins] - part)]
        clearances.append((powers[0] / powers[1]).max())
    return np.array(clearances)


def _no_structure(rng: Generator, channels: int, samples: int) -> FieldRecord:
    drawn = [clutter.other_signal(rng, samples) for _ in range(rng.choice([1, 1, 2, 3, 4]))]
    signals = rng.standard_normal((channels, len(drawn))) @ np.array([each for each, _ in drawn])
    white = rng.random() < 0.6
    noise = rng.standard_normal(signals.shape) if white else clutter.noise(rng, channels, samples)
    signals = (rng.random() > 0.1) * signals + between(rng, 1e-6, 1) ** 0.7 * 0.3 * noise
    none, lines = np.zeros(0), np.vstack([each for _, each in drawn])
    signals = signals if white else clutter.logged(rng, signals, 0.02, 0.1)
    shapes = np.zeros((0, channels))
    return FieldRecord("none", unit(signals), none, none, shapes, none, none, lines)
