"""Parquet tables."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats.contents import (
    Contents,
    check_shape,
    check_unpacked,
    left_out,
    row_ranges,
)
from unbraid_core.formats.polars_columns import frame_columns, stamp_columns
from unbraid_core.formats.readers.metadata import Metadata
from unbraid_core.types.read_options import RecordOptions


def read(path: Path, options: RecordOptions, in_parts: bool) -> Iterator[Contents]:
    table = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    schema = table.collect_schema()
    flat = [n for n, kind in schema.items() if not kind.is_nested() and kind != pl.Binary]
    if not flat:
        raise InvalidRecord("Every column holds lists or bytes. Save one column per channel.")
    length = table.select(pl.len()).collect().item()
    check_shape(0 if in_parts else length, len(flat), options)
    others = [name for name in schema if name not in flat]
    # pandas stores an index that has no name under this one.
    names = ["" if name.startswith("__index_level_") else name for name in flat]
    metadata = Metadata(pl.read_parquet_metadata(path))
    for rows in row_ranges(length, len(flat), in_parts):
        frame = _collect(table.select(pl.selectors.by_name(flat)).slice(rows.start, len(rows)))
        notices = [left_out(others, "lists or bytes, not numbers")] if others else []
        columns = frame_columns(frame, names, stamp_columns(frame), notices)
        columns = [metadata.describe(column, column.name) for column in columns]
        yield Contents(columns, notices + metadata.notices)


def _collect(table: pl.LazyFrame) -> pl.DataFrame:
    if pl.String in table.collect_schema().values():
        sizes = table.select(pl.col(pl.String).str.len_bytes().cast(pl.UInt64).sum())
        check_unpacked(sum(sizes.collect(engine="streaming").row(0)))
    return table.collect()
