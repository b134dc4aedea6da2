"""Where results go that do not stay in Redis: a folder or an S3 bucket.

Each part of a result is one blob, an uncompressed zip of the fields that Redis would hold.
Redis records the archive's address, so only `unbraid serve` needs to be told it.
"""

import contextlib
import errno
import functools
import io
import logging
import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

from obstore.exceptions import BaseError, GenericError
from obstore.store import S3Store

from unbraid_store.bundles import Fields
from unbraid_store.connection import key
from unbraid_store.errors import ArchiveUnavailable
from unbraid_store.settings import SPARE_DISK, CannotStart

log = logging.getLogger("unbraid.store")

PARTS = ("summary", "model", "sketch", "arrays")


def blob_name(attempt: str, part: str) -> str:
    """`attempt` is JOB.TOKEN. Its first two digits spread the files over 256 folders."""
    return f"{attempt[:2]}/{attempt}.{part}"


class Folder:
    """Not obstore's, which neither syncs nor removes the temporary file of a killed writer."""

    def __init__(self, root: str) -> None:
        self._root = Path(root)

    def put(self, name: str, content: memoryview) -> None:
        path = self._root / name
        for folder in (self._root, path.parent):
            if not folder.is_dir():
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                _sync(folder.parent)
        if shutil.disk_usage(self._root).free < len(content) + SPARE_DISK:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self._root))
        # A name has only one content, so without truncation a second writer can do no harm.
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _sync(path.parent)

    def get(self, name: str) -> bytes:
        return (self._root / name).read_bytes()

    def delete(self, names: Sequence[str]) -> None:
        paths = [self._root / name for name in names]
        for path in paths:
            path.unlink(missing_ok=True)
        for folder in filter(Path.is_dir, {path.parent for path in paths}):
            _sync(folder)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Bucket:
    """Its endpoint, region and keys come from the usual AWS_ variables."""

    def __init__(self, url: str) -> None:
        if not (os.environ.get("AWS_ACCESS_KEY_ID") and os.environ.get("AWS_SECRET_ACCESS_KEY")):
            raise PermissionError("Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        endpoint = os.environ.get("AWS_ENDPOINT_URL", "")
        self._store = S3Store.from_url(
            url,
            client_options={
                "allow_http": endpoint.startswith("http://"),
                "connect_timeout": "3s",
                "timeout": "10s",
            },
            retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=5)},
        )
        # The time limit covers the whole transfer, and arrays can be 400 MB.
        patient: Any = {**(self._store.client_options or {}), "timeout": "600s"}
        self._patient = S3Store.from_url(
            url, client_options=patient, retry_config=self._store.retry_config
        )

    def put(self, name: str, content: memoryview) -> None:
        # A killed multipart upload would leave parts that no listing shows.
        self._for(name).put(name, content, use_multipart=False)

    def get(self, name: str) -> bytes:
        return self._for(name).get(name).bytes().to_bytes()

    def delete(self, names: Sequence[str]) -> None:
        self._store.delete(names)

    def _for(self, name: str) -> S3Store:
        return self._patient if name.endswith((".arrays", ".model")) else self._store


@functools.cache
def _backend(url: str) -> Folder | Bucket:
    return Bucket(url) if url.startswith("s3://") else Folder(url)


@dataclass(frozen=True)
class Archive:
    """`marker` names an empty file in it. Without that file, this is some other place: a disk
    that is not mounted, or the same path on another machine."""

    url: str
    marker: str

    @classmethod
    def of(cls, redis: Any) -> Self | None:
        url, marker = redis.hmget(key("archive"), "url", "marker")
        return url and cls(url.decode(), marker.decode())

    def write(self, attempt: str, parts: dict[str, Fields]) -> None:
        """The blobs are on disk when this returns."""
        with self._verified() as backend:
            for part, fields in parts.items():
                with zipfile.ZipFile(content := io.BytesIO(), "w") as blob:
                    for name in sorted(fields):
                        blob.writestr(zipfile.ZipInfo(name), fields[name])
                backend.put(blob_name(attempt, part), content.getbuffer())

    def read(self, attempt: str, part: str) -> dict[str, bytes] | None:
        """None if the archive is in reach, and the blob is missing or fails its checksums."""
        with self._reached() as backend, contextlib.suppress(FileNotFoundError, zipfile.BadZipFile):
            blob = zipfile.ZipFile(io.BytesIO(backend.get(blob_name(attempt, part))))
            return {name: blob.read(name) for name in blob.namelist()}
        with self._verified():
            return None

    def delete(self, names: Sequence[str]) -> None:
        with self._verified() as backend:
            backend.delete(names)

    @contextlib.contextmanager
    def _reached(self) -> Iterator[Folder | Bucket]:
        try:
            yield _backend(self.url)
        except (OSError, BaseError) as error:
            log.warning("the archive failed: %s", _cause(error), extra={"archive": self.url})
            raise ArchiveUnavailable(
                "The archive of results cannot be reached, or is full. Nothing is lost. Try "
                "again shortly; the service's log has the cause."
            ) from None

    @contextlib.contextmanager
    def _verified(self) -> Iterator[Folder | Bucket]:
        with self._reached() as backend:
            backend.get(self.marker)
            yield backend


def attach(redis: Any, url: str) -> None:
    """Record `url` as the archive, unless results were archived somewhere else."""
    before = Archive.of(redis)
    try:
        backend = _backend(url)
        if before and _holds(backend, before.marker):
            marker = before.marker
        elif before and redis.exists(key("blobs")):
            raise CannotStart(
                f"Results were archived at {before.url}, and {url} is not that archive. Mount it "
                "or copy all of it there, or correct UNBRAID_ARCHIVE_URL. To go on without those "
                f"results, make an empty file {before.marker} there."
            )
        else:
            backend.put(marker := f"unbraid-{secrets.token_hex(8)}", memoryview(b""))
    except (OSError, BaseError) as error:
        may_pass = isinstance(error, GenericError) or getattr(error, "errno", 0) == errno.ENOSPC
        raise (ArchiveUnavailable if may_pass else CannotStart)(
            f"The archive at {url} cannot be used: {_cause(error)}. Check UNBRAID_ARCHIVE_URL."
        ) from None
    redis.hset(key("archive"), mapping={"url": url, "marker": marker})


def _holds(backend: Folder | Bucket, name: str) -> bool:
    with contextlib.suppress(FileNotFoundError):
        backend.get(name)
        return True
    return False


def _cause(error: Exception) -> str:
    return str(error).partition("\n")[0][:500]
