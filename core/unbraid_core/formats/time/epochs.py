"""The date that a count of time starts from: stated, as in "seconds since 1990", or implied."""

import re
import time

import numpy as np

UNITS = {1.0: "seconds", 1e-3: "milliseconds", 1e-6: "microseconds", 1e-9: "nanoseconds"}
# Unix times from 1995 to 2065. No count since switching on is likely to fall among them.
UNIX_SECONDS = (8e8, 3e9)
DAY = 86400.0
# The day numbers of 1 January 1970 in Excel and in MATLAB.
EPOCH_DAYS = (25569, 719529)
GPS_EPOCH = 315_964_800
# UTC's leap seconds since GPS time began, which GPS time does not have.
LEAP_SECONDS = np.array(
    "1981-07 1982-07 1983-07 1985-07 1988-01 1990-01 1991-01 1992-07 1993-07 1994-07 1996-01 "  # noqa: SIM905
    "1997-07 1999-01 2006-01 2009-01 2012-07 2015-07 2017-01".split(),
    "datetime64[s]",
).astype(np.int64)
# As the CF conventions write it, where all but the year may be left out.
SINCE = re.compile(
    r"since[ _](\d{4}|\d{1,4}(?=-))(?!\d)(?:-(\d\d?)(?:-(\d\d?))?)?"
    r"(?:[T ]+(\d\d?)(?::(\d\d?)(?::(\d\d?(?:\.\d*)?))?)?)? ?(?:UTC|GMT|Z)?"
    r" ?(?:([+-])(\d\d?):?(\d\d)?)?[\s)\]]*$",
    re.IGNORECASE,
)


def moment(unix_seconds: float) -> np.datetime64 | None:
    """None for a date that no record has, which might not fit in 64 bits of nanoseconds."""
    return np.datetime64(round(unix_seconds * 1e6), "us") if abs(unix_seconds) < 9e9 else None


def find_epoch(
    first: float, step: float, unit: float | None, description: str
) -> tuple[float | None, np.datetime64 | None]:
    """The unit in seconds and the date of `first`, as far as a count's name or size shows them."""
    if unit is not None and (since := SINCE.search(description)):
        origin = _origin(since)
        return unit, None if origin is None else moment(origin + first * unit)
    if re.search(r"since[ _](?!(?:the )?(?:unix|epoch|gps))", description, re.IGNORECASE):
        return unit, None
    is_gps = "gps" in description.casefold()
    low, high = (3e8, UNIX_SECONDS[1]) if is_gps else UNIX_SECONDS
    # A count too large for its stated unit is in a smaller one.
    for each in UNITS if unit is None or first * unit > high else [unit]:
        # Microseconds since switching on pass through the range too, in far longer steps.
        plausible = unit is not None or step * each <= 1000 or (step * each) % 1800 == 0
        if low < first * each < high and plausible:
            return each, moment(_from_gps(first * each) if is_gps else first * each)
    if unit == DAY or (unit is None and (0 < step < 2e-5 or "date" in description.casefold())):
        for epoch in EPOCH_DAYS:
            if UNIX_SECONDS[0] < (first - epoch) * DAY < UNIX_SECONDS[1]:
                # A day number is not exact to the microsecond.
                return DAY, moment(round((first - epoch) * DAY, 3))
    return unit, None


def _origin(since: re.Match[str]) -> float | None:
    """Unix seconds. None before the Gregorian calendar, where conventions differ by days."""
    year, month, day = (int(part or 1) for part in since.group(1, 2, 3))
    hour, minute, second, zone_hour, zone_minute = (
        float(part or 0) for part in since.group(4, 5, 6, 8, 9)
    )
    if year < 1583:
        return None
    date = np.datetime64(12 * (year - 1970) + month - 1, "M").astype("datetime64[s]")
    east = (3600 * zone_hour + 60 * zone_minute) * (-1 if since[7] == "-" else 1)
    return int(date.astype(np.int64)) + DAY * (day - 1) + 3600 * hour + 60 * minute + second - east


def _from_gps(seconds: float) -> float:
    unix = GPS_EPOCH + seconds
    # Loggers also call it GPS time when a receiver gave them Unix time: ten years too late here.
    if unix > time.time() + 366 * DAY:
        return seconds
    return unix - int(np.searchsorted(LEAP_SECONDS + np.arange(len(LEAP_SECONDS)), unix))
