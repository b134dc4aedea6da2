"""Shrink a result to the few thousand points that a report can show."""

import torch
from torch import Tensor

from unbraid_core.pipeline.plot_spectra import plot_spectra
from unbraid_core.spectra.short_time import power_of, short_time_spectra
from unbraid_core.types.result import Sketch, Summary

POINTS = 600
FRAME = 2048
FRAMES = 32
Z_95 = 1.96


def sketch(
    signals: Tensor,
    spectrum: tuple[Tensor, Tensor, Tensor] | None,
    means: Tensor | None,
    variances: Tensor | None,
    summary: Summary,
) -> Sketch:
    rate = summary.diagnostics.sample_rate or 1.0
    frequencies, measured, fitted = spectrum or (*_rough_spectrum(signals), None)
    parts = {"frequencies": frequencies * rate, "measured": measured / rate}
    if fitted is not None:
        parts["fitted"] = fitted / rate
    if means is not None and len(means):
        stretch = -(-means.shape[1] // POINTS)
        parts["times"] = torch.arange(0, means.shape[1], stretch, dtype=torch.float64) / rate
        low, high = _extremes(means, stretch)
        reach = 0 if variances is None else Z_95 * _extremes(variances, stretch)[1].sqrt()
        parts["traces"] = torch.stack([low, high, low - reach, high + reach], 1)
    arrays = {name: part.float().cpu().numpy() for name, part in parts.items()}
    return Sketch(**arrays, **plot_spectra(signals, means, summary))


def _extremes(rows: Tensor, stretch: int) -> tuple[Tensor, Tensor]:
    whole = rows.shape[1] // stretch * stretch
    runs = [rows[:, :whole].unflatten(1, (-1, stretch))]
    if whole < rows.shape[1]:
        runs.append(rows[:, None, whole:])
    return torch.cat([r.amin(2) for r in runs], 1), torch.cat([r.amax(2) for r in runs], 1)


def _rough_spectrum(signals: Tensor) -> tuple[Tensor, Tensor]:
    """Welch's estimate from a few frames spread over the record."""
    size = min(FRAME, signals.shape[1] // 4)
    power = power_of(short_time_spectra(signals, size, FRAMES)).mean((0, 1))
    return torch.fft.rfftfreq(size)[1:], 2 * power[1:]
