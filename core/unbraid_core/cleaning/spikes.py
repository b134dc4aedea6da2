"""Find spikes: jumps of up to three samples that leave the baseline in one step and do not ring.

A heartbeat is wider, and an impact rings.
"""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor
from torch.nn.functional import avg_pool1d, pad

from unbraid_core.cleaning.scaling import subsample
from unbraid_core.devices import blocks

SPIKE = 8.0  # a spike jumps by this many times the steps that its neighbours take
AROUND = 16  # neighbours on each side
MOST_SPIKES = 200_000
# After a blow, some channel moves this many times as much as before, over so many samples.
STIRRED, AFTERMATH = 3.0, 48
# Independent faults seldom coincide: spikes have one cause if this share of them do.
SHARED = 0.3


def find_spikes(signals: Tensor) -> tuple[np.ndarray, bool]:
    """The (channel, time) of each spike, and whether the channels saw them together."""
    samples = signals.shape[1]
    triples = subsample(signals.unfold(1, 3, 1).mT, 1024)
    usual = 1.5 * _second_differences(*triples.unbind(1)).nanmedian(1).values
    suspects = _suspects(signals, usual)
    if not 0 < len(suspects) <= min(MOST_SPIKES, signals.numel() / 10):
        return suspects[:0], False
    suspects = np.unique(np.vstack([suspects, suspects + np.array([0, 1])]), axis=0)
    times = _reflected(suspects[:, 1:] + np.arange(-AROUND, AROUND + 1), samples)
    windows = signals[suspects[:, :1], times].cpu().numpy()
    spikes = suspects[_is_spike(windows, usual.cpu().numpy()[suspects[:, 0]])]
    if not len(spikes) or not len(spikes := spikes[~_is_blow(signals, spikes[:, 1])]):
        return spikes, False
    across = signals[:, np.clip(spikes[:, 1:] + [-2, 0, 2], 0, samples - 1)]
    witnesses = (_second_differences(*across.unbind(2)) > SPIKE / 2 * usual[:, None]).sum(0)
    shared = witnesses.cpu().numpy() > 1
    return spikes, bool(shared.sum() >= 3 and shared.mean() > SHARED)


def _suspects(signals: Tensor, usual: Tensor) -> np.ndarray:
    """The (channel, time) of each second difference that is far above its channel's usual one."""
    # In a channel that mostly lies still, the jumps are the signal.
    limits = (SPIKE * usual).where(usual > 0, torch.inf)
    found = [np.zeros((0, 2), int)]
    for block in blocks(signals.shape[1] - 2, len(signals), signals.device):
        part = signals[:, block.start : block.stop + 2]
        bends = _second_differences(part[:, :-2], part[:, 1:-1], part[:, 2:])
        if not (bends.amax(1) <= limits).all():
            least = torch.maximum(limits[:, None], (SPIKE - 1) * _steps_nearby(part)[:, :-1])
            found.append((bends > least).nonzero().cpu().numpy() + np.array([0, block.start + 1]))
    return np.concatenate(found)


def _steps_nearby(signals: Tensor) -> Tensor:
    """For each step, the mean size of those on its quieter side. It rules out loud passages."""
    steps, run = signals.diff().abs_().nan_to_num_(), AROUND // 2
    means = pad(avg_pool1d(steps, run, ceil_mode=True), (1, 1))
    quieter = torch.minimum(means[:, :-2], means[:, 2:])
    return quieter[..., None].expand(-1, -1, run).flatten(1)[:, : steps.shape[1]]


def _second_differences(before: Tensor, now: Tensor, after: Tensor) -> Tensor:
    return (before + after).sub_(now, alpha=2).abs_()


def _reflected(times: np.ndarray, samples: int) -> np.ndarray:
    return np.abs(samples - 1 - np.abs(samples - 1 - np.abs(times)))


def _is_spike(windows: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Whether the middle sample of each window is part of a spike."""
    if (missing := np.isnan(windows)).any():
        windows = np.where(missing, np.nanmedian(windows, 1, keepdims=True), windows)
    steps = np.abs(np.diff(windows))
    sides = np.quantile([steps[:, : AROUND - 3], steps[:, AROUND + 3 :]], 0.75, axis=2).max(0)
    middle = windows[:, AROUND]
    jump = np.abs(middle - np.median(windows[:, AROUND - 3 : AROUND + 4], 1))
    baseline = np.median(windows[:, [AROUND - 5, AROUND - 4, AROUND + 4, AROUND + 5]], 1)
    rise, fall = sliding_window_view(steps[:, AROUND - 3 : AROUND + 3], 3, 1)[:, ::3].max(2).T
    abrupt = np.minimum(np.minimum(rise, fall), jump) > 0.7 * np.abs(middle - baseline)
    return abrupt & (jump > SPIKE * np.maximum(sides, usual / 2))


def _is_blow(signals: Tensor, times: np.ndarray) -> np.ndarray:
    """Whether any channel rings after each time. A hammer's own force channel does not."""
    offsets = np.outer([-1, 1], np.arange(3, 3 + AFTERMATH))
    stirred = []
    for block in blocks(len(times), offsets.size * len(signals), signals.device):
        around = signals[:, _reflected(times[block, None, None] + offsets, signals.shape[1])]
        before, after = around.diff().abs().nanmedian(3).values.unbind(2)
        stirred.append(((after > STIRRED * before) & (before > 0)).any(0).cpu().numpy())
    return np.concatenate(stirred)
