"""WAV, FLAC, AIFF, Ogg and the other formats of libsndfile. Whole numbers stay as stored."""

import io
import mmap
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import soundfile

from unbraid_core.formats.contents import Column, Contents, check_shape, read_in_part, row_ranges
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.result import Notice

LOSSLESS = re.compile(r"(?:PCM|DPCM|DWVW|ALAC)_[SU]?(\d+)|FLOAT|DOUBLE")
# Containers that state their length in bytes 4 to 8, with its byte order.
SIZED = {b"RIFF": "<u4", b"RIFX": ">u4", b"FORM": ">u4"}
# Recorders that stream write a size about this large, or larger, and never correct it.
UNKNOWN_SIZE = 0x7FFF0000
# A WAV that states fewer bytes than this counts its header alone.
LONGEST_HEADER = 64


def read(path: Path, options: RecordOptions, in_parts: bool) -> Iterator[Contents]:
    notices: list[Notice] = []
    with path.open("rb") as file, soundfile.SoundFile(_checked(file, notices)) as sound:
        if not in_parts:
            check_shape(sound.frames, sound.channels, options)
        lossless = LOSSLESS.fullmatch(sound.subtype)
        if not lossless:
            message = (
                f"The sound is compressed with loss ({sound.subtype}), which changes weak "
                "components and the phases between channels. Save it as WAV or FLAC if you can."
            )
            notices.append(Notice(code="lossy_sound", message=message))
        bits = int(lossless[1] or 0) if lossless else 0
        dtype = "float64" if bits > 24 or sound.subtype == "DOUBLE" else "float32"
        for rows in row_ranges(sound.frames, sound.channels, in_parts):
            frames = sound.read(len(rows), dtype, always_2d=True)
            if bits:  # libsndfile scales whole numbers to ±1, and centres unsigned ones.
                frames += sound.subtype == "PCM_U8"
                frames *= 2.0 ** (bits - 1)
            rate = float(sound.samplerate)
            yield Contents([Column("", row, role="sensor", rate=rate) for row in frames.T], notices)


def _checked(file: IO[bytes], notices: list[Notice]) -> IO[bytes] | mmap.mmap:
    """What to read. Warns if the file is not as long as its header says."""
    tag, stated, size = file.read(4), file.read(4), file.seek(0, io.SEEK_END)
    promised = int(np.frombuffer(stated, SIZED[tag])[0]) if tag in SIZED else UNKNOWN_SIZE
    file.seek(0)
    if size < promised < UNKNOWN_SIZE:  # Some writers count the first eight bytes in the size.
        lost = promised + 8 - size
        notices.append(read_in_part(f"it lacks {lost:,} of the bytes that its header promises"))
    elif tag == b"RIFF" and promised < LONGEST_HEADER < size:
        notices.append(read_in_part("the recorder never wrote its length"))
        # With this size and no samples stated, libsndfile reads to the end of the file.
        copy = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        copy[4:8] = (8).to_bytes(4, "little")
        return copy
    return file
