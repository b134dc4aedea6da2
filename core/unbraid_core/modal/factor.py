"""Modes that share their loads: the Whittle likelihood of a spectral factor, window by window.

    S(f) = W Wᴴ,    W(f) = g(f) (D + x E + Σₖ φₖ lₖᵀ / (i (f - fₖ) + aₖ))

A pole has a frequency fₖ, a decay rate aₖ, a shape φₖ, and loads lₖ that say how each of two white
inputs reaches it. Independent modes have orthogonal loads; under one shaker, a shaken base or a
blow they are parallel. D + x E holds noise and far modes, for x from -1 to 1 across the window. The
gain g, with ln g quadratic in log frequency, holds the load's colour and any filter.

The fit is Fisher scoring with Levenberg-Marquardt damping. Matrices are 2 x 2 with the bands last,
so that all their algebra is elementwise.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch

from unbraid_core.modal.spectrum import Poles
from unbraid_core.modal.windows import FLOOR, SLOTS, Windows
from unbraid_core.progress import Tick

# The complex parameters of a window. A pole is -ln a + i f / a₀, counted from where it started,
# and the gain's real and imaginary parts are its slope and its curvature.
POLES, SHAPES, LOADS = slice(0, SLOTS), slice(SLOTS, 3 * SLOTS), slice(3 * SLOTS, 5 * SLOTS)
DIRECT, SLOPE = slice(5 * SLOTS, 5 * SLOTS + 4), slice(5 * SLOTS + 4, 5 * SLOTS + 8)
GAIN = 5 * SLOTS + 8
AT_POLES = np.r_[POLES, GAIN + 1 : GAIN + 1 + SLOTS]  # among the real, then the imaginary parts
MOST_DAMPING = 0.2
# Standard deviations under the prior: of the gain's curvature, and of E, per unit of log frequency.
CURVATURE, LEAN = 1.5, 0.6
OVERFIT = 1.1  # what errors are, in simulation, over a deviation that rests on so few bands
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
        self.prior_gradient = problem.precisions * (values := _real(parameters))
        prior = (self.prior_gradient * values).sum(1) / 2
        self.loss = np.fmin(self.terms.sum(1, float) + prior, 1e30)

    def jacobian(self, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """How the whitened S moves with each real parameter, (windows, 2 parameters, 4 bands).

        It carries the root of each band's count, so its Gram matrix is the Fisher information.
        """
        factor, peaks, gain = self.factor[chosen], self.peaks[chosen], self.gain[chosen]
        regression, scales = self.regression[chosen][:, None], self.variances[chosen] ** -0.5
        size, (first, second) = len(factor), scales.transpose(1, 0, 2)[:, :, None]
        roots = np.sqrt(self.problem.counts[chosen])
        top, bottom = first * factor[:, 0], second * (factor[:, 1] - regression * factor[:, 0])
        # By each entry of W. The real part is for a real change, and minus the imaginary part for
        # an imaginary one.
        upper, lower = top.conj(), bottom.conj()
        by_entry = np.empty((size, 2, 2, 4, factor.shape[-1]), "F")
        root = np.float32(math.sqrt(2))
        by_entry[:, 1, :, 0], by_entry[:, 1, :, 1] = 0, 2 * second * lower
        by_entry[:, 1, :, 2] = root * second * upper
        by_entry[:, 1, :, 3] = -1j * by_entry[:, 1, :, 2]
        by_entry[:, 0] = -regression[:, None] * by_entry[:, 1]
        by_entry[:, 0, :, 0] = 2 * first * upper
        by_entry[:, 0, :, 2] += root * first * lower
        by_entry[:, 0, :, 3] += 1j * root * first * lower
        by_entry *= roots[:, None, None, None]
        by_gain = (by_entry * factor[:, :, :, None]).sum((1, 2)).real
        by_entry = (by_entry * gain[:, None, None, None]).reshape(size, 4, 4, -1)

        identity, rows = np.eye(2, dtype="f"), np.empty((size, GAIN + 1, *by_entry.shape[2:]), "F")
        by_shape = identity[:, :, None] * self.loads[chosen][:, :, None, None]
        by_load = self.shapes[chosen][:, :, None, :, None] * identity[:, None]
        entries = [part.reshape(size, -1, 4) for part in (self.residues[chosen], by_shape, by_load)]
        moved = np.concatenate(entries, 1) @ by_entry.reshape(size, 4, -1)
        twice = np.repeat(peaks, 2, 1)
        factors = np.concatenate([peaks**2, twice, twice], 1)[:, :, None]
        np.multiply(moved.reshape(size, -1, *rows.shape[2:]), factors, out=rows[:, : DIRECT.start])
        rows[:, POLES].real *= self.rates[chosen][..., None, None]
        rows[:, DIRECT] = by_entry
        np.multiply(by_entry, self.problem.along[chosen][:, None, None], out=rows[:, SLOPE])
        bends = self.problem.bends[chosen]
        rows[:, GAIN] = by_gain * (bends[:, 0] - 1j * bends[:, 1])[:, None]
        return np.concatenate([rows.real, -rows.imag], 1).reshape(size, 2 * GAIN + 2, -1)

    def weighted_residuals(self) -> np.ndarray:
        return self.residuals * np.sqrt(self.problem.counts)[:, None]


def start(problem: Problem, shapes: np.ndarray) -> np.ndarray:
    """Independent peaks on a sloping background. `shapes` is (windows, SLOTS, 2)."""
    spectra, size = problem.spectra.reshape(len(shapes), 4, -1), len(shapes)
    heights = 1 / (1 + problem.offsets.imag**2)
    logs, along = np.log(problem.floor), problem.bends[:, 0]
    away = np.minimum(problem.counts, 4) * (1 - heights.max(1)) ** 4 * np.gradient(along, axis=1)
    away = away.clip(0) + 1e-9
    along = along - np.average(along, 1, away, keepdims=True)
    gains = (away * along * logs).sum(1) / (away * (along**2 + 0.05)).sum(1) / 2
    level = np.exp(2 * gains[:, None] * problem.bends[:, 0])
    spectra = spectra / level[:, None]
    totals = problem.floor + np.roll(problem.floor, 1, 1) + np.roll(problem.floor, -1, 1)
    weights = np.concatenate([(level / totals)[:, None], heights**2], 1) * problem.counts[:, None]
    means = (weights / weights.sum(2, keepdims=True).clip(1e-30)) @ spectra.mT
    means = means.reshape(size, SLOTS + 1, 2, 2).astype(complex)
    direct = np.linalg.cholesky(means[:, 0] * (1 + 1e-4 * np.eye(2)) + 1e-9 * np.eye(2))
    whitener = np.linalg.inv(direct)
    axes = shapes @ whitener.mT + 1e-20
    axes /= np.linalg.norm(axes, axis=2, keepdims=True)
    filters = axes.conj() @ whitener
    ratios = np.einsum("wki,wkij,wkj->wk", filters, means[:, 1:], filters.conj()).real
    sizes = np.sqrt(np.sqrt(1.3 * ratios.clip(1.2)) - 1)[..., None]
    parameters = np.zeros((size, GAIN + 1), "F")
    parameters[:, SHAPES] = (axes @ direct.mT * sizes).reshape(size, -1)
    parameters[:, LOADS] = (axes.conj() * sizes).reshape(size, -1)
    parameters[:, DIRECT] = direct.reshape(size, 4)
    parameters[:, GAIN] = gains
    return parameters


def fit(
    problem: Problem, parameters: np.ndarray, steps: int, tolerance: float, tick: Tick
) -> np.ndarray:
    """Step each window until it gains less than `tolerance` times its residuals' own scatter."""
    parameters, live = parameters.copy(), np.arange(len(parameters))
    now = Evaluation(problem, parameters)
    loss, dampings = now.loss, np.full(len(live), 0.25, "f")
    information, gradient = _linearised(now, slice(None))
    sizes = (problem.counts > 0).sum(1).clip(1)
    for step in range(steps):
        tick()
        ridge = dampings[:, None] * (np.einsum("wii->wi", information) + 0.1) + 1e-4
        # At first the poles are held: under a shared load the start would drag them away.
        ridge[:, AT_POLES] += _held(problem, parameters[live], gradient) if step > 1 else 1e9
        change = _solved(information, ridge, gradient)
        trial = _moved(problem, parameters[live], change)
        tried = Evaluation(problem, trial)
        gain = loss - tried.loss
        better = gain > 0
        parameters[live[better]], loss = trial[better], np.minimum(loss, tried.loss)
        scatter = (tried.weighted_residuals()[:, :2] ** 2).sum(2).max(1) / sizes[live]
        settled = (np.abs(gain) < tolerance * scatter.clip(1e-3, 10)) & (dampings < 0.1)
        dampings = np.where(better, dampings / 2, dampings * 4)
        going = ~settled & (dampings < 100)
        if step == steps - 1 or not going.any():
            break
        if (moved := better & going).any():
            information[moved], gradient[moved] = _linearised(tried, moved)
        if not going.all():
            problem, live, loss = problem[going], live[going], loss[going]
            dampings, information, gradient = dampings[going], information[going], gradient[going]
    return parameters


def pole_deviations(at: Evaluation) -> np.ndarray:
    """Of the two parts of each window's own pole, (2, windows), by the sandwich estimator.

    The residuals' variance is taken from the window itself, for each of their four components, and
    most from the bands that bear on the pole. So it is right under bursts, and under one blow.
    """
    jacobian = at.jacobian().astype(float)
    information = jacobian @ jacobian.mT
    diagonal = np.arange(2 * GAIN + 2)
    information[:, diagonal, diagonal] *= 1 + 1e-6
    information[:, diagonal, diagonal] += 1e-3 + at.problem.precisions
    inverse = np.linalg.inv(information)
    influences = inverse @ jacobian
    by_prior = (inverse[:, [0, GAIN + 1]] ** 2 * at.problem.precisions[:, None]).sum(2)
    shape = at.residuals.shape
    freedom = (at.problem.counts > 0.3)[:, None] * (
        1 - (influences * jacobian).sum(1).reshape(shape)
    )
    squares = influences[:, [0, GAIN + 1]].reshape(shape[0], 2, *shape[1:]) ** 2
    weights = squares + 2 * squares.mean(3, keepdims=True) + 1e-300
    residuals = at.weighted_residuals()[:, None] ** 2
    scatter = (weights * residuals).sum(3) / (weights * (freedom[:, None] + 0.01)).sum(3)
    # A load in bursts ties neighbouring bands together (Newey and West).
    own = at.weighted_residuals()
    ties = sum((own[..., lag:] * own[..., :-lag]).sum((1, 2)) for lag in (1, 2))
    ties = 1 + 2 * (ties / ((own**2).sum((1, 2)) + 1e-30)).clip(0)
    return OVERFIT * np.sqrt(ties[:, None] * (scatter * squares.sum(3)).sum(2) + by_prior).T


def _linearised(at: Evaluation, chosen: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
    """The Fisher information, and minus the loss's gradient."""
    jacobian = at.jacobian(chosen)
    residuals = at.weighted_residuals()[chosen].reshape(len(jacobian), -1, 1)
    information = jacobian @ jacobian.mT
    np.einsum("wii->wi", information)[:] += at.problem.precisions[chosen]
    return information, (jacobian @ residuals)[..., 0] - at.prior_gradient[chosen]


def _held(problem: Problem, parameters: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Curvature that keeps a weak pole's step short, and one at its bound where it is."""
    now, low, high = map(_real, (parameters[:, POLES], problem.lowest, problem.highest))
    gradient = gradient[:, AT_POLES]
    return np.where(np.where(gradient > 0, now >= high, now <= low), 1e9, np.abs(gradient))


def _solved(information: np.ndarray, ridge: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """The damped step, or none where rounding spoils it. numpy would solve in double precision."""
    matrices = torch.from_numpy(information) + torch.from_numpy(ridge).diag_embed()
    roots, failed = torch.linalg.cholesky_ex(matrices)
    steps = torch.cholesky_solve(torch.from_numpy(gradient)[..., None], roots)[..., 0]
    return steps.masked_fill_(failed[:, None] > 0, 0).numpy()


def _real(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values.real, values.imag], 1)


def _moved(problem: Problem, parameters: np.ndarray, change: np.ndarray) -> np.ndarray:
    step = change[:, : GAIN + 1] + 1j * change[:, GAIN + 1 :]
    moved = parameters + step
    poles, low, high = moved[:, POLES], problem.lowest, problem.highest
    moved[:, POLES] = poles.real.clip(low.real, high.real) + 1j * poles.imag.clip(
        low.imag, high.imag
    )
    return moved


def _precisions(windows: Windows, spectra: np.ndarray) -> np.ndarray:
    """What is smooth in log frequency changes little across a narrow window."""
    reach = np.log(windows.centres[:, -1] / windows.centres[:, 0])[:, None] / 2 + 0.02
    ends = np.r_[:4, -4:0]
    levels = np.einsum("wiib->wib", spectra[..., ends]).real
    levels = np.average(
        levels, 2, np.broadcast_to(windows.counts[:, None, ends] + 1e-9, levels.shape)
    )
    precisions = np.zeros((len(reach), 2, GAIN + 1), "f")
    precisions[:, :, SLOPE] = np.repeat(1 / (levels * (LEAN * reach) ** 2), 2, 1)[:, None]
    precisions[:, 1, GAIN:] = (CURVATURE * reach**2 + 0.02) ** -2
    return precisions.reshape(len(reach), -1)


def _across(values: np.ndarray) -> np.ndarray:
    """Each row, scaled to run from -1 to 1."""
    low, high = values[:, :1], values[:, -1:]
    return (2 * values - low - high) / (high - low).clip(1e-9)
