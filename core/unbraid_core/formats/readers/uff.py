"""Universal File Format: the time responses among data sets 58 and 58b."""

import re
import tempfile
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyuff

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats.contents import Column, Contents, check_shape, choose, cut_short, left_out
from unbraid_core.formats.time import units
from unbraid_core.formats.time.timestamps import read_moment
from unbraid_core.types.messages import listing, quote
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.result import Notice

GENERAL, TIME_RESPONSE = 0, 1
REAL = (2, 4)
OTHER_AXES = {18: "frequency", 19: "rpm", 20: "order"}
DIRECTIONS = ("", "X", "Y", "Z", "RX", "RY", "RZ")
DELIMITER = re.compile(rb"    -1 *(?:\r?\n|\r|\Z)")
BINARY = re.compile(rb" *58[bB].{24}.*\n(?:.*\n){11}")
# Seconds. A set's date is when it was written, so those of one run may differ this much.
WRITING_TIME = 60.0

Header = dict[str, Any]


def read(path: Path, options: RecordOptions, in_parts: bool) -> Iterator[Contents]:
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder) / "plain.uff"
        with plain.open("wb") as target:
            target.writelines(_plain_sets(path.read_bytes()))
        yield _contents(pyuff.UFF(str(plain)), options)


def _plain_sets(data: bytes) -> Iterator[bytes]:
    """Each data set 58, without the blanks that pad lines to 80 columns, which pyuff misreads."""
    data, end = data.rstrip(b"\0\x1a"), 0
    while opening := DELIMITER.search(data, end):
        binary = BINARY.match(data, opening.end())
        closing = DELIMITER.search(data, binary.end() if binary else opening.end())
        if closing is None:  # pyuff would pass over it, and lose a channel.
            raise cut_short("its last data set has no closing line")
        block, end = data[opening.end() : closing.start()], closing.end()
        if binary:
            yield b"    -1\n" + block + b"    -1\n"
        elif re.match(rb" *58\s", block):
            lines = block.splitlines()
            lines[12:] = filter(None, map(bytes.rstrip, lines[12:]))
            yield b"\n".join([b"    -1", *lines, b"    -1\n"])
    if data[end:].strip():
        raise cut_short("it ends between two data sets")


def _contents(file: pyuff.UFF, options: RecordOptions) -> Contents:
    headers = [
        file.read_sets(index, header_only=True) | {"index": index}
        for index in range(file.get_n_sets())
    ]
    responses = [header for header in headers if _is_response(header)]
    if not responses:
        axes = sorted({_other_axis(header) for header in headers} - {""})
        raise InvalidRecord(
            "None of its data sets is a time response (data set 58, function type 1)"
            f"{f', as they run along {axes[0]}' if axes else ''}: spectra, transfer functions and "
            "geometry cannot be separated. Export the time histories."
        )
    others = [header["id1"] for header in headers if not _is_response(header)]
    notices = [left_out(others, "not time responses")] if others else []
    runs = {f"run {number}": run for number, run in enumerate(_runs(responses), 1)}
    dataset = None
    if len(runs) > 1:
        lengths = {name: run[0]["num_pts"] for name, run in runs.items()}
        details = {
            name: f"in {len(run)} channels, {run[0]['id3'][:20]}" for name, run in runs.items()
        }
        dataset, passed_over = choose(lengths, "run", options.dataset, details)
        notices += passed_over
    chosen = runs[dataset or "run 1"]
    points = Counter(_measurand(header) for header in chosen)
    if len(points) > 1 and (twice := [h["id1"] for h in chosen if points[_measurand(h)] > 1]):
        message = (
            f"{listing(map(quote, twice), 200)} measure one node in one direction, and were read "
            "as simultaneous channels. If they were measured in turn, set columns to one run's."
        )
        notices += [Notice(code="taken_as_simultaneous", message=message)] * (not options.columns)
    check_shape(sum(header["num_pts"] for header in chosen) // len(chosen), len(chosen), options)
    # The dates cannot align the sets of one run, so all get the first.
    start = min((date for date in _dates(chosen) if date is not None), default=None)
    columns = []
    for name, header in zip(_names(chosen, list(runs.values())), chosen, strict=True):
        columns += _columns(name, file.read_sets(header["index"]), start)
    return Contents(columns, notices, dataset)


def _other_axis(header: Header) -> str:
    unit = header.get("abscissa_axis_units_lab", "")
    named = OTHER_AXES.get(header["abscissa_spec_data_type"], "")
    return f"{named} {unit}".strip() if named or units.is_other_axis(unit) else ""


def _is_response(header: Header) -> bool:
    in_time = header["func_type"] in (GENERAL, TIME_RESPONSE)
    # Where the axis's type and its unit disagree, the unit counts.
    labelled = units.seconds_in(header.get("abscissa_axis_units_lab", ""))
    return in_time and header["ord_data_type"] in REAL and bool(labelled or not _other_axis(header))


def _dates(headers: Sequence[Header]) -> list[np.datetime64 | None]:
    dates = {text: read_moment(text) for text in {header["id3"] for header in headers}}
    return [dates[header["id3"]] for header in headers]


def _runs(headers: list[Header]) -> list[list[Header]]:
    """Sets are of separate runs if they were written far apart, or measure one thing twice."""
    dates = _dates(headers)
    sittings = [headers]
    if not any(date is None for date in dates):
        seconds = np.array(dates, "datetime64[s]").astype(np.int64)
        times = np.unique(seconds)
        longest = max(_duration(header) for header in headers)
        firsts = times[1:][np.diff(times) > max(longest, WRITING_TIME)]
        numbers = np.searchsorted(firsts, seconds, "right")
        sittings = [
            [header for header, own in zip(headers, numbers, strict=True) if own == number]
            for number in range(len(firsts) + 1)
        ]
    return [run for sitting in sittings for run in _repeats(sitting)]


def _duration(header: Header) -> float:
    seconds = units.seconds_in(header.get("abscissa_axis_units_lab", "")) or 1.0
    return header["num_pts"] * header["abscissa_inc"] * seconds


def _measurand(header: Header) -> Hashable:
    keys = ("rsp_ent_name", "rsp_node", "rsp_dir", "ordinate_spec_data_type")
    return (*map(header.get, keys), header.get("ordinate_axis_units_lab"))


def _repeats(headers: list[Header]) -> list[list[Header]]:
    points = [_measurand(header) for header in headers]
    by_point = _split(headers, points)
    if min(map(len, by_point)) > 1 and len(points) - len(set(points)) > 1:
        return by_point
    # Some writers give every set one node, or one node to two sets. Then the titles decide.
    named = [(_measurand(header), header["id1"], header["id2"]) for header in headers]
    unlabelled = not any(header["rsp_node"] or _title(header) for header in headers)
    return [headers] if unlabelled else _split(headers, named)


def _split(headers: list[Header], keys: Sequence[Hashable]) -> list[list[Header]]:
    """The runs, if none may have a key twice."""
    uses = Counter(keys)
    count = max(uses.values())
    size = len(keys) // count
    blocks = [slice(at, at + size) for at in range(0, len(keys), size)]
    if len(keys) % count == 0 and all(len(set(keys[block])) == size for block in blocks):
        return [headers[block] for block in blocks]
    runs: list[dict[Hashable, Header]] = [{}]
    # Where each key is in every run, the file may be in order of channels and not of runs.
    by_channel = min(uses.values()) == count
    for key, header in zip(keys, headers, strict=True):
        run = next((each for each in (runs if by_channel else runs[-1:]) if key not in each), None)
        if run is None:
            runs.append(run := {})
        run[key] = header
    return [list(run.values()) for run in runs]


def _title(header: Header) -> str:
    return "" if header["id1"].strip() == "NONE" else header["id1"].strip()


def _point(header: Header) -> str:
    direction = header["rsp_dir"]
    sign = "-" if direction < 0 else "+" if direction else ""
    return f"{header['rsp_node']}{sign}{DIRECTIONS[abs(direction) % len(DIRECTIONS)]}"


def _names(chosen: list[Header], runs: list[list[Header]]) -> list[str]:
    """Titles where they tell the sensors apart in every run alike, else nodes and directions."""
    titles = [_title(header) for header in chosen]
    points = [_point(header) for header in chosen]
    pairs = {(_title(header), _point(header)) for run in runs for header in run}
    one_to_one = len(pairs) == len(dict(pairs)) == len({point for _, point in pairs})
    usable = all(titles) and len(set(titles)) == len(titles)
    by_title = usable and (len(runs) == 1 or one_to_one or len(set(points)) < len(points))
    return titles if by_title else points


def _columns(name: str, data: Header, start: np.datetime64 | None) -> list[Column]:
    length, unit = data["num_pts"], data.get("ordinate_axis_units_lab", "")
    if len(data["data"]) < length:
        raise cut_short(f"a data set promises {length:,} values and has {len(data['data']):,}")
    unit = "" if units.bare(unit) in units.NO_UNIT else unit
    channel = Column(name, data["data"][:length], unit, "sensor", start=start)
    try:
        seconds = units.axis_seconds(
            data.get("abscissa_axis_units_lab", ""), data.get("abscissa_axis_lab", "")
        )
    except InvalidRecord as fault:
        channel.fault = fault
        return [channel]
    if not data["abscissa_spacing"]:
        return [Column("time (s)", data["x"][:length] * seconds), channel]
    if data["abscissa_inc"] > 0:
        # The step is written with six digits.
        channel.rate = units.simplest(1 / (data["abscissa_inc"] * seconds), 5e-6)
        channel.offset = data["abscissa_min"] * seconds
    return [channel]
