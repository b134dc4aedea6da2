"""miniSEED 2 and 3, in counts."""

from pathlib import Path
from typing import Any

import numpy as np
from pymseed import MS3Record, MS3TraceList, sourceid2nslc

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats.contents import Column, Contents, check_shape, cut_short
from unbraid_core.formats.time.alignment import SPARSEST
from unbraid_core.formats.time.clocks import simplest
from unbraid_core.types.messages import listing, quote
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.result import Notice


def read(path: Path, options: RecordOptions) -> Contents:
    order = _scan(path, options)
    with MS3TraceList(str(path), unpack_data=True, skip_not_data=True) as traces:
        segments = {
            trace.sourceid: [each for each in trace if each.samprate > 0 and each.sampletype != "t"]
            for trace in traces
        }
        sources = [source for source in order if segments.get(source)]
        codes = [sourceid2nslc(source) for source in sources]
        # One station's channels are known by their codes alone.
        alone = len({code[:3] for code in codes}) == 1
        names = [code[3] if alone else ".".join(code) for code in codes]
        pairs = zip(names, sources, strict=True)
        columns = [_column(name, segments[source], options) for name, source in pairs]
    broken = [
        name for name, source in zip(names, sources, strict=True) if len(segments[source]) > 1
    ]
    message = (
        f"{listing(map(quote, broken))} came in several stretches. Gaps between them count as "
        "missing samples, and where they overlap the later one was kept."
    )
    return Contents(columns, [Notice(code="missing_rows", message=message)] if broken else [])


def _scan(path: Path, options: RecordOptions) -> list[str]:
    """Check the records' headers, and give the channels in the file's order."""
    counts: dict[str, int] = {}
    size = 0
    with MS3Record.from_file(str(path), skip_not_data=True) as records:
        for record in records:
            size, length = size + record.reclen, record.reclen
            if record.samprate > 0:
                counts[record.sourceid] = counts.get(record.sourceid, 0) + record.samplecnt
    if not counts:
        raise InvalidRecord("It holds no miniSEED record with samples (0 samples).")
    if (path.stat().st_size - size) % min(length, 128):
        raise cut_short("it ends in the middle of a record")
    check_shape(sum(counts.values()) // len(counts), len(counts), options)
    return list(counts)


def _column(name: str, segments: list[Any], options: RecordOptions) -> Column:
    """One channel, with NaN between its segments."""
    rate, first = segments[0].samprate, min(each.starttime for each in segments)
    if any(abs(each.samprate / rate - 1) > 1e-3 for each in segments):
        raise InvalidRecord(f"{quote(name)} changes its sample rate. Send one stretch at a time.")
    places = [round((each.starttime - first) * 1e-9 * rate) for each in segments]
    length = max(place + each.numsamples for place, each in zip(places, segments, strict=True))
    if length > SPARSEST * sum(each.numsamples for each in segments) and options.window is None:
        raise InvalidRecord(
            f"{quote(name)} is {len(segments)} short stretches over {length / rate:,.0f} s, so "
            "nearly all of the record would be gaps. Set window to one stretch."
        )
    check_shape(length, 1, options)
    values = np.full(length, np.nan, np.result_type(segments[0].np_datasamples, np.float32))
    for place, each in zip(places, segments, strict=True):
        values[place : place + each.numsamples] = each.np_datasamples
    start = np.datetime64(first, "ns")
    return Column(name, values, role="sensor", rate=simplest(rate, 1e-7), start=start)
