"""A cleaned record as a stationary Gaussian model needs it: no shared spikes, and few channels."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unbraid_core.cleaning import notices
from unbraid_core.cleaning.gaps import times_with_gaps
from unbraid_core.cleaning.scaling import standardise, subsample
from unbraid_core.cleaning.spikes import find_spikes
from unbraid_core.cleaning.whitening import principal_axes
from unbraid_core.types.result import Notice
from unbraid_core.types.task import Task

WIDEST = 32  # more channels are fitted through this many principal components
PCA_SAMPLES = 20_000
FILLING_ROUNDS = 4


@dataclass(frozen=True)
class Reduced:
    """The task's signals are `offsets + scales * (basis @ signals)`, shared spikes aside.

    `missing` flags the times at which any of `signals` is NaN.
    """

    signals: Tensor
    missing: Tensor | None
    offsets: Tensor
    scales: Tensor
    basis: Tensor | None
    warnings: list[Notice]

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


def reduce(task: Task, keep_shared_spikes: bool = False) -> Reduced:
    """With `task.fitted`, the scales and the basis are those that `to_arrays` stored there."""
    signals, warnings = task.signals, []
    offsets, scales = signals.new_zeros(len(signals)), signals.new_ones(len(signals))
    if task.has_shared_spikes and not keep_shared_spikes:
        signals, spikes = signals.clone(), find_spikes(signals)[0]
        signals[spikes[:, 0], spikes[:, 1]] = torch.nan
        warnings = [notices.spikes(task.channels, spikes, removed=True)]
    basis = None
    if task.fitted:
        offsets, scales = signals.nanmean(1).nan_to_num(), signals.new_tensor(task.fitted["scales"])
        signals = (signals - offsets[:, None]).div_(scales[:, None])
        if "basis" in task.fitted:
            basis = signals.new_tensor(task.fitted["basis"])
    else:
        if warnings:
            offsets, scales = map(signals.new_tensor, standardise(signals))
        width = max(WIDEST, 0 if task.spec.sources == "auto" else task.spec.sources)
        if len(signals) > width:
            axes = principal_axes(subsample(signals, PCA_SAMPLES).nan_to_num())[1][:, :width]
            # Scaled so that the components have about unit variance, as channels do.
            basis = (axes.flip(1) * (len(signals) / width) ** 0.5).to(signals)
    if basis is not None:
        signals = _components(signals, basis)
    return Reduced(signals, times_with_gaps(signals), offsets, scales, basis, warnings)


def _components(signals: Tensor, basis: Tensor) -> Tensor:
    """They are missing where most channels are. Elsewhere the other channels fill a gap."""
    inverse = basis.T / basis.square().sum(0)[:, None]
    components = inverse @ signals.nan_to_num()
    missing = signals.isnan()
    if len(holed := missing.any(0).nonzero()[:, 0]):
        for _ in range(FILLING_ROUNDS):
            guess = torch.where(missing[:, holed], basis @ components[:, holed], signals[:, holed])
            components[:, holed] = inverse @ guess
        components[:, missing.sum(0) > len(signals) / 2] = torch.nan
    return components
