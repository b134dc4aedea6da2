"""Small tables, such as a workbook's sheets, as rows of text."""

from collections.abc import Iterable

from unbraid_core.errors import InvalidSpec
from unbraid_core.types.messages import quote

Table = list[list[str]]
"""Rows of one length, the header first."""


def tidy(rows: Iterable[Iterable[object]]) -> Table:
    """Without blank rows. A workbook holds the name 12 as the number 12.0."""
    texts = [
        [
            repr(cell).removesuffix(".0") if type(cell) is float else str(cell).strip()
            for cell in row
        ]
        for row in rows
    ]
    width = max(map(len, texts), default=0)
    return [row + [""] * (width - len(row)) for row in texts if any(row)]


def number(cell: str, where: str) -> float:
    """With a decimal point or comma. A blank is 0."""
    try:
        return float(cell.replace(",", ".") or 0)
    except ValueError:
        raise InvalidSpec(f"{where} has {quote(cell)} where a number belongs.") from None
