"""Propose poles by stochastic subspace identification, an octave at a time.

Each octave is shifted to zero frequency and sampled at its own width, so a few lags and a low
order are enough anywhere in the spectrum. It assumes nothing of the load.
"""

import math
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
from scipy import linalg

from unbraid_core.modal.shapes import mac
from unbraid_core.modal.spectrum import Poles, Spectrum

DIRECTIONS = 4  # principal directions of an octave
STATES = 40  # lags times directions
ORDERS = (3, 5, 7, 9, 12, 15)
OVERLAP = 1.15  # an octave is fitted this far beyond each end
FEWEST_BINS = 24


def octaves(spectrum: Spectrum, low: float, high: float) -> list[tuple[float, float]]:
    """Those that reach into `low` to `high`. Their edges do not depend on that range."""
    count = max(1, int(math.log2(spectrum.end / FEWEST_BINS)) + 1)
    edges = [0.0, *(spectrum.end / 2.0 ** np.arange(count)[::-1])]
    return [(a, b) for a, b in pairwise(edges) if b > low and a < high]


def subspace_poles(spectrum: Spectrum, low: float, high: float) -> Poles:
    found = Poles.none(spectrum.channels)
    # Where many sensors see many modes in one octave, its first few directions miss some.
    firsts = (0, DIRECTIONS) if spectrum.channels > 3 * DIRECTIONS else (0,)
    for (start, end), first in product(octaves(spectrum, low, high), firsts):
        ends = start / OVERLAP, min(end * OVERLAP, spectrum.end)
        poles = _recurring(*_by_order(spectrum, *ends, first))
        # Both octaves keep a pole on their common edge, so that neither can leave it to the other.
        found += poles[(poles.frequencies > start / 1.02) & (poles.frequencies < end * 1.02)]
    return found


def _by_order(spectrum: Spectrum, low: float, high: float, first: int) -> tuple[Poles, list[int]]:
    """The poles of each order in turn, and those orders, from the canonical variates."""
    covariances, basis, bins = _covariances(spectrum, low, high, first)
    lags, width = len(covariances) // 2, basis.shape[1]
    size, steps = lags * width, np.arange(lags)
    both = np.concatenate([covariances[lags - 1 : 0 : -1].conj().mT, covariances])

    def blocks(at: np.ndarray) -> np.ndarray:
        return both[at + lags - 1].transpose(0, 2, 1, 3).reshape(size, size)

    ridge = 1e-5 * np.eye(size)
    future = np.linalg.cholesky(blocks(steps[:, None] - steps) + ridge)
    past = np.linalg.cholesky(blocks(steps - steps[:, None]) + ridge)
    half = linalg.solve_triangular(future, blocks(steps[:, None] + steps + 1), lower=True)
    whitened = linalg.solve_triangular(past, half.conj().T, lower=True)
    observability = future @ np.linalg.eigh(whitened.conj().T @ whitened)[1][:, ::-1]
    most = min(ORDERS[-1], size - width, bins // 2)
    if most < 1:
        return Poles.none(spectrum.channels), [0]
    # One factorisation serves every order's least squares.
    q, r = np.linalg.qr(observability[:-width, :most])
    inverse, shifted = np.linalg.inv(r), q.conj().T @ observability[width:, :most]
    orders, outputs = sorted({min(order, most) for order in ORDERS}), basis @ observability[:width]
    found = [np.linalg.eig(inverse[:order, :order] @ shifted[:order, :order]) for order in orders]
    poles = (
        np.log(np.concatenate([values for values, _ in found]) + 1e-30) * (high - low) / math.tau
    )
    shapes = np.hstack([outputs[:, : len(vectors)] @ vectors for _, vectors in found]).T
    return Poles.proposed(poles.imag + (low + high) / 2, np.abs(poles.real), shapes), orders


def _covariances(
    spectrum: Spectrum, low: float, high: float, first: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """By lag, in the principal directions from `first` on; those directions; and their bins."""
    cells = spectrum.cells
    chosen = slice(*np.searchsorted(cells.centres, [low, high]))
    centres, counts = cells.centres[chosen], cells.counts[chosen]
    levels = cells.levels[chosen].astype(float) + 1e-30
    scales = np.exp(counts @ np.log(levels) / counts.sum() / 2)
    totals = levels @ scales**-2
    # Each frequency counts alike in the choice of directions, or the strongest mode would rule.
    mean = np.tensordot((counts / totals).astype(np.float32), cells.spectra[chosen], 1)
    axes = np.linalg.eigh(mean / np.outer(scales, scales))[1][:, ::-1][
        :, first : first + DIRECTIONS
    ]
    onto = axes.conj().T / scales
    pairs = (onto[:, None, :, None] * onto.conj()[None, :, None]).reshape(len(onto) ** 2, -1)
    spectra = cells.spectra[chosen].reshape(len(counts), -1) @ pairs.T.astype(np.complex64)
    along = (centres - (low + high) / 2) / (high - low)
    slope = counts @ (along * np.log(totals / np.exp(counts @ np.log(totals) / counts.sum())))
    weights = counts * np.exp(-slope / (counts @ along**2 + 1e-30) * along)
    bins = int(counts.sum())
    lags = int(np.clip(min(STATES // max(len(onto), 2), bins // 4), 2, None))
    waves = np.vander(np.exp(1j * math.tau * along), 2 * lags, increasing=True).T
    covariances = (waves * (weights / (weights @ totals))) @ spectra
    return covariances.reshape(-1, len(onto), len(onto)), axes * scales[:, None], bins


def _recurring(poles: Poles, orders: list[int]) -> Poles:
    """One pole for each group that several orders agree on."""
    order = np.repeat(np.eye(len(orders)), orders, 0)
    centres, rates = poles.frequencies, poles.rates
    widths = np.minimum(rates[:, None], rates) + 0.002 * np.abs(centres) + 0.3
    apart, alike = np.abs(centres[:, None] - centres), mac(poles.shapes, poles.shapes)
    same = (apart < 0.5 * widths) & (np.abs(rates[:, None] - rates) < widths) & (alike > 0.8)
    recurrence = (same @ order > 0).mean(1)
    free, kept = (rates < 0.15 * centres) & (recurrence > 0.4), []
    # Of equals, the last is of the highest order, and the least biased.
    for lead in np.argsort(recurrence, kind="stable")[::-1]:
        if free[lead]:
            kept.append(lead)
            free &= ~((apart[lead] < widths[lead]) & (alike[lead] > 0.6))
    return replace(poles, recurrence=recurrence)[np.array(kept, int)]
