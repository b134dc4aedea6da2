"""Files and arrays to a `Record`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from unbraid_core.options import RecordOptions
from unbraid_core.record import Record, make_record


def read_array(signals: ArrayLike, options: RecordOptions) -> Record:
    return make_record(
        signals,
        options.sample_rate,
        channels=options.channels,
        time_axis=options.time_axis,
        labels=options.labels,
        recorded_at=options.recorded_at,
        conditions={k: v for k, v in (options.conditions or {}).items() if not isinstance(v, str)},
    )


def read_files(files: Sequence[tuple[str, Path]], options: RecordOptions) -> Record:
    name, path = files[0]
    if name.lower().endswith(".npy"):
        return read_array(np.load(path), options)
    return read_array(np.genfromtxt(path, delimiter=",", skip_header=1), options)
