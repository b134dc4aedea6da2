"""Vector autoregressions, whose precision matrix is banded: what makes any gaps cheap to fill.

This is numpy on the CPU, since torch has no banded solver.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import cholesky_banded, lapack


@dataclass(frozen=True)
class Autoregression:
    """`lags[k]` is the block of the precision matrix between times t + k and t."""

    lags: np.ndarray

    @staticmethod
    def of(moments: np.ndarray, channels: int) -> "Autoregression":
        """From the second moments of a sample stacked on its predecessors, latest first."""
        # The inverse's first block row is the prediction-error filter over the error's variance.
        first = np.linalg.solve(moments, np.eye(len(moments), channels)).T
        taps = np.linalg.solve(np.linalg.cholesky(first[:, :channels]), first)
        taps = taps.reshape(channels, -1, channels).transpose(1, 0, 2)
        waves = np.fft.rfft(taps, 2 * len(taps), axis=0)
        lags = np.fft.irfft(waves.conj().transpose(0, 2, 1) @ waves, axis=0)
        return Autoregression(lags[: len(taps)])

    @property
    def order(self) -> int:
        return len(self.lags) - 1

    def times(self, samples: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The precision times (time, channels) at these times, which are `order` from the ends."""
        both = np.concatenate([self.lags[::-1].transpose(0, 2, 1), self.lags[1:]])
        windows = samples[times[:, None] + np.arange(-self.order, self.order + 1)]
        return windows.reshape(len(times), -1) @ both.reshape(-1, samples.shape[1])

    def factor(self, times: np.ndarray, rows: np.ndarray) -> "Banded":
        """The precision between some values, which are given in order of time and then row."""
        order, channels = self.order, self.lags.shape[1]
        width = int((np.searchsorted(times, times + order, "right") - np.arange(len(times))).max())
        # Entry (i + k, i) is lags[times[i + k] - times[i], rows[i + k], rows[i]], or else 0.
        starts = (times * channels).astype(np.int32)
        keys = np.pad(starts + rows.astype(np.int32), (0, width - 1), constant_values=2**30)
        places = sliding_window_view(keys, width) - starts[:, None]
        np.minimum(places, (order + 1) * channels, out=places)
        places += (rows * (order + 2) * channels).astype(np.int32)[:, None]
        table = np.pad(self.lags, ((0, 1), (0, 0), (0, 0))).transpose(2, 0, 1).ravel()
        return Banded(cholesky_banded(table[places].T, True, lower=True, check_finite=False))


@dataclass(frozen=True)
class Banded:
    """A precision matrix, as its Cholesky factor in LAPACK's banded layout."""

    root: np.ndarray

    def solve(self, given: np.ndarray, noise: np.ndarray | float = 0.0) -> np.ndarray:
        """The inverse times (values, columns). Standard normal `noise` adds a draw's deviation."""
        half = lapack.dtbtrs(self.root, given, uplo="L")[0]
        return lapack.dtbtrs(self.root, half + noise, uplo="L", trans="T", overwrite_b=True)[0]
