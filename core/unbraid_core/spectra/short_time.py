"""Short-time spectra."""

import torch
from torch import Tensor


def short_time_spectra(signals: Tensor, size: int, most: int, padded: int | None = None) -> Tensor:
    """(channels, frames, frequencies): the FFTs of Hann-tapered frames of `size` samples.

    Frames overlap by half or, where that would give more than `most`, are spread evenly over
    the record, so that a long one costs no more. A NaN counts as zero, and white noise of unit
    variance has unit power at every frequency.
    """
    step = max(1, size // 2, (signals.shape[1] - size) // max(most - 1, 1))
    taper = torch.hann_window(size, device=signals.device, dtype=signals.dtype)
    frames = signals.unfold(1, size, step) * (taper / taper.norm())
    return torch.fft.rfft(frames.nan_to_num_(), padded)


def power_of(values: Tensor) -> Tensor:
    """|z|², several times as quickly as through `abs`."""
    return torch.addcmul(values.real.square(), values.imag, values.imag)


def cross_spectra(spectra: Tensor) -> Tensor:
    """Welch's estimate from short-time spectra: (frequencies, channels, channels)."""
    by_frequency = spectra.permute(2, 0, 1).contiguous()
    return by_frequency @ by_frequency.mH / spectra.shape[1]
