"""Find what loggers and the field do to a record: spikes and drift."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from unbraid_core.devices import blocks

GLIMPSE = 4096
# A spike jumps by this many times the steps that its neighbours take.
SPIKE, AROUND = 8.0, 16
MOST_SPIKES = 200_000
DRIFT_ORDER, DRIFT_RATIO = 3, 100.0
ROUNDING = 1e-6


def find_spikes(signals: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The (channel, time) of each spike, and which of them show in other channels too.

    A spike is at most three samples long, leaves the baseline in one step and does not ring. A
    heartbeat is wider, and an impact rings.
    """
    samples = signals.shape[1]
    triples = signals.unfold(1, 3, max(1, samples // GLIMPSE))
    usual = 1.5 * _kinks(triples[..., 0], triples[..., 1], triples[..., 2]).nanmedian(1).values
    # A channel that mostly lies still has only its jumps to give.
    limits = (SPIKE * usual).where(usual != 0, torch.inf)
    found = []
    for block in blocks(samples - 2, len(signals), signals.device):
        part = signals[:, block.start : block.stop + 2]
        kinks = _kinks(part[:, :-2], part[:, 1:-1], part[:, 2:])
        if not (kinks.amax(1) <= limits).all():
            places = (kinks > limits[:, None]).nonzero().cpu().numpy()
            found.append(places + np.array([0, block.start + 1]))
    suspects = np.concatenate(found or [np.zeros((0, 2), int)])
    if not 0 < len(suspects) <= min(MOST_SPIKES, signals.numel() / 10):
        return suspects[:0], np.zeros(0, bool)
    suspects = np.unique(np.vstack([suspects, suspects + np.array([0, 1])]), axis=0)
    times = np.abs(suspects[:, 1:] + np.arange(-AROUND, AROUND + 1))
    times = samples - 1 - np.abs(samples - 1 - times)
    windows = signals[suspects[:, :1], times].cpu().numpy()
    spikes = suspects[_is_spike(windows, usual.cpu().numpy()[suspects[:, 0]])]
    across = signals[:, np.clip(spikes[:, 1:] + [-2, 0, 2], 0, samples - 1)]
    elsewhere = (_kinks(*across.unbind(2)) > SPIKE / 2 * usual[:, None]).sum(0).cpu().numpy()
    return spikes, elsewhere > max(1, len(signals) / 2)


def _kinks(before: Tensor, now: Tensor, after: Tensor) -> Tensor:
    return (before + after).sub_(now, alpha=2).abs_()


def _is_spike(windows: np.ndarray, usual: np.ndarray) -> np.ndarray:
    present = ~np.isnan(windows)
    level = np.nanmedian(windows, 1, keepdims=True)
    windows = np.where(present, windows, level)
    steps = np.abs(np.diff(windows))
    sides = np.quantile([steps[:, : AROUND - 3], steps[:, AROUND + 3 :]], 0.75, axis=2).max(0)
    middle = windows[:, AROUND]
    jump = np.abs(middle - np.median(windows[:, AROUND - 3 : AROUND + 4], 1))
    baseline = np.median(windows[:, [AROUND - 5, AROUND - 4, AROUND + 4, AROUND + 5]], 1)
    rise, fall = sliding_window_view(steps[:, AROUND - 3 : AROUND + 3], 3, 1)[:, ::3].max(2).T
    abrupt = np.minimum(np.minimum(rise, fall), jump) > 0.7 * np.abs(middle - baseline)
    return abrupt & (jump > SPIKE * np.maximum(sides, usual / 2))


def without_drift(signals: Tensor) -> tuple[Tensor, list[int]]:
    """Subtract a cubic from each channel where it dwarfs the next slowest movements.

    Also gives those channels.
    """
    samples, pieces = signals.shape[1], 64
    if samples < 8 * pieces:
        return signals, []
    length = samples // pieces
    stretches = signals[:, : pieces * length].unflatten(1, (pieces, length))
    means = stretches.mean(2)
    means = (stretches.nanmean(2) if means.isnan().any() else means).double().cpu().numpy()
    middles = (2 * length * (np.arange(pieces) + 0.5) - 1) / (samples - 1) - 1
    drifting: list[int] = []
    for channel, row in enumerate(means):
        if (seen := ~np.isnan(row)).sum() < pieces // 2:
            continue
        basis = np.linalg.qr(np.polynomial.legendre.legvander(middles[seen], 16))[0]
        squares = (row[seen] @ basis) ** 2 / seen.sum()
        slow, next_slowest = squares[1 : DRIFT_ORDER + 1], squares[DRIFT_ORDER + 1 :]
        if slow.mean() > DRIFT_RATIO * next_slowest.mean() and slow.sum() > 1e-3:
            times = torch.linspace(-1, 1, samples, device=signals.device)
            trend = torch.zeros_like(times)
            for coefficient in np.polyfit(middles[seen], row[seen], DRIFT_ORDER):
                trend.mul_(times).add_(coefficient)
            signals = signals if drifting else signals.clone()
            # Dithered, or what rounding leaves of a pure trend would pass for lines.
            signals[channel] -= trend.add_(torch.randn_like(trend), alpha=ROUNDING)
            drifting.append(channel)
    return signals, drifting
