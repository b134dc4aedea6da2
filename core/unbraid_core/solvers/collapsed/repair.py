"""Ready a record for the fit, and say what was done to it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unbraid_core.result import Notice
from unbraid_core.screening import clipped
from unbraid_core.solvers.collapsed import faults
from unbraid_core.solvers.collapsed.frames import Frames
from unbraid_core.solvers.collapsed.gaps import Circulant
from unbraid_core.solvers.collapsed.objective import invert
from unbraid_core.solvers.collapsed.posterior import completed
from unbraid_core.solvers.collapsed.welch import Welch
from unbraid_core.task import Task

BRIDGING_ROUNDS = 3


@dataclass(frozen=True)
class Repaired:
    """`signals` has NaN for spikes and clipped samples too; `missing` flags the times with any.

    The task's signals are `offsets + scales * signals`, drift and faults aside.
    """

    signals: Tensor
    missing: Tensor | None
    offsets: Tensor
    scales: Tensor
    warnings: list[Notice]
    shared_spikes: bool  # whether spikes that all channels saw were taken out


def repair(task: Task, detrend: bool, keep_shared_spikes: bool) -> Repaired:
    signals, notices = task.signals, []
    if gaps := int(signals.isnan().sum()) if signals.sum().isnan() else 0:
        message = f"{gaps:,} missing samples were filled from the model, with wider variances."
        notices.append(Notice(code="gaps", message=message))
    spikes, shared = faults.find_spikes(signals)
    # Independent faults seldom coincide. If these often do, they may be a source.
    sourcelike = shared.sum() >= 3 and shared.mean() > 0.3
    if sourcelike and keep_shared_spikes:
        spikes = spikes[:0]
    limits = {
        row: flat for row, channel in enumerate(signals) if (flat := clipped(channel)) is not None
    }
    if len(spikes) or limits or detrend:
        signals = signals.clone()
    for row, flat in limits.items():
        signals[row].masked_fill_(flat, torch.nan)
    if len(spikes):
        signals[spikes[:, 0], spikes[:, 1]] = torch.nan
        where = _names(task, np.unique(spikes[:, 0]).tolist())
        message = f"{len(spikes):,} spikes in {where} were taken as missing samples."
        notices.append(Notice(code="spikes", message=message))
    if drifting := faults.remove_drift(signals) if detrend else []:
        message = f"A slow drift was taken off {_names(task, drifting)}. No source holds it."
        notices.append(Notice(code="drift", message=message))
    offsets, scales = signals.new_zeros(len(signals)), signals.new_ones(len(signals))
    if len(spikes) or limits or drifting or task.fitted:
        offsets = signals.nanmean(1).nan_to_num()
        signals = signals - offsets[:, None]
        if task.fitted is None:
            scales = signals.square().nanmean(1).sqrt().nan_to_num(1).clamp(min=1e-12)
        else:
            scales = signals.new_tensor(task.fitted["scales"])
        signals /= scales[:, None]
    missing = signals.isnan().any(0) if gaps or len(spikes) or limits else None
    return Repaired(signals, missing, offsets, scales, notices, bool(sourcelike and len(spikes)))


def bridged(signals: Tensor, missing: Tensor | None, tick: Callable[[], None]) -> Tensor:
    """The record with its gaps bridged from a coarse spectrum, itself made better each round."""
    if missing is None:
        return signals
    whole = signals.nan_to_num()
    for _ in range(BRIDGING_ROUNDS):
        welch = Welch(whole)
        frames = Frames.cut(signals.shape[1], welch.length // 2, welch.length)
        spectrum = welch.spectrum(frames.size)
        prior = Circulant(spectrum, invert(spectrum)[0], frames.size)
        whole = completed(signals, missing, frames, prior, False, tick)
    return whole


def _names(task: Task, rows: list[int]) -> str:
    names = [task.channels[row] for row in rows]
    return ", ".join(names) if len(names) <= 4 else f"{len(names)} channels"
