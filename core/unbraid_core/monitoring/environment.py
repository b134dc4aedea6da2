"""How conditions move the modes: a slope against each, and a knee in one of them.

The knee is common to all modes. Its place is never sure, so predictions average over the
likely ones, and over there being none.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from scipy.special import ndtr, softmax

from unbraid_core.monitoring.baseline import HealthyRecord, Knee
from unbraid_core.monitoring.matching import FINEST, VAGUE
from unbraid_core.monitoring.prediction import Prediction, Regression

Ranges = Mapping[str, tuple[float, float]]

# How far a frequency may move over a condition's range, by a slope and past a knee.
SLOPE, BEND = 0.05, 0.1
# Beyond the range the slope may be another, as it is when the first frost comes. This is the
# error that is allowed for, one range's width away. Further out, the prediction stays as it is.
BEYOND = 0.02
# Below a knee the slope is steep, so a thermometer's error or lag adds more scatter there. These
# are the errors that are tried, as shares of the condition's range, each with its prior.
MISREADINGS = {0.004: 0.1, 0.015: 0.3, 0.035: 0.4, 0.08: 0.2}
# A condition counts when half of the records have it, or this many.
ENOUGH = 20
MOST_CONDITIONS, KNEE_MODES, KNEE_DRAWS = 16, 16, 12


def ranges_of(records: Sequence[HealthyRecord]) -> dict[str, tuple[float, float]]:
    counts = Counter(name for record in records for name in record.conditions)
    ranges = {}
    for name, count in counts.most_common(MOST_CONDITIONS):
        if count >= min(len(records) / 2, ENOUGH):
            values = [each.conditions[name] for each in records if name in each.conditions]
            ranges[name] = min(values), max(values)
    return ranges


class ConditionModel:
    """A log frequency over the healthy records, against the conditions in `ranges`.

    It is a weighted mean over `modes`, by id. For one mode, its weight is 1.
    """

    def __init__(
        self, records: Sequence[HealthyRecord], modes: Mapping[str, float], ranges: Ranges
    ) -> None:
        ranges = {name: ends for name, ends in ranges.items() if ends[0] < ends[1]}
        seen = [record for record in records if modes.keys() <= record.modes.keys()]
        complete = [record for record in seen if ranges.keys() <= record.conditions.keys()]
        self._ranges, self._records = (ranges, complete) if complete else ({}, seen)
        frequencies, sds, _ = np.array([[r.modes[key] for key in modes] for r in self._records]).T
        weights = np.array(list(modes.values()))
        self._values = weights @ np.log(frequencies)
        self._variances = weights**2 @ (sds / frequencies).clip(FINEST, VAGUE) ** 2

    def fit(self, knee: Knee | None, further: np.ndarray | float = 0) -> Regression:
        return Regression(self._design(self._places, knee), self._values, self._variances, further)

    def predict(self, knees: Sequence[Knee], conditions: Mapping[str, float]) -> Prediction:
        place = self._place([conditions])
        choices = [(k, k.weight) for k in knees if k.condition in self._ranges]
        straight = max(1 - sum(weight for _, weight in choices), 1e-9)
        bends, weights = zip((None, straight), *choices, strict=True)
        parts = [self._predict_at(place, knee) for knee in bends]
        outside = (np.abs(place) - 0.5).clip(0)
        return Prediction.blend(parts, weights, BEYOND**2 * float((outside**2).sum()))

    def _predict_at(self, place: np.ndarray, knee: Knee | None) -> Prediction:
        row, exact = self._design(place, knee)[0], self.fit(knee)
        if knee is None:
            return exact.predict(row)
        depths = self._depths(np.vstack([self._places, place]), knee)
        parts, evidences = [], []
        for error, prior in MISREADINGS.items():
            further = (BEND * exact.coefficients[-1] * error) ** 2 * ndtr(depths / error)
            fit = self.fit(knee, further[:-1])
            parts.append(fit.predict(row, further[-1]))
            evidences.append(np.log(prior) + fit.log_evidence)
        return Prediction.blend(parts, softmax(evidences))

    @cached_property
    def _places(self) -> np.ndarray:
        return self._place([record.conditions for record in self._records])

    def _place(self, rows: Sequence[Mapping[str, float]]) -> np.ndarray:
        """(rows, conditions), each from -0.5 to 0.5 over its range."""
        values = np.array([[row[name] for name in self._ranges] for row in rows])
        low, high = np.array(list(self._ranges.values())).reshape(-1, 2).T
        width = high - low
        return ((values - low).clip(-width, 2 * width) / width - 0.5).reshape(len(rows), -1)

    def _design(self, places: np.ndarray, knee: Knee | None) -> np.ndarray:
        terms = [np.ones(len(places)), *(SLOPE * places.T)]
        if knee is not None and knee.condition in self._ranges:
            terms.append(BEND * self._depths(places, knee).clip(0))
        return np.column_stack(terms)

    def _depths(self, places: np.ndarray, knee: Knee) -> np.ndarray:
        """How far each place is below the knee."""
        column = list(self._ranges).index(knee.condition)
        return self._place([dict.fromkeys(self._ranges, knee.at)])[0, column] - places[:, column]


def knees_of(records: Sequence[HealthyRecord], ranges: Ranges) -> list[Knee]:
    """Draws from the posterior of the knee. What their weights leave is the chance of none."""
    names = [name for name, (low, high) in ranges.items() if low < high]
    if not names:
        return []
    best_seen = Counter(mode_id for each in records for mode_id in each.modes)
    courses = [
        ConditionModel(records, {key: 1}, ranges) for key, _ in best_seen.most_common(KNEE_MODES)
    ]

    def evidence(knee: Knee | None) -> float:
        return sum(course.fit(knee).log_evidence for course in courses)

    if len(names) > 1:
        names = [max(names, key=lambda n: max(map(evidence, _candidates(n, ranges[n], 6))))]
    knees = _candidates(names[0], ranges[names[0]], 80)
    priors = np.log([sum(knee.weight for knee in knees), *(knee.weight for knee in knees)])
    chances = softmax(priors + [evidence(knee) for knee in (None, *knees)])
    draws = np.searchsorted(chances.cumsum(), (np.arange(KNEE_DRAWS) + 0.5) / KNEE_DRAWS)
    return [
        knees[at - 1].model_copy(update={"weight": count / KNEE_DRAWS})
        for at, count in Counter(draws.tolist()).items()
        if at
    ]


def _candidates(name: str, ends: tuple[float, float], count: int) -> list[Knee]:
    """Weighted by their prior: water freezes at 0, but a thermometer is not inside the deck."""
    places = np.linspace(*ends, count + 2)[1:-1].tolist()
    knees = [Knee(condition=name, at=at, weight=1 / count) for at in places]
    return knees + [Knee(condition=name, at=0, weight=0.5)] * (ends[0] < 0 < ends[1])
