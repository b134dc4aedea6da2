"""A record and its options as a multipart form."""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import date, datetime
from os import PathLike
from pathlib import Path
from typing import IO, Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike

File = str | PathLike[str]
Record = ArrayLike | File | Sequence[File] | Sequence[ArrayLike]
Part = tuple[str, tuple[str, IO[bytes]]]


class Options(TypedDict, total=False):
    """The request's fields. `method` and `sources` are short for those of `model`."""

    sample_rate: float | None
    time_axis: Literal[0, 1] | None
    channels: Sequence[str] | Sequence[Sequence[str]] | None  # with set-ups, a list for each
    columns: Sequence[str | int] | None
    labels: ArrayLike | str | None
    dataset: str | None
    window: Sequence[float] | None
    method: str | None
    sources: int | Literal["auto"] | None
    model: Mapping[str, Any] | None
    keep: Literal["all", "summary"] | None
    metadata: Mapping[str, Any] | None
    deadline: float | None
    baseline: str | None
    recorded_at: datetime | np.datetime64 | str | None
    conditions: Mapping[str, float | str] | None
    missing_values: Sequence[float] | None
    every: float | None
    webhook_url: str | None
    setups: bool | None
    geometry: Mapping[str, Any] | File | Sequence[File] | None
    reference_modes: Sequence[Mapping[str, Any]] | File | None


@contextmanager
def form(record: Record, options: Options) -> Iterator[tuple[dict[str, str], list[Part]]]:
    """The text fields and the files, which are streamed from disk."""
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if short := {name: given.pop(name) for name in ("method", "sources") if name in given}:
        given["model"] = {**given.get("model", {}), **short}
    paths = {"file": _paths(record)}
    for name in ("geometry", "reference_modes"):
        if _paths(given.get(name)):
            paths[name] = _paths(given.pop(name))
    arrays: Any = [] if paths["file"] else record if given.get("setups") else [record]
    if given.get("setups") and (names := _setup_channels(arrays, given.get("channels"))):
        given["channels"] = names
    files: list[Part] = [("file", ("signals.npy", _npy(array))) for array in arrays]
    with ExitStack() as stack:
        for name, own in paths.items():
            files += [(name, (path.name, stack.enter_context(path.open("rb")))) for path in own]
        yield {name: as_text(value) for name, value in given.items()}, files


def _paths(value: object) -> list[Path]:
    """Empty unless it is a path or a list of paths."""
    items: Any = value if isinstance(value, list | tuple) else [value]
    return list(map(Path, items)) if all(isinstance(i, str | PathLike) for i in items) else []


def _setup_channels(arrays: Sequence[Any], given: Sequence[Any] | None) -> list[str]:
    """The names of all set-ups' channels in a row: those given, or else the data frames' own."""
    lists = [getattr(array, "columns", ()) for array in arrays] if given is None else given
    return [str(name) for own in lists for name in ([own] if isinstance(own, str) else own)]


def as_text(value: object) -> str:
    if isinstance(value, np.datetime64):
        return str(value.astype("datetime64[us]"))
    if isinstance(value, date):
        return value.isoformat()
    return value if isinstance(value, str) else json.dumps(value, default=_for_json)


def _for_json(value: object) -> object:
    if isinstance(value, date | np.datetime64):
        return as_text(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "__array__") or isinstance(value, Sequence):
        return np.asarray(value).tolist()
    raise TypeError(f"A {type(value).__name__} cannot be sent as JSON. Convert it first.")


def _npy(signals: Any) -> IO[bytes]:
    """Exact, and far smaller than JSON."""
    if np.ma.isMaskedArray(signals):
        signals = np.where(signals.mask, np.nan, signals.data)
    array = np.asarray(signals)
    if array.dtype == object:  # None for a missing sample
        array = array.astype(float)
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file
