"""How a table's lines are split into cells, and how its numbers are written."""

import csv
import re
from dataclasses import dataclass
from typing import Literal

from unbraid_core.formats.time.timestamps import is_stamp

# A space stands for any run of blanks. Among equally good separators, the earlier wins.
SEPARATORS = ("\t", ";", "|", ",", " ")
# Without its decimals, "512 498" could as well be two numbers.
SPACED = r"[-+]?\d{1,3}(?: \d{3})+[.,]\d+"
NUMBER = re.compile(
    rf"{SPACED}|"
    r"(?:[-+−] ?)?(?:\d+(?:[.,]\d*)?|[.,]\d+|\d{1,3}(?:[.,'’\u00a0\u202f]\d{3})+(?:[.,]\d+)?)"
    r"(?:[eEdD][-+−]?\d+)?"
)
MISSING = r"(?i)^(?:[-+]?(?:nan|inf|infinity)|#?n/?a|null|none|nat|-+|\?|\.|#[a-z/0]+[!?])?$"

Kind = Literal["number", "stamp", "missing", "text"]


@dataclass(frozen=True)
class Dialect:
    """`plain` is false where numbers need more than a CSV parser: grouped digits, mixed marks."""

    separator: str
    decimal_comma: bool = False
    plain: bool = True


def split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = " ".join(line.split())
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        cells = [line]
    return [cell.strip() for cell in cells]


def kind_of(cell: str) -> Kind:
    if NUMBER.fullmatch(cell):
        return "stamp" if cell[:14].isdigit() and len(cell) > 13 and is_stamp(cell) else "number"
    if re.match(MISSING, cell):
        return "missing"
    return "stamp" if len(cell) < 80 and is_stamp(cell) else "text"


def find_dialect(lines: list[str]) -> Dialect:
    """The dialect under which most of these lines reads as numbers and times."""
    lines = [line[:2000] for line in lines]
    present = [each for each in SEPARATORS if any(each in line.strip() for line in lines)]
    if "\t" in present and " " not in present:
        present.append(" ")
    # The last choice splits nothing: one column, perhaps with decimal commas.
    separator = max([*present, ";"], key=lambda each: _score(lines, each))
    cells = [cell for line in lines for cell in split(line, separator) if NUMBER.fullmatch(cell)]
    commas = sum(cell.rfind(",") > cell.rfind(".") for cell in cells)
    points = sum(cell.rfind(".") > cell.rfind(",") for cell in cells)
    grouped = r"[-+−]?[1-9]\d{0,2}(?:%s\d{3})+"
    sure_commas = commas - sum(bool(re.fullmatch(grouped % ",", cell)) for cell in cells)
    sure_points = points - sum(bool(re.fullmatch(grouped % r"\.", cell)) for cell in cells)
    decimal_comma = (sure_commas, commas) > (sure_points, points)
    return Dialect(separator, decimal_comma, not (commas and points))


def _score(lines: list[str], separator: str) -> float:
    score = 0.0
    for line in lines:
        for cell in split(line, separator):
            if kind_of(cell) in ("number", "stamp"):
                score += sum(map(str.isdigit, cell))
            # "0,05" and "-0,5" are one number each: no logger writes 05 or -0.
            score -= 0.01 * (separator == "," and bool(re.fullmatch(r"0\d+|-0", cell)))
    # Blanks also split text such as "sensor 1", so they must do clearly better.
    return 0.85 * score if separator == " " else score
