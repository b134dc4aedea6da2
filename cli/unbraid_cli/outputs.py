"""What `unbraid separate` prints and saves."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unbraid_cli import display
from unbraid_cli.inputs import Input
from unbraid_core import Result
from unbraid_core.errors import InvalidRecord
from unbraid_core.formats import export
from unbraid_core.report import render
from unbraid_core.types.request import RunOptions


@dataclass(frozen=True)
class Outputs:
    folder: Path | None
    as_json: bool
    csv: bool
    wav: bool
    uff: bool
    removed: Sequence[int]

    def prepare(self, given: Input, options: RunOptions, others: Sequence[Path]) -> None:
        """Find out before the fit whether its result has somewhere to go."""
        if self.folder is None:
            return
        if self.folder.is_file():
            raise InvalidRecord(f"{self.folder} is a file. Give --out a folder.")
        self.folder.mkdir(parents=True, exist_ok=True)
        for target in (self.folder / name for name in self._names(given, options)):
            if target.exists() and any(map(target.samefile, [*given.files, *others])):
                raise InvalidRecord(f"{target} would be overwritten. Give --out another folder.")

    def deliver(self, result: Result, given: Input, options: RunOptions, title: str) -> None:
        if not self.as_json:
            display.print_summary(result.summary, title)
        if self.folder is None:
            return
        summary, arrays = result.summary, (result.means, result.variances)
        contents: dict[str, Callable[[], bytes]] = {
            "result.npz": lambda: export.to_npz(summary, *arrays),
            "summary.json": lambda: summary.model_dump_json(indent=2).encode(),
            "report.html": lambda: render(
                summary, result.sketch, options.model, title, result.means
            ).encode(),
            "result.csv": lambda: export.to_csv(summary, *arrays),
            "modes.csv": lambda: export.modes_csv(summary),
            "result.wav": lambda: export.to_wav(summary, *arrays),
            "modes.uff": lambda: _to_uff(result),
            given.cleaned_name: lambda: _cleaned(result, given, self.removed),
        }
        names = self._names(given, options)
        for name in names:
            (self.folder / name).write_bytes(contents[name]())
        if not self.as_json:
            display.print_note(f"Saved {', '.join(names)} in {self.folder}")

    def _names(self, given: Input, options: RunOptions) -> list[str]:
        """Those that a result may not suit come last, so that the others are saved all the same."""
        wanted = {
            "result.csv": self.csv and not options.setups and options.every is None,
            "modes.csv": self.csv,
            given.cleaned_name: self.removed,
            "result.wav": self.wav,
            "modes.uff": self.uff,
        }
        return ["result.npz", "summary.json", "report.html", *filter(wanted.get, wanted)]


def _to_uff(result: Result) -> bytes:
    from unbraid_core.campaign.uff import to_uff  # few runs need pyuff

    return to_uff(result.summary)


def _cleaned(result: Result, given: Input, removed: Sequence[int]) -> bytes:
    (record,), name = given.records, given.cleaned_name
    rows, rate = result.without(record.signals, removed), record.sample_rate
    if name.endswith(".wav"):
        return export.wav_bytes(rows, rate)
    file = io.BytesIO()
    if name.endswith(".npy"):
        shape = np.load(given.files[0], mmap_mode="r").shape
        laid_out = rows.T if shape[0] > shape[-1] else rows
        np.save(file, laid_out.squeeze() if len(shape) == 1 else laid_out)
        return file.getvalue()
    import polars as pl

    first = record.origin.window[0] if record.origin.window else 0
    times = first + np.arange(record.samples) / (rate or 1)
    file.write(export.table_csv([["time (s)" if rate else "sample", *record.channels]]))
    table = pl.DataFrame([times, *rows], nan_to_null=True)
    table.write_csv(file, include_header=False, line_terminator="\r\n")
    return file.getvalue()
