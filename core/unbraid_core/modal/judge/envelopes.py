"""How each peak's strength runs over time, which its spectrum does not show.

A machine's line is steady, and a mode under a random load swells and fades. A mode also rings after
its load and never before it, which a chance peak in the load's own spectrum does not.
"""

import numpy as np
from scipy import fft, ndimage

from unbraid_core.modal.spectrum import Spectrum

NAMES = ("steadiness", "wide_steadiness", "widest_steadiness", "unevenness", "ringing", "tracking")
STEADY = -3.0  # a `wide_steadiness` that no resonance under a random load has
MOST_BINS = 4096  # to each side
STRETCHES = 16  # that a record's loudness is judged in


def envelope_features(
    spectrum: Spectrum, frequency: float, rate: float, view: np.ndarray, height: float
) -> list[float]:
    """`view` weighs the channels, and there the peak is `height` times its surroundings."""
    width = rate + 0.7
    reach = min(max(14 * width, 48, 0.04 * frequency), 0.6 * frequency + 8, MOST_BINS)
    low, high = (
        max(int(frequency - reach), spectrum.lowest),
        min(int(frequency + reach), spectrum.end),
    )
    offsets = (np.arange(low, high) - frequency).astype("f")
    values = view.astype("F") @ spectrum.bins(low, high)
    widths = np.array([1.5 * width + 1, 4 * width + 3, reach / 2], "f")
    gains = np.exp(-((offsets / widths[:, None]) ** 2) / 2)
    # The causal filter that takes the peak out, and the same filter run backwards in time.
    notch = (1j * offsets + rate) / (1j * offsets + min(width * height**0.5, reach))
    gains = np.vstack([gains, gains[2] * notch, gains[2] * notch.conj()]).astype("F")
    size = fft.next_fast_len(len(offsets) + STRETCHES)
    powers = np.abs(fft.ifft(gains * values, size)) ** 2
    powers /= powers.mean(1, keepdims=True) + np.float32(1e-30)
    flat = powers[:3, spectrum.periodogram.untapered(size)] + 1e-4
    steadiness = np.log(np.log(flat.mean(1)) - np.log(flat).mean(1) + 0.003)
    smooth = ndimage.uniform_filter1d(powers, max(3, size // (3 * STRETCHES)), mode="wrap").clip(0)
    logs = np.log(smooth + 1e-3)
    forwards, backwards = logs[3:].mean(1)
    # A peak that is the load's own is loud exactly when its surroundings are.
    own, around = (row - row.mean() for row in logs[[0, 3]])
    tracking = own @ around / np.sqrt((own @ own) * (around @ around) + 1e-9)
    return [
        *steadiness,
        np.log(0.01 - min(forwards, 0)),
        np.arcsinh(10 * (backwards - forwards)),
        tracking,
    ]
