"""How often records come, and so when the next one is overdue. Times are seconds since 1970."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median_low

# So many intervals may pass without a record.
GRACE = 3
# Records that were sent in a burst say nothing of the pace, so no shorter interval is inferred.
SHORTEST = 600
DAY = 86400
FEWEST_GAPS, TIMES_KEPT = 2, 9


def usual_gap(times: Sequence[float]) -> float | None:
    gaps = [later - earlier for earlier, later in pairwise(sorted(set(times)))]
    return median_low(gaps) if len(gaps) >= FEWEST_GAPS else None


@dataclass
class Pace:
    """`assumed` is the interval until the history shows one."""

    assumed: float
    dates: list[float] = field(default_factory=list)
    deliveries: list[float] = field(default_factory=list)

    def add(self, date: float | None, received: float) -> None:
        if date is not None:
            self.dates = sorted({*self.dates, date})[-TIMES_KEPT:]
        if not self.deliveries or received > self.deliveries[-1] + GRACE * self._spacing:
            self.deliveries = [*self.deliveries, received][-TIMES_KEPT:]

    @property
    def interval(self) -> float:
        """Between records or, for a logger that sends many at a time, between its deliveries."""
        between_deliveries = usual_gap(self.deliveries) or 0
        in_batches = between_deliveries > 2 * GRACE * self._spacing
        return between_deliveries if in_batches else self._spacing

    @property
    def _spacing(self) -> float:
        return max(usual_gap(self.dates) or self.assumed, SHORTEST)
