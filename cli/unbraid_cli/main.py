"""The `unbraid` command. Each command imports what it needs, so that `--help` is at once."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from unbraid_cli.separate import separate

app = typer.Typer(
    help="Split mixed signals into their sources, and a structure's vibration into its modes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(separate)

Device = Annotated[
    str,
    typer.Option(
        envvar="UNBRAID_DEVICE", help="auto, cpu or cuda:N. auto takes a GPU if there is one."
    ),
]
DATA_DIR = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share") / "unbraid"


@app.command()
def serve(
    host: Annotated[
        str, typer.Option(envvar="UNBRAID_HOST", help="Beyond loopback, needs UNBRAID_API_KEYS.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(envvar="UNBRAID_PORT", min=0, max=65535, help="0 takes a free one.")
    ] = 8000,
    data_dir: Annotated[
        Path, typer.Option(envvar="UNBRAID_DATA_DIR", help="Where the embedded Redis keeps jobs.")
    ] = DATA_DIR,
    workers: Annotated[
        int, typer.Option(envvar="UNBRAID_WORKERS", min=0, help="0 is the API alone.")
    ] = 1,
    device: Device = "auto",
) -> None:
    """Run the API, workers and, unless UNBRAID_REDIS_URL is set, a Redis of their own."""
    with _plain_errors():
        from unbraid_cli import serving

        _check_device(device)
        serving.serve(host, port, data_dir.expanduser().resolve(), workers, device)


@app.command()
def worker(device: Device = "auto") -> None:
    """Run one more worker on UNBRAID_REDIS_URL."""
    with _plain_errors():
        from unbraid_store import inspection, process, settings
        from unbraid_worker.main import run

        process.log_as_json()
        inspection.inspect(settings.load().url)
        _check_device(device)
        run(device)


@app.command()
def demo(
    report: Annotated[Path, typer.Option(help="Where to save the report.")] = Path(
        "unbraid-report.html"
    ),
) -> None:
    """Start the service, separate simulated voices, find a building's modes, and stop."""
    with _plain_errors():
        from unbraid_cli.demo import run

        run(report)


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    if version:
        from unbraid_core.version import __version__

        typer.echo(__version__)
        raise typer.Exit


def _check_device(name: str) -> None:
    if name not in ("auto", "cpu"):  # these always exist, so spare this process torch
        from unbraid_core.devices import resolve

        resolve(name)


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    from unbraid_core.errors import UnbraidError

    try:
        yield
    except (UnbraidError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None
