"""Universal File Format: the time responses among data sets 58 and 58b."""

from pathlib import Path
from typing import Any

import numpy as np
import pyuff

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats import vocabulary
from unbraid_core.formats.contents import Column, Contents, check_shape, cut_short, left_out
from unbraid_core.formats.time.clocks import simplest
from unbraid_core.formats.time.timestamps import read_moment
from unbraid_core.types.read_options import RecordOptions

GENERAL, TIME_RESPONSE = 0, 1
REAL = (2, 4)
FREQUENCY_AXIS = 18
DIRECTIONS = ("", "X", "Y", "Z", "RX", "RY", "RZ")


def read(path: Path, options: RecordOptions) -> Contents:
    file = pyuff.UFF(str(path))
    _check_end(path)
    found = [int(index) for index in np.flatnonzero(np.asarray(file.get_set_types()) == 58)]
    headers = {index: file.read_sets(index, header_only=True) for index in found}
    responses = {index: header for index, header in headers.items() if _is_response(header)}
    if not responses:
        raise InvalidRecord(
            f"None of its {file.get_n_sets()} data sets is a time response (data set 58, function "
            "type 1): spectra, transfer functions and geometry cannot be separated. Export the "
            "time histories."
        )
    values = sum(header["num_pts"] for header in responses.values())
    check_shape(values // len(responses), len(responses), options)
    names = _names(list(responses.values()))
    starts = {header["id3"] for header in responses.values()}
    # The date is when each set was written, so it cannot align them.
    start = read_moment(min(starts))
    columns = []
    for name, index in zip(names, responses, strict=True):
        columns += _columns(name, file.read_sets(index), start)
    others = [header["id1"] for index, header in headers.items() if index not in responses]
    return Contents(columns, [left_out(others, "not time responses")] if others else [])


def _check_end(path: Path) -> None:
    """pyuff passes over a data set that lacks its closing line, which would lose a channel."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4096))
        if not file.read().rstrip(b" \r\n\0\x1a").endswith(b"    -1"):
            raise cut_short("its last data set has no closing line")


def _is_response(header: dict[str, Any]) -> bool:
    in_time = header["func_type"] == TIME_RESPONSE or (
        header["func_type"] == GENERAL and header["abscissa_spec_data_type"] != FREQUENCY_AXIS
    )
    return in_time and header["ord_data_type"] in REAL


def _names(headers: list[dict[str, Any]]) -> list[str]:
    """Each set's title, or its node and direction where titles do not tell them apart."""
    titles = [header["id1"].strip() for header in headers]
    if len(set(titles)) == len(titles) and not {"", "NONE"} & set(titles):
        return titles
    return [
        f"{header['rsp_node']}{'-' if direction < 0 else '+' if direction else ''}"
        f"{DIRECTIONS[abs(direction) % len(DIRECTIONS)]}"
        for header in headers
        for direction in [header["rsp_dir"]]
    ]


def _columns(name: str, data: dict[str, Any], start: np.datetime64 | None) -> list[Column]:
    length, unit = data["num_pts"], data.get("abscissa_axis_units_lab", "")
    if len(data["data"]) < length:
        raise cut_short(f"a data set promises {length:,} values and has {len(data['data']):,}")
    seconds = vocabulary.SECONDS_IN.get(unit.strip().casefold(), 1.0)
    channel = Column(name, data["data"][:length], role="sensor", start=start)
    if not data["abscissa_spacing"]:
        return [Column("time (s)", data["x"][:length] * seconds), channel]
    if data["abscissa_inc"] > 0:
        # The step is written with six digits.
        channel.rate = simplest(1 / (data["abscissa_inc"] * seconds), 5e-6)
        channel.offset = data["abscissa_min"] * seconds
    return [channel]
