"""Earthquake records in fixed-width text: CSMIP's volumes 1 and 2, COSMOS, and the USGS's SMC."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from unbraid_core.errors import InvalidRecord, UnsupportedFormat
from unbraid_core.formats.contents import Column, Contents, cut_short
from unbraid_core.formats.time.timestamps import read_moment
from unbraid_core.formats.time.units import rate_of, rounding_of, unrounded
from unbraid_core.limits import check_values
from unbraid_core.types.messages import quote
from unbraid_core.types.read_options import RecordOptions

# Agencies publish each channel in several forms. These are their `Contents.rank`.
CORRECTED, UNCORRECTED, INTEGRATED = range(3)

CSMIP_SERIES = re.compile(
    r"^ *(?P<count>\d+) +(?:points of accel\w* data equally spaced at"
    r" +(?P<step>[\d.]+) *(?P<in>\w*)"
    r"|accelerogram points at +(?P<rate>[\d.]+) *pts/sec)(?P<rest>.*)\n",
    re.IGNORECASE | re.MULTILINE,
)
# Volume 2's integer header has the start's hour, minute, second, tenths, day of the year,
# month, day and year from here on. Its text may lack the seconds.
CSMIP_START = 16

COSMOS_TITLE = r".*\(Format v\d+\.\d+ with"
COSMOS_REALS = re.compile(r"(\d+) +Real-header values follow.*\(\d+[FE](\d+).*\n", re.IGNORECASE)
COSMOS_SERIES = re.compile(
    r"^ *(\d+) .* pts,.*units *= *([^ (]*).*\(\d+[FEI](\d+).*\n", re.IGNORECASE | re.MULTILINE
)
# Among the real numbers: the recorder's step in seconds, and the series' own in milliseconds.
COSMOS_RECORDED_STEP, COSMOS_STEP = 33, 61

SMC_TEXT_LINES, SMC_INTEGER_LINES, SMC_REAL_LINES = 11, 6, 10
SMC_KINDS = {
    "1": (UNCORRECTED, "cm/s²"),
    "2": (CORRECTED, "cm/s²"),
    "3": (INTEGRATED, "cm/s"),
    "4": (INTEGRATED, "cm"),
}
SMC_UNDEFINED = 1e38


def read(path: Path, options: RecordOptions, in_parts: bool) -> Iterator[Contents]:
    text = path.read_text("latin_1")
    if re.match(r"\W*(?:[56] )?(?:response|fourier)", text, re.IGNORECASE):
        raise UnsupportedFormat("It holds spectra, not a record. Send the accelerogram.")
    if re.match(COSMOS_TITLE, text):
        columns = [_cosmos(channel) for channel in re.split(f"(?m)^(?={COSMOS_TITLE})", text)[1:]]
        rank = UNCORRECTED if "acc" in text[:25].lower() else INTEGRATED
        yield Contents(columns, rank=CORRECTED if text.startswith("Corrected acc") else rank)
    elif title := re.match(r"\s*((un)?corrected accelerogram)", text, re.IGNORECASE):
        # Each channel begins with the same title.
        channels = re.split(f"(?m)^(?={title[1]})", text.lstrip())[1:]
        columns = [column for channel in channels for column in _csmip(channel)]
        yield Contents(columns, rank=UNCORRECTED if title[2] else CORRECTED)
    else:
        yield _smc(text.split("\n"))


def _fields(lines: Sequence[str], width: int, count: int) -> np.ndarray:
    """The first `count` numbers. They fill their fields, so blanks cannot split them."""
    check_values(count)
    cells = [line[at : at + width] for line in lines for at in range(0, len(line.rstrip()), width)]
    if len(cells) < count or (count and len(cells[count - 1]) < width):
        raise cut_short(f"a series promises {count:,} values and has fewer")
    # Fortran fills a field with stars when the number does not fit.
    return np.array([np.nan if "*" in cell else float(cell) for cell in cells[:count]])


def _csmip(text: str) -> list[Column]:
    """One channel's acceleration. Volume 2 goes on with its velocity and displacement."""
    series = CSMIP_SERIES.search(text)
    header = text[: series.start() if series else 2000]
    label = re.search(
        r"^chan(?:nel)? *(\d+): *(.*?)(?: {3}|$)", header, re.IGNORECASE | re.MULTILINE
    )
    name = " ".join(f"Chan {label[1]}: {label[2]}".split()) if label else ""
    if series is None:
        return _csmip_pairs(text, name)
    count, body = int(series["count"]), text[series.end() :].split("\n")
    stated = re.search(r"\(\d+[fe](\d+)\.\d+\)", series["rest"], re.IGNORECASE)
    # Older files state no format, and all have eight numbers to a line.
    width = int(stated[1]) if stated else math.ceil(len(body[0].rstrip()) / 8)
    unit = re.search(r"(?:units of|units:|, in) +([\w/]+)", series["rest"], re.IGNORECASE)
    if series["rate"]:
        rate = float(series["rate"])
    else:
        rate = rate_of("interval", float(series["step"]), series["in"], "The step")
        rate = unrounded(rate, rounding_of(series["step"]))
    values, start = _fields(body, width, count), _csmip_start(header)
    return [Column(name, values, unit[1].lower() if unit else "", "sensor", rate, start)]


def _csmip_pairs(text: str, name: str) -> list[Column]:
    """A volume 1 that was digitised from film has a time before each value, ten to a line."""
    count = re.search(r"no\. of points *= *(\d+)", text, re.IGNORECASE)
    if count is None:
        raise cut_short(f"{quote(name)} has no line that announces its acceleration")
    values = _fields(text.split("\n")[27:], 7, 2 * int(count[1]))
    unit = "g/10" if "G/10" in text[:2000].upper() else ""
    return _timed_pairs(name, values, unit, _csmip_start(text[:2000]))


def _timed_pairs(
    name: str, values: np.ndarray, unit: str, start: np.datetime64 | None
) -> list[Column]:
    times = Column("time (s)", values[0::2], role="time")
    return [times, Column(name, values[1::2], unit, "sensor", start=start)]


def _csmip_start(header: str) -> np.datetime64 | None:
    stated = re.search(
        r"(?:start|trigger) time: *(\d+)/ ?(\d+)/ ?(\d+),(.*)", header, re.IGNORECASE
    )
    if stated is None:
        return None
    month, day, year = map(int, stated.group(1, 2, 3))
    year += 0 if year > 100 else 1900 if year > 60 else 2000
    start = read_moment(f"{year}-{month}-{day} {re.sub(r': (?=[0-9])', ':0', stated[4])}")
    if start is None or re.search(r":.*:", stated[4]):
        return start
    # The text stops at the minute. The integers go on, if they agree with it that far.
    rows = re.findall(r"^(?:[ \d-]{4}\d){16} *$", header, re.MULTILINE)
    if len(rows) < 2:
        return start
    hour, minute, second, tenths = _fields(rows, 5, CSMIP_START + 4)[CSMIP_START:]
    agrees = start.astype("datetime64[m]").astype(np.int64) % 1440 == 60 * hour + minute
    known = agrees and 0 <= second < 61 and 0 <= tenths < 10
    return start + np.timedelta64(round(1000 * second + 100 * tenths) if known else 0, "ms")


def _cosmos(text: str) -> Column:
    reals, series = COSMOS_REALS.search(text), COSMOS_SERIES.search(text)
    if reals is None or series is None:
        raise cut_short("a channel has no line that announces its values")
    numbers = _fields(text[reals.end() : series.start()].split("\n"), int(reals[2]), int(reals[1]))
    step = (
        numbers[COSMOS_STEP] / 1000 if numbers[COSMOS_STEP] > 0 else numbers[COSMOS_RECORDED_STEP]
    )
    rate = rate_of("interval", step, "s", "The step") if step > 0 else None
    values = _fields(text[series.end() :].split("\n"), int(series[3]), int(series[1]))
    label = re.search(r"Sta Chan *(\d+): *([^(\n]*)", text[:2000])
    name = f"Chan {label[1]}: {label[2].strip()}" if label else ""
    stated = re.search(r"start time:(.{,30})", text[:2000], re.IGNORECASE)
    start = read_moment(re.sub(r"(?<=[/:]) (?=\d)", "0", stated[1].strip())) if stated else None
    return Column(name, values, series[2], "sensor", rate, start)


def _smc(lines: list[str]) -> Contents:
    reals_at = SMC_TEXT_LINES + SMC_INTEGER_LINES
    comments_at = reals_at + SMC_REAL_LINES
    integers = _fields(lines[SMC_TEXT_LINES:reals_at], 10, 48).astype(np.int64).tolist()
    rate = float(_fields(lines[reals_at:comments_at], 15, 50)[1])
    comments, count = max(integers[15], 0), integers[16]
    if count <= 0:
        raise InvalidRecord("Its header states no samples (0 samples).")
    body = lines[comments_at + comments :]
    # The precise variant of the format has five numbers of 14 letters to a line.
    values = _fields(body, 14 if integers[46] == 8 else 10, count)
    values[np.abs(values) > SMC_UNDEFINED] = np.nan
    rank, unit = SMC_KINDS.get(lines[0].strip()[:1], (CORRECTED, ""))
    place = re.search(r"station *=(.*?)component *=(.*)", lines[5], re.IGNORECASE)
    name = " ".join(f"{place[1]} {place[2]}".split()) if place else ""
    start = _smc_start(integers)
    if 0 < rate < SMC_UNDEFINED:
        return Contents([Column(name, values, unit, "sensor", rate, start)], rank=rank)
    # With no rate, the samples are uneven and each has its time before it.
    return Contents(_timed_pairs(name, values[: count - count % 2], unit, start), rank=rank)


def _smc_start(integers: list[int]) -> np.datetime64 | None:
    """The first integer is the one that stands for "undefined"."""
    undefined, year, day, *time = integers[:7]
    if not (1900 < year < 2200 and 0 < day <= 366) or undefined in time[:2]:
        return None
    hour, minute, second, thousandths = (0 if part == undefined else part for part in time)
    seconds = 86400 * (day - 1) + 3600 * hour + 60 * minute + second
    return np.datetime64(str(year), "ms") + np.timedelta64(1000 * seconds + thousandths, "ms")
