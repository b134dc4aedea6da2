"""Reference modes from a table with a row for each mode, or a column for each."""

import re
from typing import Any

from unbraid_core.campaign.tables import Table, number
from unbraid_core.errors import InvalidSpec

FREQUENCY = re.compile(r"(f|fn|freq\.?|frequency|frequencies)[ _]*([(\[]?hz[)\]]?)?", re.IGNORECASE)
# What else such a table says of a mode.
OTHER_FACTS = re.compile(
    r"$|#|(no|nr|id|mode|channel$|sensor$|dof$|damping|period|mass|modal)(\b|_)", re.IGNORECASE
)


def read(table: Table, channels: list[str]) -> list[dict[str, Any]]:
    """Our own `modes-csv` is such a table. A blank cell is a value that is not known."""
    for header, *rows in filter(None, (table, list(map(list, zip(*table, strict=True))))):
        named = [at for at, cell in enumerate(header) if FREQUENCY.fullmatch(cell)]
        if place := [at for at in named if header[at] not in channels]:
            return [_mode(header, row, place[0], channels) for row in rows]
    raise InvalidSpec(
        "No column or row is headed frequency. Give a table with that heading, in Hz, and one for "
        "each channel."
    )


def _mode(header: list[str], row: list[str], frequency: int, channels: list[str]) -> dict[str, Any]:
    cells = {
        # An apostrophe keeps a spreadsheet from running a name such as +X.
        name if name in channels else name.removeprefix("'"): cell
        for at, (name, cell) in enumerate(zip(header, row, strict=True))
        if at != frequency and cell
    }

    def ending(suffix: str) -> dict[str, str]:
        return {name.removesuffix(suffix): v for name, v in cells.items() if name.endswith(suffix)}

    shape = ending(" shape") or {
        name: cell
        for name, cell in cells.items()
        if name in channels or not OTHER_FACTS.match(name)
    }
    phases = {name: cell for name, cell in ending(" phase").items() if name in shape}
    return {
        "frequency": number(row[frequency], "frequency"),
        "shape": {name: number(cell, repr(name)) for name, cell in shape.items()},
        "phases": {name: number(cell, repr(name)) for name, cell in phases.items()},
    }
