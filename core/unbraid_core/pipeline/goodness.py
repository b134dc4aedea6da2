"""How much of a record the sources explain, and whether what they leave is noise."""

import torch
from torch import Tensor

from unbraid_core.cleaning.scaling import SUBSAMPLE, subsample
from unbraid_core.spectra.short_time import cross_spectra, short_time_spectra
from unbraid_core.types.result import Notice
from unbraid_core.types.task import Separation, Task

# The share of a record that may be neither explained nor noise. A structure also moves with its
# load between the modes, which is no fault of the fit.
MOST_LEFT, MOST_LEFT_BY_MODES = 0.15, 0.5
FRAME, FRAMES_PER_CHANNEL = 64, 16


def explained_variance(task: Task, found: Separation, shares: list[float]) -> float | None:
    """The share of the record that all sources together explain, every channel counting alike.

    None for a nonlinear model without noise, which has no way back to the channels.
    """
    if found.explained_variance is not None:
        share = found.explained_variance
    elif task.fitted is not None:  # its noise and its shares are those of another record
        if found.mixing is None or found.means is None or not task.with_arrays:
            return None
        share = _reproduced(task.signals, found.mixing.real, found.means)
    elif found.noise_variances is not None:
        share = 1 - float(found.noise_variances.mean())
    elif found.mixing is not None:
        share = sum(shares)
    else:
        return None
    return min(max(share, 0.0), 1.0)


def poor_fit(task: Task, found: Separation, explained: float | None) -> list[Notice]:
    """A warning if much that is not noise is left, and the caller did not ask for only a part."""
    spec = task.spec
    has_modes = any(source.kind == "mode" for source in found.sources)
    most = MOST_LEFT_BY_MODES if has_modes else MOST_LEFT
    if explained is None or explained > 1 - most or spec.band or spec.frequencies:
        return []
    if task.needs_modes or (left := 1 - explained - _most_noise(task.signals)) < most:
        return []
    advice = []
    if task.fitted is not None:
        advice.append("fitting this record anew")
    elif spec.sources != "auto":
        advice.append("more sources")
    if spec.solver is None:
        advice.append("the default method")
    elif found.reading != "time-frequency":
        advice.append('prior "time-frequency" for sound or other signals that come and go')
    if has_modes:
        advice.append("a band round the modes of interest")
    message = (
        f"The sources explain {explained:.0%} of the record, and at least {left:.0%} more is not "
        f"noise. Try {', or '.join(advice or ['a count in sources'])}."
    )
    return [Notice(code="poor_fit", message=message)]


def _reproduced(signals: Tensor, mixing: Tensor, means: Tensor) -> float:
    signals, means = (subsample(rows.detach(), 4 * SUBSAMPLE) for rows in (signals, means))
    parts = torch.stack([signals - mixing.detach().to(means) @ means, signals])
    left, whole = (parts - parts.nanmean(2, keepdim=True)).square().nansum((1, 2))
    return 1 - float(left / whole)


def _most_noise(signals: Tensor) -> float:
    """An upper bound on the share of independent white noise in the channels.

    It is the variance that no other sample, of any channel, could predict.
    """
    channels, samples = signals.shape
    wanted = FRAMES_PER_CHANNEL * max(channels, 16)
    size = max(2, min(FRAME, samples // wanted))
    spectra = short_time_spectra(signals, size, wanted).to(torch.complex128)
    if (spare := 1 - channels / spectra.shape[1]) < 0.5:
        return 1.0
    cross = cross_spectra(spectra)
    cross.diagonal(dim1=1, dim2=2).add_(1e-9)
    # The inverse of an estimate from few frames is too large, by 1 / spare.
    precisions = torch.linalg.inv(cross).diagonal(dim1=1, dim2=2).real.mean(0) * spare
    present = 1 - subsample(signals).isnan().float().mean(1)
    return float((1 / precisions / present.clamp(min=1e-3)).mean())
