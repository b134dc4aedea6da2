"""Find what loggers and the field do to a record: spikes, drift and bursts."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from torch import Tensor

from unbraid_core.devices import blocks

GLIMPSE = 4096
# A spike jumps by this many times the steps that its neighbours take.
SPIKE, AROUND = 8.0, 16
MOST_SPIKES = 200_000
DRIFT_ORDER, DRIFT_RATIO = 3, 100.0
BURST_FRAME, BURST_RATIO = 128, 10.0


def find_spikes(signals: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The (channel, time) of each spike, and which of them show in other channels too.

    A spike is at most three samples long, leaves the baseline in one step and does not ring. A
    heartbeat is wider, and an impact rings.
    """
    samples = signals.shape[1]
    triples = signals.unfold(1, 3, max(1, samples // GLIMPSE))
    usual = 1.5 * _kinks(triples[..., 0], triples[..., 1], triples[..., 2]).nanmedian(1).values
    found = []
    for block in blocks(samples - 2, len(signals), signals.device):
        part = signals[:, block.start : block.stop + 2]
        kinks = _kinks(part[:, :-2], part[:, 1:-1], part[:, 2:])
        if not (kinks.amax(1) <= SPIKE * usual).all():
            places = (kinks > SPIKE * usual[:, None]).nonzero().cpu().numpy()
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


def remove_drift(signals: Tensor) -> list[int]:
    """Subtract a cubic from each channel where it dwarfs the next slowest movements."""
    samples, pieces = signals.shape[1], 64
    if samples < 8 * pieces:
        return []
    length = samples // pieces
    stretches = signals[:, : pieces * length].unflatten(1, (pieces, length))
    means = stretches.mean(2)
    means = (stretches.nanmean(2) if means.isnan().any() else means).double().cpu().numpy()
    middles = (2 * length * (np.arange(pieces) + 0.5) - 1) / (samples - 1) - 1
    drifting = []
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
            signals[channel] -= trend
            drifting.append(channel)
    return drifting


def burst_gains(signals: Tensor) -> Tensor | None:
    """Gains over time that bring sustained bursts down to the usual level, if there are any.

    In a burst the record shows the load's own spectrum; the ringing after it shows the modes. So
    loudness is the median over frequencies, which a few ringing modes do not move.
    """
    samples = signals.shape[1]
    if samples < 24 * BURST_FRAME:
        return None
    step = max(BURST_FRAME // 2, samples // 512)
    taper = torch.hann_window(BURST_FRAME, device=signals.device)
    frames = signals[:: -(-len(signals) // 4)].unfold(1, BURST_FRAME, step)
    power = torch.view_as_real(torch.fft.rfft(frames * taper)).square().sum((0, 3)).cpu().numpy()
    loudness = np.median(power / (np.median(power, 0) + 1e-30), 1)
    loudness = ndimage.median_filter(loudness, 5, mode="nearest")
    loudness = loudness / max(np.median(loudness), 1e-30)
    if loudness.max() < BURST_RATIO:
        return None
    excess = np.log(np.maximum(ndimage.maximum_filter1d(loudness, 3) / 2, 1))
    gains = np.exp(-0.5 * ndimage.gaussian_filter1d(excess, 0.7))
    middles = BURST_FRAME / 2 + step * np.arange(len(gains))
    return signals.new_tensor(np.interp(np.arange(samples), middles, gains))
