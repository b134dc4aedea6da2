"""Propose poles widely, fit each by the likelihood, and drop those that gain nothing."""

from dataclasses import replace

import numpy as np

from unbraid_core.modal.fit.fitted import Fitted, fit_poles
from unbraid_core.modal.propose.scan import scanned_poles
from unbraid_core.modal.propose.subspace import subspace_poles
from unbraid_core.modal.shapes import mac
from unbraid_core.modal.spectrum import Poles, Spectrum
from unbraid_core.progress import Tick

MOST_POLES = 160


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
