"""Files as the channels of one record, or as the set-ups of a roving test."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from unbraid_core.errors import InvalidRecord, TooLarge, UnsupportedFormat
from unbraid_core.formats.contents import Contents, NoRecord, SeveralDatasets, left_out
from unbraid_core.formats.detect import File, unpacked
from unbraid_core.formats.selection import find, matching
from unbraid_core.formats.to_record import build_record, refuse_short
from unbraid_core.limits import MOST_CHANNELS, check_values
from unbraid_core.types.messages import quote
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.record import Record

PathLike = str | os.PathLike[str]
# Each is a name as it was uploaded, and a path on disk.
Uploads = Sequence[tuple[str, Path]]


def read(path: PathLike | Sequence[PathLike], **options: Any) -> Record:
    """Read a file, or several as the channels of one record. `options` are `RecordOptions`."""
    paths = [Path(path)] if isinstance(path, str | os.PathLike) else map(Path, path)
    return read_files([(each.name, each) for each in paths], RecordOptions(**options))


def read_files(files: Uploads, options: RecordOptions) -> Record:
    """The files as one record, aligned by their times."""
    opened = open_files(files, options)
    return build_record(opened, options, ", ".join(name for name, _ in files))


def open_files(files: Uploads, options: RecordOptions) -> list[Contents]:
    """The columns of each file, and of each member of a zip."""
    _check_count(files)
    opened: list[Contents] = []
    for name, path in files:
        check_values(_values(opened))
        with unpacked(name, path, options) as members:
            opened += read_members(members)
    return opened


def read_setups(files: Uploads, options: RecordOptions) -> list[Record]:
    """A record for each file, and for each run, sheet or group of a file that has several.

    A zip is one set-up among other files. Alone, each of its members is one.
    """
    _check_count(files)
    setups: list[tuple[str, list[Contents]]] = []
    for name, path in files:
        check_values(_values([contents for _, own in setups for contents in own]))
        with unpacked(name, path, options) as members:
            if len(files) > 1 and len(members) > 1:
                setups.append((name, read_members(members)))
            else:
                setups += [(each.file, [each]) for each in read_members(members, _every_dataset)]
    for wanted in options.columns or []:
        find([contents for _, own in setups for contents in own], wanted, "columns")
    records = [_setup(name, own, options) for name, own in setups]
    return records if options.channels is None else _renamed(records, options.channels)


def read_members(
    members: list[File], reader: Callable[[File], Iterator[Contents]] | None = None
) -> list[Contents]:
    """An archive's records. Its notes and pictures are left out, and lesser forms of a channel."""
    opened: list[Contents] = []
    others: dict[str, Exception] = {}
    for member in members:
        check_values(_values(opened))
        try:
            found = list(reader(member)) if reader else [member.read()]
            refuse_short(found)
        except (NoRecord, UnsupportedFormat) as error:
            if len(members) == 1:
                raise
            others[member.name] = error
        else:
            opened += found
    if not opened:
        first = next(iter(others.values()))
        raise UnsupportedFormat(f"{quote(members[0].archive)} holds no record. {first}")
    best = min(contents.rank for contents in opened)
    lesser = [contents.file for contents in opened if contents.rank > best]
    opened = [contents for contents in opened if contents.rank == best]
    for names, why in (
        (others, "not a record that can be read"),
        (lesser, "another form of the channels that were read. Set dataset to read it"),
    ):
        opened[0].notices += [left_out(names, why)] if names else []
    return opened


def _check_count(files: Uploads) -> None:
    if not files:
        raise InvalidRecord("There is no file. Send at least one.")
    if len(files) > MOST_CHANNELS:
        raise TooLarge(f"There are {len(files)} files and the limit is {MOST_CHANNELS} channels.")


def _values(opened: list[Contents]) -> int:
    return sum(len(column.values) for contents in opened for column in contents.columns)


def _every_dataset(file: File) -> Iterator[Contents]:
    try:
        yield file.read()
    except SeveralDatasets as several:
        if file.options.dataset in several.names or len(several.names) > MOST_CHANNELS:
            raise
        values = 0
        for name in several.names:
            options = file.options.model_copy(update={"dataset": name})
            for contents in _every_dataset(replace(file, options=options)):
                values += _values([contents])
                check_values(values)
                yield contents


def _setup(name: str, opened: list[Contents], options: RecordOptions) -> Record:
    columns = options.columns and [
        wanted
        for wanted in options.columns
        if any(matching(contents.columns, wanted, contents.file) for contents in opened)
    ]
    own = options.model_copy(update={"columns": columns, "channels": None})
    return build_record(opened, own, name)


def _renamed(records: list[Record], names: list[str]) -> list[Record]:
    """`names` are those of all the set-ups' channels, one set-up after another."""
    counts = [len(record.channels) for record in records]
    if sum(counts) != len(names):
        raise InvalidRecord(
            f"channels has {len(names)} names and the set-ups have {' + '.join(map(str, counts))} "
            "channels. Name those of each set-up in turn, and repeat the references' names."
        )
    renamed = []
    for index, record in enumerate(records):
        own = names[sum(counts[:index]) : sum(counts[: index + 1])]
        if len(set(own)) < len(own):
            raise InvalidRecord(f"channels gives two channels of set-up {index + 1} one name.")
        renamed.append(replace(record, channels=tuple(own)))
    return renamed
