"""WAV, in whole numbers or floats. Values stay as they are stored."""

import warnings
from pathlib import Path

import numpy as np
from scipy.io import wavfile

from unbraid_core.errors import UnsupportedFormat
from unbraid_core.formats.contents import Column, Contents, check_shape, cut_short
from unbraid_core.types.read_options import RecordOptions

# Recorders that stream write a size about this large, or larger, and never correct it.
UNKNOWN_SIZE = 0x7FFF0000
PCM, FLOAT, EXTENSIBLE = 1, 3, 0xFFFE


def read(path: Path, options: RecordOptions) -> Contents:
    _check_header(path, options)
    with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):
        rate, frames = wavfile.read(path)
    rows = np.atleast_2d(frames.T)
    return Contents([Column("", row, role="sensor", rate=float(rate) or None) for row in rows])


def _check_header(path: Path, options: RecordOptions) -> None:
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(1 << 16)

    def number(at: int, length: int) -> int:
        return int.from_bytes(head[at : at + length], "big" if head[3:4] == b"X" else "little")

    layout, data = head.find(b"fmt "), head.find(b"data")
    if layout < 0 or data < 0:
        return
    if number(layout + 8, 2) not in (PCM, FLOAT, EXTENSIBLE):
        raise UnsupportedFormat("The sound is compressed. Save it as PCM or floating-point WAV.")
    promised = number(data + 4, 4)
    if size - data - 8 < promised < UNKNOWN_SIZE:
        raise cut_short(f"its header promises {promised:,} bytes and it has {size - data - 8:,}")
    check_shape(
        min(promised, size) // max(number(layout + 20, 2), 1), number(layout + 10, 2), options
    )
