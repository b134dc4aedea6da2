"""Answers that the pool makes: a page, or a file too large to hold."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from fastapi import Response
from fastapi.responses import HTMLResponse, StreamingResponse

from unbraid_service.context import Context

# A report holds names from users' files, so it may run nothing and fetch nothing.
REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; media-src data:"


def page(html: str) -> Response:
    return HTMLResponse(html, headers={"Content-Security-Policy": REPORT_POLICY})


async def written(
    app: Context, media_type: str, headers: dict[str, str], write: Callable[..., None], *args: Any
) -> Response:
    """What `write(*args, path)` leaves at that path."""
    with tempfile.NamedTemporaryFile(dir=app.spool) as target:
        path = Path(target.name)
        await app.pool.run(write, *args, path)
        headers = headers | {"Content-Length": str(path.stat().st_size)}
        # The open file outlives its name, so nothing is left however the download ends.
        return StreamingResponse(_blocks(path.open("rb")), 200, headers, media_type)


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while block := file.read(1 << 20):
            yield block
