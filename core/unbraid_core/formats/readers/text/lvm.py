"""LabVIEW's LVM: text tables in segments, each under a header with its start and its step."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats.contents import Column, Contents, choose, row_ranges
from unbraid_core.formats.readers import text
from unbraid_core.formats.readers.text.dialect import Dialect, Kind, split
from unbraid_core.formats.readers.text.layout import Layout, find_layout
from unbraid_core.formats.time import units
from unbraid_core.formats.time.segments import Run, find_runs
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.result import Notice

HEADER = re.compile(
    rb"\n(Channels([\t,;])(?:.*\n){1,100}?\*\*\*End_of_Header\*\*\*.*\n)\s*(X_Value.*\n)?"
)
ROW = re.compile(rb"^[\t,; ]*(?:[-+]?[\d.]|NaN|-?Inf).*\n?", re.MULTILINE)
# A step of one digit was not written by LabVIEW, and is exact.
COARSEST_STEP = 0.1


@dataclass(frozen=True)
class Segment:
    """`tags` has each header line's cells, from the second column on."""

    tags: dict[str, list[str]]
    names: bytes
    header: slice
    body: slice

    def tag(self, name: str, column: int | None = None) -> str:
        cells = self.tags.get(name, [])
        chosen = filter(None, cells) if column is None else cells[column - 1 : column]
        return next(iter(chosen), "")

    def number(self, name: str, column: int | None = None) -> float:
        return float(self.tag(name, column).replace(",", ".") or 0)

    @property
    def seconds(self) -> float:
        """In one unit of the X axis."""
        return units.axis_seconds(self.tag("X_Unit_Label"), self.tag("X_Dimension"))

    def rate(self, column: int | None = None) -> float | None:
        if (step := self.number("Delta_X", column)) <= 0:
            return None
        rate = units.rate_of("interval", step * self.seconds, "", "")
        return units.unrounded(rate, units.rounding_of(self.tag("Delta_X", column)))

    @property
    def start(self) -> np.datetime64:
        stamp = f"{self.tag('Date').replace('/', '-')}T{self.tag('Time').replace(',', '.')}"
        is_whole = re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?", stamp)
        return np.datetime64(stamp[:26] if is_whole else "NaT", "us")


def read(path: Path, options: RecordOptions, in_parts: bool) -> Iterator[Contents]:
    data = np.memmap(path, mode="r").data
    encoding = text.encoding_of(bytes(data[: text.HEAD_BYTES]).rpartition(b"\n")[0])
    segments = _segments(data, encoding)
    # A segment for each single reading has no step: LabVIEW writes 1 for it.
    single = all(segment.number("Samples") == 1 for segment in segments)
    if len(segments) > 1 and not single and all(map(_has_rate, segments)):
        yield from _read_run(data, encoding, segments, options, in_parts)
        return
    for contents in text.read(path, options, in_parts, _layout):
        if segments:
            _describe(contents.columns, segments[0])
            contents.notices += _doubt_of_step(contents.columns, segments[0], options)
        yield contents


def _layout(lines: list[str]) -> Layout:
    start = next((i + 1 for i, line in enumerate(lines) if re.match(r"X_Value[\t,;]", line)), 0)
    if not 0 < start < len(lines):
        return find_layout(lines)
    separator = lines[start - 1][len("X_Value")]
    names = split(lines[start - 1].rstrip(f"{separator} "), separator)
    first = split(lines[start], separator)[: len(names) - (names[-1] == "Comment")]
    kinds: list[Kind] = ["number" if cell else "missing" for cell in first]
    kinds += ["missing"] * (len(names) - len(kinds))
    dialect = Dialect(separator, decimal_comma=any("," in cell for cell in first))
    return Layout(dialect, start, kinds, names, [""] * len(names), quoted=False, damaged=None)


def _segments(data: memoryview, encoding: str) -> list[Segment]:
    headers = list(HEADER.finditer(data))
    ends = [header.start() + 1 for header in headers[1:]] + [len(data)]
    segments, names = [], b""
    for header, end in zip(headers, ends, strict=False):
        lines = header[1].decode(encoding, "replace").splitlines()
        rows = ([cell.strip() for cell in line.split(header[2].decode())] for line in lines)
        tags, names = {key: cells for key, *cells in rows}, header[3] or names
        segments.append(Segment(tags, names, slice(*header.span(1)), slice(header.end(), end)))
    return segments


def _has_rate(segment: Segment) -> bool:
    try:
        return segment.rate() is not None
    except InvalidRecord:
        return False


def _read_run(
    data: memoryview, encoding: str, segments: list[Segment], options: RecordOptions, in_parts: bool
) -> Iterator[Contents]:
    found = [
        run
        for names in dict.fromkeys(segment.names for segment in segments)
        for run in _runs(data, [each for each in segments if each.names == names], in_parts)
    ]
    if not found:
        raise InvalidRecord("No segment holds any numbers (0 samples). Check the logger.")
    found.sort(key=lambda pair: pair[1][0].body.start)
    runs = {f"run {number}": pair for number, pair in enumerate(found, 1)}
    dataset, notices = None, list[Notice]()
    if len(runs) > 1:
        lengths = {name: run.stored for name, (run, _) in runs.items()}
        details = {
            name: f"at {run.rate:g} Hz from {own[0].tag('Date')[:10]} {own[0].tag('Time')[:8]}"
            for name, (run, own) in runs.items()
        }
        dataset, notices = choose(lengths, "run", options.dataset, details)
    run, own = runs[dataset or "run 1"]
    before = np.r_[0, np.cumsum(run.lengths)]
    parts = row_ranges(run.stored, int(own[0].number("Channels")) + 1, in_parts)
    cuts = np.unique(np.searchsorted(before, [0, *(part.stop for part in parts)]))
    for first, last in pairwise(cuts):
        rows = (row for segment in own[first:last] for row in ROW.findall(data[segment.body]))
        table = b"".join([data[own[first].header], own[first].names, *rows])
        contents = text.read_text(table.decode(encoding, "replace"), options, _layout)
        _describe(contents.columns, own[first])
        _place(contents.columns, run, before[first], own[0])
        contents.dataset = dataset
        contents.notices += notices + _doubt_of_step(contents.columns, own[0], options)
        yield contents


def _runs(
    data: memoryview, segments: list[Segment], in_parts: bool
) -> list[tuple[Run, list[Segment]]]:
    """The runs among segments of the same channels, each with its segments."""
    counts = [(segment, len(ROW.findall(data[segment.body]))) for segment in segments]
    segments = [segment for segment, count in counts if count]
    if not segments:
        return []
    starts = np.array(
        [(each.start - segments[0].start) / np.timedelta64(1, "s") for each in segments]
    )
    if not np.nansum(np.abs(starts)):  # Every header has one time, or none.
        starts = np.array([each.number("X0") * each.seconds for each in segments])
    steps, rounding = np.diff(starts), units.rounding_of(segments[0].tag("Delta_X"))
    runs = find_runs(
        np.where(np.r_[False, steps == 0], np.nan, starts),
        np.array([count for _, count in counts if count]),
        np.array([segment.rate() for segment in segments]),
        rate_error=rounding / 2 if rounding <= COARSEST_STEP else 0.0,
        pauses_end_runs=not in_parts or bool((steps < 0).any()),
    )
    return [(run, segments[run.first : run.first + len(run.lengths)]) for run in runs]


def _place(columns: list[Column], run: Run, skipped: int, first: Segment) -> None:
    """Time the rows by their segments' headers, unless the X column runs on and agrees."""
    positions = run.positions(range(skipped, skipped + len(columns[0].values)))
    for column in columns:
        if column.name == "X_Value" and (
            positions is not None or (np.diff(column.values) < 0).any()
        ):
            column.role = "empty"
        if column.rate == first.rate():
            column.rate, column.positions = run.rate, positions
            column.offset = run.place_of(skipped) / run.rate


def _describe(columns: list[Column], segment: Segment) -> None:
    """Give the columns of a table the units and rates of its header."""
    for index, column in enumerate(columns):
        try:
            column.rate = segment.rate(index) or segment.rate()
        except InvalidRecord as fault:
            column.rate, column.fault = None, fault
        is_axis = column.name == "X_Value"
        column.unit = segment.tag("X_Unit_Label") if is_axis else segment.tag("Y_Unit_Label", index)


def _doubt_of_step(columns: list[Column], segment: Segment, options: RecordOptions) -> list[Notice]:
    """LabVIEW writes six decimals, which is 0.000020 for both 50 and 51.2 kHz."""
    step, rate = segment.tag("Delta_X"), columns[0].rate
    if rate is None or columns[0].role != "empty" or options.sample_rate:
        return []
    rounding = units.rounding_of(step)
    rivals = [each for each in units.rates_within(rate, rounding) if abs(each / rate - 1) > 2e-3]
    if rounding > COARSEST_STEP or not rivals:
        return []
    message = (
        f"Delta_X is {step}, which was read as {rate:g} Hz but is too coarse to tell that from "
        f"{' or '.join(f'{each:g}' for each in rivals[:3])} Hz. Set sample_rate to be sure."
    )
    return [Notice(code="sample_rate_unclear", message=message)]
