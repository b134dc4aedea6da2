"""Find the record among the named arrays of an .npz, .mat or HDF5 file."""

import math
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats import vocabulary
from unbraid_core.formats.contents import (
    Column,
    Contents,
    NoRecord,
    SeveralDatasets,
    check_shape,
    choose,
    left_out,
    row_ranges,
)
from unbraid_core.formats.readers.metadata import Metadata, in_common
from unbraid_core.formats.roles import assign_roles
from unbraid_core.limits import FEWEST_SAMPLES, check_values
from unbraid_core.types.messages import listing, quote
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.record import as_rows
from unbraid_core.types.result import Notice

NUMERIC = "biufMm"
# This many of a vector's first values show whether it is a clock.
CLOCK_PROBE = 100_000

# A slice of each axis, or nothing for the whole array.
Index = tuple[slice, ...]
Load = Callable[[Index], np.ndarray]


@dataclass(frozen=True, eq=False)
class Variable:
    """An array that is not read until it is chosen. Groups in `name` are joined by slashes."""

    name: str
    declared: tuple[int, ...]
    load: Load

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(size for size in self.declared if size != 1) or (1,)

    @property
    def is_vector(self) -> bool:
        return len(self.shape) == 1

    def read(self, rows: range | None = None, axis: int = 0) -> np.ndarray:
        """Without its axes of length 1. `rows` are along `axis` of that shape."""
        shape, index = list(self.shape), [slice(None)] * len(self.declared)
        if rows is not None and len(rows) < shape[axis]:
            long = [place for place, size in enumerate(self.declared) if size != 1]
            shape[axis], index[long[axis]] = len(rows), slice(rows.start, rows.stop)
        check_values(math.prod(shape))
        return np.asarray(self.load(tuple(index))).reshape(shape)


def sliced(load: Callable[[], np.ndarray]) -> Load:
    """For an array that can only be loaded whole."""
    whole = cache(load)
    return lambda index: whole()[index]


def array_variables(
    name: str, shape: tuple[int, ...], dtype: np.dtype, load: Load
) -> list[Variable]:
    """The array itself if it holds real numbers, or each such field of a table of records."""
    if dtype.names is None:
        return [Variable(name, shape, load)] if dtype.kind in NUMERIC else []
    # The fields of one part of the table are read one after another.
    table = lru_cache(1)(lambda edges: load(tuple(slice(*each) for each in edges)))

    def field_of(field: str, index: Index) -> np.ndarray:
        edges = tuple((each.start, each.stop) for each in index[: len(shape)])
        inner: tuple[Any, ...] = (..., *index[len(shape) :])
        return table(edges)[field][inner]

    return [
        Variable(
            f"{name}/{field}".lstrip("/"), shape + dtype[field].shape, partial(field_of, field)
        )
        for field in dtype.names
        if dtype[field].base.kind in NUMERIC and set(dtype.names) != {"real", "imag"}
    ]


def read_variables(
    variables: list[Variable],
    metadata: Metadata,
    options: RecordOptions,
    in_parts: bool,
    hint: str = "",
) -> Iterator[Contents]:
    """`hint` says what was passed over, for when nothing else is there."""
    asked = [options.labels, *(options.conditions or {}).values()]
    extras = [v for name in asked if isinstance(name, str) for v in _named(variables, name)]
    usable = [v for v in variables if len(v.shape) <= 2 and v not in extras]
    if not usable:
        deep = listing(f"{quote(v.name)} has {len(v.shape)} axes" for v in variables)
        raise NoRecord(
            f"It holds no array of real numbers with one or two axes. {deep or hint}".strip()
        )
    pool = usable if options.dataset is None else _within(usable, options.dataset, hint)
    named = [_named(pool, name) if isinstance(name, str) else [] for name in options.columns or []]
    by_name = bool(named) and all(named)
    notices: list[Notice] = []
    if by_name:
        chosen = list(dict.fromkeys(variable for found in named for variable in found))
    else:
        chosen = _likeliest(pool, usable, metadata, options, notices)
    lengths = {_length(variable, options) for variable in chosen}
    clocks = [v for v in usable if v not in chosen and v.shape[0] in lengths]
    clocks = _nearest([v for v in clocks if _is_clock(v, metadata)], chosen[0])
    longest = max(*lengths, 1)
    width = sum(math.prod(variable.shape) for variable in chosen) // longest
    # Arrays of several lengths are aligned by their clocks, which takes all of each.
    in_parts &= len(lengths) == 1
    check_shape(0 if in_parts else longest, width, options)
    for rows in row_ranges(longest, width, in_parts):
        columns = [
            column
            for variable in (*chosen, *clocks, *extras)
            for column in _columns(
                variable,
                rows if _length(variable, options) == longest else None,
                metadata,
                options,
                several=by_name and len(chosen) > 1,
            )
        ]
        yield Contents(
            columns, notices + metadata.notices, _dataset(chosen) or None, named_by_columns=by_name
        )


def _dataset(variables: list[Variable]) -> str:
    """A matrix, with or without its clock, goes by its own name, and vectors by their group's."""
    matrices = [variable for variable in variables if not variable.is_vector]
    return posixpath.commonpath([variable.name for variable in matrices or variables])


def _named(variables: list[Variable], name: str) -> list[Variable]:
    name = name.strip("/")
    exact = [variable for variable in variables if variable.name == name]
    return exact or [variable for variable in variables if variable.name.endswith(f"/{name}")]


def _describe(variables: list[Variable]) -> str:
    largest = sorted(variables, key=lambda variable: -math.prod(variable.shape))
    return listing(f"{quote(v.name)} ({' x '.join(map(str, v.shape))})" for v in largest)


def _within(variables: list[Variable], dataset: str, hint: str) -> list[Variable]:
    group = f"/{dataset.strip('/')}/"
    found = _named(variables, dataset) or [v for v in variables if group in f"/{v.name}"]
    if not found:
        raise InvalidRecord(
            f"There is no array {quote(dataset)}. Set dataset to one of {_describe(variables)}. "
            f"{hint}".strip()
        )
    return found


def _time_axis(variable: Variable, options: RecordOptions) -> int:
    if variable.is_vector or options.time_axis is None:
        return int(np.argmax(variable.shape))
    return options.time_axis


def _length(variable: Variable, options: RecordOptions) -> int:
    return variable.shape[_time_axis(variable, options)]


def _is_clock(variable: Variable, metadata: Metadata) -> bool:
    unit = metadata.unit(variable.name)
    hinted = vocabulary.hints_at_time(variable.name, unit) or vocabulary.is_t(variable.name)
    return hinted and variable.is_vector and _is_axis(variable, metadata)


def _is_axis(variable: Variable, metadata: Metadata) -> bool:
    """Whether a vector only counts: along time or, in a spectrum, along frequency."""
    if variable.shape[0] < 2:
        return False
    column = Column(variable.name, variable.read(range(CLOCK_PROBE)), metadata.unit(variable.name))
    assign_roles([column])
    is_spectral = column.role == "ramp" and vocabulary.is_other_axis(column.name, column.unit)
    return column.role in ("time", "counter") or is_spectral


def _nearest(clocks: list[Variable], signal: Variable) -> list[Variable]:
    """The clocks in the signal's own group, or in the closest group that has any."""

    def shared(clock: Variable) -> int:
        return in_common(clock.name.split("/")[:-1], signal.name.split("/"))

    return [clock for clock in clocks if shared(clock) == max(map(shared, clocks))]


def _likeliest(
    pool: list[Variable],
    usable: list[Variable],
    metadata: Metadata,
    options: RecordOptions,
    notices: list[Notice],
) -> list[Variable]:
    """One matrix, or all the vectors of one length, which are then the channels."""
    long = [variable for variable in pool if _length(variable, options) >= FEWEST_SAMPLES]
    if len(long) <= 1:
        return long or [max(pool, key=lambda variable: math.prod(variable.shape))]
    clocks = [variable for variable in usable if _is_clock(variable, metadata)]
    signals = [variable for variable in long if variable not in clocks] or long
    # Each of these marks the record out from spectra and settings.
    for marked in (
        [v for v in signals if v.name == "signals"],
        [v for v in signals if metadata.has_own_rate(v.name)],
        [v for v in signals if any(clock.shape[0] in v.shape for clock in clocks)],
    ):
        signals = marked or signals
    groups = defaultdict(list)
    for variable in signals:
        groups[variable.shape[0] if variable.is_vector else variable.name].append(variable)
    matrices = [variable for variable in signals if not variable.is_vector]
    if len(matrices) == 1 and (beside := groups.pop(_length(matrices[0], options), None)):
        # Whatever its name, a vector that only counts along a matrix is its clock.
        groups[matrices[0].name] += [v for v in beside if _is_axis(v, metadata)]
        why = f"{quote(matrices[0].name)} was read. Name the variables in columns to use more"
        if others := [v.name for v in beside if v not in groups[matrices[0].name]]:
            notices.append(left_out(others, why))
    choices = {group[0].name: group for group in groups.values()}
    lengths = {name: _length(group[0], options) for name, group in choices.items()}
    try:
        name, passed_over = choose(lengths, "array", None)
    except SeveralDatasets:
        names = [_dataset(group) for group in choices.values()]
        raise SeveralDatasets.among(names, "array", _describe(signals)) from None
    notices += passed_over
    chosen = choices[name]
    own = [clock for clock in clocks if clock.shape == chosen[0].shape]
    if len({clock.name.rpartition("/")[0] for clock in own}) > 1:
        # Each group has its own time: put it ahead of that group's sensors.
        return sorted([*own, *chosen], key=lambda variable: variable.name.rpartition("/")[0])
    return chosen


def _columns(
    variable: Variable,
    rows: range | None,
    metadata: Metadata,
    options: RecordOptions,
    several: bool,
) -> list[Column]:
    as_rows(np.broadcast_to(0.0, variable.shape), options.time_axis)  # Refuses unclear axes.
    axis = _time_axis(variable, options)
    array = variable.read(rows, axis)
    if array.dtype.kind not in NUMERIC:
        raise InvalidRecord(f"{quote(variable.name)} holds complex numbers. Send real ones.")
    described = metadata.describe(Column(variable.name, array), variable.name)
    if variable.is_vector:
        return [described]
    channels = as_rows(array, axis)
    numbered = [f"{variable.name} {index}" if several else "" for index in range(len(channels))]
    names = metadata.names(variable.name, len(channels)) or numbered
    # The matrix's unit is its sensors', and not that of a time column among them.
    return [
        replace(described, name=name, values=row, unit="")
        for name, row in zip(names, channels, strict=True)
    ]
