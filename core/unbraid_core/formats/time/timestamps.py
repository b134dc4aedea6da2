"""Dates and times of day, in the spellings that loggers and spreadsheets use."""

import re

import numpy as np
import polars as pl

from unbraid_core.formats.time.zones import ZONE, to_utc
from unbraid_core.types.messages import quote
from unbraid_core.types.result import Notice

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]*"
DATE = (
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<a>\d{{4}}|\d\d?|{_MONTH})(?P<mark>[-/. ])"
    rf"(?P<b>\d\d?|{_MONTH}),?[-/. ](?P<c>\d{{4}}|\d\d?)"
)
TIME = (
    r"(?P<hour>\d{1,3}):(?P<minute>\d\d?)(?::(?P<second>\d\d?))?"
    r"(?:(?P<point>[.,:_])(?P<fraction>\d+))? ?(?P<half>[ap]m)?"
    rf" ?(?P<zone>{ZONE})? ?(?:(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?"
)
STAMP = rf"(?i)^(?:{DATE})?(?:^|$|[t_@-]|[,; \t] *)(?:{TIME})?$"
# Other spellings, each with the same stamp as STAMP has it.
RESPELLINGS = {
    r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)[T_ -]?"
    r"([0-2]\d):?([0-5]\d):?([0-5]\d)([.,Z+-].*|$)": r"\1-\2-\3 \4:\5:\6\7",
    r"^(\d{4}-\d\d-\d\d)[T_ ](\d\d)[.-](\d\d)[.-](\d\d)": r"\1 \2:\3:\4",
    r"^[A-Za-z]{3} ([A-Za-z]{3}) +(\d\d?) ([\d:.]+(?: [A-Z]{3,5})?) (\d{4})$": r"\2 \1 \4 \3",
    r"(UTC|GMT|utc|gmt) ?([+-]) ?(\d(?::\d\d)?)\b": r"\1\g<2>0\3",
    # A zone's name adds nothing to its offset.
    r"(\d(?: ?(?:UTC|GMT))? ?[+-]\d\d:?\d\d) ?(?:[(\[].*[)\]]|[A-Z]{3,5})$": r"\1",
    r"(:\d\d(?:\.\d+)?) ?[(\[]([A-Z][\w/+:-]+)[)\]]$": r"\1 \2",
    r"^\d+ days?,? (\d\d?:)": r"\1",
}
ISO = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(?:\.\d+)?(Z|[+-]\d\d:?\d\d)?")
AMBIGUOUS = Notice(
    code="date_ambiguous",
    message="The date could have its day or its month first, so it was not used. The sample rate "
    "is not affected. Set recorded_at to date the record.",
)


def _usual(text: str) -> str:
    for pattern, usual in RESPELLINGS.items():
        text = re.sub(pattern, usual, text)
    return text


def _match(cell: str) -> re.Match[str] | None:
    return re.match(STAMP, _usual(cell))


def respelled(cells: pl.Series) -> pl.Series:
    cells = cells.str.strip_chars()
    for pattern, usual in RESPELLINGS.items():
        if cells.head(1000).str.contains(pattern).any():
            cells = cells.str.replace(pattern, re.sub(r"\\(?:g<)?(\d)>?", r"${\1}", usual))
    return cells


def is_stamp(cell: str) -> bool:
    match = _match(cell)
    # Three numbers with spaces between them are three numbers.
    numbers = re.fullmatch(r"[-\d.]*(?: [-\d.]+)+", cell)
    return bool(match and (match["hour"] or (match["a"] and not numbers)))


def has_time(cell: str) -> bool:
    match = _match(cell)
    return bool(match and match["hour"])


def has_date(cell: str) -> bool:
    match = _match(cell)
    return bool(match and match["a"])


def parse_stamps(cells: pl.Series, zone: str | None = None) -> tuple[np.ndarray, list[Notice]]:
    """datetime64 in UTC, or timedelta64 where there is no sure date. NaT for any other cell.

    `zone` holds for the cells that name none.
    """
    example = cells.head(1000).drop_nulls().first()
    if iso := ISO.fullmatch(str(example)):
        layout = f"%Y-%m-%d{iso[1]}%H:%M:%S%.f{'%#z' if iso[2] else ''}"
        parsed = cells.str.to_datetime(layout, time_unit="ns", strict=False, cache=False)
        if parsed.null_count() == cells.null_count():
            zones = pl.repeat(None if iso[2] else zone, len(cells), dtype=pl.String, eager=True)
            return _in_utc(parsed.dt.replace_time_zone(None).to_numpy(), zones)
    parts = respelled(cells).str.extract_groups(STAMP).struct.unnest()
    named = pl.col("zone").fill_null(pl.lit(zone, pl.String))
    zones = parts.select(pl.when(pl.col("sign").is_null()).then(named)).to_series()
    clock = _time_of_day(parts)
    if parts["a"].null_count() == len(parts):
        return to_utc(clock, zones)[0], []
    # Midnight is often written as the date alone.
    clock = np.where(np.isnat(clock), np.timedelta64(0, "ns"), clock)
    readings = [dates + clock for dates in _dates(parts)]
    best = min(readings, key=_implausibility)
    rivals = [each for each in readings if _implausibility(each) == _implausibility(best)]
    stamps, notices = _in_utc(best, zones)
    if notices or all(np.array_equal(each, best, equal_nan=True) for each in rivals):
        return stamps, notices
    return stamps - np.datetime64(0, "ns"), [AMBIGUOUS]


def _in_utc(local: np.ndarray, zones: pl.Series) -> tuple[np.ndarray, list[Notice]]:
    stamps, unknown = to_utc(local, zones)
    if not unknown:
        return stamps, []
    message = (
        f"The time zone {quote(unknown[0])} is unknown or could be one of several, so the date was "
        "not used. Write it like +05:30, or set recorded_at to date the record."
    )
    return stamps - np.datetime64(0, "ns"), [Notice(code="date_ambiguous", message=message)]


def _implausibility(stamps: np.ndarray) -> tuple[int, int]:
    """The right order of day and month makes the most dates valid, over the shortest span."""
    valid = stamps[~np.isnat(stamps)].view(np.int64)
    return -len(valid), int(np.ptp(valid)) if len(valid) else 0


def _time_of_day(parts: pl.DataFrame) -> np.ndarray:
    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False)

    half, digits = pl.col("half").str.to_lowercase(), pl.col("fraction").str.len_bytes()
    hour = pl.when(half.is_null()).then(number("hour"))
    hours = hour.otherwise(number("hour") % 12 + 12 * (half == "pm").cast(pl.Int64))
    minutes = 60 * hours + number("minute")
    # "12:30.5" is minutes and seconds.
    seconds = pl.when(pl.col("second").is_null() & digits.is_not_null()).then(minutes)
    # After a colon come whole milliseconds, which may lack their leading zeros.
    fraction = pl.when((pl.col("point") == ":") & (digits.max() == 3)).then(
        number("fraction") * 10**6
    )
    decimals = pl.col("fraction").str.head(9).str.pad_end(9, "0").cast(pl.Int64, strict=False)
    zone = 3600 * number("zone_hour") + 60 * number("zone_minute").fill_null(0)
    east = pl.when(pl.col("sign") == "-").then(-zone).otherwise(zone).fill_null(0)
    whole = seconds.otherwise(60 * minutes + number("second").fill_null(0)) - east
    total = whole * 10**9 + fraction.otherwise(decimals).fill_null(0)
    return parts.select(total.cast(pl.Duration("ns"))).to_series().to_numpy()


def _dates(parts: pl.DataFrame) -> list[np.ndarray]:
    """The dates under each order of year, month and day that their spelling allows."""
    first = parts.filter(pl.col("a").is_not_null()).row(0, named=True)
    if len(first["a"]) == 4 and first["a"].isdigit():
        orders = ["abc"]
    elif first["a"].isalpha():
        orders = ["cab"]
    elif first["b"].isalpha() or first["mark"] == ".":
        orders = ["cba"]
    else:
        orders = ["cba", "cab"] + ["abc"] * (len(first["c"]) < 4)

    def dates(year: str, month: str, day: str) -> pl.Expr:
        numbers = {name: str(index + 1) for index, name in enumerate(MONTHS)}
        months = pl.col(month).str.to_lowercase().str.head(3).replace(numbers)
        text = pl.concat_str(pl.col(year), months, pl.col(day), separator="-")
        layout = "%Y-%m-%d" if len(first[year]) == 4 else "%y-%m-%d"
        return text.str.to_date(layout, strict=False).cast(pl.Datetime("ns"), strict=False)

    return [parts.select(dates(*order)).to_series().to_numpy() for order in orders]


def read_moment(text: str, zone: str | None = None) -> np.datetime64 | None:
    """The first date in some text, at the first time of day. `zone` holds if it names none."""
    text = _usual(text.strip())
    text = re.sub(r"(\d{4} \d\d? \d\d?) (\d\d?) (\d\d?) (\d\d?)", r"\1 \2:\3:\4", text)
    date = re.search(rf"(?<![\d:.]){DATE}(?![\d:])", text, re.IGNORECASE)
    rest = text.replace(date[0], " ") if date else ""
    time = re.search(rf"(?<!\d){TIME}", rest, re.IGNORECASE)
    if not date or not time:
        return None
    stamp = parse_stamps(pl.Series([f"{date[0]} {time[0].strip()}"]), zone)[0][0]
    return stamp if isinstance(stamp, np.datetime64) and not np.isnat(stamp) else None
