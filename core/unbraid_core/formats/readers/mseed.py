"""miniSEED 2 and 3, in counts."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from pymseed import DataEncoding, MiniSEEDError, MS3Record, sourceid2nslc

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats.contents import Column, Contents, cut_short, read_in_part
from unbraid_core.formats.readers.traces import EMPTY, Trace, choose_run, read_traces
from unbraid_core.formats.selection import asked_for
from unbraid_core.formats.signatures import SIGNATURES
from unbraid_core.formats.time.alignment import SAME_RATE
from unbraid_core.formats.time.segments import find_runs
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.result import Notice

RECORD_START = re.compile(SIGNATURES["miniSEED"], re.DOTALL)
# A row for each record. `start` is in seconds after the file's first record.
RECORD = np.dtype([(field, float) for field in ("offset", "start", "samples", "rate")])


def read(path: Path, options: RecordOptions, in_parts: bool) -> Iterator[Contents]:
    data = np.memmap(path, mode="r").data
    sources, origin, unread = _scan(data)
    if not sources and unread:
        raise cut_short("it has no whole miniSEED record")
    if not sources:
        raise InvalidRecord("It holds no miniSEED record with samples (0 samples).")
    notices = [read_in_part(f"{unread:,} of its bytes are no whole record")] * bool(unread)
    codes = [sourceid2nslc(source) for source in sources]
    # One station's channels are known by their codes alone.
    alone = len({code[:3] for code in codes}) == 1
    names = [code[3] if alone else ".".join(code) for code in codes]
    every = [Column(name, EMPTY, "counts", "sensor", start=origin) for name in names]
    wanted = asked_for(every, options)
    traces = [
        trace
        for column, records in zip(every, sources.values(), strict=True)
        if column in wanted
        for trace in _traces(data, column, records, notices)
    ]
    # Only a change of rate starts another run. Stretches far apart are chosen by `window`.
    dataset = None
    if len(traces) > len(wanted):
        dataset, traces, passed_over = choose_run(traces, options.dataset)
        notices += passed_over
    for columns in read_traces(traces, options, in_parts):
        found = {column.name: column for column in columns}
        # Those that were not read keep their places, for `columns` by index.
        columns = [found.get(name, Column(name, EMPTY, role="empty")) for name in names]
        yield Contents(columns, list(notices), dataset)


def _scan(data: memoryview) -> tuple[dict[str, np.ndarray], np.datetime64, int]:
    """Each channel's records, the first record's date, and how many bytes are no record."""
    rows: dict[str, array[float]] = defaultdict(lambda: array("d"))
    offset, unread, origin = 0, 0, None
    while offset < len(data):
        try:
            record = MS3Record.parse(data[offset:])
        except MiniSEEDError:
            following = RECORD_START.search(data, offset + 1)
            skipped = (following.start() if following else len(data)) - offset
            offset, unread = offset + skipped, unread + skipped
            continue
        if record.samprate > 0 and record.samplecnt and record.encoding != DataEncoding.TEXT:
            origin = record.starttime if origin is None else origin
            start = (record.starttime - origin) / 1e9
            rows[record.sourceid].extend((offset, start, record.samplecnt, record.samprate))
        offset += record.reclen
    sources = {source: np.frombuffer(own, RECORD) for source, own in rows.items()}
    return sources, np.datetime64(origin or 0, "ns"), unread


def _traces(
    data: memoryview, column: Column, records: np.ndarray, notices: list[Notice]
) -> list[Trace]:
    # In order of time, and once each: telemetry sends records late and twice.
    records = records[np.unique(records["start"], return_index=True)[1]]
    # Version 2 holds a rate in 32 bits.
    rates = np.array([float(f"{rate:.7g}") for rate in np.unique(records["rate"])])
    rates = rates[np.unique(records["rate"], return_inverse=True)[1]]
    lengths = records["samples"].astype(np.int64)
    runs = find_runs(records["start"], lengths, rates, rate_error=SAME_RATE, pauses_end_runs=False)
    column.rate = float(rates[0])
    for run in runs:
        if abs(run.rate / rates[run.first] - 1) > 1e-4:
            message = (
                f"The headers state {rates[run.first]:g} Hz, but the records' times give "
                f"{run.rate:g} Hz, which was used. If that is wrong, set sample_rate."
            )
            notices.append(Notice(code="sample_rate_differs", message=message))
    return [Trace(column, run, partial(_load, data, records[run.first :], notices)) for run in runs]


def _load(data: memoryview, records: np.ndarray, notices: list[Notice], rows: range) -> np.ndarray:
    ends = np.cumsum(records["samples"]).astype(np.int64)
    first, last = np.searchsorted(ends, [rows.start, rows.stop - 1], "right")
    pieces = []
    for offset, _, samples, _ in records[first : last + 1].tolist():
        try:
            pieces.append(
                MS3Record.parse(data[int(offset) :], unpack_data=True).np_datasamples.copy()
            )
        except MiniSEEDError:
            pieces.append(np.full(int(samples), np.nan, np.float32))
            notices.append(read_in_part("a record cannot be unpacked, and counts as a gap"))
    skipped = rows.start - (ends[first] - int(records["samples"][first]))
    return np.concatenate(pieces)[skipped : skipped + len(rows)]
