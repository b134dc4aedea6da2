"""Read a time column: its unit, and the date that it starts at."""

from dataclasses import dataclass

import numpy as np

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats import vocabulary
from unbraid_core.formats.contents import Column
from unbraid_core.formats.time.epochs import UNITS, find_epoch
from unbraid_core.formats.time.grid import Timing
from unbraid_core.formats.time.units import UnknownUnit, is_other_axis, not_in_time
from unbraid_core.types.messages import quote
from unbraid_core.types.result import Notice

# No 64-bit clock counts further, so a larger time is a damaged one.
LARGEST_TIME = 2e19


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
        unit, start = find_epoch(zero, usual_step(times), unit, f"{column.name} {column.unit}")
    return Clock(column, times, zero, float(precision) * largest, unit, start)


def _largest(values: np.ndarray) -> float:
    return max(abs(float(np.fmin.reduce(values))), abs(float(np.fmax.reduce(values))))


def usual_step(times: np.ndarray) -> float:
    steps = np.abs(np.diff(times[:10_000]))
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else 0.0


def settle_unit(clock: Clock, timing: Timing, rate: float | None) -> tuple[float, list[Notice]]:
    """Seconds in one unit of a time column that does not say. `rate` is any known otherwise."""
    name = quote(clock.column.name) if clock.column.name else "without a name"
    head = clock.times[:10_000] + clock.zero
    whole = bool((np.isnan(head) | (head == np.rint(head))).all())
    if foreign := vocabulary.foreign_unit(clock.column.name, clock.column.unit):
        if is_other_axis(foreign):
            raise not_in_time(foreign)
        if rate is None:
            raise UnknownUnit.named(foreign, f"The time column {name}")
        return 1 / (timing.step * rate), []
    if rate is not None:
        for unit in UNITS:
            if abs(timing.step * unit * rate - 1) < 0.2:
                return unit, []
        if whole:
            return 1 / (timing.step * rate), []
    if timing.step < 1.5 and "tick" not in clock.column.name.casefold():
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
