"""`unbraid separate`: its options. The work is in local.py, so that `--help` loads none of it."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

RECORD, MODEL, OUTPUT = "Reading the record", "Model", "Output"


def _option(panel: str, explanation: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=explanation, metavar=metavar, rich_help_panel=panel)


def separate(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Several are one record's channels.")
    ],
    each: Annotated[
        bool, _option(RECORD, "Take each file as a record of its own.", None, "--each")
    ] = False,
    sample_rate: Annotated[float | None, _option(RECORD, "In place of the file's.", "HZ")] = None,
    columns: Annotated[
        str | None, _option(RECORD, "Which to use: names, or indices from 0.", "A,B")
    ] = None,
    channels: Annotated[str | None, _option(RECORD, "New names for the channels.", "A,B")] = None,
    dataset: Annotated[str | None, _option(RECORD, "Which array or sheet.", "NAME")] = None,
    window: Annotated[
        tuple[float, float] | None, _option(RECORD, "In seconds from the start.", "START END")
    ] = None,
    time_axis: Annotated[int | None, _option(RECORD, "Of a nearly square array.", "0|1")] = None,
    labels: Annotated[str | None, _option(RECORD, "The column of labels.", "NAME")] = None,
    sources: Annotated[str | None, _option(MODEL, "How many; auto by default.", "N")] = None,
    method: Annotated[str | None, _option(MODEL, "half-avae by default.", "NAME")] = None,
    band: Annotated[
        tuple[float, float] | None, _option(MODEL, "Look only there, in Hz.", "LOW HIGH")
    ] = None,
    seed: Annotated[int | None, _option(MODEL, "0 by default.", "N")] = None,
    model: Annotated[str, _option(MODEL, "Any field of the API's model.", "JSON")] = "{}",
    device: Annotated[str, _option(MODEL, "auto, cpu or cuda:N.", "NAME")] = "auto",
    out: Annotated[
        Path | None, _option(OUTPUT, "Gets result.npz, summary.json and report.html.", "DIR")
    ] = None,
    csv: Annotated[
        bool, _option(OUTPUT, "Add result.csv and modes.csv to --out.", None, "--csv")
    ] = False,
    as_json: Annotated[bool, _option(OUTPUT, "Print the summary as JSON.", None, "--json")] = False,
    keep: Annotated[
        Literal["all", "summary"], _option(OUTPUT, "summary skips the per-sample arrays.")
    ] = "all",
) -> None:
    """Separate a record in this process, with no service, and print its sources."""
    if csv and out is None:
        raise typer.BadParameter("Say where to write with --out DIR.", param_hint="--csv")
    reading = _given(
        sample_rate=sample_rate,
        columns=None if columns is None else _listed(columns, "--columns", indices=True),
        channels=None if channels is None else _listed(channels, "--channels", indices=False),
        dataset=dataset,
        window=window,
        time_axis=time_axis,
        labels=labels,
    )
    count = None if sources is None else _index_or_name(sources)
    fields = _parsed(model, dict, "--model", '{"prior": "matern"}')
    fields |= _given(sources=count, method=method, band=band, seed=seed)

    from unbraid_cli import local

    if not local.run(files, reading, fields, local.Choices(each, device, keep, out, csv, as_json)):
        raise typer.Exit(1)


def _given(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _listed(text: str, option: str, indices: bool) -> list[str | int]:
    """Items between commas or, for names that hold a comma or are numbers, a JSON list."""
    if text.startswith("["):
        return _parsed(text, list, option, '["roof, north", "101"]')
    items = [item.strip() for item in text.split(",")]
    return [_index_or_name(item) if indices else item for item in items]


def _index_or_name(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _parsed(text: str, kind: type, option: str, example: str) -> Any:
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if not isinstance(value, kind):
        raise typer.BadParameter(f"Give JSON, such as '{example}'.", param_hint=option)
    return value
