"""What a Python caller may pass as signals: a record, an array, a data frame or paths."""

import os
from typing import Any

import polars as pl

from unbraid_core import formats
from unbraid_core.errors import InvalidSpec
from unbraid_core.formats.contents import Contents
from unbraid_core.formats.polars_columns import frame_columns, stamp_columns
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.record import Record
from unbraid_core.types.result import Notice


def as_record(signals: Any, options: dict[str, Any]) -> Record:
    """`options` are those of `RecordOptions`. A list of paths is the channels of one record."""
    if isinstance(signals, Record):
        if options:
            raise InvalidSpec(
                f"A Record has been read already. Give {', '.join(options)} where it is made."
            )
        return signals
    paths = signals if isinstance(signals, list | tuple) else [signals]
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        return formats.read(paths, **options)
    if is_pandas(signals):
        return _read_table(*_from_pandas(signals), RecordOptions(**options))
    if isinstance(signals, pl.DataFrame):
        return _read_table(signals, signals.columns, RecordOptions(**options))
    return formats.read_array(signals, RecordOptions(**options))


def is_pandas(signals: object) -> bool:
    """A DataFrame or a Series, told without importing pandas, which is optional."""
    return hasattr(signals, "iloc")


def _read_table(table: pl.DataFrame, names: list[str], options: RecordOptions) -> Record:
    """As if it came from a file: a time column gives the rate, and lost rows become gaps."""
    notices: list[Notice] = []
    columns = frame_columns(table, names, stamp_columns(table), notices)
    return formats.build_record([Contents(columns, notices)], options)


def _from_pandas(frame: Any) -> tuple[pl.DataFrame, list[str]]:
    """An index of times, or one with a name, comes last, so that the columns keep their numbers."""
    frame = frame.to_frame() if frame.ndim == 1 else frame
    named = [(str(name), column) for name, column in frame.items()]
    index = frame.index
    if index.dtype.kind in "Mm" or (index.dtype.kind == "f" and index.name is None):
        named.append(("time", index.to_series()))
    elif index.name is not None:
        named.append((str(index.name), index.to_series()))
    columns = [_as_polars(column).alias(str(place)) for place, (_, column) in enumerate(named)]
    return pl.DataFrame(columns), [name for name, _ in named]


def _as_polars(column: Any) -> pl.Series:
    """By way of numpy, since polars needs pyarrow for all but the plainest pandas columns."""
    kind = column.dtype.kind
    if kind in "Mm":
        return pl.Series(column.to_numpy(f"{kind}8[ns]"))
    if kind in "biuf":
        return pl.Series(column.to_numpy(float, na_value=float("nan")))
    return pl.Series(
        column.astype("string").to_numpy(object, na_value=None).tolist(), dtype=pl.String
    )
