"""Observations of a structure with known modes, drawn without a fit so that there can be many."""

import itertools
from datetime import UTC, datetime, timedelta

import numpy as np

from unbraid_core.monitoring.detector.compare import Detector
from unbraid_core.monitoring.observation import Observation, ObservedMode

START = datetime(2024, 1, 1, tzinfo=UTC)
FREQUENCIES = (1.75, 5.1, 8.1, 10.4, 11.8)
SHAPES = (
    (0.17, 0.6, 0.46),
    (0.46, -0.55, 0.33),
    (0.6, 0.46, -0.55),
    (0.55, -0.33, -0.17),
    (0.33, 0.17, 0.6),
)


class Structure:
    """`error` is each estimate's relative error, and `stated` what it claims to be.

    `scatter` moves each mode on its own from record to record, and `drift` moves all together.
    """

    def __init__(
        self,
        frequencies=FREQUENCIES,
        shapes=SHAPES,
        *,
        seed=0,
        error=1e-3,
        stated=None,
        scatter=0,
        drift=0,
    ):
        self.frequencies, self.shapes = np.array(frequencies), np.array(shapes)
        self.error, self.stated, self.scatter, self.drift = error, stated or error, scatter, drift
        self.rng, self.hours = np.random.default_rng(seed), itertools.count()

    def observation(self, shifts=0, without=(), extra=(), channels="abc", gains=1, **conditions):
        """`without` are modes that are not excited, and `extra` is (frequency, shape) pairs."""
        rng, count = self.rng, len(self.frequencies)
        noise = np.hypot(self.error, self.scatter) * rng.normal(size=count)
        moved = (
            self.frequencies * (1 + np.asarray(shifts)) * (1 + noise + self.drift * rng.normal())
        )
        modes = [
            mode for i, mode in enumerate(zip(moved, self.shapes, strict=True)) if i not in without
        ]
        gains = np.broadcast_to(gains, self.shapes.shape[1])
        places = ["abc".index(name) for name in channels]
        return Observation(
            recorded_at=START + timedelta(hours=next(self.hours)),
            conditions=conditions,
            unit="Hz",
            channels=dict(zip(channels, gains[places], strict=True)),
            modes=[
                self._observed_mode(
                    frequency, (gains * (shape + 0.01 * rng.normal(size=len(gains))))[places]
                )
                for frequency, shape in sorted([*modes, *extra], key=lambda mode: mode[0])
            ],
        )

    def observations(self, count, **options):
        return [self.observation(**options) for _ in range(count)]

    def _observed_mode(self, frequency, shape):
        return ObservedMode(
            frequency=frequency,
            frequency_sd=self.stated * frequency,
            damping_ratio=0.01,
            shape=(self.rng.choice([-1, 1]) * shape).tolist(),
            phases=[0] * len(shape),
        )


def judge(baseline, observation):
    return Detector(baseline).judge(observation, {}).entry


def sources(entry):
    return [mode.source for mode in entry.comparison]


def changed(entry):
    return [mode.mode_id for mode in entry.comparison if mode.changed]
