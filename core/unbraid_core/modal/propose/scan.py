"""Propose poles wherever some channel's spectrum stands above both its flanks."""

import numpy as np
from scipy import ndimage

from unbraid_core.modal.spectrum import Poles, Spectrum

WIDTHS = np.array([1, 2, 4, 8, 16, 32, 64])  # in cells
LEAST_GAIN = 6.0  # nats
MOST_PEAKS = 96


def scanned_poles(spectrum: Spectrum, low: float, high: float) -> Poles:
    cells, edges = spectrum.cells, spectrum.cell_edges
    gains, views = _gains(cells.levels, cells.counts)
    starts = np.arange(len(cells.counts))
    ends = np.minimum(starts + WIDTHS[:, None], len(starts))
    narrow = edges[ends] - edges[starts] <= np.maximum(0.25 * edges[starts], 2)
    gains = (
        gains
        / _roughness(cells.levels, cells.counts)
        * narrow
        * (edges[ends] > low)
        * (edges[starts] < high)
    )
    tops = (gains > LEAST_GAIN) & (gains == ndimage.maximum_filter(gains, (1, 3)))
    covered, found = np.zeros(len(starts), bool), list[tuple[float, float, np.ndarray]]()
    for width, start in np.argwhere(tops)[np.argsort(-gains[tops])].tolist():
        end = ends[width, start]
        if len(found) < MOST_PEAKS and not covered[start:end].any():
            found.append(_pole(spectrum, start, end, views[width, start]))
            centre, rate, _ = found[-1]
            first, last = np.searchsorted(edges, centre + (1.5 * rate + 1) * np.array([-1, 1]))
            covered[max(first - 1, 0) : last] = True
    return _gathered(spectrum, found)


def poles_near(spectrum: Spectrum, frequencies: np.ndarray, reach: float) -> Poles:
    """A pole at the highest point within a share `reach` of each frequency."""
    edges, found = spectrum.cell_edges, []
    for frequency in frequencies:
        ends = frequency + (max(reach, 0.01) * frequency + 1) * np.array([-1, 1])
        start, end = np.searchsorted(edges, ends).clip([1, 2], [len(edges) - 1, len(edges) - 1])
        view = spectrum.cells.levels[start - 1 : end].max(0).argmax()
        found.append(_pole(spectrum, start - 1, end, view))
    return _gathered(spectrum, found)


def _gathered(spectrum: Spectrum, found: list[tuple[float, float, np.ndarray]]) -> Poles:
    if not found:
        return Poles.none(spectrum.channels)
    return Poles.proposed(*map(np.array, zip(*found, strict=True)))


def _roughness(levels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How much the spectrum scatters from cell to cell, beside that of a steady random load."""
    steps = np.diff(np.log(levels), axis=0, append=np.log(levels[-2:-1]))
    squares = (steps**2).mean(1) * counts / (2 + 1.3 / counts.clip(0.5))
    return (np.expm1(ndimage.uniform_filter1d(np.log1p(squares), 48)) / 0.8).clip(0.15, 1)


def _gains(levels: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log likelihood that a raised level wins in each run of cells, in its best channel."""
    size, reach = len(counts), 4 * WIDTHS[-1] + 8
    sums, totals = (
        np.pad(np.cumsum(part, -1, float), [(0, 0), (reach + 1, reach)], "edge")
        for part in (levels.T * counts, counts[None])
    )
    sums[:, : reach + 1] = totals[:, : reach + 1] = 0

    def mean(start: int, end: int) -> tuple[np.ndarray, np.ndarray]:
        low, high = (slice(reach + at, reach + at + size) for at in (start, end))
        count = totals[:, high] - totals[:, low]
        return (sums[:, high] - sums[:, low]) / count.clip(1e-9), count

    gains, views = [], []
    for width in WIDTHS:
        gap, span = (width + 1) // 2, max(2 * width, 6)
        inside, count = mean(0, width)
        (below, before), (above, after) = (
            mean(-gap - span, -gap),
            mean(width + gap, width + gap + span),
        )
        ratios = inside / np.maximum(below, above).clip(1e-30)
        ratio, beside = ratios.max(0).clip(1), (before + after)[0]
        pooled = (count[0] * ratio + beside) / (count[0] + beside).clip(1e-9)
        gain = (count[0] + beside) * np.log(pooled.clip(1)) - count[0] * np.log(ratio)
        gains.append(gain * (ratio > 1.3) * (before[0] > 0) * (after[0] > 0))
        views.append(ratios.argmax(0))
    return np.array(gains), np.array(views)


def _pole(spectrum: Spectrum, start: int, end: int, view: int) -> tuple[float, float, np.ndarray]:
    """The frequency, decay rate and shape that the bins of one run of cells suggest."""
    low, high = spectrum.cell_edges[[start, end]]
    values = spectrum.bins(low, high)
    power = np.abs(values[view]).astype(float) ** 2 + 1e-100
    # Of exponential powers, half the bins seem to count.
    spread = min(2 * power.sum() ** 2 / (power @ power) - 1, len(power))
    # A run may hold two peaks: take the stronger, not the dip between them.
    top = ndimage.uniform_filter1d(power, max(1, round(spread / 2)), mode="constant").argmax()
    offsets = np.arange(len(power))
    near = np.abs(offsets - top) <= spread
    centre = low + np.average(offsets, weights=power * near)
    return float(centre), spread / np.pi, values @ (values[view].conj() * near)
