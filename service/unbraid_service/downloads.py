"""Answers that the pool makes: a page, or a file too large to hold."""

import asyncio
import contextlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from fastapi import Response
from fastapi.responses import HTMLResponse
from starlette.types import Receive, Scope, Send

from unbraid_service.context import Context

# A report holds names from users' files, so it may run nothing and fetch nothing.
REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; media-src data:"
BLOCK = 1 << 18
STALLED_SECONDS = 60


def page(html: str) -> Response:
    return HTMLResponse(html, headers={"Content-Security-Policy": REPORT_POLICY})


async def written(
    app: Context, media_type: str, headers: dict[str, str], write: Callable[..., None], *args: Any
) -> Response:
    """What `write(*args, path)` leaves at that path."""
    with tempfile.NamedTemporaryFile(dir=app.spool) as target:
        path = Path(target.name)
        await app.pool.run(write, *args, path)
        # The open file outlives its name, so a killed API leaves nothing behind.
        return _Download(path.open("rb"), headers, media_type)


class _Download(Response):
    """Closes its file, which frees the disk, also when the caller leaves or stops reading."""

    def __init__(self, file: IO[bytes], headers: dict[str, str], media_type: str) -> None:
        size = os.fstat(file.fileno()).st_size
        super().__init__(None, 200, headers | {"Content-Length": str(size)}, media_type)
        self._file = file

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._file, contextlib.suppress(TimeoutError):
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            # uvicorn drops what is sent to a caller who has left, so the rest goes by quickly.
            while block := await asyncio.to_thread(self._file.read, BLOCK):
                async with asyncio.timeout(STALLED_SECONDS):
                    await send({"type": "http.response.body", "body": block, "more_body": True})
            await send({"type": "http.response.body"})
