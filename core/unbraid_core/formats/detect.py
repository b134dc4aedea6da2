"""Unpack a file, hand it to its format's reader, and turn any failure into a message."""

import gzip
import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path, PurePosixPath
from typing import IO

from unbraid_core.errors import InvalidRecord, TooLarge, UnbraidError, UnsupportedFormat
from unbraid_core.formats.contents import SPARE_COLUMNS, Contents, NoRecord, check_unpacked
from unbraid_core.formats.signatures import READERS, SUPPORTED, format_of
from unbraid_core.limits import MOST_CHANNELS
from unbraid_core.types.messages import quote
from unbraid_core.types.read_options import RecordOptions

# An agency's archive has up to four files for each channel.
MOST_MEMBERS = 4 * MOST_CHANNELS + SPARE_COLUMNS


@dataclass(frozen=True)
class File:
    """A file that is ready to be read. `archive` names the zip that it came from."""

    name: str
    path: Path
    options: RecordOptions
    archive: str | None = None
    kind: str | None = None

    def read(self) -> Contents:
        (contents,) = self.parts(in_parts=False)
        return contents

    def parts(self, in_parts: bool = True) -> Iterator[Contents]:
        with failures_named(self.name, self.path):
            kind = self.kind or format_of(self.name.removesuffix(".gz"), self.path)
        with failures_named(self.name, self.path, kind):
            if kind not in READERS:
                raise UnsupportedFormat(f"It is packed twice. Unpack it, and send {SUPPORTED}.")
            reader = import_module(f"{__package__}.readers.{READERS[kind][0]}")
            for contents in reader.read(self.path, self.options, in_parts):
                contents.file = self.name
                yield contents


def open_file(name: str, path: Path, options: RecordOptions) -> Contents:
    """The columns of a table that need not be a record."""
    with unpacked(name, path, options) as members:
        if len(members) > 1:
            raise InvalidRecord(f"{quote(name)} holds {len(members):,} files. Send one table.")
        return members[0].read()


@contextmanager
def unpacked(
    name: str, path: Path, options: RecordOptions, limited: bool = True
) -> Iterator[list[File]]:
    """The file itself, what a gzip holds, or the members of a zip."""
    with failures_named(name, path):
        kind = format_of(name, path)
    if kind not in ("gzip", "zip"):
        yield [File(name, path, options, kind=kind)]
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        unpacker = _Unpacker(Path(folder), limited)
        with failures_named(name, path, kind):
            if kind == "zip":
                files = unpacker.members(name, path, options)
            else:
                files = [File(name, unpacker.gunzipped(path), options)]
        yield files


@dataclass
class _Unpacker:
    """Writes under names of its own, so that no member's name is ever a path."""

    folder: Path
    limited: bool
    written: int = 0
    count: int = 0

    def members(self, name: str, path: Path, options: RecordOptions) -> list[File]:
        with zipfile.ZipFile(path) as archive:
            members = [each for each in archive.infolist() if _is_content(each)]
            # `dataset` picks members by name or by pattern. Otherwise it is theirs to answer.
            if picked := [each for each in members if _is_named(each, options.dataset)]:
                members, options = picked, options.model_copy(update={"dataset": None})
            _check_members(members, self.limited)
            files = []
            for member in members:
                with archive.open(member) as source:
                    target = self._write(source)
                if member.filename.endswith(".gz"):
                    target = self.gunzipped(target)
                files.append(File(member.filename, target, options, name))
        return files

    def gunzipped(self, path: Path) -> Path:
        with gzip.open(path) as source:
            return self._write(source)

    def _write(self, source: IO[bytes] | gzip.GzipFile) -> Path:
        # A gzip's stated size is no guide: it wraps at 4 GB, and a cut file has none.
        self.count += 1
        path = self.folder / str(self.count)
        with path.open("wb") as target:
            while chunk := source.read(1 << 22):
                self.written += len(chunk)
                if self.limited:
                    check_unpacked(self.written)
                target.write(chunk)
        return path


def _is_content(member: zipfile.ZipInfo) -> bool:
    """Not a folder, nor what macOS and Windows add to one."""
    parts = PurePosixPath(member.filename).parts
    added = "__MACOSX" in parts or parts[-1].startswith(".") or parts[-1] == "Thumbs.db"
    return not (member.is_dir() or added)


def _is_named(member: zipfile.ZipInfo, dataset: str | None) -> bool:
    names = (member.filename.casefold(), PurePosixPath(member.filename).name.casefold())
    wanted = (dataset or "").casefold()
    return any(name == wanted or fnmatch(name, wanted) for name in names)


def _check_members(members: list[zipfile.ZipInfo], limited: bool) -> None:
    if not members:
        raise NoRecord("The archive holds no file (0 samples).")
    if any(member.flag_bits & 1 for member in members):
        raise UnsupportedFormat("The archive is encrypted. Pack it again without a password.")
    if len(members) > MOST_MEMBERS:
        raise TooLarge(
            f"The archive holds {len(members):,} files and the limit is {MOST_MEMBERS:,}. "
            "Pick some with a pattern in dataset, such as *.csv."
        )
    if limited:
        check_unpacked(sum(member.file_size for member in members))


@contextmanager
def failures_named(name: str, path: Path, kind: str = "data") -> Iterator[None]:
    """Whatever goes wrong in reading a file becomes one of our errors, with the file's name."""
    try:
        yield
    except UnbraidError as error:
        error.args = (f"{quote(name)}: {error}",)
        raise
    except MemoryError:
        raise TooLarge(
            f"{quote(name)} needs more memory than there is. Send a shorter stretch."
        ) from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InvalidRecord(f"{quote(name)} cannot be opened: {error.strerror}.") from None
    except (KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:
        # Libraries raise anything on a damaged file, and a panic in Rust is no Exception.
        cause = str(error).replace(str(path), "the file").strip().partition("\n")[0][:200]
        cause = re.sub(r"<_io\.[^>]*>", "the file", cause)
        raise InvalidRecord(
            f"{quote(name)} is damaged, cut short or not the {kind} file that it seems to be "
            f"({ascii(cause)[1:-1][:300] or 'it ends too soon'}). Copy or export it again."
        ) from None
