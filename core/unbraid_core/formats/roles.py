"""Tell sensors from time columns and row counters, by their names and their values."""

import numpy as np

from unbraid_core.formats import words
from unbraid_core.formats.contents import Column, Role

# This many values settle nearly every column, however long it is.
PROBE = 2000


def assign_roles(columns: list[Column]) -> None:
    """Give a role to each column that its reader left open."""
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


def _role(column: Column) -> Role:
    name, values = column.name, column.values
    if values.dtype.kind in "Mm" or words.is_time(name):
        return "time"
    head = _present(values[:PROBE])
    steps = np.diff(head)
    whole = len(steps) > 0 and bool((head == np.rint(head)).all())
    if words.hints_at_time(name, column.unit):
        is_part = " ".join(words.words(name)) in words.CLOCK_PARTS
        if _rises(values) or (is_part and whole) or _is_steady(steps):
            return "time"
    if whole and (np.mean(np.abs(steps) == 1) > 0.9 and abs(np.sign(steps).mean()) > 0.8):
        return "counter"
    if whole and words.is_counter(name) and _rises(values):
        return "counter"
    return "ramp" if _is_even(head) and _never_turns(values) else "sensor"


def _could_be_time(column: Column, leading: bool) -> bool:
    """Whether a column that is not named as time must be it, in a table that has no other."""
    name = words.words(words.leaf(column.name))
    if column.role == "ramp":
        has_other_unit = column.unit or words.BRACKETS.search(column.name)
        return not has_other_unit and not any(word.startswith("freq") for word in name)
    if column.role != "sensor" or not (name in (["t"], ["ts"]) or (leading and not name)):
        return False
    return _is_steady(np.diff(_present(column.values[:PROBE]))) and _rises(column.values)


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
    if len(steps) == 0 or np.mean(steps < 0) > 0.02:
        return False
    usual = np.median(steps)
    return bool(usual > 0 and np.mean(np.abs(steps - usual) < 0.6 * usual) > 0.8)


def _is_even(head: np.ndarray) -> bool:
    """Whether values go in equal steps, but for rounding and missing rows."""
    steps = np.diff(head)
    if len(steps) < 2 or not ((steps >= 0).all() or (steps <= 0).all()):
        return False
    usual = np.median(steps)
    line = np.linspace(head[0], head[-1], len(head))
    equal = np.mean(np.abs(steps - usual) < 1e-3 * abs(usual)) > 0.9
    return bool(equal or np.abs(head - line).max() < abs(usual))
