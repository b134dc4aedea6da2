"""Bring channels of any unit and offset into float32, and standardise them."""

import warnings
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Statistics:
    """Of each row's present values. `missing` counts its NaNs."""

    lows: np.ndarray
    highs: np.ndarray
    missing: np.ndarray
    means: np.ndarray
    deviations: np.ndarray

    @staticmethod
    def of(signals: Tensor) -> "Statistics":
        """In one pass."""
        parts = []
        for block in blocks(signals.shape[1], len(signals), signals.device):
            part = signals[:, block]
            low, high = part.amin(1), part.amax(1)
            missing = torch.zeros_like(low, dtype=torch.long)
            if low.isnan().any():
                low = part.nan_to_num(torch.inf, torch.inf, -torch.inf).amin(1)
                high = part.nan_to_num(-torch.inf, torch.inf, -torch.inf).amax(1)
                missing, part = part.isnan().sum(1), part.nan_to_num()
            sums = missing.double(), part.sum(1).double(), part.square().sum(1).double()
            parts.append(torch.stack([low.double(), high.double(), *sums]))
        lows, highs, *sums_by_block = torch.stack(parts, 1).cpu().numpy()
        with np.errstate(invalid="ignore"):  # a marker may be infinite in float32
            absent, total, squares = np.sum(sums_by_block, 1)
            present = np.maximum(signals.shape[1] - absent, 1)
            variances = np.maximum(squares / present - (total / present) ** 2, 1e-24)
        return Statistics(
            lows.min(0), highs.max(0), absent.astype(int), total / present, np.sqrt(variances)
        )


def standardise(signals: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Give each row zero mean and unit variance, in place. Returns what was taken off."""
    own = Statistics.of(signals)
    means, deviations = (signals.new_tensor(part)[:, None] for part in (own.means, own.deviations))
    signals.sub_(means).div_(deviations)
    return own.means, own.deviations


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
