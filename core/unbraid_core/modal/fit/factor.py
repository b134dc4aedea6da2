"""Modes that share their loads: the Whittle likelihood of a spectral factor, window by window.

    S(f) = W Wᴴ,    W(f) = g(f) (D + x E + Σₖ φₖ lₖᵀ / (i (f - fₖ) + aₖ))

A pole has a frequency fₖ, a decay rate aₖ, a shape φₖ, and loads lₖ that say how each of two white
inputs reaches it. Independent modes have orthogonal loads; under one shaker, a shaken base or a
blow they are parallel. D + x E holds noise and far modes, for x from -1 to 1 across the window. The
gain g, with ln g quadratic in log frequency, holds the load's colour and any filter.

Matrices are 2 x 2 with the bands last, so that all their algebra is elementwise.
"""

import math
from dataclasses import dataclass

import numpy as np

from unbraid_core.modal.fit.windows import FLOOR, SLOTS, Windows
from unbraid_core.modal.spectrum import Poles

# The complex parameters of a window. A pole is -ln a + i f / a₀, counted from where it started,
# and the gain's real and imaginary parts are its slope and its curvature.
POLES, SHAPES, LOADS = slice(0, SLOTS), slice(SLOTS, 3 * SLOTS), slice(3 * SLOTS, 5 * SLOTS)
DIRECT, SLOPE = slice(5 * SLOTS, 5 * SLOTS + 4), slice(5 * SLOTS + 4, 5 * SLOTS + 8)
GAIN = 5 * SLOTS + 8
# The function of frequency that goes with each: a peak's square, a peak, 1 or x.
_OF_PEAKS = np.arange(SLOTS, 2 * SLOTS).repeat(2)
FUNCTIONS = np.eye(2 * SLOTS + 2, dtype="F")[
    :, np.r_[:SLOTS, _OF_PEAKS, _OF_PEAKS, [-2] * 4, [-1] * 4, -2]
]
MOST_DAMPING = 0.2
# Standard deviations under the prior: of the gain's curvature, and of E, per unit of log frequency.
CURVATURE, LEAN = 1.5, 0.6
NARROWEST = 0.03  # bins


@dataclass(frozen=True)
class Problem:
    """What stays fixed while a batch of windows is fitted."""

    spectra: np.ndarray  # with the floor on their diagonal
    floor: np.ndarray
    counts: np.ndarray
    limits: np.ndarray  # of tr S⁻¹P, which chance hardly passes
    offsets: np.ndarray  # (windows, SLOTS, bands): i (f - fₖ) / aₖ, at each pole's start
    present: np.ndarray
    along: np.ndarray
    bends: np.ndarray  # (windows, 2, bands): the gain's two terms
    lowest: np.ndarray
    highest: np.ndarray
    precisions: np.ndarray  # of a normal prior about zero, on each complex parameter's two parts

    def __getitem__(self, chosen: np.ndarray) -> "Problem":
        return Problem(*(part[chosen] for part in vars(self).values()))

    def __add__(self, other: "Problem") -> "Problem":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Problem(*map(np.concatenate, pairs))

    @staticmethod
    def of(windows: Windows, poles: Poles) -> "Problem":
        centres, rates = poles.frequencies[windows.members], poles.rates[windows.members]
        floor = (
            FLOOR / 2 * (windows.spectra[:, 0, 0] + windows.spectra[:, 1, 1]).real.clip(0) + 1e-9
        )
        spectra = windows.spectra + floor[:, None, None] * np.eye(2, dtype="f")[..., None]
        offsets = 1j * (windows.centres[:, None] - centres[..., None]) / rates[..., None]
        along, logs = _across(windows.centres), _across(np.log(windows.centres))
        bends = np.stack([logs, logs**2 - 1 / 3], 1)
        # A pole may go only as far as the bands that were cut for it can follow.
        band = (np.abs(offsets) + 1e9 * (np.diff(windows.edges) == 0)[:, None]).argmin(2)
        width = np.take_along_axis(np.diff(windows.edges), band, 1)
        least = np.minimum(np.where(width > 1, 0.4 * width, NARROWEST), rates)
        least[:, 1:] = np.maximum(least[:, 1:], rates[:, 1:] / 3)
        most = np.maximum(np.minimum(3 * rates + 1, MOST_DAMPING * centres), least)
        reach = np.minimum(2 * rates + 1.5, 0.15 * centres)
        reach[:, 1:] /= 2
        down, up = reach.copy(), reach.copy()
        down[:, 0] = np.minimum(reach[:, 0], centres[:, 0] - windows.edges[:, 0]).clip(0)
        up[:, 0] = np.minimum(reach[:, 0], windows.edges[:, -1] - 1 - centres[:, 0]).clip(0)
        return Problem(
            spectra,
            floor,
            windows.counts,
            4 + 6 / np.sqrt(windows.counts.clip(0.5)),
            offsets.astype("F"),
            (windows.members >= 0).astype("f"),
            along.astype("f"),
            bends.astype("f"),
            (np.log(rates / most) - 1j * down / rates).astype("F"),
            (np.log(rates / least) + 1j * up / rates).astype("F"),
            _precisions(windows, spectra)
            * poles.scatter[windows.members[:, :1]].clip(0.01, 3).astype("f"),
        )


class Evaluation:
    """The model of each window at some parameters, (windows, GAIN + 1)."""

    def __init__(self, problem: Problem, parameters: np.ndarray) -> None:
        self.problem, self.parameters, size = problem, parameters, len(parameters)
        poles = parameters[:, POLES]
        self.rates = np.exp(-poles.real)
        self.peaks = problem.present[..., None] / (
            problem.offsets + (self.rates - 1j * poles.imag)[..., None]
        )
        self.shapes, self.loads = (
            parameters[:, at].reshape(size, SLOTS, 2) for at in (SHAPES, LOADS)
        )
        self.residues = (self.shapes[..., None] * self.loads[:, :, None]).reshape(size, SLOTS, 4)
        factor = self.residues.mT @ self.peaks + parameters[:, DIRECT, None]
        factor += parameters[:, SLOPE, None] * problem.along[:, None]
        gain = parameters[:, GAIN, None]
        self.gain = np.exp(gain.real * problem.bends[:, 0] + gain.imag * problem.bends[:, 1])
        self.factor = factor = (factor * self.gain[:, None]).reshape(size, 2, 2, -1)
        powers = (factor.real**2 + factor.imag**2).sum(2) + problem.floor[:, None]
        cross = (factor[:, 1] * factor[:, 0].conj()).sum(1)
        # The Cholesky factor of S, as the second direction's regression on the first.
        self.regression = cross / powers[:, 0]
        rest = np.maximum(powers[:, 1] - (self.regression * cross.conj()).real, problem.floor / 2)
        self.variances = np.stack([powers[:, 0], rest], 1)
        first, second = problem.spectra[:, 0, 0].real, problem.spectra[:, 1, 1].real
        left = problem.spectra[:, 1, 0] - self.regression * first
        own = second - (self.regression.conj() * (problem.spectra[:, 1, 0] + left)).real
        ratios = np.stack([first, own], 1) / self.variances
        left = left * np.sqrt(2 / self.variances.prod(1))
        # A band far above the model holds something else, and counts by its logarithm (Huber).
        limits, traces = problem.limits, ratios.sum(1)
        excess = np.maximum(traces / limits, 1)
        ratios, left = ratios / excess[:, None], left / excess
        # The whitened periodogram less the identity, in an orthonormal basis: (windows, 4, bands).
        self.residuals = np.concatenate([ratios - 1, left.real[:, None], left.imag[:, None]], 1)
        terms = np.log(self.variances / problem.floor[:, None]).sum(1)
        self.terms = (terms + traces / excess + limits * np.log(excess)) * problem.counts
        self.prior_gradient = problem.precisions * (values := as_real(parameters))
        prior = (self.prior_gradient * values).sum(1) / 2
        self.loss = np.fmin(self.terms.sum(1, float) + prior, 1e30)

    def jacobian(self, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """How the whitened S moves with each real parameter, (windows, 4 bands, 2 parameters).

        It carries the root of each band's count, so its Gram matrix is the Fisher information.
        Until the end, an entry's real and imaginary parts are for those parts of one parameter.
        """
        problem, factor = self.problem, self.factor[chosen]
        size, bands = len(factor), factor.shape[-1]
        regression = self.regression[chosen][:, None]
        first, second = (self.variances[chosen] ** -0.5).transpose(1, 0, 2)[:, :, None]
        top, bottom = first * factor[:, 0], second * (factor[:, 1] - regression * factor[:, 0])
        roots, root = np.sqrt(problem.counts[chosen])[:, None], np.float32(math.sqrt(2))
        first, second = (part * roots * self.gain[chosen][:, None] for part in (first, second))
        by_entry = np.zeros((size, 2, 2, 4, bands), "F")  # of W, before its gain
        by_entry[:, 1, :, 1] = 2 * second * bottom
        by_entry[:, 1, :, 2] = across = root * second * top
        by_entry[:, 1, :, 3] = 1j * across
        np.multiply(-regression.conj()[:, None], by_entry[:, 1], out=by_entry[:, 0])
        by_entry[:, 0, :, 0] = 2 * first * top
        by_entry[:, 0, :, 2] += (across := root * first * bottom)
        by_entry[:, 0, :, 3] -= 1j * across

        # Each parameter moves W by one matrix, times one function of frequency.
        matrices = np.zeros((size, GAIN + 1, 4), "F")
        matrices[:, POLES] = self.residues[chosen].conj()
        by_shape, by_load = (
            matrices[:, at].reshape(size, SLOTS, 2, 2, 2) for at in (SHAPES, LOADS)
        )
        by_shape[:, :, 0, 0] = by_shape[:, :, 1, 1] = self.loads[chosen].conj()
        by_load[:, :, 0, :, 0] = by_load[:, :, 1, :, 1] = self.shapes[chosen].conj()
        matrices[:, DIRECT] = matrices[:, SLOPE] = np.eye(4)
        peaks, along = self.peaks[chosen].conj(), problem.along[chosen][:, None]
        functions = np.concatenate([peaks**2, peaks, np.ones_like(along), along], 1)
        rows = (by_entry.reshape(size, 4, -1).mT @ matrices.mT).reshape(size, 4, bands, -1)
        rows *= (functions.mT @ FUNCTIONS)[:, None]

        cross = (top.conj() * bottom).sum(1) * root
        powers = [(part.real**2 + part.imag**2).sum(1) for part in (top, bottom)]
        bends = problem.bends[chosen]
        by_gain = 2 * roots * (bends[:, :1] + 1j * bends[:, 1:])
        rows[..., GAIN] = np.stack([*powers, cross.real, cross.imag], 1) * by_gain
        rows = as_real(rows.reshape(size, 4 * bands, -1))
        for slot, rates in enumerate(self.rates[chosen].T):
            rows[..., 2 * slot] *= rates[:, None]
        return rows

    def weighted_residuals(self) -> np.ndarray:
        return self.residuals * np.sqrt(self.problem.counts)[:, None]


def as_real(values: np.ndarray) -> np.ndarray:
    """A view with each value's real part, and then its imaginary part."""
    return values.view(values.real.dtype)


def _precisions(windows: Windows, spectra: np.ndarray) -> np.ndarray:
    """What is smooth in log frequency changes little across a narrow window."""
    reach = np.log(windows.centres[:, -1] / windows.centres[:, 0])[:, None] / 2 + 0.02
    ends = np.r_[:4, -4:0]
    levels = np.einsum("wiib->wib", spectra[..., ends]).real
    levels = np.average(
        levels, 2, np.broadcast_to(windows.counts[:, None, ends] + 1e-9, levels.shape)
    )
    precisions = np.zeros((len(reach), GAIN + 1, 2), "f")
    precisions[:, SLOPE] = np.repeat(1 / (levels * (LEAN * reach) ** 2), 2, 1)[..., None]
    precisions[:, GAIN:, 1] = (CURVATURE * reach**2 + 0.02) ** -2
    return precisions.reshape(len(reach), -1)


def _across(values: np.ndarray) -> np.ndarray:
    """Each row, scaled to run from -1 to 1."""
    low, high = values[:, :1], values[:, -1:]
    return (2 * values - low - high) / (high - low).clip(1e-9)
