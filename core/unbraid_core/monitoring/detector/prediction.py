"""What a healthy record's frequency may be, given the healthy records before it.

    log frequency = design · coefficients + the estimate's own error + scatter

The coefficients are integrated out in closed form and the scatter's size on a grid, so the
prediction is a mixture of normals. Without an own error that is Student's t, whose band holds
its rate exactly with few records; with one, the band is never narrower than that error allows.

Real series have outliers, and drift slowly in ways that the conditions do not explain, so a later
month strays further than this model says. Given enough records, each stretch of time is predicted
from the others, and the normals give way to the Student's t that fits those errors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import gammaln, ndtr, ndtri, stdtr

GRID, WIDEST = 24, 0.5
# One or two records cannot show their scatter. Until more do, it is taken to be mostly below this.
USUAL = 0.15
# Scatter may be own errors that were stated too small, by up to this factor.
UNDERSTATED = 3
NEGLIGIBLE = 1e-12
# No band reaches further, in log frequency.
FARTHEST = 10
# Damage takes stiffness away, so this share of a false-alarm rate is spent on falls.
ON_FALLS = 0.85
# For the errors out of time: the stretches, and the fewest records.
STRETCHES, FEWEST_TO_VALIDATE = 8, 48
# The t's that are tried, and the log likelihood by which one must beat the last, which is normal.
SCALES, FREEDOMS, CLEAR = np.geomspace(0.4, 3, 100), np.array([3, 4, 5, 7, 10, 15, 30, 1000]), 3


def share(direction: float) -> float:
    return ON_FALLS if direction < 0 else 1 - ON_FALLS


@dataclass(frozen=True)
class Errors:
    """How errors are distributed, in the model's standard deviations. By default, normally."""

    scale: float = 1
    freedom: float | None = None

    @classmethod
    def fitted(cls, scores: np.ndarray) -> Self:
        """`scores` are in order of time. False alarms come in spells, so the rate must hold in
        each season and not just on average: the scale is that of the worst stretch."""
        if len(scores) < FEWEST_TO_VALIDATE:
            return cls()
        freedom, scale = FREEDOMS[:, None, None], SCALES[:, None]
        logs = gammaln((freedom + 1) / 2) - gammaln(freedom / 2) - np.log(freedom / 2) / 2
        logs = logs - np.log(scale) - (freedom + 1) / 2 * np.log1p((scores / scale) ** 2 / freedom)
        likelihoods = logs.sum(-1).max(1)
        best = likelihoods.argmax() if likelihoods.max() > likelihoods[-1] + CLEAR else -1
        count = min(STRETCHES, len(scores) // FEWEST_TO_VALIDATE)
        worst = max(each.sum(1).argmax() for each in np.array_split(logs[best], count, axis=1))
        # By chance alone, the worst of several stretches is about one standard error too high.
        chance = (count / 2 / len(scores)) ** 0.5
        return cls(float(SCALES[worst] * (1 - chance)), float(FREEDOMS[best]))

    def below(self, scores: np.ndarray) -> np.ndarray:
        """Never a thinner tail than the model's, which allows for what the records did not meet."""
        if self.freedom is None:
            return ndtr(scores)
        return np.maximum(ndtr(scores), stdtr(self.freedom, scores / self.scale))


@dataclass(frozen=True)
class Prediction:
    """A mixture of normals over log frequency, without the new record's own error.

    `scatters` is the part of `variances` that more records would not take away, and `typical` is
    the healthy records' own variance.
    """

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    scatters: np.ndarray
    typical: float
    errors: Errors = Errors()

    @classmethod
    def mixture(
        cls, parts: Sequence[Self], weights: Sequence[float], further: float, errors: Errors
    ) -> Self:
        """`further` is a variance for what the records cannot have shown."""
        shares = np.concatenate([w * part.weights for part, w in zip(parts, weights, strict=True)])
        means, variances, scatters = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("means", "variances", "scatters")
        )
        variances += further
        return cls(shares / shares.sum(), means, variances, scatters, parts[0].typical, errors)

    @property
    def centre(self) -> float:
        return float(self.weights @ self.means)

    def median(self, values: np.ndarray) -> float:
        order = np.argsort(values)
        return float(values[order[np.searchsorted(self.weights[order].cumsum(), 0.5)]])

    @property
    def variance(self) -> float:
        """Of a typical record."""
        return self.median(self.variances) + self.typical

    def band(self, rate: float, own_sd: float | None = None) -> tuple[float, float]:
        """Where a healthy record lies, but for a share `rate` of them."""
        sds, offsets = self._sds(own_sd), self.means - self.centre

        def reach(side: int) -> float:
            def excess(edge: float) -> float:
                return ndtri(self._tail(side * offsets - edge, sds)) - ndtri(rate * share(side))

            far = np.abs(offsets).max() + 4 * sds.max()
            while excess(far) > 0:
                far *= 4
            return side * min(brentq(excess, -np.abs(offsets).max(), far, xtol=1e-8), FARTHEST)

        return self.centre + reach(-1), self.centre + reach(1)

    def score(self, value: float, own_sd: float | None = None) -> float:
        """The standard normal deviate that is as rare as `value`."""
        side = 1 if value > self.centre else -1
        return -side * float(ndtri(self._tail(side * (self.means - value), self._sds(own_sd))))

    def _tail(self, distances: np.ndarray, sds: np.ndarray) -> float:
        return min(max(self.weights @ self.errors.below(distances / sds), 1e-300), 1 - 1e-12)

    def _sds(self, own_sd: float | None) -> np.ndarray:
        own = self.typical if own_sd is None else own_sd**2
        # The part of the scatter that is understated error grows with a poorer record's error.
        understated = np.minimum(self.scatters, (UNDERSTATED**2 - 1) * self.typical)
        return np.sqrt(self.variances + own + understated * max(own / self.typical - 1, 0))


class Regression:
    """The posterior of one log frequency's coefficients and scatter.

    `design` is (records, terms), scaled so that each coefficient has a standard normal prior.
    `variances` are the own errors of `values`. `further` is (hypotheses, records): variances that
    the records may have beside the common scatter, each hypothesis with its prior in `priors`.
    """

    def __init__(
        self,
        design: np.ndarray,
        values: np.ndarray,
        variances: np.ndarray,
        further: np.ndarray | None = None,
        priors: Sequence[float] = (1,),
    ) -> None:
        self._offset, self._typical = float(values.mean()), float(np.median(variances))
        known = variances + (np.zeros((1, 1)) if further is None else further)
        low, high = np.log([self._typical**0.5 / 20, WIDEST])
        grid = np.tile(np.linspace(low, high, GRID), (len(known), 1))
        # Many records fix the scatter more finely than the first grid does, so a second follows.
        coarse = self._solve(design, values - self._offset, known, grid)[0]
        grid = _refined(grid, coarse)
        logs, coefficients, covariances = self._solve(design, values - self._offset, known, grid)
        logs += np.log(np.asarray(priors) * (grid[:, 1] - grid[:, 0]))[:, None]
        self.log_evidence = float(np.logaddexp.reduce(logs.ravel()))
        weights = np.exp(logs - self.log_evidence)
        kept = weights > NEGLIGIBLE
        self._weights, self._scatters = weights[kept], np.exp(2 * grid[kept])
        self._coefficients, self._covariances = coefficients[kept], covariances[kept]
        self._hypotheses = kept.nonzero()[0]
        best = np.unravel_index(weights.argmax(), weights.shape)
        whole = known[best[0]] + np.exp(2 * grid[best])
        self.held_out_scores = _held_out_scores(design, values - self._offset, whole)

    def _solve(
        self, design: np.ndarray, values: np.ndarray, known: np.ndarray, grid: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """At each log scatter of `grid`: the log posterior density, and the coefficients' mean
        and covariance."""
        terms, scatters = design.shape[1], np.exp(2 * grid)
        weights = 1 / (known[:, None] + scatters[:, :, None])
        products = (design[:, :, None] * design[:, None]).reshape(len(values), -1)
        precisions = np.eye(terms) + (weights @ products).reshape(*grid.shape, terms, terms)
        covariances = np.linalg.inv(precisions)
        coefficients = np.einsum("hgij,hgj->hgi", covariances, weights @ (values * design.T).T)
        residuals = values - coefficients @ design.T
        misfits = (weights * residuals**2).sum(-1) + (coefficients**2).sum(-1)
        volumes = np.linalg.slogdet(precisions)[1] - np.log(weights).sum(-1)
        # Jeffreys' prior on the whole variance, which is what gives Student's t, and then a taper.
        prior = scatters / (scatters + self._typical)
        prior /= 1 + (scatters / max(USUAL**2, self._typical)) ** 4
        return np.log(prior) - (misfits + volumes) / 2, coefficients, covariances

    @property
    def coefficients(self) -> np.ndarray:
        return self._weights @ self._coefficients

    def predict(self, row: np.ndarray, further: np.ndarray | None = None) -> Prediction:
        """For a record with this row of the design, and this variance under each hypothesis."""
        variances = self._scatters + (self._covariances @ row @ row).clip(0)
        if further is not None:
            variances += further[self._hypotheses]
        means = self._offset + self._coefficients @ row
        return Prediction(self._weights, means, variances, self._scatters, self._typical)


def _refined(grid: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """Each row of `grid` anew, over the stretch that holds its posterior."""
    likely = logs > logs.max(1, keepdims=True) + np.log(NEGLIGIBLE)
    first = (likely.argmax(1) - 1).clip(0)
    last = (GRID - likely[:, ::-1].argmax(1)).clip(max=GRID - 1)
    return np.linspace(grid[0, first], grid[0, last], GRID, axis=1)


def _held_out_scores(design: np.ndarray, values: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Each record's standardised error, when its stretch of time is predicted by the rest."""
    if len(values) < FEWEST_TO_VALIDATE:
        return np.zeros(len(values))
    scores, weighted = [], design / variances[:, None]
    for held in np.array_split(np.arange(len(values)), STRETCHES):
        others, rows = weighted.copy(), design[held]
        others[held] = 0
        covariance = np.linalg.inv(np.eye(design.shape[1]) + others.T @ design)
        residuals = values[held] - rows @ covariance @ (values @ others)
        scores.append(residuals / np.sqrt(variances[held] + (rows @ covariance * rows).sum(1)))
    return np.concatenate(scores)
