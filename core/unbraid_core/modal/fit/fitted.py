"""Poles after a fit: their evidence, heights and standard deviations."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from unbraid_core.modal.fit import scoring
from unbraid_core.modal.fit.factor import GAIN, Evaluation, Problem
from unbraid_core.modal.fit.windows import Windows, cut
from unbraid_core.modal.shapes import unit_rows
from unbraid_core.modal.spectrum import Poles, Spectrum
from unbraid_core.progress import Tick

# The nats that noise alone gives a pole that was placed to suit it, with one direction and two.
CHANCE = (5.0, 10.0)
OVERFIT = 1.1  # what errors are, in simulation, over a deviation that rests on so few bands


@dataclass(frozen=True)
class Fitted:
    """Each pole in its own window. `start` is where the poles were when the windows were cut.

    `evidence` is the log likelihood that the pole wins over a window that is fitted without it.
    `scatter` is the variance of the residuals along its shape: 1 for a stationary Gaussian load,
    more for bursts, and far less for one blow.
    """

    poles: Poles
    start: Poles
    windows: Windows
    at: Evaluation
    without: Evaluation
    evidence: np.ndarray
    scatter: np.ndarray

    @property
    def margins(self) -> np.ndarray:
        """The evidence over what chance gives. A rough window is left to the judge."""
        chance = CHANCE[self.poles.shapes.shape[1] > 1]
        return np.abs(self.evidence) / (chance * self.scatter.clip(0.02, 2))

    @cached_property
    def distances(self) -> np.ndarray:
        """From the pole to each band, in half-widths."""
        offsets = self.windows.centres - self.poles.frequencies[:, None]
        return offsets / (self.poles.rates[:, None] + 0.5)

    @cached_property
    def peak_weights(self) -> np.ndarray:
        """For a mean over the bands of each peak."""
        weights = self.windows.counts / (1 + self.distances**2) ** 2 + 1e-20
        return weights / weights.sum(1, keepdims=True)

    @cached_property
    def peak_gains(self) -> np.ndarray:
        """What the square of a pole's shape is multiplied by, on average over its peak."""
        powers = np.abs(self.at.peaks[:, 0] * self.at.gain) ** 2
        loads = (np.abs(self.at.loads[:, 0]) ** 2).sum(1)
        return loads * (self.peak_weights * powers).sum(1) + 1e-20

    @cached_property
    def filters(self) -> np.ndarray:
        """(windows, 2): the weights that pass each pole's shape whole, and least of all else."""
        weights = self.windows.counts / (4 + self.distances**2) + 1e-20
        around = np.einsum("wijb,wb->wij", self.at.problem.spectra, weights, dtype=complex)
        shapes = unit_rows(self.at.shapes[:, 0] + 1e-20)
        filters = np.linalg.solve(around, shapes[..., None])[..., 0]
        return filters / (filters.conj() * shapes).sum(1, keepdims=True).real

    @cached_property
    def heights(self) -> np.ndarray:
        """Each pole's power at its peak, over all channels: its own, but no more than was seen."""
        seen = np.einsum("wi,wijb,wj->wb", self.filters.conj(), self.windows.spectra, self.filters)
        seen = (self.peak_weights * seen.real.clip(0)).sum(1)
        shapes = self.at.shapes[:, 0]
        own = (np.abs(shapes) ** 2).sum(1) * self.peak_gains
        columns = self.windows.back @ unit_rows(shapes)[..., None]
        return np.minimum(own, seen) * (np.abs(columns[..., 0]) ** 2).sum(1) + 1e-30

    @property
    def shape_deviations(self) -> np.ndarray:
        """(poles, channels), from what each channel holds beside the pole's own response."""
        across, filters = self.windows.across, self.filters[..., None]
        response = (filters.conj().mT @ self.windows.onto @ across @ filters)[:, 0].real + 1e-30
        explained = np.abs(across @ filters)[..., 0] ** 2 / response
        rest = (self.windows.levels - explained).clip(1e-6 * self.windows.levels)
        bins = 2 * (self.poles.rates + 0.5) / self.scatter.clip(1)
        return np.sqrt(rest / (self.heights * bins)[:, None]).clip(max=1)

    @cached_property
    def deviations(self) -> tuple[np.ndarray, np.ndarray]:
        """The standard deviations of each frequency and decay rate."""
        by_rate, by_frequency = _pole_deviations(self.at)
        return by_frequency * self.start.rates, by_rate * self.poles.rates


def fit_poles(
    spectrum: Spectrum, poles: Poles, tick: Tick, steps: int, allowed: np.ndarray | None = None
) -> Fitted:
    """Fit each pole's window with it and without it. `allowed` is as `cut` has it."""
    count = len(poles)
    windows = cut(spectrum, poles, np.ones((count, count), bool) if allowed is None else allowed)
    members = windows.members
    whole = Problem.of(windows, poles)
    reduced = replace(whole, present=whole.present * (np.arange(members.shape[1]) > 0).astype("f"))
    first = scoring.start(whole, poles.shapes[members] @ windows.onto.mT)
    found = scoring.fit(whole + reduced, np.vstack([first, first]), steps, 1.5 / steps, tick)
    at, without = Evaluation(whole, found[:count]), Evaluation(reduced, found[count:])
    used = (windows.counts > 0.3).sum(1) - 2 - 2 * whole.present.sum(1)
    residuals = at.weighted_residuals()
    # Each component of the residuals counts as far as the pole acts on it.
    acted_on = ((residuals - without.weighted_residuals()) ** 2).sum(2) + 1e-9
    scatter = np.average((residuals**2).sum(2), 1, acted_on) / used.clip(2)
    moved = Poles(
        poles.frequencies + poles.rates * at.parameters[:, 0].imag,
        poles.rates * at.rates[:, 0],
        unit_rows((windows.back @ at.shapes[:, 0, :, None])[..., 0]),
        poles.recurrence,
        poles.heights.copy(),
        scatter,
    )
    fitted = Fitted(moved, poles, windows, at, without, without.loss - at.loss, scatter)
    moved.heights[:] = fitted.heights
    return fitted


def _pole_deviations(at: Evaluation) -> np.ndarray:
    """Of the two parts of each window's own pole, (2, windows), by the sandwich estimator.

    The residuals' variance is taken from the window itself, for each of their four components, and
    most from the bands that bear on the pole. So it is right under bursts, and under one blow.
    """
    jacobian = at.jacobian().mT.astype(float)
    information = jacobian @ jacobian.mT
    diagonal = np.arange(2 * GAIN + 2)
    information[:, diagonal, diagonal] *= 1 + 1e-6
    information[:, diagonal, diagonal] += 1e-3 + at.problem.precisions
    inverse = np.linalg.inv(information)
    influences = inverse @ jacobian
    by_prior = (inverse[:, :2] ** 2 * at.problem.precisions[:, None]).sum(2)
    shape = at.residuals.shape
    freedom = (at.problem.counts > 0.3)[:, None] * (
        1 - (influences * jacobian).sum(1).reshape(shape)
    )
    squares = influences[:, :2].reshape(shape[0], 2, *shape[1:]) ** 2
    weights = squares + 2 * squares.mean(3, keepdims=True) + 1e-300
    residuals = at.weighted_residuals()[:, None] ** 2
    scatter = (weights * residuals).sum(3) / (weights * (freedom[:, None] + 0.01)).sum(3)
    # A load in bursts ties neighbouring bands together (Newey and West).
    own = at.weighted_residuals()
    ties = sum((own[..., lag:] * own[..., :-lag]).sum((1, 2)) for lag in (1, 2))
    ties = 1 + 2 * (ties / ((own**2).sum((1, 2)) + 1e-30)).clip(0)
    return OVERFIT * np.sqrt(ties[:, None] * (scatter * squares.sum(3)).sum(2) + by_prior).T
