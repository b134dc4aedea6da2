"""What `unbraid separate` reads: files, folders, and recordings too long to hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from unbraid_cli import display
from unbraid_core import Record, UnbraidError, formats
from unbraid_core.errors import InvalidRecord
from unbraid_core.progress import Progress
from unbraid_core.report.wording import natural
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.request import RunOptions

# With --every, a larger file is read a stretch at a time.
LARGE_FILE = 50 * 10**6


@dataclass(frozen=True)
class Input:
    """`later` gives the stretches that follow `records`, where those are only the start."""

    files: list[Path]
    records: list[Record]
    later: Iterator[Record] | None = None
    skipped: list[Path] = field(default_factory=list)

    @property
    def cleaned_name(self) -> str:
        """The file for the record less some sources: of its own kind, or else a table."""
        suffix = self.files[0].suffix.lower()
        return "cleaned" + (suffix if suffix in (".wav", ".npy") else ".csv")


def read(
    paths: Sequence[Path],
    how: RecordOptions,
    options: RunOptions,
    out: Path | None,
    progress: Progress,
) -> Input:
    if options.setups:
        files = files_in(paths, out)
        return Input(files, formats.read_setups(_named(files), how))
    if options.every is not None and any(map(Path.is_dir, paths)):
        if how.window is not None:
            raise InvalidRecord("--window is a stretch of one record, and a folder has many.")
        return _streamed(files_in(paths, out), how, progress)
    long = len(paths) == 1 and paths[0].stat().st_size > LARGE_FILE and how.window is None
    if options.every is not None and long:
        return _streamed(list(paths), how, progress)
    return Input(list(paths), [formats.read_files(_named(paths), how)])


def files_in(paths: Sequence[Path], out: Path | None) -> list[Path]:
    """Each folder's files in the order of their names, where 9 comes before 10."""

    def is_record(file: Path, folder: Path) -> bool:
        hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
        saved = out is not None and file.resolve().is_relative_to(out.resolve())
        return file.is_file() and not hidden and not saved

    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
        elif out is not None and path.resolve().is_relative_to(out.resolve()):
            raise InvalidRecord(f"{path} holds the records. Give --out a folder that does not.")
        elif found := [file for file in path.rglob("*") if is_record(file, path)]:
            files += sorted(found, key=lambda file: natural(str(file)))
        else:
            raise InvalidRecord(f"The folder {path} has no files.")
    return files


def with_campaign(
    options: RunOptions, given: Input, geometry: Sequence[Path], modes: Sequence[Path]
) -> RunOptions:
    if not geometry and not modes:
        return options
    from unbraid_core.campaign.files import with_files  # few runs need its libraries

    return with_files(options, given.records, _named(geometry), _named(modes))


def _named(files: Sequence[Path]) -> list[tuple[str, Path]]:
    for file in files:
        file.open("rb").close()  # so that a missing file is not taken for a broken one
    return [(display.printable(file.name), file) for file in files]


def _streamed(files: list[Path], how: RecordOptions, progress: Progress) -> Input:
    """A file that cannot be read is passed over, so that it does not cost the rest."""
    skipped: list[Path] = []

    def stretches(how: RecordOptions) -> Iterator[Record]:
        for done, file in enumerate(files, 1):
            try:
                for stretch in formats.read_stretches(display.printable(file.name), file, how):
                    how = how.model_copy(update={"recorded_at": None})  # it dates the first alone
                    yield stretch
            except UnbraidError as error:
                skipped.append(file)
                display.print_error(str(error))
            progress(done / len(files))

    later = stretches(how)
    if (first := next(later, None)) is None:
        raise InvalidRecord("No file could be read.")
    return Input(files, [first], later, skipped)
