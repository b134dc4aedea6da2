"""Run `unbraid serve` for a while, from another program."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import httpx

from unbraid_cli.supervisor import die_with_parent
from unbraid_store.settings import CannotStart

READY_SECONDS = 300


@contextlib.contextmanager
def temporary_service(
    workers: int = 1, data_dir: Path | None = None, **settings: str
) -> Iterator[httpx.Client]:
    """A client for a warm service on a free port. Without `data_dir`, its data goes with it."""
    # Settings meant for a real deployment must not send our jobs there.
    environment = {name: value for name, value in os.environ.items() if "UNBRAID_" not in name}
    environment |= {f"UNBRAID_{name.upper()}": value for name, value in settings.items()}
    with tempfile.TemporaryDirectory(prefix="unbraid-") as folder:
        log = Path(folder, "log")
        options = [
            "--port=0",
            f"--data-dir={data_dir or Path(folder, 'data')}",
            f"--workers={workers}",
        ]
        with log.open("wb") as output:
            service = subprocess.Popen(
                [sys.executable, "-P", "-m", "unbraid_cli", "serve", *options],
                env=environment,
                stderr=output,
                preexec_fn=die_with_parent,
            )
        try:
            with httpx.Client(timeout=90, trust_env=False) as http:
                _wait_until_warm(http, service, log, workers)
                yield http
        finally:
            service.terminate()
            service.wait()


def _wait_until_warm(
    http: httpx.Client, service: subprocess.Popen[bytes], log: Path, workers: int
) -> None:
    until = time.monotonic() + READY_SECONDS
    while service.poll() is None and time.monotonic() < until:
        if url := logged_url(log.read_text()):
            http.base_url = url
            with contextlib.suppress(httpx.TransportError):
                if http.get("/readyz").json().get("workers", 0) >= workers:
                    return
        time.sleep(0.1)
    raise CannotStart(f"The service did not start. Its log ends:\n{log.read_text()[-2000:]}")


def logged_url(log: str) -> str | None:
    """Where the service said that it listens."""
    whole_lines = log.split("\n")[:-1]
    events = [json.loads(line) for line in whole_lines if line.startswith("{")]
    return next((each["url"] for each in events if each.get("event") == "listening"), None)
