"""Results on a terminal."""

import re

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from unbraid_core.report import wording
from unbraid_core.result import Summary

# Control characters, and those that reorder or break a line.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object, style: str = "") -> Text:
    """Users' text, which neither rich nor the terminal may take for an instruction."""
    return Text(UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text)), style)


def print_summary(summary: Summary, title: str = "") -> None:
    """What was found, the table of sources, the comparison if any, and the warnings."""
    console = Console(highlight=False)
    if title:
        console.print(plain(title, "bold underline"), soft_wrap=True)
    found = Text.assemble((wording.findings(summary), "bold"), f" in {wording.extent(summary)}")
    console.print(found, soft_wrap=True)
    for table in (wording.source_table(summary), wording.comparison_table(summary)):
        if table.rows:
            console.print(_drawn(table))
    for notice in summary.warnings:
        console.print(Text.assemble(("Warning: ", "yellow"), plain(notice.message)), soft_wrap=True)


def _drawn(table: wording.Table) -> Table:
    columns = [
        Column(plain(heading), justify="left" if index < 2 else "right", overflow="fold")
        for index, heading in enumerate(table.headings)
    ]
    drawn = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in table.rows:
        drawn.add_row(*map(plain, row))
    return drawn
