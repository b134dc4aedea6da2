"""Files and arrays to a `Record`. Results go the other way in `export`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from unbraid_core.errors import InvalidRecord, TooLarge
from unbraid_core.formats.arrays import read_array
from unbraid_core.formats.detect import open_file
from unbraid_core.formats.to_record import build_record
from unbraid_core.limits import MOST_CHANNELS, check_values
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.record import Record

__all__ = ["build_record", "open_file", "read", "read_array", "read_files"]

PathLike = str | os.PathLike[str]


def read(path: PathLike | Sequence[PathLike], **options: Any) -> Record:
    """Read a file, or several as the channels of one record. `options` are `RecordOptions`."""
    paths = [Path(path)] if isinstance(path, str | os.PathLike) else map(Path, path)
    return read_files([(each.name, each) for each in paths], RecordOptions(**options))


def read_files(files: Sequence[tuple[str, Path]], options: RecordOptions) -> Record:
    """Read (name as uploaded, path on disk) pairs as one record, aligned by their times."""
    if not files:
        raise InvalidRecord("There is no file. Send at least one.")
    if len(files) > MOST_CHANNELS:
        raise TooLarge(f"There are {len(files)} files and the limit is {MOST_CHANNELS} channels.")
    opened, values = [], 0
    for name, path in files:
        check_values(values)
        opened.append(open_file(name, path, options))
        values += sum(len(column.values) for column in opened[-1].columns)
    return build_record(opened, options)
