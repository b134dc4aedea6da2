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
Record = ArrayLike | File | Sequence[File]


class Options(TypedDict, total=False):
    """The request's fields. `method` and `sources` are short for those of `model`."""

    sample_rate: float | None
    time_axis: Literal[0, 1] | None
    channels: Sequence[str] | None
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


def form_fields(options: Options) -> dict[str, str]:
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if short := {name: given.pop(name) for name in ("method", "sources") if name in given}:
        given["model"] = {**given.get("model", {}), **short}
    return {name: as_text(value) for name, value in given.items()}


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


@contextmanager
def form_files(record: Record) -> Iterator[list[tuple[str, tuple[str, IO[bytes]]]]]:
    """Files are streamed from disk. An array goes as .npy, exact and far smaller than JSON."""
    items: Any = record if isinstance(record, list | tuple) and record else [record]
    if all(isinstance(item, str | PathLike) for item in items):
        with ExitStack() as stack:
            paths = map(Path, items)
            yield [("file", (path.name, stack.enter_context(path.open("rb")))) for path in paths]
    else:
        yield [("file", ("signals.npy", _npy(record)))]


def _npy(signals: Any) -> IO[bytes]:
    if np.ma.isMaskedArray(signals):
        signals = np.where(signals.mask, np.nan, signals.data)
    array = np.asarray(signals)
    if array.dtype == object:  # None for a missing sample
        array = array.astype(float)
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file
