"""Tell sensors from time columns and row counters, by their names and their values."""

import numpy as np

from unbraid_core.formats import vocabulary
from unbraid_core.formats.contents import Column, Role
from unbraid_core.formats.time.units import UnknownUnit

# This many values settle nearly every column, however long it is.
PROBE = 2000
# Fewer values than this can count or rise by chance.
FEWEST_TELLING = 16
CALENDAR = ((1971, 2100), (1, 12), (1, 31), (0, 24), (0, 59), (0, 61))


def assign_roles(columns: list[Column]) -> None:
    """Give a role to each column that its reader left open."""
    _join_calendar(columns)
    _apply_rate_column(columns)
    undecided = [column for column in columns if column.role is None]
    for column in undecided:
        column.role = _role(column)
    timed = any(column.role == "time" for column in columns)
    leading = True
    for column in undecided:
        if not timed and _could_be_time(column, leading):
            column.role, timed = "time", True
        leading &= column.role != "sensor"
    if not any(column.role == "sensor" for column in columns):
        # Nothing but ramps: then no guess from values alone can be trusted.
        for column in undecided:
            if not column.name:
                column.role = "sensor"


def _join_calendar(columns: list[Column]) -> None:
    """Year, month, day, hour, minute and perhaps second, in columns of their own, are one time."""
    parts: list[np.ndarray] = []
    for column, (low, high) in zip(columns, CALENDAR, strict=False):
        values = column.values
        if column.role or values.dtype.kind in "Mm" or len(values) != len(columns[0].values):
            break
        head = values[:PROBE]
        whole = len(parts) == 5 or (head == np.rint(head)).all()
        if not (whole and low <= values.min() and values.max() <= high):
            break
        parts.append(values.astype(np.float64))
    # Times that are distinct to the minute are followed by a sensor, not by seconds.
    if len(parts) == 6 and np.any(np.diff(parts[2:5]), axis=0).all():
        parts.pop()
    if len(parts) < 5:
        return
    year, month, day, hour, minute, second = [*parts, np.zeros(1)][:6]
    months = np.asarray(12 * (year - 1970) + month - 1, np.int64).astype("datetime64[M]")
    seconds = 86400 * (day - 1) + 3600 * hour + 60 * minute + second
    stamps = months + np.rint(seconds * 1e6).astype("timedelta64[us]")
    if np.mean(stamps[1:] >= stamps[:-1]) > 0.99:
        for column in columns[: len(parts)]:
            column.values = stamps


def _apply_rate_column(columns: list[Column]) -> None:
    """A column such as dt or sample_rate that repeats one value gives the others their rate."""
    for column in columns:
        setting, _ = vocabulary.rate_setting(column.name)
        if column.role or column.values.dtype.kind in "Mm" or setting is None:
            continue
        values = np.unique(_present(column.values))
        if len(values) != 1:
            continue
        try:
            rate = vocabulary.stated_rate(column.name, float(values[0]), column.unit)
        except UnknownUnit as fault:
            column.role = "setting"
            for other in columns:
                other.fault = other.fault or fault
            continue
        if rate:
            column.role = "setting"
            for other in columns:
                other.rate = other.rate or rate


def _role(column: Column) -> Role:
    name, values = column.name, column.values
    if values.dtype.kind in "Mm" or vocabulary.is_time(name):
        return "time"
    head = _present(values[:PROBE])
    steps = np.diff(head)
    whole = len(head) >= FEWEST_TELLING and bool((head == np.rint(head)).all())
    if vocabulary.hints_at_time(name, column.unit):
        is_part = " ".join(vocabulary.words(name)) in vocabulary.CLOCK_PARTS
        if _rises(values) or (is_part and whole) or _is_steady(steps):
            return "time"
    if whole and (np.mean(np.abs(steps) == 1) > 0.9 and abs(np.sign(steps).mean()) > 0.8):
        return "counter"
    if whole and vocabulary.is_counter(name) and _rises(values):
        return "counter"
    return "ramp" if _is_even(head) and _never_turns(values) else "sensor"


def _could_be_time(column: Column, leading: bool) -> bool:
    """Whether a column that is not named as time must be it, in a table that has no other."""
    name = vocabulary.words(vocabulary.leaf(column.name))
    if column.role == "ramp":
        has_other_unit = column.unit or vocabulary.BRACKETS.search(column.name)
        return not has_other_unit and not vocabulary.is_other_axis(column.name)
    if column.role != "sensor" or not (vocabulary.is_t(column.name) or (leading and not name)):
        return False
    head = _present(column.values[:PROBE])
    return (_is_steady(np.diff(head)) or _is_staircase(head)) and _rises(column.values)


def _present(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values)].astype(np.float64)


def _spread_steps(values: np.ndarray) -> np.ndarray:
    return np.diff(_present(values[:: max(1, len(values) // PROBE)]))


def _rises(values: np.ndarray) -> bool:
    steps = _spread_steps(values)
    return bool((steps > 0).sum() > 20 * (steps < 0).sum())


def _never_turns(values: np.ndarray) -> bool:
    steps = _spread_steps(values)
    return bool((steps >= 0).all() or (steps <= 0).all())


def _is_steady(steps: np.ndarray) -> bool:
    """Whether steps are like a clock's that jitters: forwards, and of about one size."""
    if len(steps) < FEWEST_TELLING or np.mean(steps < 0) > 0.1:
        return False
    usual = np.median(steps)
    return bool(usual > 0 and np.mean(np.abs(steps - usual) < 0.6 * usual) > 0.8)


def _is_staircase(head: np.ndarray) -> bool:
    """Whether values are like an even clock's that was written with too few digits."""
    if (np.diff(head) < 0).any():
        return False
    levels, lengths = np.unique(head, return_counts=True)
    return _is_even(levels) and bool(np.ptp(lengths[1:-1]) <= 1)


def _is_even(head: np.ndarray) -> bool:
    """Whether values go in equal steps, but for rounding and missing rows."""
    steps = np.diff(head)
    if len(steps) < FEWEST_TELLING or not ((steps >= 0).all() or (steps <= 0).all()):
        return False
    usual = np.median(steps)
    line = np.linspace(head[0], head[-1], len(head))
    equal = np.mean(np.abs(steps - usual) < 1e-3 * abs(usual)) > 0.9
    return bool(equal or np.abs(head - line).max() < abs(usual))
