"""A baseline's history as charts against time, and as a list of its alarms."""

from array import array
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np

from unbraid_core.report import dates
from unbraid_core.report.charts import Axis, Chart

# How a mode of a record was judged, as CSS classes. A pattern is an alarm inside the mode's band.
STYLES = ("mode", "cleared", "pattern", "changed")
STEPS = 400  # in which a band is drawn, at most
OUTAGE = 4  # usual intervals without a record, which break the band
# A few early records are off the chart if the gap after them is this many times the rest's span.
REMOTE, FEW = 3, 0.1
LATEST, MOST_ALARMS = 8, 20

Entry = dict[str, Any]


@dataclass(frozen=True)
class Row:
    """A record, as a table shows it."""

    time: datetime
    job: str | None
    state: str
    shifts: dict[str, float]  # of the modes that had changed
    warnings: list[str]

    @classmethod
    def of(cls, entry: Entry) -> "Row":
        changed = [mode for mode in entry["comparison"] if mode["changed"]]
        return cls(
            datetime.fromisoformat(entry["recorded_at"]),
            entry.get("job"),
            "cleared" if changed and entry.get("adopted") else entry["verdict"],
            {mode["mode_id"]: mode["frequency_shift"] or 0 for mode in changed},
            entry["warnings"],
        )


@dataclass
class Alarm:
    """Changed records, up to one by which each of their modes has been seen unchanged."""

    first: Row
    last: Row
    raised_by: Row | None = None  # the record that made the change persistent
    records: int = 0
    shifts: dict[str, float] = field(default_factory=dict)  # the largest of each mode
    in_doubt: set[str] = field(default_factory=set)


class Timeline:
    """`entries` are those of a history as JSON objects, oldest first, and are read once."""

    def __init__(self, entries: Iterable[Entry], persistence: int, now: datetime) -> None:
        self._persistence, self._now = persistence, now
        self._modes: dict[str, array[float]] = defaultdict(lambda: array("d"))
        self._conditions: dict[str, array[float]] = defaultdict(lambda: array("d"))
        self.latest: deque[Row] = deque(maxlen=LATEST)
        self.alarms: deque[Alarm] = deque(maxlen=MOST_ALARMS)
        self.with_new_modes = 0
        self._alarm: Alarm | None = None
        times = array("d")
        for entry in entries:
            self.latest.append(row := Row.of(entry))
            times.append(time := row.time.timestamp())
            self.with_new_modes += bool(entry["new_modes"])
            self._follow_alarm(row, entry)
            for mode in entry["comparison"]:
                found = mode["frequency"] or np.nan
                band = mode["expected_frequency"], mode["low"], mode["high"]
                self._modes[mode["mode_id"]].extend((time, found, *band, _style(mode, row)))
            for name, value in entry["conditions"].items():
                self._conditions[name].extend((time, value))
        self.times = np.array(times)

    @property
    def mode_ids(self) -> list[str]:
        return list(self._modes)

    def counts(self, mode_id: str) -> tuple[int, int]:
        """In how many records a mode was seen, and in how many it raised an alarm that counts."""
        _, found, *_, styles = self._columns(mode_id)
        return int(np.isfinite(found).sum()), int((styles >= STYLES.index("pattern")).sum())

    def last_seen(self, mode_id: str) -> tuple[float, float] | None:
        """Its frequency and what was expected."""
        _, found, expected, *_ = self._charted(self._columns(mode_id))
        seen = np.flatnonzero(np.isfinite(found))
        return (found[seen[-1]], expected[seen[-1]]) if len(seen) else None

    def mode(self, mode_id: str) -> tuple[Chart, Chart] | None:
        """Its shift in percent with its band, and its frequency.

        Only the shift has a band. Conditions move a frequency's band faster than a long chart
        can show, so that it would cover the alarms.
        """
        times, found, expected, low, high, styles = self._charted(self._columns(mode_id))
        if np.isnan(found).all():
            return None
        shifts, low, high = 100 * (np.array([found, low, high]) / expected - 1)
        edges, bottom, top = self._band(times, low, high, styles == STYLES.index("changed"))
        typical = np.nanquantile(np.r_[bottom, top], [0.05, 0.95])
        y = Axis.around(np.r_[shifts, typical])
        shift = Chart(f"Shift of {mode_id} over time", self._axis, y)
        shift.band(edges, bottom, top, "interval")
        frequency = Chart(f"Frequency of {mode_id} over time", self._axis, Axis.around(found))
        for index, style in enumerate(STYLES):
            shift.dots(times[styles == index], shifts[styles == index], style)
            frequency.dots(times[styles == index], found[styles == index], style)
        return shift, frequency

    def condition(self, name: str) -> Chart | None:
        times, values = self._charted(np.reshape(self._conditions.get(name, []), (-1, 2)).T)
        if not len(times):
            return None
        chart = Chart(f"{name} over time", self._axis, Axis.around(values))
        chart.dots(times, values, "measured")
        return chart

    @cached_property
    def charted(self) -> np.ndarray:
        """The records' times, but for those of a wrong clock, which would squeeze all the rest."""
        times = self.times[self.times <= self._now.timestamp() + dates.DAY]
        times = times if len(times) else self.times
        after = times[1 : 1 + max(1, int(FEW * len(times)))]
        remote = (after - times[: len(after)] > REMOTE * (times[-1:] - after)) & (
            after < times[-1:]
        )
        return times[np.flatnonzero(remote).max(initial=-1) + 1 :]

    @property
    def off_chart(self) -> list[tuple[int, datetime, datetime]]:
        """How many records lie before the charts and after them, each from when to when."""
        sides = self.times[self.times < self.charted[0]], self.times[self.times > self.charted[-1]]
        return [(len(s), dates.moment(s[0]), dates.moment(s[-1])) for s in sides if len(s)]

    @property
    def span(self) -> tuple[datetime, datetime]:
        return dates.moment(self.charted[0]), dates.moment(self.charted[-1])

    def _follow_alarm(self, row: Row, entry: Entry) -> None:
        alarm = self._alarm
        if row.shifts:
            if alarm is None or not alarm.in_doubt or alarm.last.state != row.state:
                alarm = self._alarm = Alarm(row, row)
            alarm.last, alarm.records = row, alarm.records + 1
            for mode_id, shift in row.shifts.items():
                alarm.shifts[mode_id] = max(shift, alarm.shifts.get(mode_id, 0), key=abs)
            if alarm.records == self._persistence:
                alarm.raised_by = row
                self.alarms.append(alarm)
        if alarm is not None:
            unseen = {mode["mode_id"] for mode in entry["comparison"] if mode["source"] is None}
            alarm.in_doubt = alarm.in_doubt & unseen | row.shifts.keys()

    def _columns(self, mode_id: str) -> np.ndarray:
        return np.reshape(self._modes.get(mode_id, []), (-1, 6)).T

    def _charted(self, columns: np.ndarray) -> np.ndarray:
        return columns[:, np.isin(columns[0], self.charted)]

    @cached_property
    def _axis(self) -> Axis:
        return Axis.of_dates(self.charted[0], self.charted[-1])

    def _band(
        self, times: np.ndarray, low: np.ndarray, high: np.ndarray, outside: np.ndarray
    ) -> np.ndarray:
        """Times, lows and highs of a band in steps, with NaN across an outage.

        A step has the median band of its records, narrowed to the band of any alarm among them.
        """
        width = self._axis.high - self._axis.low
        intervals = np.diff(np.unique(times))
        usual = max(np.median(intervals) if len(intervals) else width / 20, width / STEPS)
        starts = np.unique((STEPS * self._axis.place(times)).astype(int), return_index=True)[1]
        points = []
        for start, end in zip(starts, [*starts[1:], len(times)], strict=True):
            alarms = start + np.flatnonzero(outside[start:end])
            bottom = low[alarms].max(initial=np.median(low[start:end]))
            top = high[alarms].min(initial=np.median(high[start:end]))
            before = times[start] - times[start - 1] if start else np.inf
            after = times[end] - times[end - 1] if end < len(times) else np.inf
            # A record holds half way to its neighbours, but not into an outage.
            back, ahead = ((gap if gap <= OUTAGE * usual else usual) / 2 for gap in (before, after))
            points += [(times[start] - back, bottom, top), (times[end - 1] + ahead, bottom, top)]
            if after > OUTAGE * usual:
                points.append((times[end - 1] + ahead, np.nan, np.nan))
        return np.transpose(points)


def _style(mode: dict[str, Any], row: Row) -> int:
    if not mode["changed"]:
        return STYLES.index("mode")
    if row.state == "cleared":
        return STYLES.index("cleared")
    return STYLES.index("changed" if mode.get("cause") in (None, "frequency") else "pattern")
