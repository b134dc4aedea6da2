"""Find and remove the slow trend that temperature or a settling sensor adds to a channel."""

import numpy as np
import torch
from torch import Tensor

from unbraid_core.cleaning.scaling import subsample

PIECES = 64
DEGREE, NEXT_DEGREE = 3, 16
# A drift has this many times the power of the next slowest movements, and this share of all.
RATIO, LEAST_SHARE = 100.0, 1e-3
DITHER = 3e-7


def find_drift(signals: Tensor) -> dict[int, np.ndarray]:
    """Each row in which a cubic dwarfs the next slowest movements -> that cubic, on [-1, 1]."""
    samples = signals.shape[1]
    if samples < 8 * PIECES:
        return {}
    length = samples // PIECES
    pieces = signals[:, : PIECES * length].unflatten(1, (PIECES, length))
    means = pieces.mean(2)
    means = (pieces.nanmean(2) if means.isnan().any() else means).double().cpu().numpy()
    middles = (2 * length * (np.arange(PIECES) + 0.5) - 1) / (samples - 1) - 1
    polynomials = np.polynomial.legendre.legvander(middles, NEXT_DEGREE)
    whole = np.linalg.qr(polynomials)[0]
    cubics = {}
    for channel, row in enumerate(means):
        if (seen := ~np.isnan(row)).sum() < PIECES // 2:
            continue
        basis = whole if seen.all() else np.linalg.qr(polynomials[seen])[0]
        powers = (row[seen] @ basis) ** 2 / seen.sum()
        slow, next_slowest = powers[1 : DEGREE + 1], powers[DEGREE + 1 :]
        if slow.mean() > RATIO * next_slowest.mean():
            variance = np.nanvar(subsample(signals[channel]).cpu().numpy())
            if slow.sum() > LEAST_SHARE * variance:
                cubics[channel] = np.polyfit(middles[seen], row[seen], DEGREE)
    return cubics


def remove_drift(channel: Tensor, cubic: np.ndarray) -> None:
    """Subtract a cubic in place, but for its mean, which stays part of the channel's offset."""
    times = torch.linspace(-1, 1, len(channel), device=channel.device)
    trend = torch.zeros_like(times)
    for coefficient in cubic:
        trend.mul_(times).add_(coefficient)
    # Without dither, the rounding errors of a pure trend would be taken for spectral lines.
    channel -= trend.sub_(trend.mean()).add_(torch.randn_like(trend), alpha=DITHER)
