"""The shapes of results and of reference modes as complex rows, NaN where not measured."""

from collections.abc import Sequence

import numpy as np

from unbraid_core.types.campaign import ReferenceMode
from unbraid_core.types.result import Source, Summary


def complex_shape(source: Source) -> np.ndarray:
    return np.asarray(source.shape) * np.exp(1j * np.asarray(source.phases or 0.0))


def on_channels(values: np.ndarray, summary: Summary, channels: Sequence[str]) -> np.ndarray:
    """A value for each of a summary's channels, spread over others. A dead one measured nothing."""
    own = zip(summary.diagnostics.channels, summary.channel_health, values, strict=True)
    live = {name: value for name, health, value in own if health.status != "dead"}
    return np.array([live.get(name, np.nan) for name in channels])


def reference_shape(mode: ReferenceMode, channels: Sequence[str]) -> np.ndarray:
    amplitudes = np.array([mode.shape.get(name, np.nan) for name in channels])
    return amplitudes * np.exp(1j * np.array([mode.phases.get(name, 0.0) for name in channels]))
