"""Running means of the conditions: a massive structure follows the air's temperature late."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta

import numpy as np

from unbraid_core.monitoring.observation import Lagged, rounded

# The time constants that are tried.
HOURS = np.array([2, 5, 12, 30, 72])
# A longer gap hides the course of a day.
LONGEST_GAP = timedelta(hours=7)
# The means count as known when records cover this share of the memory of the middle one.
COVERED = 0.6
# How far back the records matter.
MEMORY = timedelta(hours=3 * int(HOURS[-1]))

Moment = tuple[datetime, Mapping[str, float]]


def lagged(series: Sequence[Moment], earlier: Iterable[Moment] = ()) -> list[Lagged]:
    """For each moment of `series`, in any order: the means by hours, where they are known."""
    moments = [*series, *earlier]
    means: dict[str, _RunningMeans] = {}
    found: list[Lagged] = [{} for _ in series]
    for index in sorted(range(len(moments)), key=lambda index: moments[index][0]):
        time, conditions = moments[index]
        for name, value in conditions.items():
            if name not in means:
                means[name] = _RunningMeans(time, value)
            means[name].advance(time, value)
            if index < len(series):
                for hours, mean in means[name].known.items():
                    found[index].setdefault(hours, {})[name] = mean
    return found


class _RunningMeans:
    """Exponential means of a condition that is taken to run straight from record to record."""

    def __init__(self, time: datetime, value: float) -> None:
        self._time, self._value = time, value
        self._sums, self._covered = np.zeros(len(HOURS)), np.zeros(len(HOURS))

    def advance(self, time: datetime, value: float) -> None:
        if gap := time - self._time:
            steps = gap / timedelta(hours=1) / HOURS
            fresh = -np.expm1(-steps)
            self._sums *= 1 - fresh
            self._covered *= 1 - fresh
            if gap <= LONGEST_GAP:
                self._sums += fresh * self._value + (1 - fresh / steps) * (value - self._value)
                self._covered += fresh
        self._time, self._value = time, value

    @property
    def known(self) -> dict[int, float]:
        if self._covered[len(HOURS) // 2] < COVERED:
            return {}
        means = (self._sums / self._covered).tolist()
        return {hours: rounded(mean, 6) for hours, mean in zip(HOURS.tolist(), means, strict=True)}
