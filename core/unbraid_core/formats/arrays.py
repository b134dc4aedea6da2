"""Signals that arrive as an array, or as the nested lists of a JSON body."""

from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats.contents import Column, Contents
from unbraid_core.formats.to_record import build_record
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.record import Record, make_record


def read_array(signals: ArrayLike, options: RecordOptions) -> Record:
    """Every row (or column) is a channel, and none is a clock. None and NaN are missing samples."""
    _refuse_other_values(signals)
    if options.dataset is not None:
        raise InvalidRecord("dataset picks an array of a file, and this is no file. Leave it out.")
    if isinstance(signals, np.ma.MaskedArray):
        signals = np.ma.filled(signals.astype(np.result_type(signals, np.float32)), np.nan)
    conditions = options.conditions or {}
    numbers = {name: value for name, value in conditions.items() if not isinstance(value, str)}
    by_name = isinstance(options.labels, str) or len(numbers) < len(conditions)
    whole = not (by_name or options.missing_values or options.window or options.columns is not None)
    if whole:
        return make_record(
            signals,
            options.sample_rate,
            channels=options.channels,
            time_axis=options.time_axis,
            labels=options.labels,
            recorded_at=options.recorded_at,
            conditions=numbers,
        )
    # `channels` names the rows that were sent, so that the other options can refer to them.
    record = make_record(signals, channels=options.channels, time_axis=options.time_axis)
    rows = zip(record.channels, record.signals, strict=True)
    contents = Contents([Column(name, row, role="sensor") for name, row in rows])
    return build_record([contents], options.model_copy(update={"channels": None}))


def _refuse_other_values(signals: object) -> None:
    """numpy would read "1.5" and true as numbers wherever a list also holds null or a number."""
    if isinstance(signals, np.ndarray) and signals.dtype == object:
        signals = signals.tolist()
    if not isinstance(signals, list | tuple):
        return
    nested = bool(signals) and isinstance(signals[0], list | tuple)
    rows = [row for row in signals if isinstance(row, list | tuple)] if nested else [signals]
    kinds = set(map(type, chain.from_iterable(rows)))
    for kind, found in ((str, "text"), (bytes, "text"), (bool, "true or false")):
        if kind in kinds:
            raise InvalidRecord(
                f"signals holds {found}. Send numbers without quotes, and null for a missing one."
            )
