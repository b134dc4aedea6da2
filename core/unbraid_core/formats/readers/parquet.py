"""Parquet tables."""

from pathlib import Path

import polars as pl

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats.contents import Contents, check_shape, check_unpacked, left_out
from unbraid_core.formats.polars_columns import frame_columns
from unbraid_core.formats.readers.metadata import Metadata
from unbraid_core.formats.time.timestamps import is_stamp
from unbraid_core.types.read_options import RecordOptions


def read(path: Path, options: RecordOptions) -> Contents:
    table = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    schema = table.collect_schema()
    flat = [n for n, kind in schema.items() if not kind.is_nested() and kind != pl.Binary]
    if not flat:
        raise InvalidRecord("Every column holds lists or bytes. Save one column per channel.")
    check_shape(table.select(pl.len()).collect().item(), len(flat), options)
    if pl.String in schema.values():
        sizes = table.select(pl.col(pl.String).str.len_bytes().cast(pl.UInt64).sum())
        check_unpacked(sum(sizes.collect(engine="streaming").row(0)))
    frame = table.select(pl.selectors.by_name(flat)).collect()
    others = [name for name in schema if name not in flat]
    notices = [left_out(others, "lists or bytes, not numbers")] if others else []
    stamps = [
        index
        for index, series in enumerate(frame)
        if series.dtype == pl.String and is_stamp(str(series.drop_nulls().first())[:80])
    ]
    # pandas stores an index that has no name under this one.
    names = ["" if name.startswith("__index_level_") else name for name in flat]
    columns = frame_columns(frame, names, stamps, notices)
    metadata = Metadata(pl.read_parquet_metadata(path))
    for column in columns:
        column.rate, column.start = metadata.rate(""), metadata.start("")
    return Contents(columns, notices + metadata.notices)
