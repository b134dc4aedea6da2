"""What gaps add to the sources' variances. Their values are bridged before the fit."""

import torch
from torch import Tensor

from unbraid_core.devices import blocks
from unbraid_core.solvers.time_frequency.model import Model

REACH = 4096  # samples. Further from a measured one, nothing is taken to be known.


def widen(variances: Tensor, signals: Tensor, model: Model) -> None:
    """Add, in place, what is unknown of each source where `signals` has NaN.

    The channels that are left tell some of it, and the nearest whole sample some more, by the
    source's correlation from one sample to the next.
    """
    mixing, samples = model.mixing, signals.shape[1]
    # The noise's floor keeps the inverses below within float64.
    rows = mixing / (model.noise_variances[:, None] + 1e-6).sqrt()
    identity = torch.eye(model.count).to(mixing)
    usual = (identity + rows.T @ rows).inverse().diagonal()
    for block in blocks(samples, len(signals), signals.device):
        start = max(block.start - REACH, 0)
        missing = signals[:, start : block.stop + REACH].isnan()
        distances = _distances(missing.any(0))[block.start - start : block.stop - start]
        times = distances.nonzero()[:, 0]
        patterns, which = missing[:, times + block.start - start].unique(dim=1, return_inverse=True)
        for part in blocks(patterns.shape[1], rows.numel(), signals.device):
            precisions = identity + (rows.T * ~patterns.T[part, None]) @ rows
            lost = (precisions.inverse().diagonal(dim1=1, dim2=2) - usual)[:, : model.reported]
            these = (part.start <= which) & (which < part.stop)
            forgotten = 1 - model.correlations[: model.reported, None].abs() ** (
                2 * distances[times[these]]
            )
            extra = lost[which[these] - part.start].T * forgotten
            variances[:, times[these] + block.start] += extra.clamp(min=0).float()


def _distances(missing: Tensor) -> Tensor:
    """From each time to the nearest that is not missing."""
    times = torch.arange(len(missing), device=missing.device)
    since, until = (
        times - times.masked_fill(each, -REACH).cummax(0).values
        for each in (missing, missing.flip(0))
    )
    return since.minimum(until.flip(0))
