"""Test the modes together: weather moves them in step, and damage does not.

Their joint distribution is taken apart into a chain. Its first link is their weighted mean, which
shows damage that lowers several modes a little. Each further link is one mode, given the mean and
the modes before it, which shows a mode that leaves the others. A healthy record's scores along
the chain are independent and standard normal, however the modes are correlated.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, ndtr

from unbraid_core.monitoring.detector.environment import (
    Environment,
    FrequencyModel,
    HealthyTable,
    Variable,
)
from unbraid_core.monitoring.detector.prediction import share

MOST_MODES = 10
# The chain is learnt from the records that have all its modes: this share of them, or this many.
COMPLETE_SHARE, ENOUGH = 0.75, 100
# With fewer records, the links' scores rest on one assumption, and so are not independent.
FEWEST_FOR_PATTERN = 8
# A link rests on one more of the modes before it for each so many records, up to a limit.
RECORDS_PER_REGRESSOR, MOST_REGRESSORS = 8, 3


def steady_modes(table: HealthyTable, candidates: int) -> np.ndarray:
    """A mask of the modes that can be tested together, from among the first `candidates`."""
    steady, fewest = np.zeros(table.seen.shape[1], bool), COMPLETE_SHARE * len(table.seen)
    for mode in np.argsort(-table.seen[:, :candidates].sum(0), kind="stable")[:MOST_MODES]:
        steady[mode] = True
        steady[mode] = table.seen[:, steady].all(1).sum() >= min(fewest, ENOUGH)
    return steady


@dataclass(frozen=True)
class JointScores:
    """The chance of a mean, and of a pattern, so far out. `suspect` is the mode most to blame."""

    mean: float
    pattern: float
    suspect: int


class Chain:
    """`variances` is each mode's typical one, and infinite for a mode that takes no part."""

    def __init__(
        self, table: HealthyTable, environment: Environment, variances: np.ndarray
    ) -> None:
        modes = np.argsort(variances, kind="stable")[: np.isfinite(variances).sum()]
        # Weights that followed the baseline's luck would understate the mean's scatter, so a mode
        # counts for less only as far as its variance is above the median by more than chance.
        records = table.complete(environment, np.isfinite(variances)).sum()
        chance = np.exp(2 * np.sqrt(2 / max(records - 1, 1)))
        mean = 1 / np.maximum(variances / chance, np.median(variances[modes]))
        mean /= mean.sum()
        # The mean and the others fix the last mode.
        contrasts = np.eye(len(mean))[modes[:-1]] - mean
        if records < FEWEST_FOR_PATTERN + len(environment.variables):
            contrasts = contrasts[:0]
        reach = min(MOST_REGRESSORS, records // RECORDS_PER_REGRESSOR)
        self._sums = np.vstack([mean, contrasts])
        self._links = [FrequencyModel(table, environment, mean)] + [
            FrequencyModel(table, environment, contrast, np.vstack([mean, contrasts[:at][:reach]]))
            for at, contrast in enumerate(contrasts)
        ]
        self._gradients = np.array([link.gradient for link in self._links])

    def scores(
        self,
        positions: Mapping[Variable, np.ndarray],
        level: int,
        logs: np.ndarray,
        sds: np.ndarray,
    ) -> JointScores:
        """`logs` and `sds` are a record's log frequencies and their own errors, for each mode."""
        predictions = [link.predict(positions, level, logs) for link in self._links]
        owns = np.sqrt(self._sums**2 @ sds**2)
        found = zip(predictions, self._sums @ logs, owns, strict=True)
        scores = np.array([prediction.score(value, own) for prediction, value, own in found])
        # The score that each mode has when it is judged given all the others.
        whitening = self._gradients / np.sqrt([each.variance for each in predictions])[:, None]
        blame = np.abs(scores @ whitening) / np.linalg.norm(whitening, axis=0).clip(1e-300)
        return JointScores(
            float(ndtr(-abs(scores[0])) / share(scores[0])),
            float(chdtrc(len(scores) - 1, scores[1:] @ scores[1:])) if len(scores) > 1 else 1,
            int(blame.argmax()),
        )
