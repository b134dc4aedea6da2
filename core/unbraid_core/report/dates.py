"""Round dates for a time axis, in UTC. Times are seconds since 1970."""

from datetime import UTC, datetime, timedelta

import numpy as np

MINUTE, HOUR, DAY = 60, 3600, 86400
TICK_SECONDS = (1, 10, 30, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR)
TICK_DAYS, TICK_MONTHS, MOST_TICKS = (1, 2, 7, 14), (1, 3, 6, 12, 24, 60, 240, 1200), 5


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds)


def ticks(low: float, high: float) -> list[tuple[float, str]]:
    return [(float(at), label) for at, label in _round_times(low, high) if low <= at <= high]


def _round_times(low: float, high: float) -> list[tuple[float, str]]:
    least = (high - low) / MOST_TICKS
    for step in (*TICK_SECONDS, *(DAY * days for days in TICK_DAYS)):
        if step >= least:
            clock = "%H:%M" if step >= MINUTE else "%H:%M:%S"
            places = step * np.arange(low // step, high // step + 1)
            return [(at, format(moment(at), clock if at % DAY else "%d %b")) for at in places]
    step = next((months for months in TICK_MONTHS if 31 * DAY * months >= least), TICK_MONTHS[-1])
    months = range(12 * moment(low).year // step * step, 12 * moment(high).year + 12, step)
    firsts = [datetime(month // 12, month % 12 + 1, 1, tzinfo=UTC) for month in months]
    return [(first.timestamp(), format(first, "%b %Y" if step < 12 else "%Y")) for first in firsts]
