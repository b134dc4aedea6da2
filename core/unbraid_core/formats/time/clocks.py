"""Read a time column: its unit, and the date that it starts at."""

from dataclasses import dataclass

import numpy as np

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats import vocabulary
from unbraid_core.formats.contents import Column
from unbraid_core.formats.time.grid import Timing
from unbraid_core.types.messages import quote
from unbraid_core.types.result import Notice

UNITS = {1.0: "seconds", 1e-3: "milliseconds", 1e-6: "microseconds", 1e-9: "nanoseconds"}
# Unix times from 1995 to 2065. No count since switching on is likely to fall among them.
UNIX_SECONDS = (8e8, 3e9)
DAY = 86400.0
# No 64-bit clock counts further, so a larger time is a damaged one.
LARGEST_TIME = 2e19
# The day numbers of 1 January 1970 in Excel and in MATLAB.
EPOCH_DAYS = (25569, 719529)


@dataclass(frozen=True)
class Clock:
    """`times` count from `zero`, in units of `unit` seconds (None where the file does not say).

    `noise` is their floating-point error, and `start` the date at `zero` where there is one.
    """

    column: Column
    times: np.ndarray
    zero: float
    noise: float
    unit: float | None
    start: np.datetime64 | None


def best_clock(columns: list[Column]) -> tuple[Clock, np.datetime64 | None]:
    """The time column that says most, and the first date that any of them gives."""
    clocks = [_clock(column) for column in columns]
    best = max(clocks, key=_merit) if len(clocks) > 1 else clocks[0]
    starts = [clock.start for clock in (best, *clocks) if clock.start is not None]
    return best, starts[0] if starts else None


def _merit(clock: Clock) -> tuple[float, ...]:
    steps = np.diff(clock.times)
    rises, falls = int((steps > 0).sum()), int((steps < 0).sum())
    moves = max(rises, falls)
    is_time = clock.column.role == "time"
    fineness = round(moves / len(steps), 2)
    usual = usual_step(clock.times)
    evenness = round(float(np.mean(np.abs(np.abs(steps[:10_000]) - usual) <= 0.01 * usual)), 1)
    usable = (moves > 2 and is_time, moves > 2, min(rises, falls) < 3, clock.unit is not None)
    return (*usable, fineness, evenness)


def _clock(column: Column) -> Clock:
    values = column.values
    largest = 0.0 if values.dtype.kind in "Mm" else _largest(values)
    if largest > LARGEST_TIME:
        values = np.where(np.abs(values) <= LARGEST_TIME, values, np.nan)
        largest = _largest(values)
    first = values[np.argmax(~np.isnan(values))]
    if values.dtype.kind in "Mm":
        times = (values - first) / np.timedelta64(1, "s")
        noise = max(1e-9, float(np.spacing(np.fmax.reduce(np.abs(times[[0, -1]]), initial=1))))
        if values.dtype.kind == "M":
            return Clock(column, times, 0.0, noise, 1.0, first)
        return Clock(column, times, float(first / np.timedelta64(1, "s")), noise, 1.0, None)
    zero, times = float(first), np.subtract(values, first, dtype=np.float64)
    precision = np.finfo(values.dtype if values.dtype.kind == "f" else np.float64).eps
    unit = vocabulary.time_unit(column.name, column.unit) if column.role == "time" else None
    start = None
    if column.role == "time":
        unit, start = _epoch(zero, usual_step(times), unit, column.name)
    return Clock(column, times, zero, float(precision) * largest, unit, start)


def _largest(values: np.ndarray) -> float:
    return max(abs(float(np.fmin.reduce(values))), abs(float(np.fmax.reduce(values))))


def usual_step(times: np.ndarray) -> float:
    steps = np.abs(np.diff(times[:10_000]))
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0


def _epoch(
    first: float, step: float, unit: float | None, name: str
) -> tuple[float | None, np.datetime64 | None]:
    """Recognise a count since 1970, or a spreadsheet's day number, by its size."""
    # A count too large for its stated unit is in a smaller one.
    for each in UNITS if unit is None or first * unit > UNIX_SECONDS[1] else [unit]:
        # Microseconds since switching on pass through the range too, in far longer steps.
        plausible = unit is not None or step * each <= 1000 or (step * each) % 1800 == 0
        if UNIX_SECONDS[0] < first * each < UNIX_SECONDS[1] and plausible:
            return each, moment(first * each)
    if unit == DAY or (unit is None and (0 < step < 2e-5 or "date" in vocabulary.words(name))):
        for epoch in EPOCH_DAYS:
            if UNIX_SECONDS[0] < (first - epoch) * DAY < UNIX_SECONDS[1]:
                return DAY, moment((first - epoch) * DAY)
    return unit, None


def moment(unix_seconds: float) -> np.datetime64:
    return np.datetime64(round(unix_seconds * 1e6), "us")


def settle_unit(clock: Clock, timing: Timing, rate: float | None) -> tuple[float, list[Notice]]:
    """Seconds in one unit of a time column that does not say. `rate` is any known otherwise."""
    name = quote(clock.column.name) if clock.column.name else "without a name"
    head = clock.times[:10_000] + clock.zero
    whole = bool((np.isnan(head) | (head == np.rint(head))).all())
    if rate is not None:
        for unit in UNITS:
            if abs(timing.step * unit * rate - 1) < 0.2:
                return unit, []
        if whole:
            return 1 / (timing.step * rate), []
    if timing.step < 1.5:
        return 1.0, []
    # Nobody logs every 19, 20 or 21 seconds, or every 8,333: those are a computer's ticks.
    if timing.notices or (timing.step > 1000 and round(timing.step) % 300):
        for unit, spelled in UNITS.items():
            if 4.9 <= 1 / (timing.step * unit) <= 510:
                message = (
                    f"The time column {name} has no unit and was read as {spelled}. "
                    "If that is wrong, set sample_rate."
                )
                return unit, [Notice(code="time_unit_assumed", message=message)]
    choices = ", ".join(f"{1 / (timing.step * u):.6g} Hz if {word}" for u, word in UNITS.items())
    raise InvalidRecord(
        f"The time column {name} goes in steps of {timing.step:.6g} and has no unit, so the rate "
        f"is {choices}. Set sample_rate, or put the unit in the name, as in 'time (ms)'."
    )


def simplest(rate: float, relative_error: float) -> float:
    """The rate with the fewest digits that the times cannot tell from the measured one."""
    rounded = (float(f"{rate:.{digits}g}") for digits in range(1, 13))
    return next((each for each in rounded if abs(each / rate - 1) <= relative_error + 1e-11), rate)
