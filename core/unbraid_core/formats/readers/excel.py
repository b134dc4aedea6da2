"""Excel workbooks. A sheet is laid out as people lay out text, so it is read as text."""

import datetime
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats.contents import Contents, choose
from unbraid_core.formats.readers.text import read_text
from unbraid_core.limits import check_values
from unbraid_core.types.read_options import RecordOptions


def read(path: Path, options: RecordOptions, in_parts: bool) -> Iterator[Contents]:
    if zipfile.is_zipfile(path):
        check_dimensions(path)
    # From an open file, calamine goes by the content: an upload's path has no suffix.
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        names = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
        wanted = [options.dataset] if options.dataset in names else names
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted}
    if not sheets:
        raise InvalidRecord("The workbook has no sheet of cells (0 samples).")
    name, notices = choose({n: _length(s) for n, s in sheets.items()}, "sheet", options.dataset)
    text = "".join("\t".join(map(_text, row)) + "\n" for row in sheets[name].iter_rows())
    contents = read_text(text, options)
    contents.dataset, contents.notices = name, contents.notices + notices
    yield contents


def check_dimensions(path: Path) -> None:
    """calamine holds every cell between a sheet's corners, filled or not."""
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.startswith("xl/worksheets/"):
                with archive.open(name) as sheet:
                    corner = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
                if corner:
                    letters = enumerate(reversed(corner[1]))
                    width = sum(26**place * (letter - ord("A") + 1) for place, letter in letters)
                    check_values(width * int(corner[2]))


def _length(sheet: CalamineSheet) -> int:
    """About how many samples a sheet has: none if it is notes or settings."""
    if sheet.start is None:
        return 0
    rows = sheet.to_python(nrows=200)
    cells = [cell for row in rows[len(rows) // 2 :] for cell in row if cell != ""]
    numbers = sum(not isinstance(cell, str) or bool(re.match(r"-?\d", cell)) for cell in cells)
    return max(sheet.height, sheet.width) if numbers > 0.6 * len(cells) or sheet.height > 200 else 0


def _text(cell: object) -> str:
    if type(cell) is float:
        return repr(cell).removesuffix(".0")
    if isinstance(cell, str):
        return re.sub(r"[\t\r\n]+", " ", cell).replace('"', "'")
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return str(cell)
