"""Text tables, as loggers and spreadsheets save them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

import charset_normalizer
import numpy as np
import polars as pl

from unbraid_core.errors import UnsupportedFormat
from unbraid_core.formats import vocabulary
from unbraid_core.formats.contents import Column, Contents, check_shape, part_count
from unbraid_core.formats.polars_columns import frame_columns
from unbraid_core.formats.readers.text import preamble
from unbraid_core.formats.readers.text.cells import as_bytes, parse_block
from unbraid_core.formats.readers.text.dialect import find_dialect, kind_of, split
from unbraid_core.formats.readers.text.layout import Layout, find_layout
from unbraid_core.formats.signatures import SUPPORTED
from unbraid_core.formats.time.units import UnknownUnit
from unbraid_core.formats.time.zones import zone_in
from unbraid_core.limits import FEWEST_SAMPLES, check_values
from unbraid_core.types.messages import quote
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.result import Notice

HEAD_BYTES = 1 << 18
BYTES_PER_VALUE = 8
# Among all code pages, a few accents amid numbers are too little to tell one from another.
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]
# Without a clock, up to this many blank rows together are layout; more are missing samples.
SPACER_ROWS = 2
FUSED = re.compile(r"(\.\d+(?:[eED][-+]\d\d)?)(?=-\d*\.\d+(?![\d.]))")

# A format that states its layout need not have it guessed.
FindLayout = Callable[[list[str]], Layout]


def read(
    path: Path, options: RecordOptions, in_parts: bool, layout_of: FindLayout = find_layout
) -> Iterator[Contents]:
    """Only the head is decoded where polars can read the rest as it lies."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
        whole = len(head) < HEAD_BYTES or max(head.count(b"\n"), head.count(b"\r")) < 100
        if whole:
            head += file.read()
        else:
            end = max(head.rfind(b"\n"), head.rfind(b"\r"))
            head = head[: end + -end % 4 if b"\0" in head[-8:] else end]
    encoding = encoding_of(head)
    text = head.decode(encoding, "replace")
    if whole:
        yield read_text(text, options, layout_of)
    elif in_parts and part_count(path.stat().st_size / BYTES_PER_VALUE) > 1:
        yield from _parts(path, encoding, options, layout_of)
    elif "16" in encoding or "32" in encoding or _needs_rewriting(text):
        yield read_text(path.read_bytes().decode(encoding, "replace"), options, layout_of)
    else:
        lines = _lines(text)[:-1]
        yield _table(lines, layout_of(lines), path, options)


def encoding_of(head: bytes) -> str:
    match = charset_normalizer.from_bytes(head, cp_isolation=ENCODINGS, threshold=1).best()
    start = "\0" if match is None else str(match).rstrip("\0")[:4000]
    if match is None or len(re.findall(r"[\x00-\x08\x0e-\x19]", start)) > len(start) / 50:
        raise UnsupportedFormat(f"It is not a format that can be read. Send {SUPPORTED}.")
    return match.encoding


def _parts(
    path: Path, encoding: str, options: RecordOptions, layout_of: FindLayout
) -> Iterator[Contents]:
    """Whole lines at a time, all under the layout of the first ones."""
    size = path.stat().st_size
    letters = size // part_count(size / BYTES_PER_VALUE) + 1
    layout, lines, count = None, [], 0
    with path.open(encoding=encoding, errors="replace") as file:
        while text := _plain(file.read(letters) + file.readline()):
            if layout is None:
                lines = _head(text)
                layout = layout_of(lines)
                lines = lines[: layout.start]
            else:
                layout = replace(layout, start=0, damaged=None, lines_before=count)
            count += text.count("\n")
            yield _table(lines, layout, text.encode(), options)


def read_text(text: str, options: RecordOptions, layout_of: FindLayout = find_layout) -> Contents:
    text = _turned(_plain(text), options)
    lines = _head(text)
    return _table(lines, layout_of(lines), text.encode(), options)


def _plain(text: str) -> str:
    """With one kind of line end, and a blank before each minus sign that needs one."""
    text = text.lstrip("\ufeff").rstrip("\0\x1a")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return FUSED.sub(r"\1 ", text) if _has_fused_numbers(text) else text


def _head(text: str) -> list[str]:
    end = max(HEAD_BYTES, sum(map(len, text.split("\n", 100)[:100])) + 100)
    lines = _lines(text[:end])
    return lines if len(text) <= end else lines[:-1]


def _needs_rewriting(text: str) -> bool:
    return text.count("\r") > text.count("\r\n") + 1 or _has_fused_numbers(text)


def _has_fused_numbers(text: str) -> bool:
    """Columns of fixed width leave no blank before a minus sign."""
    return len(FUSED.findall(text[-4000:])) > 2


def _lines(text: str) -> list[str]:
    return text.lstrip("\ufeff").replace("\r", "").split("\n")


def _turned(text: str, options: RecordOptions) -> str:
    """A table with one channel on each line, rewritten with one in each column."""
    lines = [line for line in text.split("\n", 2000) if line.strip()]
    if options.time_axis == 0 or not lines or (len(lines) > 1000 and options.time_axis is None):
        return text
    separator = find_dialect(lines[-3:]).separator
    width = len(split(lines[-1][:100_000], separator))
    if options.time_axis is None and width < max(FEWEST_SAMPLES, 2 * len(lines)):
        return text
    headed = any(
        sum(kind_of(cell) == "text" for cell in split(line[:100_000], separator)) > width / 2
        for line in lines[:10]
    )
    if options.time_axis is None and headed:
        return text
    check_values(text.count(separator) if separator != " " else width * len(lines))
    rows = [split(line, separator) for line in text.split("\n") if line.strip()]
    preface = [" ".join(row) for row in rows if 2 * len(row) < width]
    rows = [row for row in rows if 2 * len(row) >= width]
    return "\n".join([*preface, *map("\t".join, zip_longest(*rows, fillvalue="")), ""])


def _table(
    lines: list[str], layout: Layout, source: Path | bytes, options: RecordOptions
) -> Contents:
    """`lines` are the file's first. They hold the preamble, also for a later part."""
    check_shape(0, len(layout.kinds), options)
    above = lines if layout.lines_before else lines[: layout.start]
    notices = []
    if layout.damaged is not None:
        message = (
            f"{sum(map(bool, above[layout.damaged :])):,} of the lines are no whole row, and were "
            f"left out. The first is line {layout.damaged + 1:,}: {quote(above[layout.damaged])}."
        )
        notices.append(Notice(code="cells_unreadable", message=message))
    if _ends_in_mid_row(source, layout):
        source = as_bytes(source).rpartition(b"\n")[0]
        notices.append(Notice(code="cut_short", message="The last row is cut short: left out."))
    if layout.dialect.separator == " ":
        source = _single_spaced(source)
    frame, repairs = parse_block(source, layout)
    notices += repairs
    frame = _without_blank_rows(frame, layout, notices)
    stamps = [index for index, kind in enumerate(layout.kinds) if kind == "stamp"]
    zone = zone_in(" ".join(layout.units[index] for index in stamps)) or preamble.find_zone(above)
    columns = frame_columns(frame, layout.names, stamps, notices, zone)
    _without_infinities(columns, notices)
    # Under a row of names, the stated length could be the total of several channels.
    columns = _unfolded(columns, preamble.stated_length(above[-1:] if any(layout.names) else above))
    _describe(columns, above, layout, notices)
    return Contents(columns, notices)


def _ends_in_mid_row(source: Path | bytes, layout: Layout) -> bool:
    """A logger that loses power leaves part of a row, whose last number may be part of one."""
    if isinstance(source, Path):
        with source.open("rb") as file:
            file.seek(-min(HEAD_BYTES, source.stat().st_size), 2)
            source = file.read()
    *before, last = source[-HEAD_BYTES:].rstrip(b"\0").decode("latin_1").rsplit("\n", 2)
    widths = [len(split(line, layout.dialect.separator)) for line in (*before[-1:], last)]
    unfinished = widths[-1] < widths[0] or last.count('"') % 2 == 1
    return unfinished and bool(re.match(r"\W*\d", last))


def _single_spaced(source: Path | bytes) -> bytes:
    """One space between cells and none around them, as polars needs."""
    letters = np.frombuffer(as_bytes(source).replace(b"\t", b" "), np.uint8)
    keep = letters != ord(" ")
    keep[1:] |= letters[:-1] > ord(" ")
    return letters[keep].tobytes()


def _without_blank_rows(frame: pl.DataFrame, layout: Layout, notices: list[Notice]) -> pl.DataFrame:
    if min(frame.null_count().row(0)) == 0:
        return frame
    blank = frame.select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()
    timed = "stamp" in layout.kinds or any(map(vocabulary.hints_at_time, layout.names))
    run = np.cumsum(~blank)
    inner = blank & (run > 0) & (run < run[-1])
    if timed or not inner.any():
        return frame.filter(~blank)
    gaps = inner & (np.bincount(run, blank)[run] > SPACER_ROWS)
    if 0 < (skipped := int((inner & ~gaps).sum())) < len(blank) / 3:
        message = f"{skipped:,} blank rows were skipped. Write NaN where a sample is missing."
        notices.append(Notice(code="lines_skipped", message=message))
    return frame.filter(~blank | gaps)


def _without_infinities(columns: list[Column], notices: list[Notice]) -> None:
    """Loggers write INF for a reading that is out of range."""
    for column in columns:
        if column.role is None and (infinite := np.isinf(column.values)).any():
            column.values = np.where(infinite, np.nan, column.values)
            message = "Infinite values were taken as missing samples."
            notices.append(Notice(code="cells_unreadable", message=message))


def _unfolded(columns: list[Column], length: int | None) -> list[Column]:
    """Strong-motion files fold one channel into rows, and state how many values it has."""
    filled = [column for column in columns if column.role is None]
    rows = len(columns[0].values)
    if length is None or len(filled) < 2 or not 0 <= rows * len(filled) - length < len(filled):
        return columns
    if any(column.values.dtype.kind != "f" for column in filled):
        return columns
    return [Column("", np.stack([column.values for column in filled], axis=1).ravel()[:length])]


def _describe(
    columns: list[Column], above: list[str], layout: Layout, notices: list[Notice]
) -> None:
    try:
        rates = preamble.find_rates(above, layout.dialect)
        own_rates, fault = preamble.column_rates(above, layout.dialect), None
    except UnknownUnit as error:
        rates, own_rates, fault = [], {}, error
    start = preamble.find_start(above)
    if len(rates) > 1 and not own_rates:
        stated = ", ".join(f"{rate:g}" for rate in rates[:8])
        message = f"The preamble states several rates ({stated} Hz), so none of them was used."
        notices.append(Notice(code="sample_rate_unclear", message=message))
    for index, (column, unit) in enumerate(zip(columns, layout.units, strict=False)):
        column.unit, column.start, column.fault = unit or column.unit, start, fault
        column.rate = own_rates.get(index, rates[0] if len(rates) == 1 else None)
