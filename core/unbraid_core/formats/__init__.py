"""Files and arrays to a `Record`. Results go the other way in `export`."""

from unbraid_core.formats.arrays import read_array
from unbraid_core.formats.detect import open_file
from unbraid_core.formats.files import open_files, read, read_files, read_setups
from unbraid_core.formats.stretches import read_stretches
from unbraid_core.formats.to_record import build_record

__all__ = [
    "build_record",
    "open_file",
    "open_files",
    "read",
    "read_array",
    "read_files",
    "read_setups",
    "read_stretches",
]
