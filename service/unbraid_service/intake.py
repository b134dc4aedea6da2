"""Take a request's body off the wire, within the limits, without looking into it."""

import asyncio
import contextlib
import errno
import functools
import shutil
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from unbraid_core.errors import TooLarge
from unbraid_core.limits import MOST_CHANNELS, MOST_JSON_BYTES, MOST_UPLOAD_BYTES
from unbraid_service.problems import Refusal
from unbraid_store.settings import SPARE_DISK

STALL_SECONDS = 60
# Room for a file, a name and a column for each channel.
MOST_PARTS = 4 * MOST_CHANNELS
# Text up to this size stays in memory, and is parsed at once. More goes to disk.
SMALL_TEXT = 256 * 1024
# Fields that may come as files, in place of JSON text.
ATTACHED = ("geometry", "reference_modes")

JSON_LIMIT = (
    f"The request has more than {MOST_JSON_BYTES // 10**6} MB of JSON. "
    "Send the record as a file, such as .npy, in a multipart form."
)
UPLOAD_LIMIT = (
    f"The upload is larger than {MOST_UPLOAD_BYTES // 10**9} GB. "
    "Send a shorter stretch, fewer channels, or float32."
)


@dataclass
class Body:
    """A JSON document, or else a form's parts. Long text lies in a file."""

    document: bytearray | Path | None = None
    fields: list[tuple[str, bytearray | Path]] = field(default_factory=list)
    files: list[tuple[str, Path]] = field(default_factory=list)
    attached: dict[str, list[tuple[str, Path]]] = field(default_factory=dict)

    @functools.cached_property
    def disk_bytes(self) -> int:
        parts = [self.document, *(part for _, part in (*self.fields, *self.files))]
        return sum(part.stat().st_size for part in parts if isinstance(part, Path))


@contextlib.asynccontextmanager
async def received(
    request: Request, folder: Path, also: bytes | None = None
) -> AsyncIterator[Body]:
    """The body, whose files last as long as the block. `also` is one more type of document."""
    kind, parameters = parse_options_header(request.headers.get("content-type"))
    if request.headers.get("content-encoding", "identity") != "identity":
        raise Refusal(
            "unsupported_media_type",
            "Content-Encoding is not supported. Send the body as it is, or a .gz file in a form.",
        )
    with contextlib.ExitStack() as cleanup:
        spool = _Spool(folder, cleanup)
        if kind.lower() in (b"application/json", also):
            async for chunk in _chunks(request, folder, MOST_JSON_BYTES, JSON_LIMIT):
                spool.write(chunk)
            yield Body(document=spool.take())
        elif kind.lower() == b"multipart/form-data":
            chunks = _chunks(request, folder, MOST_UPLOAD_BYTES + SMALL_TEXT, UPLOAD_LIMIT)
            yield await _Form(spool).read(chunks, parameters.get(b"boundary", b""))
        else:
            raise Refusal(
                "unsupported_media_type",
                "Send JSON with Content-Type: application/json, or a multipart/form-data form "
                "with the record as `file` (curl -F file=@record.csv).",
            )


async def _chunks(request: Request, folder: Path, most: int, limit: str) -> AsyncIterator[bytes]:
    declared = int(request.headers.get("content-length", 0))
    if declared > most:
        raise TooLarge(limit)
    stream, size, room = request.stream(), 0, SMALL_TEXT
    while True:
        try:
            async with asyncio.timeout(STALL_SECONDS):
                chunk = await anext(stream, None)
        except TimeoutError:
            detail = f"Nothing came for {STALL_SECONDS} s. Send the request again."
            raise Refusal("upload_stalled", detail) from None
        if chunk is None:
            return
        if (size := size + len(chunk)) > most:
            raise TooLarge(limit)
        if size > room:
            # Redis may share this disk, and stops if it fills.
            room = size + SPARE_DISK // 8
            if shutil.disk_usage(folder).free < SPARE_DISK + max(0, declared - size):
                raise OSError(errno.ENOSPC, "no room for the upload")
        yield chunk


class _Spool:
    """Collects one run of bytes after another: in memory while small, else in a file."""

    def __init__(self, folder: Path, cleanup: contextlib.ExitStack) -> None:
        self._folder, self._cleanup = folder, cleanup
        self._held, self._budget = bytearray(), SMALL_TEXT
        self._file: IO[bytes] | None = None

    def to_disk(self) -> None:
        self._file = self._cleanup.enter_context(tempfile.NamedTemporaryFile(dir=self._folder))  # noqa: SIM115
        self._file.write(self._held)

    def write(self, data: bytes | memoryview) -> None:
        if self._file is None and len(self._held) + len(data) > self._budget:
            self.to_disk()
        if self._file is None:
            self._held += data
        else:
            self._file.write(data)

    def take(self) -> Any:
        held, file, self._held, self._file = self._held, self._file, bytearray(), None
        if file is None:
            self._budget -= len(held)
            return held
        file.flush()
        return Path(file.name)


class _Form:
    """Callbacks for the multipart parser, which write each file straight to disk."""

    def __init__(self, spool: _Spool) -> None:
        self._spool, self._body = spool, Body()
        self._header, self._disposition = [b"", b""], b""
        self._name = self._filename = ""
        self._files: list[tuple[str, Path]] | None = None  # where this part goes, if it is a file
        self._parts, self._text_bytes, self._complete = 0, 0, False

    async def read(self, chunks: AsyncIterator[bytes], boundary: bytes) -> Body:
        callbacks: Any = {
            "on_header_field": lambda data, start, end: self._add_to_header(0, data[start:end]),
            "on_header_value": lambda data, start, end: self._add_to_header(1, data[start:end]),
            "on_header_end": self._end_header,
            "on_headers_finished": self._begin_part,
            "on_part_data": self._add_to_part,
            "on_part_end": self._end_part,
            "on_end": self._end,
        }
        with contextlib.suppress(FormParserError):
            parser = MultipartParser(boundary, callbacks)
            async for chunk in chunks:
                parser.write(chunk)
        if not self._complete:
            raise Refusal(
                "malformed_request",
                "The multipart form is cut off, or does not match the boundary in Content-Type. "
                "Let your HTTP library set that header.",
            )
        return self._body

    def _add_to_header(self, side: int, data: bytes) -> None:
        self._header[side] = (self._header[side] + data)[:4096]

    def _end_header(self) -> None:
        if self._header[0].lower() == b"content-disposition":
            self._disposition = self._header[1]
        self._header = [b"", b""]

    def _begin_part(self) -> None:
        _, parameters = parse_options_header(self._disposition)
        self._disposition = b""
        self._name = parameters.get(b"name", b"").decode(errors="replace")
        self._filename = parameters.get(b"filename", b"record").decode(errors="replace")
        self._parts += 1
        if self._parts > MOST_PARTS:
            raise TooLarge(f"The form has more than {MOST_PARTS} parts. Send lists as JSON text.")
        if self._name == "file" and len(self._body.files) >= MOST_CHANNELS:
            raise TooLarge(f"The form has more than {MOST_CHANNELS} files. Send fewer files.")
        self._files = self._body.files if self._name == "file" else None
        if self._name in ATTACHED and parameters.get(b"filename"):
            self._files = self._body.attached.setdefault(self._name, [])
        if self._files is not None:
            self._spool.to_disk()

    def _add_to_part(self, data: bytes, start: int, end: int) -> None:
        if self._files is None:
            self._text_bytes += end - start
            if self._text_bytes > MOST_JSON_BYTES:
                raise TooLarge(JSON_LIMIT + " Its part must be named `file`.")
        self._spool.write(memoryview(data)[start:end])

    def _end_part(self) -> None:
        if self._files is not None:
            self._files.append((self._filename, self._spool.take()))
        else:
            self._body.fields.append((self._name, self._spool.take()))

    def _end(self) -> None:
        self._complete = True
