"""Find the record among the named arrays of an .npz, .mat or HDF5 file."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats import vocabulary
from unbraid_core.formats.contents import Column, Contents, check_shape, choose, left_out
from unbraid_core.formats.readers.metadata import Metadata, in_common
from unbraid_core.formats.roles import assign_roles
from unbraid_core.limits import FEWEST_SAMPLES, check_values
from unbraid_core.types.messages import listing, quote
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.record import as_rows
from unbraid_core.types.result import Notice

NUMERIC = "biufMm"


@dataclass(frozen=True, eq=False)
class Variable:
    """An array that is not read until it is chosen. Groups in `name` are joined by slashes."""

    name: str
    declared: tuple[int, ...]
    load: Callable[[], np.ndarray]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(size for size in self.declared if size != 1) or (1,)

    @property
    def is_vector(self) -> bool:
        return len(self.shape) == 1


def array_variables(
    name: str, shape: tuple[int, ...], dtype: np.dtype, load: Callable[[], np.ndarray]
) -> list[Variable]:
    """The array itself if it holds real numbers, or each such field of a table of records."""
    if dtype.names is None:
        return [Variable(name, shape, load)] if dtype.kind in NUMERIC else []
    table = cache(load)
    return [
        Variable(
            f"{name}/{field}".lstrip("/"), shape + dtype[field].shape, partial(_field, table, field)
        )
        for field in dtype.names
        if dtype[field].base.kind in NUMERIC and set(dtype.names) != {"real", "imag"}
    ]


def _field(table: Callable[[], np.ndarray], field: str) -> np.ndarray:
    return table()[field]


def read_variables(
    variables: list[Variable], metadata: Metadata, options: RecordOptions, hint: str = ""
) -> Contents:
    """`hint` says what was passed over, for when nothing else is there."""
    asked = [options.labels, *(options.conditions or {}).values()]
    extras = [v for name in asked if isinstance(name, str) for v in _named(variables, name)]
    usable = [v for v in variables if len(v.shape) <= 2 and v not in extras]
    if not usable:
        deep = listing(f"{quote(v.name)} has {len(v.shape)} axes" for v in variables)
        raise InvalidRecord(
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
    clocks = [v for v in usable if v not in chosen and v.shape[0] in lengths and _is_clock(v)]
    clocks = _nearest(clocks, chosen[0])
    values = sum(math.prod(variable.shape) for variable in chosen)
    check_shape(max(lengths), values // max(*lengths, 1), options)
    loaded = [*chosen, *clocks, *extras]
    columns = [
        c for v in loaded for c in _columns(v, metadata, options, by_name and len(chosen) > 1)
    ]
    return Contents(columns, notices + metadata.notices, named_by_columns=by_name)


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


def _length(variable: Variable, options: RecordOptions) -> int:
    if variable.is_vector or options.time_axis is None:
        return max(variable.shape)
    return variable.shape[options.time_axis]


def _is_clock(variable: Variable) -> bool:
    hinted = vocabulary.hints_at_time(variable.name) or vocabulary.is_t(variable.name)
    return hinted and variable.is_vector and _counts_evenly(variable)


def _counts_evenly(variable: Variable) -> bool:
    if variable.shape[0] < 2:
        return False
    check_values(variable.shape[0])
    columns = [Column(variable.name, variable.load().ravel())]
    assign_roles(columns)
    return columns[0].role in ("time", "counter")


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
    clocks = [variable for variable in usable if _is_clock(variable)]
    signals = [variable for variable in long if variable not in clocks] or long
    # Each of these marks the record out from spectra and metadata.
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
        groups[matrices[0].name] += filter(_counts_evenly, beside)
        why = f"{quote(matrices[0].name)} was read. Name the variables in columns to use more"
        if others := [v.name for v in beside if v not in groups[matrices[0].name]]:
            notices.append(left_out(others, why))
    choices = {group[0].name: group for group in groups.values()}
    lengths = {name: _length(group[0], options) for name, group in choices.items()}
    try:
        name, passed_over = choose(lengths, "array", None)
    except InvalidRecord:
        raise InvalidRecord(
            f"More than one array could be the record: {_describe(signals)}. Set dataset to one "
            "of them, or columns to those that are its channels."
        ) from None
    notices += passed_over
    chosen = choices[name]
    own = [clock for clock in clocks if clock.shape == chosen[0].shape]
    if len({clock.name.rpartition("/")[0] for clock in own}) > 1:
        # Each group has its own time: put it ahead of that group's sensors.
        return sorted([*own, *chosen], key=lambda variable: variable.name.rpartition("/")[0])
    return chosen


def _columns(
    variable: Variable, metadata: Metadata, options: RecordOptions, several: bool
) -> list[Column]:
    check_values(math.prod(variable.shape))
    array = variable.load().reshape(variable.shape)
    if array.dtype.kind not in NUMERIC:
        raise InvalidRecord(f"{quote(variable.name)} holds complex numbers. Send real ones.")
    rows = as_rows(array, options.time_axis)
    if variable.is_vector:
        names = [variable.name]
    else:
        numbered = [f"{variable.name} {index}" if several else "" for index in range(len(rows))]
        names = metadata.names(variable.name, len(rows)) or numbered
    rate, start = metadata.rate(variable.name), metadata.start(variable.name)
    unit = metadata.unit(variable.name) if variable.is_vector else ""
    return [
        Column(name, row, unit, rate=rate, start=start)
        for name, row in zip(names, rows, strict=True)
    ]
