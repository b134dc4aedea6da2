"""NumPy's .npy and .npz. Arrays of Python objects are pickles, and are never loaded."""

import math
import mmap
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from unbraid_core.formats.contents import Contents, cut_short
from unbraid_core.formats.readers.metadata import LARGEST_SETTING, Metadata
from unbraid_core.formats.readers.variables import Variable, array_variables, read_variables, sliced
from unbraid_core.types.read_options import RecordOptions

HINT = "Text, complex numbers and Python objects (pickles) are not read. Save an array of floats."


def read(path: Path, options: RecordOptions, in_parts: bool) -> Iterator[Contents]:
    metadata = Metadata()
    with path.open("rb") as file:
        packed = file.read(2) == b"PK"
    if not packed:
        variables = _scan("", lambda: path.open("rb"), path.stat().st_size, metadata, mapped=True)
        yield from read_variables(variables, metadata, options, in_parts, HINT)
        return
    with zipfile.ZipFile(path) as archive:
        variables = [
            variable
            for member in archive.infolist()
            for variable in _scan(
                member.filename.removesuffix(".npy"),
                partial(archive.open, member),
                member.file_size,
                metadata,
            )
        ]
        yield from read_variables(variables, metadata, options, in_parts, HINT)


def _scan(
    name: str,
    opener: Callable[[], IO[bytes]],
    size: int,
    metadata: Metadata,
    mapped: bool = False,
) -> list[Variable]:
    """Read one array's header, and the array itself only if it is small.

    A file of its own is `mapped` into memory, so that the record is its only copy.
    """

    def load() -> np.ndarray:
        if size < start + needed:
            raise cut_short(f"its header promises {needed:,} bytes and it has {size - start:,}")
        with opener() as file:
            if not mapped:
                return npy.read_array(file, allow_pickle=False)
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.ndarray(shape, dtype, data, start, order="F" if fortran else "C")

    with opener() as file:
        old = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
        start, needed = file.tell(), math.prod(shape) * dtype.itemsize
    if dtype.hasobject:
        return []
    if name and 0 < needed <= LARGEST_SETTING and dtype.names is None:
        metadata.add(name, load())
    return array_variables(name, shape, dtype, sliced(load))
