"""EDF and BDF, with their "plus" forms, in physical units."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import IO, Any

import edfio
import numpy as np

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats.contents import (
    Column,
    Contents,
    check_shape,
    cut_short,
    read_in_part,
    row_ranges,
)
from unbraid_core.formats.time.segments import find_runs
from unbraid_core.types.read_options import RecordOptions

# The header has this many bytes for the file, and as many again for each signal.
BLOCK = 256


@dataclass(frozen=True)
class Layout:
    """What edfio does not tell: where the data records lie, and where each says when it starts."""

    header: bytes
    sample_bytes: int
    record_bytes: int
    onset_at: int | None


def read(path: Path, options: RecordOptions, in_parts: bool) -> Iterator[Contents]:
    with path.open("rb") as file:
        layout = _layout(file)
        records, rest = divmod(path.stat().st_size - len(layout.header), layout.record_bytes)
        promised, values = int(layout.header[236:244]), layout.record_bytes // layout.sample_bytes
        if records == 0:
            raise cut_short("it has no whole data record")
        if not in_parts:
            check_shape(records * values, 1, options)
        notices = []
        if rest or records < promised:
            notices.append(read_in_part(f"it ends after {records:,} whole data records"))
        for part in row_ranges(records, values, in_parts):
            data = file.read(len(part) * layout.record_bytes)
            yield Contents(_columns(layout, data, part), notices)


def _layout(file: IO[bytes]) -> Layout:
    header = file.read(BLOCK)
    signals = int(header[252:256])
    header += file.read(BLOCK * max(signals, 0))
    if signals < 1 or len(header) < BLOCK * (signals + 1):
        raise cut_short("its header is incomplete")
    width = 3 if header.startswith(b"\xff") else 2
    labels = np.frombuffer(header, "S16", signals, BLOCK)
    sizes = width * np.frombuffer(header, "S8", signals, BLOCK + 216 * signals).astype(np.int64)
    notes = [index for index, label in enumerate(labels) if label[1:].startswith(b"DF Annot")]
    return Layout(header, width, int(sizes.sum()), int(sizes[: notes[0]].sum()) if notes else None)


def _columns(layout: Layout, data: bytes, part: range) -> list[Column]:
    decode = edfio.read_bdf if layout.sample_bytes == 3 else edfio.read_edf
    # edfio warns that the header counts other records than these.
    with warnings.catch_warnings(action="ignore"):
        edf: Any = decode(layout.header + data, header_encoding="latin_1")
        if not edf.signals:
            raise InvalidRecord("It holds annotations and no signal (0 samples).")
        onsets = _onsets(layout, data, part, edf.data_record_duration)
        start = _start(layout.header, onsets[0])
        columns = [Column(signal.label, signal.data) for signal in edf.signals]
    for column, signal in zip(columns, edf.signals, strict=True):
        lengths = np.full(len(part), signal.samples_per_data_record)
        rates = np.full(len(part), signal.sampling_frequency)
        (run,) = find_runs(onsets, lengths, rates, pauses_end_runs=False)
        column.rate, column.positions = run.rate, run.positions(range(run.stored))
        column.unit, column.start, column.offset = signal.physical_dimension, start, onsets[0]
        column.role = "events" if signal.label == "Status" else "sensor"  # BioSemi's triggers
    return columns


def _onsets(layout: Layout, data: bytes, part: range, duration: float) -> np.ndarray:
    """Seconds from the header's start to each record. The first annotation of each states it."""
    if layout.onset_at is None:
        return np.array(part) * duration
    places = range(layout.onset_at, len(data), layout.record_bytes)
    stated = [re.match(rb"[+-]\d+\.?\d*", data[place : place + 32]) for place in places]
    onsets = np.array([float(onset[0]) if onset else np.nan for onset in stated])
    if layout.header[195:197] != b"+D" or np.isnan(onsets[0]):
        return np.nan_to_num(onsets[0], nan=part.start * duration) + np.arange(len(part)) * duration
    return onsets


def _start(header: bytes, onset: float) -> np.datetime64 | None:
    """None where the date was anonymised or is no date. Two-digit years run from 1985 to 2084."""
    if header[88:168].startswith(b"Startdate X") or header[168:176] == b"01.01.85":
        return None
    try:
        day, month, year, *time = (
            int(header[at : at + 2]) for at in (168, 171, 174, 176, 179, 182)
        )
        start = datetime(1985 + (year - 85) % 100, month, day, time[0], time[1], time[2])
    except ValueError:
        return None
    return np.datetime64(start + timedelta(seconds=onset), "us")
