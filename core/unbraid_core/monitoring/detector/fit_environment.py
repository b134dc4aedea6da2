"""Choose the terms by which conditions act, by their evidence in the healthy records."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from unbraid_core.monitoring.baseline import MOST_TERMS, HealthyRecord, Knee, Term
from unbraid_core.monitoring.detector import lags
from unbraid_core.monitoring.detector.environment import STEP, Environment, HealthyTable, Variable
from unbraid_core.monitoring.observation import MOST_CONDITIONS

# A condition counts when half of the records have it, or this many.
ENOUGH = 20
# Lags are tried when half of the records have them, and at least this many.
ENOUGH_FOR_LAGS = 40
# The terms are chosen on this many of the modes that are seen most.
MOST_MODES = 16
BEND_PLACES, KNEE_PLACES, KNEE_DRAWS = 16, 80, 8
# The log Bayes factor that a term needs, beyond the cost of having been picked from many.
CLEAR = 3


def ranges_of(records: Sequence[HealthyRecord]) -> dict[str, tuple[float, float]]:
    counts = Counter(name for record in records for name in record.conditions)
    ranges = {}
    for name, count in counts.most_common(MOST_CONDITIONS):
        if count >= min(len(records) / 2, ENOUGH):
            values = [each.conditions[name] for each in records if name in each.conditions]
            ranges[name] = min(values), max(values)
    return ranges


def fit_environment(records: Sequence[HealthyRecord], table: HealthyTable) -> Environment:
    """Add the best term while one is clear. Then let the first bend, or the best, be the knee."""
    plain = Environment.of(ranges_of(records))
    if not plain.ranges:
        return plain
    variables = plain.variables + _lagged_variables(plain, table)
    slopes = [Term(condition=name, lag_hours=hours) for name, hours in variables if hours]
    evidence = _Evidence(table, replace(plain, terms=slopes))
    bends = [bend for each in variables for bend in _bends(plain, each, BEND_PLACES)]
    candidates = [*slopes, *bends]
    columns = evidence.columns(candidates)

    terms: list[Term] = []
    while len(terms) < MOST_TERMS:
        # Modes scatter together, so their evidence does not add up: the clearest one decides.
        gains = evidence.gains(terms, columns)
        if gains.max() < math.log(gains.size) + CLEAR:
            break
        clear = gains.max(0) >= math.log(gains.size) + CLEAR
        terms.append(candidates[np.where(clear, gains.sum(0), -np.inf).argmax()])

    if (sharpest := next((term for term in terms if term.at is not None), None)) is not None:
        terms.remove(sharpest)
    else:
        present = [bend for bend in bends if not bend.lag_hours]
        sharpest = present[evidence.gains(terms, evidence.columns(present)).sum(0).argmax()]
    places = _bends(plain, (sharpest.condition, sharpest.lag_hours), KNEE_PLACES)
    knees = _draws(places, evidence.gains(terms, evidence.columns(places)).sum(0))
    return Environment(plain.ranges, [Term(**dict(term)) for term in terms], knees)


def is_step(table: HealthyTable, environment: Environment, records: np.ndarray) -> bool:
    """Whether the records of this mask lie off the others by more than conditions explain."""
    likeliest = sorted(environment.knees, key=lambda knee: knee.weight)[-1:]
    evidence = _Evidence(table, environment)
    gains = evidence.gains([*environment.terms, *likeliest], STEP * records[:, None])
    return bool(gains.max() > math.log(gains.size) + CLEAR)


def _lagged_variables(environment: Environment, table: HealthyTable) -> list[Variable]:
    fewest = max(ENOUGH_FOR_LAGS, len(table.weathers) / 2)
    return [
        (name, hours)
        for name in environment.ranges
        for hours in lags.HOURS.tolist()
        if sum(weather.get((name, hours)) is not None for weather in table.weathers) >= fewest
    ]


def _bends(environment: Environment, variable: Variable, count: int) -> list[Knee]:
    """Weighted by their prior: water freezes at 0, but a thermometer is not inside the deck."""
    name, hours = variable
    low, high = environment.ranges[name]
    priors = dict.fromkeys(np.linspace(low, high, count + 2)[1:-1].tolist(), 1 / count)
    priors |= {0: 0.5} if low < 0 < high else {}
    return [Knee(condition=name, lag_hours=hours, at=at, weight=w) for at, w in priors.items()]


def _draws(places: Sequence[Knee], gains: np.ndarray) -> list[Knee]:
    """Draws from the posterior of the knee. What their weights leave is the chance of none."""
    priors = np.array([place.weight for place in places])
    chances = softmax(np.log([priors.sum(), *priors]) + np.append(0, gains))
    draws = np.searchsorted(chances.cumsum(), (np.arange(KNEE_DRAWS) + 0.5) / KNEE_DRAWS)
    return [
        places[index - 1].model_copy(update={"weight": count / KNEE_DRAWS})
        for index, count in Counter(draws.tolist()).items()
        if index
    ]


class _Evidence:
    """Bayes factors for adding a column to a design. Quick, as each record has one variance."""

    def __init__(self, table: HealthyTable, environment: Environment) -> None:
        self._table, self._environment = table, environment
        self._positions = table.positions(environment)
        modes = np.argsort(-table.seen.sum(0), kind="stable")[:MOST_MODES]
        masks = np.eye(table.seen.shape[1], dtype=bool)
        self._rows = {mode: table.complete(environment, masks[mode]) for mode in modes}

    def columns(self, terms: Sequence[Term]) -> np.ndarray:
        return np.column_stack([self._environment.column(each, self._positions) for each in terms])

    def gains(self, terms: Sequence[Term], columns: np.ndarray) -> np.ndarray:
        """(modes, columns) log Bayes factors, against the slopes, the levels and `terms`."""
        levels = self._table.levels
        conditions = replace(self._environment, terms=terms).columns(self._positions)
        design = np.column_stack([levels[:, None] == np.unique(levels), *conditions]).astype(float)
        return np.array([self._gains(m, design[at], columns[at]) for m, at in self._rows.items()])

    def _gains(self, mode: int, design: np.ndarray, columns: np.ndarray) -> np.ndarray:
        rows = self._rows[mode]
        if (freedom := len(design) - design.shape[1]) < 2:
            return np.zeros(columns.shape[1])
        both = np.column_stack([self._table.values[rows, mode], columns])
        both = both - design @ np.linalg.lstsq(design, both)[0]
        residuals, columns = both[:, 0], both[:, 1:]
        # The own errors count as one more record, so that a perfect fit is no certainty.
        own = np.median(self._table.variances[rows, mode])
        squares = residuals @ residuals + own
        sizes, products = (columns**2).sum(0), (residuals @ columns) ** 2

        def log_evidence(variance: np.ndarray) -> np.ndarray:
            misfit = (squares - products / (sizes + variance)) / variance
            return -(freedom * np.log(variance) + misfit + np.log1p(sizes / variance)) / 2

        # The best variance lies near one of these: the column explains nothing, or all that it can.
        without, fitted = squares / freedom, (squares - products / (sizes + own)) / freedom
        best = np.maximum(log_evidence(without), log_evidence(fitted))
        return best + freedom * (np.log(without) + 1) / 2
