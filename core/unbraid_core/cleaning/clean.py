"""Ready a record for the fit, and say what was done to it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unbraid_core.cleaning import faults, reduction
from unbraid_core.cleaning.channels import clipped
from unbraid_core.progress import Tick
from unbraid_core.spectra.framing import Frames
from unbraid_core.spectra.linalg import invert
from unbraid_core.spectra.missing import Circulant, completed
from unbraid_core.spectra.welch import Welch
from unbraid_core.types.result import Notice
from unbraid_core.types.task import Task

BRIDGING_ROUNDS = 3


@dataclass(frozen=True)
class Repaired:
    """`signals` has NaN for spikes and clipped samples too; `missing` flags the times with any.

    The task's signals are `offsets + scales * (basis @ signals)`, drift and faults aside.
    """

    signals: Tensor
    missing: Tensor | None
    offsets: Tensor
    scales: Tensor
    basis: Tensor | None
    warnings: list[Notice]
    shared_spikes: bool  # whether spikes that the channels saw together were taken out

    def restored(self, mixing: Tensor, noise_variances: Tensor) -> tuple[Tensor, Tensor]:
        """A model's mixing and noise, for the task's own channels."""
        scales = self.scales.to(noise_variances)
        if self.basis is not None:
            mixing = self.basis.to(mixing) @ mixing
            least = self.basis.to(scales).square() @ noise_variances
            noise_variances = torch.maximum(1 - mixing.abs().square().sum(1), least)
        return mixing * scales[:, None], noise_variances * scales.square()

    def to_arrays(self) -> dict[str, np.ndarray]:
        parts = {"scales": self.scales, "basis": self.basis}
        return {name: part.cpu().numpy() for name, part in parts.items() if part is not None}


def repair(task: Task, keep_shared_spikes: bool = False) -> Repaired:
    signals, notices = task.signals, []
    if signals.sum().isnan():
        message = f"{int(signals.isnan().sum()):,} missing samples were filled from the model."
        notices.append(Notice(code="gaps", message=message))
    spikes, shared = faults.find_spikes(signals)
    # Independent faults seldom coincide.
    together = bool(shared.sum() >= 3 and shared.mean() > 0.3)
    if together and (keep_shared_spikes or (task.fitted and "mode" not in task.fitted["names"])):
        spikes = spikes[:0]
    signals = _without_faults(signals, spikes)
    if len(spikes):
        where = _names(task, np.unique(spikes[:, 0]).tolist())
        message = f"{len(spikes):,} spikes in {where} were taken as missing samples."
        notices.append(Notice(code="spikes", message=message))
    # Where the caller counts the sources, the slowest movement may be one of them.
    if task.spec.sources == "auto" or task.spec.band is not None:
        signals, drifting = faults.without_drift(signals)
        if drifting:
            message = f"A slow drift was taken off {_names(task, drifting)}. No source holds it."
            notices.append(Notice(code="drift", message=message))
    offsets, scales = signals.new_zeros(len(signals)), signals.new_ones(len(signals))
    if signals is not task.signals or task.fitted:
        offsets = signals.nanmean(1).nan_to_num()
        signals = signals - offsets[:, None]
        scales = signals.square().nanmean(1).sqrt().nan_to_num(1).clamp(min=1e-12)
        scales = signals.new_tensor(task.fitted["scales"]) if task.fitted else scales
        signals /= scales[:, None]
    if task.fitted:
        basis = signals.new_tensor(task.fitted["basis"]) if "basis" in task.fitted else None
    else:
        basis = reduction.basis_of(signals, 0 if task.spec.sources == "auto" else task.spec.sources)
    signals = signals if basis is None else reduction.narrowed(signals, basis)
    missing = signals.isnan().any(0) if signals.sum().isnan() else None
    return Repaired(signals, missing, offsets, scales, basis, notices, together and len(spikes) > 0)


def bridged(signals: Tensor, missing: Tensor | None, tick: Tick) -> Tensor:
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


def _without_faults(signals: Tensor, spikes: np.ndarray) -> Tensor:
    limits = {row: flat for row, each in enumerate(signals) if (flat := clipped(each)) is not None}
    if not len(spikes) and not limits:
        return signals
    signals = signals.clone()
    for row, flat in limits.items():
        signals[row].masked_fill_(flat, torch.nan)
    signals[spikes[:, 0], spikes[:, 1]] = torch.nan
    return signals


def _names(task: Task, rows: list[int]) -> str:
    names = [task.channels[row] for row in rows]
    return ", ".join(names) if len(names) <= 4 else f"{len(names)} channels"
