"""Find the columns' names and units among the lines above the numbers."""

import re

from unbraid_core.formats import vocabulary
from unbraid_core.formats.readers.text.dialect import Kind, kind_of, split

HEADING_LINES = 60
# Names may stand this far above the numbers with nothing else to vouch for them.
NEAR = 4
COMMENT = re.compile(r"^\s*(?:[#%!*]+|//|;(?=[^;]*$))\s*")
UNIT = re.compile(
    r"[(\[].*[)\]]|[mkμµun]?(?:g|v|m|n|pa|s|a|hz|ε|e|strain)|.{1,4}/.{1,6}|°.?|deg ?\w?|%|-|sec\w*"
    r"|counts?|volts?|gal|rad|ts|rn|rpm|ticks?|\w+ since .*",
    re.IGNORECASE,
)


def find_headings(
    lines: list[str], start: int, separator: str, kinds: list[Kind]
) -> tuple[list[str], list[str]]:
    """Names and units, each empty if there are none. The numbers begin at `start`."""
    above = "\n".join(line[:100_000] for line in lines[max(0, start - HEADING_LINES) : start])
    # A spreadsheet quotes a name that runs over two lines.
    if above.count('"') % 2 == 0:
        above = re.sub(r'"[^"]*"', lambda quoted: quoted[0].replace("\n", " "), above)
    numbers = [split(line, separator)[0] for line in lines[start : start + 2]]
    numbered = numbers in (["0", "1"], ["1", "2"])
    texts = [line for line in above.split("\n") if line.strip(f" \t{separator}")]
    rows = [_cells(line, separator, kinds, numbered, line is texts[-1]) for line in texts]
    merits = [_merit(row, len(rows) - index, separator, kinds) for index, row in enumerate(rows)]
    if not merits or not max(merits)[0]:
        return [], []
    best = merits.index(max(merits))
    names = rows[best]
    while len(names) > len(kinds) and not names[-1]:
        names = names[:-1]
    return names, next(filter(_is_units, rows[best + 1 :]), [])


def _merit(row: list[str], height: int, separator: str, kinds: list[Kind]) -> tuple[float, ...]:
    """Whether a row can be the names, then how well. `height` is 1 just above the numbers."""
    used = [index for index, kind in enumerate(kinds) if kind != "missing"]
    cells = [row[index] for index in used if index < len(row) and row[index]]
    texts = [cell for cell in cells if kind_of(cell) == "text" and not re.search(r"=|:$", cell)]
    if len(row) == 1:
        texts = [cell for cell in texts if ": " not in cell]
    timed = any(
        vocabulary.is_time(cell) or vocabulary.words(cell) == vocabulary.X_VALUE for cell in row[:2]
    )
    fits = len(row) > used[-1] and 2 * len(cells) >= len(used) and 2 * len(texts) >= len(cells)
    fits |= timed and len(cells) == len(used) and height == 1  # Sensors known by number.
    if separator == " ":  # Blanks split a sentence as they split names.
        fits &= len(row) <= len(kinds) and (timed or texts == cells)
    fits &= height <= NEAR or timed or len(texts) == len(used) > 2
    names = {cell for cell in texts if not UNIT.fullmatch(cell)}
    return fits, timed and texts == cells, len(names), -height


def _is_units(row: list[str]) -> bool:
    cells = [cell for cell in row if cell]
    units = sum(
        bool(UNIT.fullmatch(cell)) or cell.casefold() in vocabulary.SECONDS_IN for cell in cells
    )
    return bool(cells) and (2 * units >= len(cells) or row[0].casefold() in vocabulary.SECONDS_IN)


def _cells(line: str, separator: str, kinds: list[Kind], numbered: bool, last: bool) -> list[str]:
    """A heading's cells, lined up with the columns where it is spelled unlike the rows."""
    width = max(index for index, kind in enumerate(kinds) if kind != "missing") + 1
    own = split(line, separator)
    bare = line if own[0] == "#" and len(own) == width else COMMENT.sub("", line)
    cells = split(bare, separator)
    barred = split(COMMENT.sub("", line).strip("| \t"), "|")
    if separator != "|" and len(barred) > 1 and len(barred) == width:
        cells = barred  # "# t | Mod8/ai0 |" over columns that blanks or commas separate
    elif separator == " " or (last and len(cells) == 1):
        bare = re.sub(r"(?<!\S)\|(?!\S)", " ", bare)
        with_units = re.findall(r'"[^"]*"|[^\s(\[]+(?: ?[(\[][^)\]]*[)\]])?\S*|\S+', bare)
        ways = [
            re.split(r"\s{2,}|\t", bare.strip()),
            *(split(bare, each) for each in ",;"),
            with_units,
            cells,
        ]
        cells = next(
            (way for way in ways if len(way) == width), with_units if separator == " " else cells
        )
        cells = [cell.strip('"') for cell in cells] or [""]
    if len(cells) == width + 1 and bare != line and cells[-1] and vocabulary.is_time(cells[1]):
        return cells[1:]  # "# Columns: time x y"
    if len(cells) == width - 1 and kinds[:2] == ["stamp", "stamp"]:
        return [cells[0], *cells]  # One name for a date and a time.
    if len(cells) == width - 1 > 1 and numbered and not vocabulary.is_counter(cells[0]):
        return ["", *cells]  # R writes no name over its row numbers.
    return cells
