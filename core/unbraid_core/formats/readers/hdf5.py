"""HDF5, which NetCDF-4 and MATLAB 7.3 also use. Nothing outside the file is ever opened."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from unbraid_core.formats.contents import Contents, check_unpacked, left_out
from unbraid_core.formats.readers.metadata import LARGEST_SETTING, Metadata
from unbraid_core.formats.readers.netcdf import decoded
from unbraid_core.formats.readers.variables import (
    Index,
    Load,
    Variable,
    array_variables,
    read_variables,
)
from unbraid_core.formats.vocabulary import is_time
from unbraid_core.limits import FEWEST_SAMPLES, MOST_CHANNELS
from unbraid_core.types.messages import listing, quote
from unbraid_core.types.read_options import RecordOptions

# NetCDF-4 stores each axis that has no values as an empty array with this name.
NETCDF_DIMENSION = "This is a netCDF dimension but not a netCDF variable"
ELSEWHERE = "data in another file is never read. Save the numbers in the file itself"


def read(path: Path, options: RecordOptions, in_parts: bool) -> Iterator[Contents]:
    variables: list[Variable] = []
    metadata, outside = Metadata(), []
    with h5py.File(path, "r", locking=False) as file:
        _add_attributes("", file, metadata)
        for name, item in _walk(file):
            if item is None or (isinstance(item, h5py.Dataset) and _is_elsewhere(item)):
                outside.append(name)
                continue
            _add_attributes(f"{name}/", item, metadata)
            if isinstance(item, h5py.Dataset) and item.shape is not None:
                variables += _scan(name, item, metadata)
        hint = f"{listing(map(quote, outside), 200)}: {ELSEWHERE}." if outside else ""
        for contents in read_variables(variables, metadata, options, in_parts, hint):
            contents.notices += [left_out(outside, ELSEWHERE)] if outside else []
            yield contents


def _walk(file: h5py.File) -> Iterator[tuple[str, h5py.HLObject | None]]:
    """Every object under its path, and None for a link to another file."""
    links: list[tuple[str, object]] = []
    file.visititems_links(lambda name, link: links.append((name, link)))
    for name, link in links:
        if isinstance(link, h5py.ExternalLink):
            yield name, None
        # A soft link leads to something that is listed anyway, or through a link to another file.
        elif isinstance(link, h5py.HardLink) and not name.startswith(("#refs#", "#subsystem#")):
            item = file[name]
            yield name, item
            if _is_matlab_cell(item):
                references = item[()].ravel()
                yield from ((f"{name}/{i}", file[each]) for i, each in enumerate(references))


def _is_elsewhere(dataset: h5py.Dataset) -> bool:
    return bool(dataset.is_virtual or dataset.external)


def _is_matlab_cell(item: h5py.HLObject) -> bool:
    if not isinstance(item, h5py.Dataset) or _is_elsewhere(item):
        return False
    return item.attrs.get("MATLAB_class") == b"cell" and (
        item.dtype == h5py.ref_dtype and item.size <= MOST_CHANNELS
    )


def _add_attributes(prefix: str, item: h5py.HLObject, metadata: Metadata) -> None:
    for key in item.attrs:
        # An attribute of a type that h5py lacks says nothing that is needed here.
        with suppress(OSError, TypeError):
            metadata.add(f"{prefix}{key}", item.attrs[key])


def _scan(name: str, dataset: h5py.Dataset, metadata: Metadata) -> list[Variable]:
    matlab = dataset.attrs.get("MATLAB_class")
    load = partial(_load, dataset, matlab is not None)
    if NETCDF_DIMENSION in str(dataset.attrs.get("NAME")):
        return []
    small = dataset.nbytes <= LARGEST_SETTING
    if matlab == b"char":
        if small and dataset.ndim == 2:
            metadata.add(name, ["".join(map(chr, row)) for row in load(())])
        return []
    is_text = h5py.check_string_dtype(dataset.dtype) is not None
    if is_text and dataset.ndim == 1 and dataset.size >= FEWEST_SAMPLES and is_time(name):
        return [Variable(name, dataset.shape, partial(_stamps, load))]
    if small and (dataset.size == 1 or is_text):
        metadata.add(name, load(()))
    # MATLAB stores its arrays transposed.
    shape = dataset.shape if matlab is None else dataset.shape[::-1]
    return array_variables(name, shape, dataset.dtype, load)


def _stamps(load: Load, index: Index) -> np.ndarray:
    import polars as pl

    from unbraid_core.formats.time.timestamps import parse_stamps

    return parse_stamps(pl.Series(load(index).tolist()).cast(pl.String))[0]


def _load(dataset: h5py.Dataset, transposed: bool, index: Index) -> np.ndarray:
    index = index[::-1] if transposed else index
    values = np.broadcast_to(0, dataset.shape)[index].size
    check_unpacked(max(values, math.prod(dataset.chunks or ())) * dataset.dtype.itemsize)
    array = decoded(np.asarray(dataset[index]), dataset.attrs)
    return array.T if transposed else array
