"""MATLAB's .mat up to version 7. Version 7.3 is HDF5."""

import math
import struct
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy.io import loadmat, whosmat
from scipy.io.matlab import MatlabFunction, MatlabOpaque, mat_struct

from unbraid_core.formats.contents import Contents, check_unpacked, cut_short
from unbraid_core.formats.readers.metadata import Metadata
from unbraid_core.formats.readers.variables import Variable, array_variables, read_variables, sliced
from unbraid_core.types.read_options import RecordOptions

HINT = (
    "Text, complex or sparse matrices, and objects such as tables and timetables are not read. "
    "Save the numbers as a plain matrix, for example with table2array."
)
NUMBERS = {"double", "single", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))}
COMPRESSED = 15
# Arrays larger than this are read only if they are chosen.
EAGER_VALUES = 100_000


def read(path: Path, options: RecordOptions, in_parts: bool) -> Iterator[Contents]:
    _check_sizes(path)
    variables, metadata = [], Metadata()
    try:
        listed = whosmat(str(path), appendmat=False)
    except TypeError:  # scipy cannot list a file that holds an object.
        listed = []
    for name, shape, kind in listed:
        if kind in NUMBERS and math.prod(shape) > EAGER_VALUES and not name.startswith("__"):
            variables.append(Variable(name, shape, sliced(partial(_load_one, path, name, shape))))
    large = {variable.name for variable in variables}
    rest = [name for name, _, _ in listed if name not in large] if listed else None
    for name, value in _load(path, rest).items():
        for key, array in _flatten(name, value) if not name.startswith("__") else ():
            if array.size <= 1 or array.dtype.kind in "US":
                metadata.add(key, array)
            variables += array_variables(key, array.shape, array.dtype, array.__getitem__)
    order = {name: index for index, (name, _, _) in enumerate(listed)}
    variables.sort(key=lambda variable: order.get(variable.name.partition("/")[0], 0))
    yield from read_variables(variables, metadata, options, in_parts, HINT)


def _load(path: Path, names: list[str] | None) -> dict[str, object]:
    return loadmat(
        str(path), appendmat=False, variable_names=names, squeeze_me=True, struct_as_record=False
    )


def _load_one(path: Path, name: str, shape: tuple[int, ...]) -> np.ndarray:
    return np.asarray(_load(path, [name])[name]).reshape(shape)


def _flatten(name: str, value: object) -> Iterator[tuple[str, np.ndarray]]:
    """The arrays inside structs and cells, each under its path."""
    if isinstance(value, MatlabOpaque | MatlabFunction):
        return
    if isinstance(value, mat_struct):
        for field in value._fieldnames:
            yield from _flatten(f"{name}/{field}", getattr(value, field))
    elif isinstance(value, np.ndarray) and value.dtype == object:
        if all(isinstance(item, str) for item in value.flat):
            yield name, value.astype(str)
        else:
            for index, item in enumerate(value.flat):
                yield from _flatten(f"{name}/{index}", item)
    else:
        yield name, np.asarray(value)


def _check_sizes(path: Path) -> None:
    """Each variable starts with its size; a compressed one, with its size once unpacked."""
    size, unpacked = path.stat().st_size, 0
    with path.open("rb") as file:
        order = {b"IM": "<", b"MI": ">"}.get(file.read(128)[126:])
        while order and len(tag := file.read(8)) == 8:
            kind, length = struct.unpack(f"{order}II", tag)
            end = file.tell() + length
            if end > size:
                raise cut_short(f"its last variable lacks {end - size:,} bytes")
            if kind == COMPRESSED:
                tag = zlib.decompressobj().decompress(file.read(min(length, 4096)), 8)
            unpacked += struct.unpack(f"{order}II", tag)[1]
            check_unpacked(unpacked)
            file.seek(end)
