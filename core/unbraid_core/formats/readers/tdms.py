"""National Instruments' TDMS, scaled to its units."""

from collections import Counter
from pathlib import Path

import numpy as np
from nptdms import TdmsChannel, TdmsFile

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats.contents import Column, Contents, check_shape, choose, cut_short
from unbraid_core.formats.readers.metadata import Metadata
from unbraid_core.formats.readers.variables import NUMERIC
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.result import Notice


def read(path: Path, options: RecordOptions) -> Contents:
    # Given an open file, npTDMS does not look for an index file beside it.
    with path.open("rb") as stream:
        file = TdmsFile.read_metadata(stream)
        if file.file_status.incomplete_final_segment:
            statuses = (file.file_status.channel_statuses or {}).values()
            if any(each.read_length < each.expected_length for each in statuses):
                raise cut_short("its last segment lacks some of its values")
        groups = _groups(file)
        if not groups:
            raise InvalidRecord("No channel holds any numbers (0 samples). Check the logger.")
        names = list(groups)
        notices: list[Notice] = []
        if options.dataset is not None or not _belong_together(groups, options):
            lengths = {name: max(map(len, channels)) for name, channels in groups.items()}
            name, notices = choose(lengths, "group", options.dataset)
            names = [name]
        wanted = [channel for name in names for channel in groups[name]]
        check_shape(sum(map(len, wanted)) // len(wanted), len(wanted), options)
        stream.seek(0)
        with TdmsFile.open(stream) as opened:
            uses = Counter(channel.name for channel in wanted)
            columns = [_column(opened, channel, uses[channel.name] > 1) for channel in wanted]
    return Contents(columns, notices)


def _groups(file: TdmsFile) -> dict[str, list[TdmsChannel]]:
    groups = {
        group.name: [c for c in group.channels() if len(c) and c.dtype.kind in NUMERIC]
        for group in file.groups()
    }
    return {name: channels for name, channels in groups.items() if channels}


def _belong_together(groups: dict[str, list[TdmsChannel]], options: RecordOptions) -> bool:
    """Whether all groups were sampled as one, or the caller has named channels among them."""
    timings = {
        (len(channel), *map(channel.properties.get, ("wf_increment", "wf_start_time")))
        for channels in groups.values()
        for channel in channels
    }
    return len(timings) == 1 or any(isinstance(each, str) for each in options.columns or [])


def _column(file: TdmsFile, listed: TdmsChannel, shares_name: bool) -> Column:
    group = file[listed.group_name]
    channel = group[listed.name]
    own = dict(channel.properties)
    # LabVIEW writes a step of 1 and a start in 1904 for data that has no timing.
    start = own.get("wf_start_time")
    if start is None or start < np.datetime64("1971"):
        own.pop("wf_start_time", None)
        if own.get("wf_increment") == 1:
            del own["wf_increment"]
    levels = {"": file.properties, "group/": group.properties, "group/channel/": own}
    metadata = Metadata(
        {f"{at}{key}": value for at, values in levels.items() for key, value in values.items()}
    )
    name = f"{group.name}/{channel.name}" if shares_name else channel.name
    where, offset = "group/channel", float(own.get("wf_start_offset", 0.0))
    rate, start = metadata.rate(where), metadata.start(where)
    if start is not None:
        start += np.timedelta64(round(offset * 1e6), "us")
    unit = metadata.unit(where)
    return Column(name, channel[:], unit, rate=rate, start=start, offset=offset if rate else None)
