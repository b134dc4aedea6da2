"""Propose poles widely, fit each by the likelihood, and drop those that gain nothing."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from unbraid_core.modal import factor
from unbraid_core.modal.factor import Evaluation, Problem
from unbraid_core.modal.scan import scanned_poles
from unbraid_core.modal.shapes import mac, unit_rows
from unbraid_core.modal.spectrum import Poles, Spectrum
from unbraid_core.modal.subspace import subspace_poles
from unbraid_core.modal.windows import Windows, cut
from unbraid_core.progress import Tick

# The nats that noise alone gives a pole that was placed to suit it, with one direction and two.
CHANCE = (5.0, 10.0)
MOST_POLES = 160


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
        by_rate, by_frequency = factor.pole_deviations(self.at)
        return by_frequency * self.start.rates, by_rate * self.poles.rates


def search(spectrum: Spectrum, low: float, high: float, known: Poles, tick: Tick) -> Poles:
    """The poles from `low` to `high` that the record supports. `known` are proposed too."""
    proposed = subspace_poles(spectrum, low, high) + scanned_poles(spectrum, low, high) + known
    poles = _distinct(_strongest_first(spectrum, _inside(spectrum, proposed)))[:MOST_POLES]
    if not len(poles):
        return poles
    # Each is first tried beside the stronger ones alone, so that of two twins one is left.
    fitted = fit_poles(spectrum, poles, tick, 6, np.tri(len(poles), dtype=bool))
    poles = _distinct(fitted.poles[fitted.margins > 1])
    if not len(poles):
        return poles
    fitted = fit_poles(spectrum, poles, tick, 7)
    margins, members = fitted.margins, fitted.windows.members[:, 1:]
    # Two that stand in for each other both seem needless, and only the weaker is.
    has_weaker = (members >= 0) & (margins[members] < margins[:, None])
    return _distinct(fitted.poles[(margins > 1) | has_weaker.any(1)])


def settle(spectrum: Spectrum, poles: Poles, tick: Tick) -> Fitted:
    """The last fit, which all that is reported comes from."""
    return fit_poles(spectrum, poles, tick, 12)


def fit_poles(
    spectrum: Spectrum, poles: Poles, tick: Tick, steps: int, allowed: np.ndarray | None = None
) -> Fitted:
    """Fit each pole's window with it and without it. `allowed` is as `cut` has it."""
    count = len(poles)
    windows = cut(spectrum, poles, np.ones((count, count), bool) if allowed is None else allowed)
    members = windows.members
    whole = Problem.of(windows, poles)
    reduced = replace(whole, present=whole.present * (np.arange(members.shape[1]) > 0).astype("f"))
    first = factor.start(whole, poles.shapes[members] @ windows.onto.mT)
    found = factor.fit(whole + reduced, np.vstack([first, first]), steps, 1.5 / steps, tick)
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


def _inside(spectrum: Spectrum, poles: Poles) -> Poles:
    poles = poles[
        (poles.frequencies > spectrum.lowest + 2) & (poles.frequencies < spectrum.end - 2)
    ]
    return replace(poles, rates=poles.rates.clip(0.3, None))


def _strongest_first(spectrum: Spectrum, poles: Poles) -> Poles:
    """By the power along each pole's shape, within its half-width."""
    ends = poles.frequencies[:, None] + (poles.rates[:, None] + 0.5) * [-1, 1] + 0.5
    peaks = spectrum.pool(ends.round().astype(int).clip(spectrum.lowest, spectrum.end))
    powers = np.einsum("ki,kij,kj->k", poles.shapes.conj(), peaks.spectra[:, 0], poles.shapes).real
    return replace(poles, heights=powers.clip(1e-30))[np.argsort(-powers, kind="stable")]


def _distinct(poles: Poles) -> Poles:
    """Without those that an earlier pole already stands for."""
    centres, rates = poles.frequencies, poles.rates + 0.5
    narrower, wider = np.minimum(rates[:, None], rates), np.maximum(rates[:, None], rates)
    same = np.abs(centres[:, None] - centres) < 0.8 * np.sqrt(narrower * wider)
    same &= (wider < 6 * narrower) & (mac(poles.shapes, poles.shapes) > 0.75)
    kept = np.ones(len(poles), bool)
    for index in range(len(poles)):
        kept[index] = not (same[index, :index] & kept[:index]).any()
    return replace(poles, recurrence=(same * poles.recurrence).max(1, initial=0))[kept]
