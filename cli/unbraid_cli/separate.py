"""`unbraid separate`: its options. The work is in local.py, so that `--help` loads none of it."""

import gc
import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

RECORD, MODEL, CAMPAIGN, OUTPUT = "Reading the record", "Model", "Test campaign", "Output"


def _option(panel: str, explanation: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=explanation, metavar=metavar, rich_help_panel=panel)


def separate(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Several are one record's channels.")
    ],
    each: Annotated[
        bool, _option(RECORD, "Take each file as a record of its own.", None, "--each")
    ] = False,
    every: Annotated[
        float | None,
        _option(RECORD, "Fit each window this long, of a file or a folder of any size.", "SECONDS"),
    ] = None,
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
    missing_values: Annotated[
        str | None, _option(RECORD, "Numbers that stand for a missing sample.", "A,B")
    ] = None,
    recorded_at: Annotated[
        str | None, _option(RECORD, "When it starts, in place of the file's time.", "TIME")
    ] = None,
    sources: Annotated[str | None, _option(MODEL, "How many; auto by default.", "N")] = None,
    method: Annotated[str | None, _option(MODEL, "half-avae by default.", "NAME")] = None,
    prior: Annotated[str | None, _option(MODEL, "auto by default.", "NAME")] = None,
    frequencies: Annotated[
        str | None, _option(MODEL, "Fit exactly these modes, starting here, in Hz.", "A,B")
    ] = None,
    start: Annotated[str | None, _option(MODEL, "Of a network's training.", "auto|random")] = None,
    band: Annotated[
        tuple[float, float] | None, _option(MODEL, "Look only there, in Hz.", "LOW HIGH")
    ] = None,
    seed: Annotated[int | None, _option(MODEL, "0 by default.", "N")] = None,
    model: Annotated[str, _option(MODEL, "Any field of the API's model.", "JSON")] = "{}",
    device: Annotated[str, _option(MODEL, "auto, cpu or cuda:N.", "NAME")] = "auto",
    setups: Annotated[
        bool, _option(CAMPAIGN, "Each file is one set-up of a roving test.", None, "--setups")
    ] = False,
    geometry: Annotated[
        list[Path] | None, _option(CAMPAIGN, "JSON, UFF, or pyOMA2's tables. May repeat.", "FILE")
    ] = None,
    reference_modes: Annotated[
        list[Path] | None, _option(CAMPAIGN, "Modes to pair with: JSON, a table or UFF.", "FILE")
    ] = None,
    out: Annotated[
        Path | None, _option(OUTPUT, "Gets result.npz, summary.json and report.html.", "DIR")
    ] = None,
    csv: Annotated[
        bool, _option(OUTPUT, "Add result.csv and modes.csv to --out.", None, "--csv")
    ] = False,
    wav: Annotated[bool, _option(OUTPUT, "Add result.wav to --out.", None, "--wav")] = False,
    uff: Annotated[bool, _option(OUTPUT, "Add modes.uff to --out.", None, "--uff")] = False,
    remove: Annotated[
        str | None, _option(OUTPUT, "Add the record less these sources to --out.", "0,2")
    ] = None,
    as_json: Annotated[bool, _option(OUTPUT, "Print the summary as JSON.", None, "--json")] = False,
    keep: Annotated[
        Literal["all", "summary"], _option(OUTPUT, "summary skips the per-sample arrays.")
    ] = "all",
) -> None:
    """Separate a record in this process, with no service, and print its sources."""
    extras = {"csv": csv, "wav": wav, "uff": uff, "remove": remove is not None}
    for name in (name for name, wanted in extras.items() if wanted):
        if out is None:
            raise typer.BadParameter("Say where to write with --out DIR.", param_hint=f"--{name}")
        if name in ("wav", "remove") and (setups or every is not None or keep == "summary"):
            raise typer.BadParameter(
                "It needs the sources' samples, which --every, --setups and --keep summary skip.",
                param_hint=f"--{name}",
            )
    if each and setups:
        raise typer.BadParameter("--setups gives one result for all files.", param_hint="--each")
    reading = _given(
        sample_rate=sample_rate,
        columns=None if columns is None else _listed(columns, "--columns", indices=True),
        channels=None if channels is None else _listed(channels, "--channels", indices=False),
        dataset=dataset,
        window=window,
        time_axis=time_axis,
        labels=labels,
        missing_values=_numbers(missing_values, "--missing-values", float),
        recorded_at=recorded_at,
    )
    count = None if sources is None else _index_or_name(sources)
    fields = _parsed(model, dict, "--model", '{"prior": "matern"}')
    fields |= _given(sources=count, method=method, band=band, seed=seed)
    fields |= _given(prior=prior, start=start)
    fields |= _given(frequencies=_numbers(frequencies, "--frequencies", float))
    asked = _given(model=fields, keep=keep, every=every, setups=setups)

    # Imports make many objects and no garbage. local.py turns collection on after them.
    gc.disable()
    from unbraid_cli import local, outputs

    removed = _numbers(remove, "--remove", int) or []
    wanted = outputs.Outputs(out, as_json, csv, wav, uff, removed)
    choices = local.Choices(each, device, geometry or [], reference_modes or [], wanted)
    if not local.run(files, reading, asked, choices):
        raise typer.Exit(1)


def _numbers(text: str | None, option: str, kind: type) -> list[Any] | None:
    try:
        return None if text is None else [kind(item) for item in text.strip("[]").split(",")]
    except ValueError:
        raise typer.BadParameter("Give numbers between commas.", param_hint=option) from None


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
