"""Parse the block of numbers with polars: in one pass if it is clean, else cell by cell."""

from pathlib import Path

import numpy as np
import polars as pl

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats.readers.text.dialect import MISSING, SPACED
from unbraid_core.formats.readers.text.layout import Layout
from unbraid_core.formats.time.timestamps import STAMP, respelled
from unbraid_core.limits import MOST_VALUES, check_values
from unbraid_core.types.messages import quote
from unbraid_core.types.result import Notice

# One more column than the table has, to catch rows that run over.
OVERFLOW = "overflow"


def parse_block(source: Path | bytes, layout: Layout) -> tuple[pl.DataFrame, list[Notice]]:
    """One row per line of numbers, blank ones included. Numbers are Float64, the rest String."""
    if layout.dialect.plain:
        try:
            frame = _read(source, layout, pl.Float64)
        except pl.exceptions.ComputeError:
            pass
        else:
            if _is_clean(frame, layout):
                return frame.drop(OVERFLOW), []
    try:
        cells = _read(source, layout, pl.String)
    except pl.exceptions.ComputeError:
        lines = enumerate(as_bytes(source).split(b"\n")[layout.start :], layout.line_number(0))
        if odd := next((number for number, line in lines if line.count(b'"') % 2), None):
            raise InvalidRecord(
                f"Line {odd:,} has a quote that is not closed. Correct it."
            ) from None
        raise
    return _mend(cells, layout)


def as_bytes(source: Path | bytes) -> bytes:
    return source.read_bytes() if isinstance(source, Path) else source


def _read(source: Path | bytes, layout: Layout, numbers: type[pl.DataType]) -> pl.DataFrame:
    schema = {
        str(index): numbers if kind in ("number", "missing") else pl.String
        for index, kind in enumerate(layout.kinds)
    }
    frame = pl.read_csv(
        source,
        has_header=False,
        skip_lines=layout.start,
        separator=layout.dialect.separator,
        quote_char='"' if layout.quoted else None,
        decimal_comma=layout.dialect.decimal_comma,
        schema=schema | {OVERFLOW: numbers},
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
        encoding="utf8-lossy" if numbers is pl.String else "utf8",
        n_rows=MOST_VALUES // len(schema) + 1,
        glob=False,
    )
    check_values(frame.height * len(schema))
    return frame


def _is_clean(frame: pl.DataFrame, layout: Layout) -> bool:
    if frame[OVERFLOW].null_count() < frame.height:
        return False
    pairs = zip(frame.null_count().row(0), layout.kinds, strict=False)
    nulls = {count for count, kind in pairs if kind in ("number", "stamp")}
    # Rows with only some of their cells may be notes or, between blanks, have lost their places.
    return len(nulls) == 1 or (layout.dialect.separator != " " and layout.kinds[0] == "number")


def _mend(cells: pl.DataFrame, layout: Layout) -> tuple[pl.DataFrame, list[Notice]]:
    """Skip lines of text among the rows, and count any other unreadable cell as missing."""
    cells = cells.select(pl.all().str.strip_chars(' \t\r"\x00\x1a\u00a0').replace("", None))
    frame = cells.drop(OVERFLOW)
    valued, unread = [], []
    for index, kind in enumerate(layout.kinds):
        column = cells[:, index]
        if kind == "text":
            continue
        if kind == "stamp":
            good = respelled(column).str.contains(STAMP).fill_null(False)
        else:
            parsed = _numbers(column, layout.dialect.decimal_comma)
            good = parsed.is_not_null()
            if kind == "missing" and index > 0 and not good.any():
                continue  # Comments beside some of the rows.
            _refuse_other_spelling(column, good, layout)
            frame = frame.with_columns(parsed.set(column.is_not_null() & ~good, np.nan))
        valued.append(good.to_numpy())
        unread.append((column.is_not_null() & ~good).to_numpy())
    notes = _notes(cells, np.array(valued), np.array(unread))
    ragged = _ragged(cells, layout) & ~notes
    if ragged.mean() > 0.2:
        raise InvalidRecord(
            f"From line {layout.line_number(int(np.argmax(ragged))):,} on, many rows do not "
            f"have the {len(layout.kinds)} cells of the first ones. Save one table in each file."
        )
    notices = _report(cells, layout, notes, np.array(unread) & ~notes, ragged)
    if ragged.any():
        frame = frame.with_columns(
            pl.when(pl.Series(ragged)).then(np.nan).otherwise(pl.col(pl.Float64)).name.keep()
        )
    return frame.filter(~pl.Series(notes)), notices


def _refuse_other_spelling(cells: pl.Series, good: pl.Series, layout: Layout) -> None:
    """To take every "(1.5)" as missing would keep only the positive half of a signal."""
    odd = ~good & cells.str.contains(r"^[^\pL\d#]{0,2}\d[\d.,]*(?:[^\d:/]{1,4})?$").fill_null(False)
    if odd.sum() > max(3, 0.02 * len(cells)):
        row = odd.arg_max() or 0
        raise InvalidRecord(
            f"Line {layout.line_number(row):,} has {quote(cells[row])}, and {odd.sum():,} cells of "
            "that column are no plain number. Write numbers like -1.5, with units in the heading."
        )


def _numbers(cells: pl.Series, decimal_comma: bool) -> pl.Series:
    """Floats, with NaN for a word that means missing and null for an empty or unreadable cell."""
    plain = cells.cast(pl.Float64, strict=False)
    if not decimal_comma and plain.null_count() == cells.null_count():
        return plain
    text = cells.str.replace_many(
        {"−": "-", "- ": "-", "+ ": ""} | dict.fromkeys("'’\u00a0\u202f", "")
    )
    spaced = text.str.contains(f"^{SPACED}$")
    text = text.str.replace_all(" ", "").zip_with(spaced.fill_null(False), text)
    text = text.str.replace(r"(\d)[dD]([-+]?\d+)$", "${1}e${2}")
    digits = text.filter(text.str.contains(r"^[-+]?[\d.,]+(?:[eE][-+]?\d+)?$"))
    for mark, other in (",.", ".,"):
        if _groups_digits(digits, mark, other, foreign=(mark == ".") == decimal_comma):
            text = text.str.replace_all(mark, "", literal=True)
    parsed = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return parsed.set(parsed.is_null() & cells.str.contains(MISSING).fill_null(False), np.nan)


def _groups_digits(cells: pl.Series, mark: str, other: str, foreign: bool) -> bool:
    """Whether `mark` separates thousands in this column. `foreign`: the file's decimals differ."""
    marked = cells.filter(cells.str.contains(mark, literal=True))
    grouped = rf"^[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[{other}]\d+)?$"
    if marked.is_empty() or not marked.str.contains(grouped).all():
        return False
    return foreign or marked.str.contains(rf"[{mark}].*[.,]").any()


def _notes(cells: pl.DataFrame, valued: np.ndarray, unread: np.ndarray) -> np.ndarray:
    """Which rows are comments, repeated headings or a footer. Both arrays are (columns, rows)."""
    suspect = unread[0]
    values = valued.sum(axis=0)
    usual = np.median(values[~suspect & (values > 0)]) if (~suspect & (values > 0)).any() else 1
    # "ERR,ERR,ERR" is a sample that was lost, and keeps its place.
    first, *others = cells.drop(OVERFLOW).columns
    alike = pl.all_horizontal(True, *(pl.col(name).eq_missing(pl.col(first)) for name in others))
    lost = cells.select(alike & pl.col(first).str.contains(r"^\w+$").fill_null(False))
    prose = suspect & (values < max(usual - 1, 1)) & ~lost.to_series().to_numpy()
    # A setting such as "Samples 100 100" looks like a row, but stands among lines that do not.
    stretch = np.cumsum(~suspect & (values > 0))
    return suspect & (np.isin(stretch, stretch[prose]) | (stretch == stretch[-1]))


def _ragged(cells: pl.DataFrame, layout: Layout) -> np.ndarray:
    """Rows whose cells cannot be matched to columns: too many or, between blanks, too few."""
    ragged = cells[OVERFLOW].str.contains(r"^[-+]?[\d.,]+(?:[eE][-+]?\d+)?$").fill_null(False)
    if layout.dialect.separator == " ":
        last = max(index for index, kind in enumerate(layout.kinds) if kind == "number")
        short = cells[:, last].is_null() & cells[:, 0].is_not_null()
        short[cells[:, 0].is_not_null().arg_true()[-1:]] = False  # The last row may just end early.
        if short.sum() < cells.height / 10:
            ragged |= short
    return ragged.to_numpy()


def _report(
    cells: pl.DataFrame, layout: Layout, notes: np.ndarray, unread: np.ndarray, ragged: np.ndarray
) -> list[Notice]:
    notices = []
    for code, rows, outcome in (
        ("lines_skipped", notes, "are text, not samples, and were skipped"),
        ("cells_unreadable", unread.any(axis=0), "have a cell that is no number, taken as missing"),
        ("cells_unreadable", ragged, "have too many or too few cells, all taken as missing"),
    ):
        if rows.any():
            row = int(np.argmax(rows))
            line = " ".join(cell for cell in cells.row(row) if cell)
            message = (
                f"{rows.sum():,} of the lines {outcome}. "
                f"The first is line {layout.line_number(row):,}: {quote(line)}."
            )
            notices.append(Notice(code=code, message=message))
    return notices
