"""National Instruments' TDMS, scaled to its units."""

import io
import re
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from nptdms import TdmsChannel, TdmsFile, TdmsGroup
from nptdms.reader import TdmsReader

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats.contents import Column, Contents, choose, cut_short, read_in_part
from unbraid_core.formats.readers.metadata import Metadata
from unbraid_core.formats.readers.traces import EMPTY, Trace, choose_run, read_traces
from unbraid_core.formats.readers.variables import NUMERIC
from unbraid_core.formats.selection import matching
from unbraid_core.formats.time.segments import find_runs
from unbraid_core.formats.time.units import axis_seconds, bare, rate_of
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.result import Notice

TIMING = ("wf_start_time", "wf_start_offset", "wf_increment", "wf_xunit_string")
LEAD_IN, BIG_ENDIAN = 28, 1 << 6
# LabVIEW counts from here, and writes this date for data that has none.
EPOCH = np.datetime64("1904", "us")
UNIX_EPOCH = np.datetime64("1970", "us")
FIRST_DATE = np.datetime64("1971", "us")

# For each channel's path: the timing that was stated, by the number of samples before it.
History = dict[str, dict[int, dict[str, Any]]]
Groups = dict[str, list[Trace]]


def read(path: Path, options: RecordOptions, in_parts: bool) -> Iterator[Contents]:
    # Given an open file, npTDMS does not look for an index file beside it.
    with io.BufferedReader(_WholeSegments(path)) as stream:
        history = _TimingReader(stream).read_history()
        stream.seek(0)
        with TdmsFile.open(stream) as file:
            lost = path.stat().st_size > stream.seek(0, io.SEEK_END)
            cut = lost or file.file_status.incomplete_final_segment
            origin = _first_date(history)
            groups = _groups(file, history, origin, in_parts)
            if not groups and cut:
                raise cut_short("it ends before its first samples")
            if not groups:
                raise InvalidRecord("No channel holds any numbers (0 samples). Check the logger.")
            dataset, traces, notices = _chosen(groups, options, origin is not None)
            notices += [read_in_part("its last segment is unfinished")] * cut
            for columns in read_traces(traces, options, in_parts):
                yield Contents(columns, list(notices), dataset)


class _WholeSegments(io.FileIO):
    """A file without the zeros or rubbish that a power cut leaves after its last segment."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._end, size = 0, path.stat().st_size
        while len(lead := self.read(LEAD_IN)) == LEAD_IN and lead.startswith(b"TDSm"):
            (length,) = struct.unpack_from(">Q" if lead[4] & BIG_ENDIAN else "<Q", lead, 12)
            self._end = self.seek(min(self._end + LEAD_IN + length, size))
        if self._end == 0:
            raise cut_short("it has no whole segment header")
        self.seek(0)

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        if whence == io.SEEK_END:
            return super().seek(self._end + offset)
        return super().seek(offset, whence)

    def readinto(self, buffer: Any, /) -> int | None:
        return super().readinto(memoryview(buffer).cast("B")[: max(self._end - self.tell(), 0)])


class _TimingReader(TdmsReader):
    """npTDMS keeps only a property's last value, and has no public way to see the earlier ones."""

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream)
        self._history: History = defaultdict(lambda: defaultdict(dict))

    def read_history(self) -> History:
        self.read_metadata()
        return self._history

    def _read_segment_metadata(self, *arguments: Any) -> Any:
        segment, properties = super()._read_segment_metadata(*arguments)
        for path, pairs in (properties or {}).items():
            known = self.object_metadata.get(path)
            stated = {key: value for key, value in pairs if key in TIMING}
            if "wf_start_time" in stated:
                stated["wf_start_time"] = _as_date(stated["wf_start_time"])
            if stated:
                self._history[path][known.num_values if known else 0] |= stated
        return segment, properties


def _as_date(value: Any) -> np.datetime64:
    return value.as_datetime64("us") if hasattr(value, "as_datetime64") else EPOCH


def _first_date(history: History) -> np.datetime64 | None:
    dates = (each.get("wf_start_time", EPOCH) for own in history.values() for each in own.values())
    return min((date for date in dates if date >= FIRST_DATE), default=None)


def _groups(
    file: TdmsFile, history: History, origin: np.datetime64 | None, in_parts: bool
) -> Groups:
    groups = {
        group.name: [
            trace
            for channel in group.channels()
            if len(channel) and channel.dtype.kind in NUMERIC
            for trace in _traces(file, group, channel, history[channel.path], origin, in_parts)
        ]
        for group in file.groups()
    }
    return {name: traces for name, traces in groups.items() if traces}


def _traces(
    file: TdmsFile,
    group: TdmsGroup,
    channel: TdmsChannel,
    history: dict[int, dict[str, Any]],
    origin: np.datetime64 | None,
    in_parts: bool,
) -> list[Trace]:
    """A channel's runs. Its waveform properties come before any other rate or date."""
    own = {key: value for key, value in channel.properties.items() if key not in TIMING}
    levels = {"": file.properties, "group/": group.properties, "group/channel/": own}
    metadata = Metadata(
        {f"{at}{key}": value for at, values in levels.items() for key, value in values.items()}
    )
    column = metadata.describe(Column(channel.name, EMPTY), "group/channel")
    firsts, timings = _segments(history, len(channel))
    try:
        starts, rates = _waveform_timing(column, timings, str(own.get("wf_xname", "")), origin)
    except InvalidRecord as fault:
        column.rate, column.fault = None, fault
        starts, rates = np.zeros(1), np.ones(1)
        firsts = [0]
    lengths = np.diff([*firsts, len(channel)])
    # A file that is read in parts goes on after any pause, but not after its clock goes back.
    goes_on = in_parts and not (np.diff(starts[~np.isnan(starts)]) < 0).any()
    runs = find_runs(starts, lengths, rates, pauses_end_runs=not goes_on)
    return [Trace(column, run, partial(_load, channel, firsts[run.first])) for run in runs]


def _load(channel: TdmsChannel, skipped: int, rows: range) -> np.ndarray:
    return channel.read_data(skipped + rows.start, len(rows))


def _segments(
    history: dict[int, dict[str, Any]], length: int
) -> tuple[list[int], list[dict[str, Any]]]:
    """The samples at which timing was stated, and all the timing that holds from each on."""
    timing: dict[str, Any] = {}
    for stated in reversed(history.values()):  # A property's first value also holds before it.
        timing |= stated
    timings = {0: timing}
    for first, stated in history.items():
        timing = timing | stated
        # What is stated after the last sample corrects the last segment.
        timings[first if first < length else max(timings)] = timing
    return list(timings), list(timings.values())


def _waveform_timing(
    column: Column, timings: list[dict[str, Any]], axis: str, origin: np.datetime64 | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each segment's start in seconds after `column.start`, which this sets, and its rate."""
    first = timings[0].get("wf_start_time", EPOCH)
    dated = first >= FIRST_DATE
    # A clock that was never set counts from 1904 or from 1970.
    zero: np.datetime64 = UNIX_EPOCH if first >= UNIX_EPOCH else EPOCH
    if dated and origin is not None:
        zero = column.start = origin
    starts, rates = [], []
    for timing in timings:
        step, unit = float(timing.get("wf_increment", 0)), str(timing.get("wf_xunit_string", ""))
        counts = bare(unit) in ("sample", "samples", "index")
        seconds = 1.0 if counts else axis_seconds(unit, axis)
        # LabVIEW writes a step of 1 s and no date for data that has no timing.
        if step > 0 and not counts and (dated or step != 1 or seconds != 1):
            column.rate, column.fault = rate_of("interval", step * seconds, "", ""), None
        since = timing.get("wf_start_time", zero) - zero
        offset = float(timing.get("wf_start_offset", 0)) * seconds * (not counts)
        starts.append(since / np.timedelta64(1, "s") + offset)
        rates.append(column.rate or 1.0)
    # A start that is only repeated says nothing new.
    repeated = np.r_[False, (np.diff(starts) == 0) | (column.rate is None)]
    return np.where(repeated, np.nan, starts), np.array(rates)


def _chosen(
    groups: Groups, options: RecordOptions, dated: bool
) -> tuple[str | None, list[Trace], list[Notice]]:
    """The data set's name and its traces: one run, of one group or of all."""
    group, run = options.dataset, None
    if group not in groups and (match := re.fullmatch(r"(?:(.*)/)?run \d+", group or "")):
        group, run = match[1], match[0]
    notices: list[Notice] = []
    if group is not None or not _belong_together(groups, options, dated):
        lengths = {name: max(t.run.stored for t in traces) for name, traces in groups.items()}
        group, notices = choose(lengths, "group", group)
        groups = {group: groups[group]}
    owners = {trace.column: name for name, traces in groups.items() for trace in traces}
    uses = Counter(column.name for column in owners)
    for column, owner in owners.items():
        column.name = f"{owner}/{column.name}" if uses[column.name] > 1 else column.name
    every = [trace for traces in groups.values() for trace in traces]
    run, traces, passed_over = choose_run(every, run, f"{group}/" if group else "")
    only = next(iter(groups)) if len(groups) == 1 else None
    return run or only, traces, notices + passed_over


def _belong_together(groups: Groups, options: RecordOptions, dated: bool) -> bool:
    """Whether the groups were sampled as one, or `columns` says which channel of which to take."""
    columns = {name: list(dict.fromkeys(t.column for t in each)) for name, each in groups.items()}
    if named := [each for each in options.columns or [] if isinstance(each, str)]:
        holders = [sum(bool(matching(own, name)) for own in columns.values()) for name in named]
        if max(holders) <= 1:
            return True
    firsts = [traces[0] for traces in groups.values()]
    if len({(t.column.rate, t.column.start, t.run.begin) for t in firsts}) > 1:
        return False
    if dated:
        return True
    # Without their own dates, groups that repeat a channel's name may well be runs.
    names = [column.name for own in columns.values() for column in own]
    return len(set(names)) == len(names) and len({t.run.stored for t in firsts}) == 1
