"""Find the channels that copy another, and those that are clipped."""

import numpy as np
import torch
from torch import Tensor

from unbraid_core.cleaning.scaling import SUBSAMPLE, standardise, subsample

# What is left of a copy, as a share of its variance, once the original is taken off.
COPY_RESIDUAL = 1e-9


def find_copies(signals: Tensor, alive: np.ndarray) -> dict[int, tuple[int, float, float]]:
    """Each row that is `offset + gain * original` of an earlier one -> original, offset, gain."""
    sample = subsample(signals).double()
    sample = (sample - sample.nanmean(1, keepdim=True)).nan_to_num()
    sample = torch.nn.functional.normalize(sample, dim=1)
    cosines = (sample @ sample.T).cpu().numpy()
    copies: dict[int, tuple[int, float, float]] = {}
    suspects = np.tril(np.abs(cosines) > 1 - 1e-6, -1) & np.outer(alive, alive)
    for copy, original in np.argwhere(suspects).tolist():
        if copy not in copies and original not in copies:
            pair, sign = signals[[copy, original]], float(np.sign(cosines[copy, original]))
            means, deviations = standardise(pair)
            pair.nan_to_num_()
            if (pair[0] - sign * pair[1]).square().mean() < COPY_RESIDUAL:
                gain = sign * deviations[0] / deviations[1]
                copies[copy] = original, means[0] - gain * means[1], gain
    return copies


def find_clipping(channel: Tensor, low: float, high: float) -> Tensor | None:
    """Where a centred channel sits on its converter's limit, if its extremes are one.

    A limit shows as a pile of equal extreme values, well above what lies just inside them.
    """
    sample = subsample(channel, 16 * SUBSAMPLE).cpu().numpy()
    limits = []
    for limit in (low, high):
        pile = np.count_nonzero(sample == np.float32(limit))
        # A square wave or a flag lives at its extremes, and is not clipped.
        if 5 <= pile < np.count_nonzero(~np.isnan(sample)) / 4:
            depths = np.abs(sample - np.float32(limit))
            depths = depths[depths > 0]
            step = max(min(depths.min(), abs(limit)), 0.01 * abs(limit))
            if pile > 3 * np.count_nonzero(depths <= 1.01 * step) > 0:
                limits.append(limit)
    return torch.isin(channel, channel.new_tensor(limits)) if limits else None
