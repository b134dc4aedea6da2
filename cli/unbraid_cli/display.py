"""Results on a terminal."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from rich import box, progress
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from unbraid_core.progress import Progress
from unbraid_core.report import windows, wording
from unbraid_core.types.result import Diagnostics, Summary

# Control characters, and those that reorder or break a line.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def plain(text: str, style: str = "") -> Text:
    """Users' text, which neither rich nor the terminal may take for an instruction."""
    return Text(printable(text), style)


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """A bar on stderr, if that is a terminal. It pulses until the first report."""
    console = Console(stderr=True)
    label = plain(title)
    label.truncate(30, overflow="ellipsis")
    with progress.Progress(
        progress.RenderableColumn(label),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda fraction: bar.update(task, total=1, completed=fraction)


def print_error(message: str) -> None:
    Console(stderr=True).print(Text.assemble(("Error: ", "red"), plain(message)), soft_wrap=True)


def print_note(message: str) -> None:
    Console().print(plain(message), soft_wrap=True)


def print_summary(summary: Summary, title: str = "") -> None:
    """What was read and found, each table that applies, and the warnings."""
    console = Console(highlight=False)
    if title:
        console.print(plain(title, "bold underline"), soft_wrap=True)
    found = Text.assemble((wording.findings(summary), "bold"), f" in {wording.extent(summary)}")
    console.print(found, soft_wrap=True)
    if origin := _origin(summary.diagnostics):
        console.print(plain(origin), soft_wrap=True)
    tables = {
        "": windows.table(summary) if summary.windows else wording.source_table(summary),
        "Candidates": wording.candidate_table(summary),
        "Set-ups": wording.setup_table(summary),
        "Reference modes": wording.pairing_table(summary),
    }
    for heading, table in tables.items():
        if table.rows:
            console.print(heading, style="bold", end="\n" if heading else "")
            console.print(_drawn(table))
    for notice in summary.warnings:
        console.print(Text.assemble(("Warning: ", "yellow"), plain(notice.message)), soft_wrap=True)


def _origin(facts: Diagnostics) -> str:
    parts = [
        facts.dataset and f"data set {facts.dataset}",
        facts.window and "window {:g} to {:g}".format(*facts.window),
        facts.recorded_at and f"recorded {wording.moment(facts.recorded_at)} UTC",
    ]
    return "Read: " + ", ".join(str(part) for part in parts if part) if any(parts) else ""


def _drawn(table: wording.Table) -> Table:
    columns = [
        Column(plain(heading), justify="left" if index < 2 else "right", overflow="fold")
        for index, heading in enumerate(table.headings)
    ]
    drawn = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in table.rows:
        drawn.add_row(*map(plain, row))
    return drawn
