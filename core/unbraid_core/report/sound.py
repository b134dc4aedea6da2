"""The start of each source as a WAV file inside the page, for the report's players."""

import io
import math
import wave
from base64 import b64encode
from dataclasses import dataclass

import numpy as np

from unbraid_core.types.result import Summary

# Browsers play these rates, and records this fast are mostly sound.
LOWEST_RATE, HIGHEST_RATE = 8000, 384_000
PLAYED_RATE = 24_000  # at most
MOST_PLAYERS = 8
SAMPLES = 400_000  # of all players together, which keeps a report under 2 MB


@dataclass(frozen=True)
class Excerpt:
    address: str
    seconds: float


def is_sound(summary: Summary) -> bool:
    """Whether the sources are worth hearing, so that `render` has a use for their means."""
    audible = LOWEST_RATE <= (summary.diagnostics.sample_rate or 0) <= HIGHEST_RATE
    return audible and not any(source.kind == "mode" for source in summary.sources)


def excerpts(summary: Summary, means: np.ndarray | None) -> list[Excerpt]:
    """One for each of the first sources, at full volume."""
    if means is None or not len(means) or not is_sound(summary):
        return []
    from scipy.signal import resample_poly  # slow to import, and most reports have no sound

    rate, sources = summary.diagnostics.sample_rate or 0, means[:MOST_PLAYERS]
    step = math.ceil(rate / PLAYED_RATE)
    start = resample_poly(sources[:, : step * SAMPLES // len(sources)], 1, step, axis=1)
    return [Excerpt(_wav(row, round(rate / step)), len(row) * step / rate) for row in start]


def _wav(samples: np.ndarray, rate: int) -> str:
    with wave.open(buffer := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes((30_000 * samples / (np.abs(samples).max() or 1)).astype("<i2").tobytes())
    return f"data:audio/wav;base64,{b64encode(buffer.getvalue()).decode()}"
