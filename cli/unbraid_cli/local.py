"""Run jobs in this process, and write what they give."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

import unbraid_core
from unbraid_cli import display
from unbraid_core import Result, Spec, UnbraidError
from unbraid_core.errors import InvalidRecord
from unbraid_core.formats import export, read_files
from unbraid_core.pipeline.validation import Keep, check
from unbraid_core.report import render
from unbraid_core.types.error_text import error_text
from unbraid_core.types.read_options import RecordOptions

OUTPUTS = ("result.npz", "summary.json", "report.html")
CSV_OUTPUTS = ("result.csv", "modes.csv")


@dataclass(frozen=True)
class Choices:
    each: bool
    device: str
    keep: Keep
    out: Path | None
    csv: bool
    as_json: bool

    @property
    def outputs(self) -> tuple[str, ...]:
        return OUTPUTS + CSV_OUTPUTS if self.csv else OUTPUTS


def run(
    files: Sequence[Path], reading: dict[str, Any], model: dict[str, Any], choices: Choices
) -> bool:
    """Whether every record was separated. Each failure is printed."""
    try:
        options, spec = RecordOptions.model_validate(reading), Spec.model_validate(model)
        if choices.each:
            return _run_each(files, options, spec, choices)
        result = _run_one(files, options, spec, choices, choices.out)
    except BrokenPipeError:
        raise  # typer ends quietly when the reader has gone
    except Exception as error:
        display.print_error(_explain(error)["detail"])
        return False
    if choices.as_json:
        print(json.dumps(result.summary.model_dump(mode="json")))
    return True


def _run_each(files: Sequence[Path], options: RecordOptions, spec: Spec, choices: Choices) -> bool:
    """A file that fails does not stop the rest."""
    all_well = True
    for file, name in zip(files, _folder_names(files), strict=True):
        line: dict[str, Any] = {"file": str(file), "summary": None, "error": None}
        try:
            result = _run_one([file], options, spec, choices, choices.out and choices.out / name)
            line["summary"] = result.summary.model_dump(mode="json")
        except BrokenPipeError:
            raise
        except Exception as error:
            all_well, line["error"] = False, _explain(error)
            display.print_error(f"{file}: {line['error']['detail']}")
        if choices.as_json:
            print(json.dumps(line), flush=True)
    return all_well


def _folder_names(files: Sequence[Path]) -> list[str]:
    """Each file's stem, numbered where two would share a folder."""
    names: dict[str, str] = {}
    for file in files:
        name = stem = file.stem.strip(".") or "record"
        copies = 1
        while name.casefold() in names:
            copies += 1
            name = f"{stem}-{copies}"
        names[name.casefold()] = name
    return list(names.values())


def _run_one(
    files: Sequence[Path], options: RecordOptions, spec: Spec, choices: Choices, out: Path | None
) -> Result:
    title = display.printable(", ".join(file.name for file in files))
    for file in files:
        file.open("rb").close()  # so that a missing file is not taken for a broken one
    with display.progress_bar(title) as progress:
        record = read_files([(display.printable(file.name), file) for file in files], options)
        check(record, spec, choices.keep)  # before the wait for torch
        if out is not None:
            _prepare(out, choices.outputs, files)
        result = unbraid_core.separate(
            record, spec, progress, device=choices.device, keep=choices.keep
        )
    if not choices.as_json:
        display.print_summary(result.summary, title)
    if out is not None:
        _save(result, spec, title, out, choices.outputs)
        if not choices.as_json:
            display.print_note(f"Saved {', '.join(choices.outputs)} in {out}")
    return result


def _prepare(out: Path, names: Sequence[str], files: Sequence[Path]) -> None:
    """Find out before the fit whether its result has somewhere to go."""
    if out.is_file():
        raise InvalidRecord(f"{out} is a file. Give --out a folder.")
    out.mkdir(parents=True, exist_ok=True)
    for target in (out / name for name in names):
        if target.exists() and any(map(target.samefile, files)):
            raise InvalidRecord(f"{target} would be overwritten. Give --out another folder.")


def _save(result: Result, spec: Spec, title: str, out: Path, names: Sequence[str]) -> None:
    summary, arrays = result.summary, (result.means, result.variances)
    contents: dict[str, Callable[[], bytes]] = {
        "result.npz": lambda: export.to_npz(summary, *arrays),
        "summary.json": lambda: summary.model_dump_json(indent=2).encode(),
        "report.html": lambda: render(summary, result.sketch, spec, title).encode(),
        "result.csv": lambda: export.to_csv(summary, *arrays),
        "modes.csv": lambda: export.modes_csv(summary),
    }
    for name in names:
        (out / name).write_bytes(contents[name]())


def _explain(error: Exception) -> dict[str, str]:
    if isinstance(error, UnbraidError):
        return {"code": error.code, "detail": str(error)}
    if isinstance(error, ValidationError):
        return {"code": "invalid_spec", "detail": error_text(error.errors())}
    if isinstance(error, OSError):
        where = f": {error.filename}" if error.filename else ""
        return {"code": "file_error", "detail": f"{error.strerror or error}{where}"}
    if isinstance(error, MemoryError):
        detail = "There is not enough memory. Use --keep summary, or a shorter --window."
        return {"code": "out_of_memory", "detail": detail}
    return {"code": "internal_error", "detail": f"The run broke down: {error!r}"}
