"""Classic NetCDF, and the CF conventions, which NetCDF-4 files follow in HDF5."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from unbraid_core.formats.contents import Contents, without_markers
from unbraid_core.formats.readers.metadata import Metadata
from unbraid_core.formats.readers.variables import Index, array_variables, read_variables
from unbraid_core.types.read_options import RecordOptions

# What NetCDF writes where no float was ever stored.
DEFAULT_FILL = 9.9692099683868690e36


def read(path: Path, options: RecordOptions, in_parts: bool) -> Iterator[Contents]:
    from scipy.io import netcdf_file

    variables = []
    with path.open("rb") as stream, netcdf_file(stream, mmap=True) as file:
        metadata = Metadata(file._attributes)
        for name in file.variables:
            load = partial(_load, file, name)
            shape, dtype = file.variables[name].shape, file.variables[name].data.dtype
            for key, value in file.variables[name]._attributes.items():
                metadata.add(f"{name}/{key}", value)
            if shape in ((), (1,)):
                metadata.add(name, load(()))
            variables += array_variables(name, shape, dtype, load)
        yield from read_variables(variables, metadata, options, in_parts)


def _load(file: Any, name: str, index: Index) -> np.ndarray:
    """A copy, since scipy cannot close a file while an array refers to it."""
    stored = np.array(file.variables[name].data[index])
    return decoded(stored.astype(stored.dtype.newbyteorder("=")), file.variables[name]._attributes)


def decoded(stored: np.ndarray, attributes: Mapping[str, Any]) -> np.ndarray:
    """Missing values as NaN, and packed ones unpacked. Markers and ranges are of stored values."""
    if stored.dtype.kind not in "iuf":
        return stored
    markers = [*_numbers(attributes, "_FillValue"), *_numbers(attributes, "missing_value")]
    values = without_markers(stored, markers + [DEFAULT_FILL] * (stored.dtype.kind == "f"))
    valid = _numbers(attributes, "valid_range")
    for low in valid[:1] or _numbers(attributes, "valid_min"):
        values = np.where(stored < low, np.float32(np.nan), values)
    for high in valid[1:2] or _numbers(attributes, "valid_max"):
        values = np.where(stored > high, np.float32(np.nan), values)
    for scale in _numbers(attributes, "scale_factor")[:1]:
        values = values * np.float64(scale)
    for offset in _numbers(attributes, "add_offset")[:1]:
        values = values + np.float64(offset)
    return values


def _numbers(attributes: Mapping[str, Any], key: str) -> list[np.generic]:
    """Some writers store a marker as text."""
    values = np.ravel(attributes.get(key, []))
    try:
        return list(values if values.dtype.kind in "iuf" else values.astype(np.float64))
    except (TypeError, ValueError):
        return []
