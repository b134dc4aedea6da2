"""Stretches in which the load is far stronger than usual, such as an earthquake."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

FRAME, MOST_FRAMES = 128, 512
LOUDER = 10.0
# The quiet part gets a fit of its own if it is this share of the time, and worth this many times
# as much as the whole.
QUIET_SHARE, QUIET_WORTH = 0.6, 4.0


@dataclass(frozen=True)
class Bursts:
    """`dispersion` is the record's length over the length that its bursts make it worth.

    `gains` (samples) silence the bursts and the ringing after them, if enough is then left.
    """

    dispersion: float
    gains: Tensor | None


def find_bursts(signals: Tensor) -> Bursts | None:
    """Loudness is a median over frequency and time: ringing modes and lone taps do not move it."""
    samples = signals.shape[1]
    if samples < 24 * FRAME:
        return None
    step = max(FRAME // 2, samples // MOST_FRAMES)
    frames = signals[:: -(-len(signals) // 4)].unfold(1, FRAME, step)
    spectra = torch.fft.rfft(frames * torch.hann_window(FRAME, device=signals.device))
    power = torch.view_as_real(spectra).square().sum(0).sum(2).cpu().numpy()[:, 1:].astype(float)
    power += 1e-8 * power.mean(0).max() + 1e-30  # below this lies only the modes' own leakage
    loudness = ndimage.median_filter(np.median(power / np.median(power, 0), 1), 5, mode="mirror")
    if loudness.max() < LOUDER * np.median(loudness):
        return None
    total = ndimage.uniform_filter1d(power.sum(1), 3)
    stirred, count = ndimage.label(
        (loudness > 2 * np.median(loudness)) | (total > 3 * np.median(total))
    )
    peaks = np.append(0, ndimage.maximum(loudness, stirred, np.arange(1, count + 1)))
    loud = ndimage.maximum_filter1d(peaks[stirred] > LOUDER / 2 * np.median(loudness), 5)
    gains, dispersion = None, min(_unevenness(loudness), _unevenness(total))
    if (quiet := 1 - loud.mean()) > QUIET_SHARE and quiet * dispersion > QUIET_WORTH:
        middles = FRAME / 2 + step * np.arange(len(loud))
        gains = signals.new_tensor(np.interp(np.arange(samples), middles, ~loud))
    return Bursts(dispersion, gains)


def _unevenness(levels: np.ndarray) -> float:
    return float(np.mean(levels**2) / levels.mean() ** 2)
