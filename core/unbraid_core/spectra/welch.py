"""A coarse spectrum that needs no model: enough to bridge gaps before there is one."""

import torch
from torch import Tensor

LONGEST = 128
MOST_FRAMES = 2048


class Welch:
    def __init__(self, signals: Tensor) -> None:
        channels, samples = signals.shape
        self.length = length = min(LONGEST, max(8, samples // 16))
        taper = torch.hann_window(length, device=signals.device)
        step = max(length // 2, samples // MOST_FRAMES)
        frames = signals.unfold(1, length, step).double() * (taper / taper.norm())
        spectra = torch.fft.rfft(frames, 2 * length).permute(2, 0, 1).contiguous()
        cross = spectra @ spectra.mH / frames.shape[1]
        # Few frames make channels look more coherent than they are.
        diagonal = cross.diagonal(dim1=1, dim2=2)
        diagonal += diagonal * (channels / frames.shape[1]) ** 2 + 1e-9 * diagonal.real.amax()
        self._lags = torch.fft.irfft(cross, dim=0)

    def spectrum(self, size: int) -> Tensor:
        """(frequencies, channels, channels) on a frame of `size`."""
        lags = self._lags.new_zeros(size, *self._lags.shape[1:])
        offsets = torch.fft.fftfreq(2 * self.length, 0.5 / self.length).round().long() % size
        return torch.fft.rfft(lags.index_add_(0, offsets.to(lags.device), self._lags), dim=0)
