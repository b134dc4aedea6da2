"""Run jobs in this process."""

import gc
import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from unbraid_cli import display, inputs
from unbraid_cli.outputs import Outputs
from unbraid_core import Result, UnbraidError
from unbraid_core.pipeline.validation import check_request
from unbraid_core.progress import Progress
from unbraid_core.types.error_text import error_text
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.request import RunOptions


@dataclass(frozen=True)
class Choices:
    each: bool
    device: str
    geometry: Sequence[Path]
    reference_modes: Sequence[Path]
    outputs: Outputs


def run(
    paths: Sequence[Path], reading: dict[str, Any], asked: dict[str, Any], choices: Choices
) -> bool:
    """Whether every record was separated. Each failure is printed."""
    try:
        how, options = RecordOptions.model_validate(reading), RunOptions.model_validate(asked)
        if choices.each:
            return _run_each(inputs.files_in(paths, choices.outputs.folder), how, options, choices)
        result, complete = _run_one(paths, how, options, choices)
    except BrokenPipeError:
        raise  # typer ends quietly when the reader has gone
    except ValidationError as error:
        display.print_error(error_text(error.errors(), reading | asked))
        return False
    except Exception as error:
        display.print_error(_explain(error)["detail"])
        return False
    finally:
        gc.enable()
    if choices.outputs.as_json:
        print(json.dumps(result.summary.model_dump(mode="json")))
    return complete


def _run_each(
    files: Sequence[Path], how: RecordOptions, options: RunOptions, choices: Choices
) -> bool:
    """A file that fails does not stop the rest."""
    all_well, out = True, choices.outputs.folder
    for file, name in zip(files, _folder_names(files), strict=True):
        line: dict[str, Any] = {"file": str(file), "summary": None, "error": None}
        own = replace(choices, outputs=replace(choices.outputs, folder=out and out / name))
        try:
            result, complete = _run_one([file], how, options, own)
            all_well, line["summary"] = (
                all_well and complete,
                result.summary.model_dump(mode="json"),
            )
        except BrokenPipeError:
            raise
        except Exception as error:
            all_well, line["error"] = False, _explain(error)
            display.print_error(f"{file}: {line['error']['detail']}")
        if choices.outputs.as_json:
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
    paths: Sequence[Path], how: RecordOptions, options: RunOptions, choices: Choices
) -> tuple[Result, bool]:
    """The result, and whether every file could be read for it."""
    title, outputs = display.printable(", ".join(path.name for path in paths)), choices.outputs
    with display.progress_bar(title) as progress:
        given = inputs.read(paths, how, options, outputs.folder, progress)
        options = inputs.with_campaign(options, given, choices.geometry, choices.reference_modes)
        check_request(given.records, options)  # before the wait for torch
        outputs.prepare(given, options, [*choices.geometry, *choices.reference_modes])
        result = _fit(given, options, choices.device, progress)
    outputs.deliver(result, given, options, title)
    return result, not given.skipped


def _fit(given: inputs.Input, options: RunOptions, device: str, progress: Progress) -> Result:
    from unbraid_core.pipeline import run, windows

    if not gc.isenabled():
        # What is frozen is not walked again, not even at exit, which saves half a second.
        gc.freeze()
        gc.enable()
    if given.later is None or options.every is None:
        return run.run(given.records, options, progress, device=device)
    stretches = itertools.chain(given.records, given.later)
    result = windows.separate_windows(stretches, options.model, options.every, device=device)
    result.summary.geometry = options.geometry
    return result


def _explain(error: Exception) -> dict[str, str]:
    if isinstance(error, UnbraidError):
        return {"code": error.code, "detail": str(error)}
    if isinstance(error, OSError):
        where = f": {error.filename}" if error.filename else ""
        return {"code": "file_error", "detail": f"{error.strerror or error}{where}"}
    if isinstance(error, MemoryError):
        detail = "There is not enough memory. Use --keep summary, or a shorter --window."
        return {"code": "out_of_memory", "detail": detail}
    return {"code": "internal_error", "detail": f"The run broke down: {error!r}"}
