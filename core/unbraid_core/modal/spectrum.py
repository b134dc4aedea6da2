"""A record's spectrum as modal identification reads it. Frequencies here are in Fourier bins.

A load that repeats, such as a multisine, a looped sweep or evenly spaced blows, multiplies the
spectrum by a comb. That is divided out, or each of its teeth would pass for a peak.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, ndimage

from unbraid_core.modal.shapes import unit_rows
from unbraid_core.spectra.periodogram import Periodogram
from unbraid_core.spectra.short_time import power_of

FEWEST_REPEATS, MOST_REPEATS = 2.5, 64  # a machine turns more often than this in a record
TEETH = 16  # that share one estimate of the comb
MOST_BINS = 1 << 17  # that are searched for a comb


@dataclass(frozen=True)
class Poles:
    """Frequencies and decay rates (half-widths) in bins, and shapes as (poles, channels).

    `recurrence` is the share of a subspace fit's orders that have each pole, and `heights` and
    `scatter` are as `Fitted` has them, from the last fit.
    """

    frequencies: np.ndarray
    rates: np.ndarray
    shapes: np.ndarray
    recurrence: np.ndarray
    heights: np.ndarray
    scatter: np.ndarray

    def __len__(self) -> int:
        return len(self.frequencies)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Poles":
        return Poles(*(part[chosen] for part in vars(self).values()))

    def __add__(self, other: "Poles") -> "Poles":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Poles(*map(np.concatenate, pairs))

    @staticmethod
    def proposed(frequencies: np.ndarray, rates: np.ndarray, shapes: np.ndarray) -> "Poles":
        return Poles(
            frequencies, rates, unit_rows(shapes), np.zeros(len(rates)), *np.ones((2, len(rates)))
        )

    @staticmethod
    def none(channels: int) -> "Poles":
        return Poles.proposed(np.zeros(0), np.zeros(0), np.zeros((0, channels), complex))


@dataclass(frozen=True)
class Pooled:
    """Mean cross-spectra (..., channels, channels), each of `counts` bins around `centres`."""

    spectra: np.ndarray
    counts: np.ndarray
    centres: np.ndarray

    @cached_property
    def levels(self) -> np.ndarray:
        """Each channel's own power."""
        return np.einsum("...ii->...i", self.spectra).real


@dataclass(frozen=True)
class Spectrum:
    """`weights` is how much each bin counts, and None where all count alike."""

    periodogram: Periodogram
    weights: np.ndarray | None = None

    @staticmethod
    def of(periodogram: Periodogram) -> "Spectrum":
        comb = _comb(periodogram)
        if comb is None:
            return Spectrum(periodogram)
        gains, weights = comb
        return Spectrum(periodogram.filtered(np.sqrt(weights / gains)), weights)

    @property
    def channels(self) -> int:
        return self.periodogram.channels

    @property
    def lowest(self) -> int:
        return self.periodogram.first

    @property
    def end(self) -> int:
        """One past the highest bin."""
        return self.periodogram.first + self.periodogram.count

    @cached_property
    def cell_edges(self) -> np.ndarray:
        return self.periodogram.cells + self.lowest

    @cached_property
    def cells(self) -> Pooled:
        """The finest bands that cost nothing to sum."""
        return self.pool(self.cell_edges)

    def pool(self, edges: np.ndarray) -> Pooled:
        """The bands between `edges`, (..., bands + 1). An empty one has a count of zero."""
        sums = self.periodogram.sum_up_to(edges.ravel() - self.lowest).numpy(force=True)
        sums = np.diff(sums.reshape(*edges.shape, *sums.shape[1:]), axis=-3).astype(np.complex64)
        counts, centres = np.diff(edges).astype(float), (edges[..., 1:] + edges[..., :-1] - 1) / 2
        if self.weights is not None:
            counts, moments = np.diff(self._running_weights[:, edges - self.lowest])
            centres = np.where(counts > 1e-3, moments / counts.clip(1e-3), centres)
        sums *= (1 / counts.clip(1e-3)).astype(np.float32)[..., None, None]
        # Below this lies only the rounding of the samples and of the running sums.
        np.einsum("...ii->...i", sums)[:] += (1e-10 + 1e-14 * self.end / counts.clip(1e-3))[
            ..., None
        ]
        return Pooled(sums, counts * self.periodogram.effective_share, centres)

    def bins(self, low: int, high: int) -> np.ndarray:
        """The Fourier coefficients from `low` up to `high`, (channels, bins)."""
        chosen = self.periodogram.coefficients[:, low - self.lowest : high - self.lowest]
        return chosen.numpy(force=True)

    @cached_property
    def _running_weights(self) -> np.ndarray:
        assert self.weights is not None
        parts = self.weights, self.weights * np.arange(self.lowest, self.end)
        return np.pad(np.cumsum(parts, 1), [(0, 0), (1, 0)])


def _comb(periodogram: Periodogram) -> tuple[np.ndarray, np.ndarray] | None:
    """The comb's power in each bin, and how far that stands above its troughs, from 0 to 1."""
    power = power_of(periodogram.coefficients[:, :MOST_BINS]).sum(0).numpy(force=True)
    logs = np.log(power + np.float32(1e-30))
    if (spacing := _spacing(logs)) is None:
        return None
    if abs(spacing / periodogram.lobe_spacing - 1) < 0.03:  # the taper's comb, beside a clean line
        return None
    logs = logs - ndimage.gaussian_filter1d(logs, spacing)
    teeth = (periodogram.first + np.arange(len(logs))) / spacing
    phases = max(8, round(1.5 * spacing))
    stretch = (teeth // TEETH).astype(int)
    place = stretch * phases + np.round(teeth * phases).astype(int) % phases
    size = (stretch[-1] + 1) * phases
    fitted = (np.bincount(place, logs, size) / np.bincount(place, None, size).clip(1))[place]
    # A load is often confined to a band, so the comb must show in each stretch where it is used.
    shows = np.bincount(stretch, fitted**2) > 0.5 * np.bincount(stretch, logs**2)
    shows &= np.bincount(stretch) > TEETH * spacing / 2
    if shows.sum() < 2:
        return None
    comb = np.exp(fitted)
    comb /= (np.bincount(stretch, comb) / np.bincount(stretch).clip(1))[stretch]
    troughs = np.full(len(shows), np.inf)
    np.minimum.at(troughs, stretch, comb)
    # What lies in the troughs is noise, or the comb would go down to nothing there.
    above = 1 / (1 + np.minimum(10 * troughs[stretch] / comb, 0.1 / comb) ** 4)
    gains, weights = np.ones((2, periodogram.count))
    chosen = np.flatnonzero(shows[stretch])
    gains[chosen], weights[chosen] = comb[chosen], above[chosen]
    return gains, weights


def _spacing(logs: np.ndarray) -> float | None:
    """The teeth's distance in bins, which is the number of repeats, from the cepstrum's peak."""
    if len(logs) < 8 * TEETH:
        return None
    size = fft.next_fast_len(4 * len(logs), real=True)
    cepstrum = np.abs(fft.rfft(logs - ndimage.uniform_filter1d(logs, 2 * MOST_REPEATS), size))
    low, high = int(size / MOST_REPEATS), int(size / FEWEST_REPEATS)
    part = cepstrum[low:high]
    if part.max() < 6 * np.median(part):
        return None
    # Multiples of the period peak too, and the first is the period itself.
    first = low + int(np.argmax(part > 0.6 * part.max()))
    peak = first + int(cepstrum[first : first + 8].argmax())
    left, top, right = cepstrum[peak - 1 : peak + 2]
    return float(size / (peak + np.clip((right - left) / (2 * (2 * top - left - right)), -1, 1)))
