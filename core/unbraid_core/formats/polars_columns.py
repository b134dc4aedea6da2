"""A polars table as columns: numbers, times and text."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from unbraid_core.formats.contents import Column
from unbraid_core.formats.time.timestamps import has_date, has_time, is_stamp, parse_stamps
from unbraid_core.formats.time.zones import zone_in
from unbraid_core.types.result import Notice

QUANTITY = (
    r"^\s*(?P<number>[-+]?[0-9]+(?:[.,][0-9]+)?(?:[eE][-+]?[0-9]+)?)"
    r" ?(?P<unit>(?:[^0-9.,].{0,7})?)$"
)


def stamp_columns(frame: pl.DataFrame) -> list[int]:
    """The indices of the text columns that hold dates or times."""
    return [
        index
        for index, series in enumerate(frame)
        if series.dtype == pl.String and is_stamp(str(series.drop_nulls().first())[:80])
    ]


def frame_columns(
    frame: pl.DataFrame,
    names: Sequence[str],
    stamps: Sequence[int],
    notices: list[Notice],
    zone: str | None = None,
) -> list[Column]:
    """`stamps` are as from `stamp_columns`. `zone` holds where their names and cells state none."""
    zone = zone_in(" ".join(names[index] for index in stamps)) or zone
    times = _times([frame[:, index] for index in stamps], zone, notices)
    columns = []
    for name, series in zip(names, frame, strict=True):
        if series.null_count() == frame.height:
            column = Column(name, np.broadcast_to(np.nan, frame.height), role="empty")
        elif series.dtype.is_numeric() or series.dtype == pl.Boolean:
            floats = series if series.dtype == pl.Float32 else series.cast(pl.Float64)
            column = Column(name, floats.to_numpy())
        elif series.name in times:
            column = Column(name, times[series.name])
        elif series.dtype.is_temporal():
            column = Column(name, _temporal(series))
        else:
            column = _from_text(name, series.cast(pl.String))
        columns.append(column)
    return columns


def _times(
    columns: list[pl.Series], zone: str | None, notices: list[Notice]
) -> dict[str, np.ndarray]:
    """Parse each column of stamps. A date and a time of day in separate columns become one."""
    examples = {series.name: str(series.drop_nulls().first()).strip() for series in columns}
    dates = [s for s in columns if has_date(examples[s.name]) and not has_time(examples[s.name])]
    times = {}
    for series in columns:
        whole = series
        if dates and not has_date(examples[series.name]):
            whole = dates[0].str.strip_chars().forward_fill() + " " + series.str.strip_chars()
        times[series.name], remarks = parse_stamps(whole, zone)
        notices += remarks
    return times


def _from_text(name: str, cells: pl.Series) -> Column:
    """Numbers if each has the same unit after it, as in "1.5 g". Else one code for each word."""
    if cells.head(100).str.contains(QUANTITY).any():
        parts = cells.str.extract_groups(QUANTITY).struct.unnest()
        numbers, units = parts["number"], parts["unit"].drop_nulls().unique()
        # "1,234 N" could be either of two numbers.
        unsure = numbers.filter(numbers.str.contains(",")).str.contains(r"^[-+]?[1-9]\d*,\d{3}$")
        if len(units) == 1 and numbers.count() > 0.9 * cells.count() and unsure.mean() != 1:
            values = numbers.str.replace(",", ".").cast(pl.Float64)
            return Column(name, values.to_numpy(), units[0])
    return Column(name, (cells.rank("dense").cast(pl.Float32) - 1).to_numpy(), role="text")


def _temporal(series: pl.Series) -> np.ndarray:
    if series.dtype in (pl.Time, pl.Duration):
        return series.cast(pl.Duration("ns")).to_numpy()
    return series.cast(pl.Datetime("ns")).to_numpy()
