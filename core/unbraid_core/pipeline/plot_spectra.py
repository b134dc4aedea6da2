"""The spectra that a report draws beside the model's: singular values and spectrograms."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from unbraid_core.cleaning.whitening import principal_axes
from unbraid_core.spectra.short_time import cross_spectra, power_of, short_time_spectra
from unbraid_core.types.result import Summary

SINGULAR_VALUES = 3
MOST_DIRECTIONS = 8  # principal directions: more would cost more than the fit of a small record
FRAMES, LONGEST_FRAME = 32, 32768
RESOLUTION = 0.004  # bins closer than this share of their frequency are averaged

MOST_SPECTROGRAMS, ROWS, COLUMNS, FRAMES_PER_COLUMN = 8, 80, 200, 4
RANGE_DB = 60
SHOWN_POWER = 0.999  # the frequency axis ends where each source has this share below it


def plot_spectra(signals: Tensor, means: Tensor | None, summary: Summary) -> dict[str, np.ndarray]:
    """The `Sketch` fields that suit the result: modes are judged by frequency, others in time."""
    rate = summary.diagnostics.sample_rate or 1.0
    modal = any(source.kind == "mode" for source in summary.sources)
    fields: dict[str, Tensor] = {}
    if modal or summary.candidates:
        frequencies, values = singular_values(signals)
        decibels = 10 * (values.clamp(min=1e-30).log10() - np.log10(rate))
        fields |= {"singular_frequencies": frequencies * rate, "singular_values": decibels.half()}
    if not modal and means is not None and len(means):
        frequencies, levels = spectrograms(means[:MOST_SPECTROGRAMS])
        fields |= {"spectrogram_frequencies": frequencies * rate, "spectrograms": levels}
    return {name: part.numpy(force=True) for name, part in fields.items()}


def singular_values(signals: Tensor) -> tuple[Tensor, Tensor]:
    """Cycles per sample, and the largest singular values of the cross-spectral density there.

    `signals` is (channels, samples), and the values are (values, frequencies), largest first.
    """
    samples = signals.shape[1]
    size = min(LONGEST_FRAME, max(8, 2 ** round(np.log2(samples / 8))))
    spectra = short_time_spectra(signals.float(), size, FRAMES)[..., 1:]
    if len(signals) > MOST_DIRECTIONS:
        axes = principal_axes(torch.view_as_real(spectra).flatten(1))[1][:, :MOST_DIRECTIONS]
        spectra = torch.tensordot(axes.T.to(spectra), spectra, 1)
    bins = torch.arange(1, size // 2 + 1, device=signals.device, dtype=torch.float32)
    levels = (bins * RESOLUTION).asinh().div(RESOLUTION).round()
    _, band, counts = levels.unique_consecutive(return_inverse=True, return_counts=True)
    cross = cross_spectra(spectra)
    pooled = cross.new_zeros(len(counts), *cross.shape[1:]).index_add_(0, band, cross)
    values = 2 * torch.linalg.eigvalsh(pooled).flip(1).T / counts
    centres = bins.new_zeros(len(counts)).index_add_(0, band, bins) / counts
    return centres / size, values[:SINGULAR_VALUES]


def spectrograms(sources: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's upper edge in cycles per sample, and (sources, rows, columns) levels.

    A level runs from 0, at RANGE_DB under the source's loudest tile, to 255 at that tile.
    """
    samples = sources.shape[1]
    size = min(samples // 2, int(np.clip(2 ** round(np.log2(2 * samples / COLUMNS)), 64, 2048)))
    spectra = short_time_spectra(sources.float(), size, COLUMNS * FRAMES_PER_COLUMN)
    power = power_of(spectra).mT[:, 1:]
    below = power.sum(2).cumsum(1)
    bins = max(8, int((below < SHOWN_POWER * below[:, -1:]).sum(1).max()) + 1)
    power = adaptive_avg_pool2d(power[:, :bins], (min(ROWS, bins), min(COLUMNS, power.shape[2])))
    decibels = 10 * (power / power.amax((1, 2), keepdim=True)).log10().nan_to_num(-RANGE_DB)
    edges = torch.linspace(0, bins / size, power.shape[1] + 1)[1:]
    return edges, (255 * (1 + decibels / RANGE_DB)).clamp(0, 255).byte()
