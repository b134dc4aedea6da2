"""Find the block of numbers among a table's first lines, and the names and units above it."""

import re
from collections import Counter
from dataclasses import dataclass

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats import vocabulary
from unbraid_core.formats.contents import NoRecord
from unbraid_core.formats.readers.text.dialect import Dialect, Kind, find_dialect, kind_of, split
from unbraid_core.formats.readers.text.headings import COMMENT, find_headings

SAMPLED_LINES = 48
# Numbers count as the block's start if no heading follows within this many lines.
LOOK_AHEAD = 6
# What loggers write for a lost reading, and what a damaged stream leaves.
DAMAGE = re.compile(
    r"(?i)^\W*(?:err(?:or)?|ovf|overflow|fail(?:ed)?|bad|invalid)\W*$|[\0-\x08\ufffd]"
)


@dataclass(frozen=True)
class Layout:
    """`start` is the index of the first line of numbers. The lists have one entry per column.

    `damaged` is the index of the first line above it that is a damaged row, if any is.
    `lines_before` counts the file's lines before the part that is being read.
    """

    dialect: Dialect
    start: int
    kinds: list[Kind]
    names: list[str]
    units: list[str]
    quoted: bool
    damaged: int | None
    lines_before: int = 0

    def line_number(self, row: int) -> int:
        """In the file, from 1."""
        return self.lines_before + self.start + row + 1


def find_layout(lines: list[str]) -> Layout:
    sample = _sample(lines)
    dialect = find_dialect(sample)
    rows = [[kind_of(cell) for cell in split(line, dialect.separator)] for line in sample]
    kinds, fewest = _usual_kinds(rows)
    start = _first_row(lines, dialect.separator, kinds, fewest)
    top = _first_damaged(lines, start, dialect.separator, kinds, fewest)
    if _is_numbered_heading(lines, start, sample, dialect.separator):
        top = start = start + 1
    sample = [line for line in sample if _is_row(line, dialect.separator, kinds, fewest)]
    names, units = find_headings(lines, top, dialect.separator, kinds)
    _refuse_split_decimals(sample, dialect, names)
    width = max(len(kinds), len(names))
    padding = [""] * width
    kinds += ["missing"] * (width - len(kinds))
    quoted = any(line.count('"') > 1 for line in lines[start:])
    names, units = (names + padding)[:width], (units + padding)[:width]
    return Layout(dialect, start, kinds, names, units, quoted, top if top < start else None)


def _sample(lines: list[str]) -> list[str]:
    """Lines that are nearly all rows of numbers: spread out, and past any preamble."""
    filled = [line for line in lines if re.search(r"\d", line) and not COMMENT.match(line)]
    numeric = [line for line in filled[-4000:] if not re.match(r"\W*[^\W\d]{2}", line)]
    pool = numeric if 4 * len(numeric) > len(filled[-4000:]) else filled
    pool = pool[len(pool) // 4 :]
    # An odd stride does not fall in step with rows that alternate.
    return pool[:: max(1, len(pool) // SAMPLED_LINES) | 1]


def _usual_kinds(rows: list[list[Kind]]) -> tuple[list[Kind], int]:
    """What each column mostly holds, and the fewest cells that an ordinary row has."""
    rows = [row for row in rows if "number" in row]
    if not rows:
        raise NoRecord(
            "No table of numbers was found (0 samples). Save one row per sample and one column "
            "per channel, with plain numbers: units belong in the heading."
        )
    widths = sorted(map(len, rows))
    kinds: list[Kind] = []
    for index in range(widths[-1 - len(widths) // 10]):
        seen = Counter(row[index] for row in rows if index < len(row))
        del seen["missing"]
        rare_text = set(seen) == {"text"} and seen["text"] < len(rows) / 2
        if rare_text or not seen:
            kinds.append("missing")
        else:
            kinds.append(max(seen, key=lambda kind: seen[kind] * (1 if kind == "text" else 4)))
    return kinds, widths[len(widths) // 10]


def _is_row(line: str, separator: str, kinds: list[Kind], fewest: int) -> bool:
    cells = split(line, separator)
    pairs = [(want, kind_of(cell)) for want, cell in zip(kinds, cells, strict=False)]
    values = [(want, have) for want, have in pairs if want in ("number", "stamp")]
    right = sum(want == have for want, have in values)
    wrong = sum(have not in (want, "missing") for want, have in values)
    # A setting such as "Gain,10,10" differs from a row only in its first cell.
    leads = not values or values[0][1] in (values[0][0], "missing")
    leads |= right == len(values) - 1 > 1 and bool(re.fullmatch(r"\D*\d+[.,]\d+", cells[0]))
    gaps = sum(cell.casefold() == "nan" for cell in cells)
    enough = right + gaps >= min(2, len(values), fewest) and right + gaps > wrong
    is_setting = pairs[0][0] == "missing" and pairs[0][1] == "text"
    too_wide = separator == " " and len(cells) > len(kinds) and "text" not in kinds
    last_value = max((i for i, kind in enumerate(kinds) if kind == "number"), default=0)
    complete = len(cells) >= min(fewest, last_value + 1)
    return leads and enough and complete and not (is_setting or too_wide)


def _first_row(lines: list[str], separator: str, kinds: list[Kind], fewest: int) -> int:
    """The first row of numbers that is not a setting in the midst of the preamble."""
    first, run, length = None, None, 0
    for index, line in enumerate(lines):
        if not line.strip(f' "\t{separator}'):
            continue
        if _is_row(line, separator, kinds, fewest):
            first, run = index if first is None else first, index if run is None else run
            length += 1
            if length >= LOOK_AHEAD:
                return run
        elif _is_heading(split(line, separator), kinds):
            run, length = None, 0
    if first is None:
        raise NoRecord(
            "No table of numbers was found (0 samples): the lines differ too much. "
            "Save one row per sample and one column per channel."
        )
    return first if run is None or len(lines) > 100 else run


def _first_damaged(
    lines: list[str], start: int, separator: str, kinds: list[Kind], fewest: int
) -> int:
    """Where the rows begin if damaged ones count too: those under the names or atop the file."""
    top = start
    for index in range(start - 1, max(start - 4 * LOOK_AHEAD, -1), -1):
        line, cells = lines[index], split(lines[index], separator)
        if not any(cells):
            continue
        has_heading = any(
            _is_heading(above := split(each, separator), kinds) and len(above) >= fewest
            for each in [each for each in lines[:index] if each.strip()][-3:]
        )
        if COMMENT.match(line) and not DAMAGE.search(cells[0]):
            break
        if not (_is_row(line, separator, kinds, fewest) or _is_damaged(cells, has_heading, fewest)):
            break
        top = index
    return top


def _is_damaged(cells: list[str], has_heading: bool, fewest: int) -> bool:
    values = [cell for cell in cells if kind_of(cell) in ("number", "stamp")]
    words = [cell for cell in cells if kind_of(cell) == "text" and not DAMAGE.search(cell)]
    if not words and any(map(DAMAGE.search, cells)):
        return True
    if len(cells) < fewest and all(re.fullmatch(r"[-+]?[\d.,]+\S?", cell) for cell in cells):
        # A whole number alone atop a file is more likely a count than the end of a row.
        return has_heading or bool(re.search(r"\d[.,]\d", cells[-1]))
    is_setting = vocabulary.is_time(cells[0]) or vocabulary.rate_setting(cells[0])[0] is not None
    is_garbled = all(re.match(r"[-+.]?\d", word) for word in words) and len(cells) >= fewest
    return bool(values) and not is_setting and (is_garbled or (has_heading and len(words) == 1))


def _is_heading(cells: list[str], kinds: list[Kind]) -> bool:
    texts = sum(kind_of(cell) == "text" for cell in cells) - kinds.count("text")
    return 2 * texts > kinds.count("number") and not COMMENT.match(cells[0])


def _is_numbered_heading(lines: list[str], start: int, sample: list[str], separator: str) -> bool:
    """pandas heads unnamed columns 0, 1, 2."""
    cells = [cell for cell in split(lines[start], separator) if cell]
    counts = cells == [str(index) for index in range(len(cells))]
    fractions = any(re.search(r"\d[.,]\d", cell) for cell in split(sample[-1], separator))
    return start == 0 and counts and len(cells) > 1 and fractions


def _refuse_split_decimals(sample: list[str], dialect: Dialect, names: list[str]) -> None:
    """With a comma between cells and in numbers too, each number would read as two channels."""
    if dialect.separator != "," or names or not sample or '"' in sample[0]:
        return
    cells = [cell for line in sample for cell in split(line, ",")[1:]]
    padded = sum(bool(re.fullmatch(r"0\d+|-0", cell)) for cell in cells)
    fixed_width = len({len(cell) for cell in cells}) == 1
    if padded > 1 and not fixed_width and not any("." in cell for cell in cells):
        raise InvalidRecord(
            "Commas seem to be both the separator and the decimal mark, so the columns cannot be "
            "told apart. Save it with semicolons or tabs, or with decimal points."
        )
