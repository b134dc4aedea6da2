"""What a healthy record's frequency may be, given the healthy records before it.

    log frequency = design · coefficients + the estimate's own error + scatter

The coefficients are integrated out in closed form and the scatter's size on a grid, so the
prediction is a mixture of normals. Without an own error that is Student's t, whose band holds
its rate exactly with few records; with one, the band is never narrower than that error allows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp, ndtr, softmax

GRID, WIDEST = 96, 0.3
# One or two records cannot show their scatter. Until more do, it is taken to be mostly below this.
USUAL = 0.02
# Scatter may be own errors that were stated too small, by up to this factor.
UNDERSTATED = 3
NEGLIGIBLE = 1e-14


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

    @classmethod
    def blend(cls, parts: Sequence[Self], weights: Sequence[float], doubt: float = 0) -> Self:
        """`doubt` is a further variance, for what the records cannot have shown."""
        shares = np.concatenate([w * part.weights for part, w in zip(parts, weights, strict=True)])
        kept = shares > NEGLIGIBLE
        means, variances, scatters = (
            np.concatenate([getattr(part, name) for part in parts])[kept]
            for name in ("means", "variances", "scatters")
        )
        return cls(
            shares[kept] / shares[kept].sum(), means, variances + doubt, scatters, parts[0].typical
        )

    @property
    def centre(self) -> float:
        return float(self.weights @ self.means)

    def median(self, values: np.ndarray) -> float:
        order = np.argsort(values)
        return float(values[order[np.searchsorted(self.weights[order].cumsum(), 0.5)]])

    def band(self, rate: float, own_sd: float | None = None) -> tuple[float, float]:
        """Where a healthy record lies, but for a share `rate` of them."""
        own = self.typical if own_sd is None else own_sd**2
        # The part of the scatter that is understated error grows with a poorer record's error.
        understated = np.minimum(self.scatters, (UNDERSTATED**2 - 1) * self.typical)
        sds = np.sqrt(self.variances + own + understated * max(own / self.typical - 1, 0))
        offsets = self.means - self.centre

        def reach(side: int) -> float:
            def excess(edge: float) -> float:
                return self.weights @ ndtr((side * offsets - edge) / sds) - rate / 2

            far = np.abs(offsets).max() + 10 * sds.max()
            return side * brentq(excess, -far, far, xtol=1e-9)

        return self.centre + reach(-1), self.centre + reach(1)


class Regression:
    """One mode's records. `design` is (records, terms), scaled so that each coefficient has a
    standard normal prior; `variances` are the own errors of the log frequencies `values`.
    `further` is a variance that each record has beside the common scatter."""

    def __init__(
        self,
        design: np.ndarray,
        values: np.ndarray,
        variances: np.ndarray,
        further: np.ndarray | float = 0,
    ) -> None:
        self._offset, self._typical = float(values.mean()), float(np.median(variances))
        values, terms = values - self._offset, design.shape[1]
        own_sd = self._typical**0.5
        self._scatters = np.geomspace(own_sd / 20, WIDEST, GRID) ** 2
        weights = 1 / (variances + further + self._scatters[:, None])
        products = (design[:, :, None] * design[:, None]).reshape(len(values), -1)
        precisions = np.eye(terms) + (weights @ products).reshape(GRID, terms, terms)
        self._covariances = np.linalg.inv(precisions)
        self._coefficients = np.einsum("gij,gj->gi", self._covariances, weights * values @ design)
        residuals = values - self._coefficients @ design.T
        misfits = (weights * residuals**2).sum(1) + (self._coefficients**2).sum(1)
        volumes = np.linalg.slogdet(precisions)[1] - np.log(weights).sum(1)
        # Jeffreys' prior on the whole variance, which is what gives Student's t, and then a taper.
        prior = self._scatters / (self._scatters + self._typical)
        prior /= 1 + (self._scatters / max(USUAL, own_sd) ** 2) ** 4
        self._log_weights = np.log(prior / prior.sum()) - (misfits + volumes) / 2

    @property
    def log_evidence(self) -> float:
        return float(logsumexp(self._log_weights))

    @property
    def coefficients(self) -> np.ndarray:
        return softmax(self._log_weights) @ self._coefficients

    def predict(self, row: np.ndarray, further: float = 0) -> Prediction:
        """For a record with this row of the design."""
        return Prediction(
            softmax(self._log_weights),
            self._offset + self._coefficients @ row,
            self._scatters + further + (self._covariances @ row @ row).clip(0),
            self._scatters,
            self._typical,
        )
