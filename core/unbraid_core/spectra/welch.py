"""A coarse spectrum that needs no model: enough to bridge gaps before there is one."""

import torch
from torch import Tensor

from unbraid_core.spectra.short_time import cross_spectra, short_time_spectra

LONGEST = 128
MOST_FRAMES = 2048


class Welch:
    def __init__(self, signals: Tensor) -> None:
        channels, samples = signals.shape
        self.length = length = min(LONGEST, max(8, samples // 16))
        spectra = short_time_spectra(signals, length, MOST_FRAMES, 2 * length)
        cross = cross_spectra(spectra.to(torch.complex128))
        # Few frames make channels look more coherent than they are.
        diagonal = cross.diagonal(dim1=1, dim2=2)
        diagonal += diagonal * (channels / spectra.shape[1]) ** 2 + 1e-9 * diagonal.real.amax()
        self._lags = torch.fft.irfft(cross, dim=0)

    def spectrum(self, size: int) -> Tensor:
        """(frequencies, channels, channels) on a frame of `size`."""
        lags = self._lags.new_zeros(size, *self._lags.shape[1:])
        offsets = torch.fft.fftfreq(2 * self.length, 0.5 / self.length).round().long() % size
        return torch.fft.rfft(lags.index_add_(0, offsets.to(lags.device), self._lags), dim=0)
