"""How conditions move the modes: a slope against each, a knee, and the baseline's further terms.

The knee is the sharpest change of slope, as at freezing, and is common to all modes. Its place is
never sure, so predictions average over the likely ones, and over there being none.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from unbraid_core.monitoring.baseline import HealthyRecord, Knee, Term
from unbraid_core.monitoring.detector.prediction import Errors, Prediction, Regression
from unbraid_core.monitoring.matching import FINEST, VAGUE
from unbraid_core.monitoring.observation import Lagged

Ranges = Mapping[str, tuple[float, float]]
# A condition, and the hours of its lag.
Variable = tuple[str, int]
AnyTerm = TypeVar("AnyTerm", bound=Term)

# How far a frequency may move: over a condition's range, past a knee, and from level to level.
SLOPE, BEND, STEP = 0.05, 0.1, 0.2
# Beyond the range the slope may be another, as it is when the first frost comes. This is the
# error that is allowed for, one range's width away. Further out, the prediction stays as it is.
BEYOND = 0.02
# Below a knee the slope is steep, so a thermometer's error or lag adds more scatter there. These
# are the errors that are tried, as shares of the condition's range, and their priors.
MISREADINGS = np.array([0.004, 0.015, 0.03, 0.05, 0.08, 0.14])
MISREADING_PRIORS = (0.05, 0.2, 0.3, 0.25, 0.15, 0.05)
# Ice adds scatter of its own, also to a frequency that it does not raise. So the slope that a
# misreading acts on is at least this many standard deviations over the range.
LEAST_SLOPE = 15
# As a share of the range.
NEAR_KNEE = 0.05


@dataclass(frozen=True)
class Weather:
    """The conditions of one record."""

    conditions: Mapping[str, float]
    lagged: Lagged

    def get(self, variable: Variable) -> float | None:
        name, hours = variable
        return (self.lagged.get(hours, {}) if hours else self.conditions).get(name)


@dataclass(frozen=True)
class Environment:
    """The terms by which conditions act. `ranges` has only conditions that vary."""

    ranges: Ranges
    terms: Sequence[Term]
    knees: Sequence[Knee]

    @classmethod
    def of(cls, ranges: Ranges, terms: Sequence[Term] = (), knees: Sequence[Knee] = ()) -> Self:
        varying = {name: ends for name, ends in ranges.items() if ends[0] < ends[1]}
        return cls(
            varying,
            [term for term in terms if term.condition in varying],
            [knee for knee in knees if knee.condition in varying],
        )

    @property
    def variables(self) -> list[Variable]:
        lagged = [(term.condition, term.lag_hours) for term in (*self.terms, *self.knees)]
        return list(dict.fromkeys([*((name, 0) for name in self.ranges), *lagged]))

    @property
    def middle(self) -> dict[Variable, np.ndarray]:
        """The positions of a record in the middle of each range."""
        return dict.fromkeys(self.variables, np.zeros(1))

    def given(self, weather: Weather) -> Self:
        """Without the conditions that `weather` lacks, and with present values for unknown lags."""

        def usable(term: AnyTerm) -> AnyTerm:
            known = weather.get((term.condition, term.lag_hours)) is not None
            return term if known else term.model_copy(update={"lag_hours": 0})

        ranges = {name: ends for name, ends in self.ranges.items() if name in weather.conditions}
        return self.of(ranges, list(map(usable, self.terms)), list(map(usable, self.knees)))

    def positions(self, weathers: Sequence[Weather]) -> dict[Variable, np.ndarray]:
        """Each variable from -0.5 to 0.5 over its condition's range, and NaN where unknown."""
        return {
            variable: self.position(variable[0], [weather.get(variable) for weather in weathers])
            for variable in self.variables
        }

    def position(self, name: str, values: Sequence[float | None] | np.ndarray) -> np.ndarray:
        low, high = self.ranges[name]
        width = high - low
        return (np.array(values, float) - low).clip(-width, 2 * width) / width - 0.5

    def depth(self, term: Term, positions: Mapping[Variable, np.ndarray]) -> np.ndarray:
        """How far each position is below the place where the slope changes."""
        return self.position(term.condition, [term.at]) - positions[term.condition, term.lag_hours]

    def column(self, term: Term, positions: Mapping[Variable, np.ndarray]) -> np.ndarray:
        if term.at is None:
            return SLOPE * positions[term.condition, term.lag_hours]
        return BEND * self.depth(term, positions).clip(0)

    def columns(self, positions: Mapping[Variable, np.ndarray]) -> list[np.ndarray]:
        """The design, but for the knee."""
        slopes = [SLOPE * positions[name, 0] for name in self.ranges]
        return slopes + [self.column(term, positions) for term in self.terms]


class HealthyTable:
    """The healthy records as arrays: (records, modes) log frequencies, NaN where not seen."""

    def __init__(self, records: Sequence[HealthyRecord], mode_ids: Sequence[str]) -> None:
        absent = (None, None, None)
        cells = np.array(
            [[r.modes.get(key, absent)[:2] for key in mode_ids] for r in records], float
        )
        frequencies, sds = cells[..., 0], np.nan_to_num(cells[..., 1])
        self.values = np.log(frequencies)
        self.variances = (sds / frequencies).clip(FINEST, VAGUE) ** 2
        self.seen = np.isfinite(frequencies)
        self.levels = np.array([record.level for record in records])
        self.weathers = [Weather(record.conditions, record.lagged) for record in records]
        self._positions: dict[tuple[Variable, ...], dict[Variable, np.ndarray]] = {}

    def positions(self, environment: Environment) -> dict[Variable, np.ndarray]:
        if (key := tuple(environment.variables)) not in self._positions:
            self._positions[key] = environment.positions(self.weathers)
        return self._positions[key]

    def complete(self, environment: Environment, modes: np.ndarray) -> np.ndarray:
        """Which records have all of the environment's variables, and the modes of this mask."""
        known = map(np.isfinite, self.positions(environment).values())
        return np.all([self.seen[:, modes].all(1), *known], 0)


class FrequencyModel:
    """A weighted sum of log frequencies over the healthy records, against the conditions.

    `weights` has one for each mode of the table. `regressors` is (regressors, modes): further such
    sums that it is regressed on, each scaled so that its coefficient has a standard normal prior.
    """

    def __init__(
        self,
        table: HealthyTable,
        environment: Environment,
        weights: np.ndarray,
        regressors: np.ndarray | None = None,
    ) -> None:
        self._regressors = np.zeros((0, len(weights))) if regressors is None else regressors
        used = (weights != 0) | self._regressors.any(0)
        if not (rows := table.complete(environment, used)).any():
            environment = Environment.of({})
            rows = table.complete(environment, used)
        self._environment, self._weights = environment, weights
        logs = np.nan_to_num(table.values[rows])
        self._means = logs.mean(0)
        # The first level with these modes stands for any level that lacks them.
        self._levels = np.unique(table.levels[rows])[1:]
        positions = {key: each[rows] for key, each in table.positions(environment).items()}
        design = self._design(positions, table.levels[rows], logs)
        variances = np.nan_to_num(table.variances[rows]) @ weights**2
        self._fits = [
            _KneeFit(environment, knee, design, positions, logs @ weights, variances)
            for knee in _alternatives(environment.knees)
        ]
        self._likeliest = max(self._fits, key=lambda fit: fit.weight)
        # A frost errs in its own way, which says nothing of mild weather.
        scores, frost = (
            self._likeliest.regression.held_out_scores,
            self._frost(positions, len(logs)),
        )
        self._errors = {True: Errors.fitted(scores[frost]), False: Errors.fitted(scores[~frost])}

    def predict(
        self, positions: Mapping[Variable, np.ndarray], level: int, logs: np.ndarray | None = None
    ) -> Prediction:
        """For one record. `logs` are its log frequencies, which only regressors need."""
        logs = self._means if logs is None else logs
        row = self._design(positions, np.array([level]), logs[None])
        outside = [max(abs(positions[name, 0][0]) - 0.5, 0) for name in self._environment.ranges]
        return Prediction.mixture(
            [fit.predict(row, positions) for fit in self._fits],
            [fit.weight for fit in self._fits],
            BEYOND**2 * sum(distance**2 for distance in outside),
            self._errors[self._frost(positions, 1).item()],
        )

    @property
    def gradient(self) -> np.ndarray:
        """How its residual moves with each log frequency."""
        count = len(self._regressors)
        slopes = sum(fit.weight * fit.regression.coefficients[:count] for fit in self._fits)
        return self._weights - slopes @ self._regressors

    def _frost(self, positions: Mapping[Variable, np.ndarray], records: int) -> np.ndarray:
        """Which records lie below the knee, or so near it that they may."""
        if (knee := self._likeliest.knee) is None:
            return np.zeros(records, bool)
        return self._environment.depth(knee, positions) > -NEAR_KNEE

    def _design(
        self, positions: Mapping[Variable, np.ndarray], levels: np.ndarray, logs: np.ndarray
    ) -> np.ndarray:
        others = (logs - self._means) @ self._regressors.T
        steps = STEP * (levels[:, None] == self._levels)
        conditions = self._environment.columns(positions)
        return np.column_stack([others, np.ones(len(levels)), steps, *conditions])


def _alternatives(knees: Sequence[Knee]) -> Sequence[Knee | None]:
    return knees if sum(knee.weight for knee in knees) > 1 - 1e-6 else [None, *knees]


class _KneeFit:
    """The regression with one place of the knee, or with none."""

    def __init__(
        self,
        environment: Environment,
        knee: Knee | None,
        design: np.ndarray,
        positions: Mapping[Variable, np.ndarray],
        values: np.ndarray,
        variances: np.ndarray,
    ) -> None:
        self._environment, self.knee = environment, knee
        if knee is None:
            self.weight = 1 - sum(each.weight for each in environment.knees)
            self.regression = Regression(design, values, variances)
            return
        design = np.column_stack([design, environment.column(knee, positions)])
        exact = Regression(design, values, variances)
        sd = exact.predict(np.zeros(design.shape[1])).variance ** 0.5
        self._slope = np.hypot(BEND * exact.coefficients[-1], LEAST_SLOPE * sd)
        further = self._misread(environment.depth(knee, positions))
        self.weight = knee.weight
        self.regression = Regression(design, values, variances, further, MISREADING_PRIORS)

    def predict(self, row: np.ndarray, positions: Mapping[Variable, np.ndarray]) -> Prediction:
        if self.knee is None:
            return self.regression.predict(row[0])
        depth = self._environment.depth(self.knee, positions)
        row = np.append(row[0], BEND * depth.clip(0))
        return self.regression.predict(row, self._misread(depth)[:, 0])

    def _misread(self, depths: np.ndarray) -> np.ndarray:
        """(misreadings, records) variances. Above the knee they fade as the band's edge does: a
        reading that is three errors above it cannot belong to a frost."""
        return (self._slope * (MISREADINGS[:, None] + depths.clip(max=0) / 3).clip(0)) ** 2
