"""Bring channels of any unit and offset into float32, and standardise them."""

import warnings
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from unbraid_core.devices import blocks

SUBSAMPLE = 4096  # samples that give a first estimate of a channel's statistics
Rows = TypeVar("Rows", np.ndarray, Tensor)


def subsample(rows: Rows, count: int = SUBSAMPLE) -> Rows:
    """At least `count` samples from all over the record.

    The step is odd, so that it does not keep to the blanks of a channel at half the rate.
    """
    return rows[..., :: max(rows.shape[-1] // count - 1, 0) | 1]


def centred(rows: np.ndarray, device: torch.device) -> tuple[Tensor, np.ndarray, np.ndarray]:
    """Float32 signals near unit size, with `rows = medians + units * signals`.

    A unit is a power of two and a median is one of the samples. So the only rounding is that of
    the difference, a large offset costs no digits, and float32 and float64 input agree exactly.
    """
    medians, ranges = np.array([_median_and_range(row) for row in rows]).T
    limits = np.finfo(rows.dtype)
    units = 2 ** np.log2(ranges).round().clip(limits.minexp + 2, limits.maxexp - 2)
    source = _as_tensor(rows).to(device)
    factor, shift = (source.new_tensor(values)[:, None] for values in (1 / units, medians / units))
    signals = torch.empty(source.shape, dtype=torch.float32, device=device)
    for block in blocks(source.shape[1], len(source), device):
        signals[:, block] = (source[:, block] * factor).sub_(shift)
    return signals, medians, units


def standardise(signals: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Give each row zero mean and unit variance, in place. Returns what was taken off."""
    sums = signals.new_zeros(3, len(signals), dtype=torch.float64)
    for block in blocks(signals.shape[1], len(signals), signals.device):
        part = signals[:, block]
        sums[0] += part.shape[1]
        if (total := part.sum(1)).isnan().any():
            sums[0] -= part.isnan().sum(1)
            part = part.nan_to_num()
            total = part.sum(1)
        sums[1] += total
        sums[2] += part.square().sum(1)
    count, total, squares = sums.cpu().numpy()
    means = total / np.maximum(count, 1)
    deviations = np.sqrt(np.maximum(squares / np.maximum(count, 1) - means**2, 1e-24))
    signals.sub_(signals.new_tensor(means)[:, None]).div_(signals.new_tensor(deviations)[:, None])
    return means, deviations


def extremes(signals: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's lowest and highest value, and its number of NaNs."""
    lows, highs, missing = [], [], torch.zeros(len(signals), device=signals.device).long()
    for block in blocks(signals.shape[1], len(signals), signals.device):
        part = signals[:, block]
        low, high = part.amin(1), part.amax(1)
        if low.isnan().any():
            missing += part.isnan().sum(1)
            low = part.nan_to_num(torch.inf, torch.inf, -torch.inf).amin(1)
            high = part.nan_to_num(-torch.inf, torch.inf, -torch.inf).amax(1)
        lows.append(low)
        highs.append(high)
    low, high = torch.stack(lows).amin(0).double(), torch.stack(highs).amax(0).double()
    return low.cpu().numpy(), high.cpu().numpy(), missing.cpu().numpy()


def _median_and_range(row: np.ndarray) -> tuple[float, float]:
    """The range leaves out the 2% at each end, unless the channel is constant without them."""
    median = 0.0
    for values in (subsample(row), row):
        values = np.sort(values[~np.isnan(values)])
        if len(values):
            tail, median = len(values) // 50, float(values[len(values) // 2])
            inner = float(values[-1 - tail]) - float(values[tail])
            if whole := float(values[-1]) - float(values[0]):
                return median, inner or whole
    return median, 1.0


def _as_tensor(array: np.ndarray) -> Tensor:
    if min(array.strides) < 0:
        array = array.copy()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)
