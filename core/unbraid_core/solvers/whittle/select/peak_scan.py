"""Where the record has a narrow peak that the model lacks."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from unbraid_core.limits import MOST_SOURCES
from unbraid_core.solvers.whittle.model import SpectralModel
from unbraid_core.spectra.linalg import whiten
from unbraid_core.spectra.periodogram import Bands, Periodogram

WIDEST = 0.25  # a window's width as a share of its frequency
HEIGHT, CONTRAST = 1.9, 1.5  # how far a peak stands above the model, and above both its flanks
IN_LINE = 0.15  # the squared cosine at which two windows see one peak
RAW_EVIDENCE = 6.0  # nats, for that contrast in the record's own spectrum


@dataclass(frozen=True)
class Peak:
    """A guess at an oscillator: its frequency, decay rate and mixing column."""

    frequency: float
    rate: float
    column: Tensor


def scan(
    periodogram: Periodogram,
    model: SpectralModel,
    floor: float,
    threshold: Callable[[np.ndarray], np.ndarray],
    raw: bool,
) -> list[Peak]:
    """The windows, of any width, where one direction of the whitened spectrum is too strong.

    `threshold` gives the nats that a window needs at each frequency. With `raw`, a peak must
    show in the record's own spectrum, which a steep slope does not.
    """
    edges = np.union1d(periodogram.cells, model.edges(periodogram))
    bands = periodogram.pool(edges).floored(floor)
    spectrum = model.spectrum(
        model.densities(bands.nodes, bands.leakage)[:, :, 0], bands.centres, bands.floor
    )[0]
    spectrum = spectrum.to(torch.complex64)  # the floor keeps it well conditioned
    whitener = whiten(spectrum).nan_to_num()
    whitened = _Windows(bands, whitener @ bands.spectra.to(whitener) @ whitener.mH)
    starts, ends = _windows(edges, periodogram.first)
    means, weights = whitened.mean(starts, ends)
    squares = torch.linalg.vector_norm(torch.view_as_real(means).flatten(1), dim=1).square()
    traces = means.diagonal(dim1=1, dim2=2).real.sum(1)
    ceiling = 1 + (squares - 2 * traces + model.channels).clamp(min=0).sqrt()  # of the eigenvalues
    needed = threshold(periodogram.frequency((edges[starts] + edges[ends]) / 2))
    hopeful = (_gain(ceiling, weights) * (ceiling > HEIGHT)).cpu().numpy() > needed
    starts, ends, means, weights = starts[hopeful], ends[hopeful], means[hopeful], weights[hopeful]
    heights, axes = _strongest(means)
    gains = _gain(heights.clamp(min=1), weights)
    middles = (starts + ends) // 2
    filters = (whitener[middles].mH @ axes[..., None])[..., 0]
    if raw:
        ratio = _Windows(bands, bands.spectra).contrast(starts, ends, filters.to(bands.spectra))
        gains = gains * (_gain(ratio.clamp(min=1).log1p() / math.log(2), weights) > RAW_EVIDENCE)
    else:
        ratio = whitened.contrast(starts, ends, axes)
    peaks = []
    gains = (
        gains
        * (ratio > CONTRAST)
        * (heights > HEIGHT)
        * (gains > gains.new_tensor(needed[hopeful]))
    )
    for index in _apart(starts, ends, gains.cpu().numpy(), axes.cpu().numpy()):
        low, high = edges[starts[index]], edges[ends[index]]
        variance = float(heights[index] - 1) * (high - low) * periodogram.step / math.pi
        column = spectrum[middles[index]] @ filters[index] * math.sqrt(1.3 * variance)
        peaks.append(
            Peak(*_locate(periodogram, low, high, filters[index]), column.to(model.mixing))
        )
    return peaks


class _Windows:
    """Means of a matrix per band over any runs of bands."""

    def __init__(self, bands: Bands, matrices: Tensor) -> None:
        pad = torch.nn.functional.pad
        parts = torch.view_as_real(matrices)
        weights = bands.weights.to(parts)
        self.weights = pad(weights.cumsum(0), (1, 0))
        self.sums = pad((parts * weights[:, None, None, None]).cumsum(0), (0, 0) * 3 + (1, 0))

    def mean(self, starts: np.ndarray, ends: np.ndarray) -> tuple[Tensor, Tensor]:
        weights = self.weights[ends] - self.weights[starts]
        low, high = (self.sums.index_select(0, torch.as_tensor(at)) for at in (starts, ends))
        sums = high.sub_(low)
        return torch.view_as_complex(
            sums.div_(weights.clamp(min=1e-9)[:, None, None, None])
        ), weights

    def contrast(self, starts: np.ndarray, ends: np.ndarray, axes: Tensor) -> Tensor:
        """Each window's power along its axis, over that of its stronger flank."""
        gap, span, last = (
            (ends - starts + 1) // 2,
            np.maximum(ends - starts, 4),
            len(self.weights) - 1,
        )
        left = np.maximum(starts - gap - span, 0), np.maximum(starts - gap, 1)
        right = np.minimum(ends + gap, last - 1), np.minimum(ends + gap + span, last)
        inside, below, above = (
            (axes.conj() * (self.mean(*run)[0] @ axes[..., None])[..., 0]).sum(1).real
            for run in ((starts, ends), left, right)
        )
        return inside / torch.maximum(below, above).clamp(min=1e-30)


def _windows(edges: np.ndarray, first: int) -> tuple[np.ndarray, np.ndarray]:
    count = len(edges) - 1
    sizes = [(1, 1), (3, 2), *((6 << octave, 3 << octave) for octave in range(6))]
    runs = [
        np.arange(0, count - size + 1, stride) + np.array([[0], [size]]) for size, stride in sizes
    ]
    starts, ends = np.hstack(runs)
    narrow = edges[ends] - edges[starts] <= np.maximum(WIDEST * (first + edges[starts]), 3)
    return starts[narrow], ends[narrow]


def _gain(ratio: Tensor, weights: Tensor) -> Tensor:
    """The log likelihood that is won by raising the power to `ratio` times the model's."""
    return weights * (ratio - 1 - ratio.log())


def _strongest(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """The largest eigenvalues and their axes, by a few power steps."""
    rows = torch.arange(len(matrices), device=matrices.device)
    axes = matrices[rows, :, matrices.diagonal(dim1=1, dim2=2).real.argmax(1)]
    for _ in range(4):
        axes = (matrices @ axes[..., None])[..., 0]
        heights = torch.view_as_real(axes).square().sum((1, 2)).sqrt().clamp(min=1e-30)
        axes = axes / heights[:, None]
    return heights, axes


def _apart(starts: np.ndarray, ends: np.ndarray, gains: np.ndarray, axes: np.ndarray) -> list[int]:
    """The strongest windows, but for those that a stronger one nearby and in line accounts for."""
    margins = (ends - starts) // 2 + 2
    covered = np.zeros(len(gains))
    chosen: list[int] = []
    while len(chosen) < MOST_SOURCES and (open_ := gains * (covered < IN_LINE)).any():
        chosen.append(best := int(open_.argmax()))
        near = (starts < ends[best] + margins[best]) & (ends > starts[best] - margins[best])
        covered[near] += np.abs(axes[near] @ axes[best].conj()) ** 2
        # What shows beside a far stronger peak may be its own shadow: the next scan will tell.
        covered[near & (gains < gains[best] / 4)] = 1
    return chosen


def _locate(periodogram: Periodogram, low: int, high: int, weights: Tensor) -> tuple[float, float]:
    """The frequency and decay rate that the bins of one window suggest."""
    bins = periodogram.coefficients[:, low:high]
    power = (weights.conj().to(bins) @ bins).abs().double().square().cpu().numpy() + 1e-100
    spread = power.sum() ** 2 / (power**2).sum()
    # A window may hold two peaks: take the stronger, not the dip between them.
    top = ndimage.uniform_filter1d(power, max(1, round(spread / 2)), mode="constant").argmax()
    offsets = np.arange(len(power))
    centre = low + np.average(offsets, weights=power**2 * (np.abs(offsets - top) <= spread))
    return float(periodogram.frequency(centre)), float(spread / math.pi * periodogram.step)
