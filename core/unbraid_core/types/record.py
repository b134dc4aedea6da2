"""A record: signals that were read and checked once."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from unbraid_core.errors import InvalidRecord, TooLarge
from unbraid_core.limits import FEWEST_SAMPLES, MOST_CHANNELS, check_values
from unbraid_core.types.result import Finite, Notice

# Squares of larger values overflow float64.
LARGEST_VALUE = 1e150


class Origin(Finite):
    """Which part of which file a record is, and what else that file says."""

    name: str = ""  # the file's
    dataset: str | None = None  # the sheet, group, array or run
    # Seconds from the file's start, or samples without a rate. None is all of it.
    window: tuple[float, float] | None = None
    units: list[str] | None = None  # each channel's, or "" where the file states none
    # Each condition that is a column: its mean in each of some equal parts of the record.
    condition_series: dict[str, list[float | None]] = Field(default_factory=dict)


@dataclass(frozen=True)
class Record:
    """`signals` is (channels, samples), float32 or float64, with NaN for a missing sample.

    It may be a transposed or read-only view, so that an upload is never copied to turn it.
    """

    signals: np.ndarray
    channels: tuple[str, ...]
    sample_rate: float | None = None
    labels: np.ndarray | None = None
    recorded_at: datetime | None = None
    conditions: Mapping[str, float] = field(default_factory=dict)
    warnings: tuple[Notice, ...] = ()
    origin: Origin = field(default_factory=Origin)

    @property
    def samples(self) -> int:
        return self.signals.shape[1]


def make_record(
    signals: ArrayLike,
    sample_rate: float | None = None,
    *,
    channels: Sequence[str] | None = None,
    time_axis: int | None = None,
    labels: ArrayLike | None = None,
    recorded_at: datetime | None = None,
    conditions: Mapping[str, float] | None = None,
    warnings: Sequence[Notice] = (),
    origin: Origin | None = None,
) -> Record:
    """Check signals of one or two axes, and turn them so that time runs along each row."""
    rows = as_rows(_as_numbers(signals, "signals"), time_axis)
    _check_size(*rows.shape)
    _check_values(rows)
    if sample_rate is not None and not 1e-12 <= sample_rate <= 1e15:
        raise InvalidRecord(f"sample_rate is {sample_rate}. Give a positive rate in Hz.")
    if recorded_at is not None and recorded_at.tzinfo is None:
        recorded_at = recorded_at.replace(tzinfo=UTC)
    return Record(
        rows,
        _names(channels, len(rows)),
        None if sample_rate is None else float(sample_rate),
        None if labels is None else _labels(labels, rows.shape[1]),
        recorded_at,
        dict(conditions or {}),
        tuple(warnings),
        origin or Origin(),
    )


def as_rows(array: np.ndarray, time_axis: int | None = None) -> np.ndarray:
    """View an array as (channels, samples). Time is the axis that is at least twice as long."""
    if array.ndim == 1:
        return array[None]
    if array.ndim != 2:
        raise InvalidRecord(
            f"signals has {array.ndim} axes. Send one axis for one channel, or two for several."
        )
    if time_axis is None:
        if 2 * min(array.shape) > max(array.shape) >= FEWEST_SAMPLES:
            raise InvalidRecord(
                f"signals is {array.shape[0]} x {array.shape[1]}, so either axis could be time. "
                "Set time_axis to 0 or 1."
            )
        time_axis = int(array.shape[1] >= array.shape[0])
    return array if time_axis else array.T


def _as_numbers(values: ArrayLike, name: str) -> np.ndarray:
    try:
        array = np.asarray(values)
        if array.dtype == object:  # null in a list
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InvalidRecord(
            f"{name} must be numbers in rows of equal length. Use null for a missing sample."
        ) from None
    if array.dtype.kind not in "biuf":
        found = "complex numbers" if array.dtype.kind == "c" else "text or other values"
        raise InvalidRecord(f"{name} holds {found}. Send real numbers.")
    check_values(array.size)
    exact_in_float32 = np.can_cast(array.dtype, np.float32)
    array = array.astype(np.float32 if exact_in_float32 else np.float64, copy=False)
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        return np.where(values.mask, np.nan, array)
    return array


def _check_size(channels: int, samples: int) -> None:
    if channels == 0 or samples == 0:
        raise InvalidRecord(
            f"The record is empty (0 samples). Send at least {FEWEST_SAMPLES} samples."
        )
    if samples < FEWEST_SAMPLES:
        raise InvalidRecord(
            f"The record has {samples} samples and at least {FEWEST_SAMPLES} are needed. "
            "Send a longer stretch."
        )
    if channels > MOST_CHANNELS:
        raise TooLarge(
            f"The record has {channels} channels and the limit is {MOST_CHANNELS}. "
            "Send fewer, or set time_axis if the axes were swapped."
        )


def _check_values(rows: np.ndarray) -> None:
    lowest, highest = float(np.fmin.reduce(rows, None)), float(np.fmax.reduce(rows, None))
    if max(-lowest, highest) > LARGEST_VALUE:
        raise InvalidRecord(
            f"signals holds an infinite value, or one beyond {LARGEST_VALUE:g}. "
            "Use null or NaN for a missing sample."
        )
    if np.isnan(highest):
        raise InvalidRecord("Every sample is missing. Check the logger, or the columns chosen.")
    # The start of a record nearly always settles this, at no cost.
    if not any(varies(row[:1024]) for row in rows) and not any(map(varies, rows)):
        raise InvalidRecord(
            f"No channel has {FEWEST_SAMPLES} samples that vary: each is constant or missing, "
            "so there is nothing to separate. Check the logger, or the columns chosen."
        )


def varies(channel: np.ndarray) -> bool:
    """Whether a channel has enough samples, and not all the same."""
    present = channel[~np.isnan(channel)]
    return len(present) >= FEWEST_SAMPLES and bool(present.min() < present.max())


def _names(channels: Sequence[str] | None, count: int) -> tuple[str, ...]:
    if channels is None:
        return tuple(f"channel {index}" for index in range(count))
    if len(channels) != count:
        raise InvalidRecord(
            f"channels has {len(channels)} names and the record has {count} channels. "
            "Give one name for each."
        )
    name, uses = Counter(channels).most_common(1)[0]
    if uses > 1:
        raise InvalidRecord(f"channels names {name[:80]!r} {uses} times. Give each its own name.")
    return tuple(channels)


def _labels(labels: ArrayLike, samples: int) -> np.ndarray:
    values = _as_numbers(labels, "labels").astype(np.float64)
    if values.shape != (samples,):
        raise InvalidRecord(
            f"labels has {values.size} values and the record has {samples} samples. Give one "
            "number per sample, or leave labels out: half-avae and fastica need none."
        )
    if not np.isfinite(values).all():
        raise InvalidRecord("labels has missing or infinite values. Give one number per sample.")
    return values
