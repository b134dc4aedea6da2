"""A baseline's history as charts against time."""

from array import array
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np

from unbraid_core.report.charts import Axis, Chart

FIELDS = ("frequency", "expected_frequency", "low", "high", "changed")
# A band is drawn in at most this many steps.
STEPS = 400
MINUTE, HOUR, DAY = 60, 3600, 86400
TICK_SECONDS = (1, 10, 30, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR)
TICK_DAYS, TICK_MONTHS, MOST_TICKS = (1, 2, 7, 14), (1, 3, 6, 12, 24, 60, 240, 1200), 5


class Timeline:
    """`entries` are those of a history as JSON objects, oldest first, and are read once."""

    def __init__(
        self, mode_ids: Sequence[str], conditions: Sequence[str], entries: Iterable[dict[str, Any]]
    ) -> None:
        times, self.with_new_modes = array("d"), 0
        self._modes = {mode_id: array("d") for mode_id in mode_ids}
        self._conditions = {name: array("d") for name in conditions}
        for entry in entries:
            times.append(datetime.fromisoformat(entry["recorded_at"]).timestamp())
            self.with_new_modes += bool(entry["new_modes"])
            compared = {mode["mode_id"]: mode for mode in entry["comparison"]}
            for mode_id, values in self._modes.items():
                row = map(compared.get(mode_id, {}).get, FIELDS)
                values.extend(np.nan if value is None else value for value in row)
            for name, values in self._conditions.items():
                values.append(entry["conditions"].get(name, np.nan))
        self.times = np.array(times)

    def counts(self, mode_id: str) -> tuple[int, int]:
        """In how many records a mode was seen, and in how many it had changed."""
        frequencies, *_, changed = self._columns(mode_id)
        return int(np.isfinite(frequencies).sum()), int(np.nansum(changed))

    def mode(self, mode_id: str, relative: bool = False) -> Chart | None:
        """Its frequency or, with `relative`, its shift in percent from what was expected."""
        found, expected, low, high, changed = self._columns(mode_id)
        if np.isnan(expected).all():
            return None
        if relative:
            found, expected, low, high = 100 * (
                np.array([found, expected, low, high]) / expected - 1
            )
        title = f"{'Shift' if relative else 'Frequency'} of {mode_id} over time"
        chart = Chart(title, self._axis, _around([found, low, high], 3 if relative else 5))
        # A record holds half way to its neighbours, so that a lone one has a band too.
        edges = np.r_[self._axis.low, (self.times[1:] + self.times[:-1]) / 2, self._axis.high]
        starts = np.unique((STEPS * self._axis.place(self.times)).astype(int), return_index=True)[1]
        across = np.c_[edges[starts], edges[np.r_[starts[1:], -1]]].ravel()
        low, high = np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)
        chart.band(across, low.repeat(2), high.repeat(2), "interval")
        for style, alarm in (("mode", 0), ("changed", 1)):
            chart.dots(self.times[changed == alarm], found[changed == alarm], style)
        return chart

    def condition(self, name: str) -> Chart | None:
        if np.isnan(values := np.array(self._conditions[name])).all():
            return None
        chart = Chart(f"{name} over time", self._axis, _around([values], 3))
        chart.dots(self.times, values, "measured")
        return chart

    @property
    def span(self) -> tuple[datetime, datetime]:
        return _moment(self.times[0]), _moment(self.times[-1])

    def _columns(self, mode_id: str) -> np.ndarray:
        return np.array(self._modes[mode_id]).reshape(-1, len(FIELDS)).T

    @cached_property
    def _axis(self) -> Axis:
        margin = max(0.02 * np.ptp(self.times), 1)
        low, high = self.times[0] - margin, self.times[-1] + margin
        return Axis(low, high, named=[tick for tick in _ticks(low, high) if low <= tick[0] <= high])


def _around(curves: Sequence[np.ndarray], ticks: int) -> Axis:
    low, high = float(np.nanmin(curves)), float(np.nanmax(curves))
    margin = 0.08 * (high - low) or 1
    return Axis(low - margin, high + margin, most_ticks=ticks)


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)


def _ticks(low: float, high: float) -> list[tuple[float, str]]:
    """Round times in UTC."""
    least = (high - low) / MOST_TICKS
    for step in (*TICK_SECONDS, *(DAY * days for days in TICK_DAYS)):
        if step >= least:
            clock = "%H:%M" if step >= MINUTE else "%H:%M:%S"
            places = step * np.arange(low // step, high // step + 1)
            return [(at, format(_moment(at), clock if at % DAY else "%d %b")) for at in places]
    step = next((months for months in TICK_MONTHS if 30 * DAY * months >= least), TICK_MONTHS[-1])
    months = range(12 * _moment(low).year // step * step, 12 * _moment(high).year + 12, step)
    firsts = [datetime(month // 12, month % 12 + 1, 1, tzinfo=UTC) for month in months]
    return [(first.timestamp(), format(first, "%b %Y" if step < 12 else "%Y")) for first in firsts]
