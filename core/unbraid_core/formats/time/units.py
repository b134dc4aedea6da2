"""Units of time and of rate, and the rate that a stated step means."""

import math
import re
from typing import Literal

from unbraid_core.errors import InvalidRecord
from unbraid_core.types.messages import quote

SECONDS_IN = {
    spelling: seconds
    for seconds, spellings in {
        1e-12: "ps picosecond picoseconds",
        1e-9: "ns nsec nsecs nanos nanosec nanosecond nanoseconds",
        1e-6: "us μs usec usecs μsec micros microsec microsecs microsecond microseconds",
        1e-3: "ms msec msecs millis millisec millisecs millisecond milliseconds millisekunden",
        1.0: "s sec secs second seconds sek sekunde sekunden seg segundos secondes secondi 秒",
        60.0: "min mins minute minutes minuten",
        3600.0: "h hr hrs hour hours stunden",
        86400.0: "day days",
    }.items()
    for spelling in spellings.split()
}
HERTZ_IN = {
    spelling: hertz
    for hertz, spellings in {
        1.0: "hz hertz sps fps s/s 1/s",
        1e3: "khz kilohertz ksps ks/s ksa/s",
        1e6: "megahertz msps ms/s msa/s",
    }.items()
    for spelling in spellings.split()
}
# In a unit's place, these say that there is none.
NO_UNIT = {"", "none", "-", "n/a", "unknown", "unitless", "?"}
# The axis of a spectrum or of a run-up.
NOT_TIME = re.compile(r"[km]?hz|(?:kilo)?hertz|rpm|cpm|rad/s\w*|1/(?:s|min)|u/min|orders?")
NUMBER = r"\d+\.?\d*(?:e[-+]?\d+)?"
# Rates that converters offer: products of small primes, and a 51.2 kHz clock divided down.
COMMON_RATES = sorted(
    {2**a * 5**b * c for a in range(21) for b in range(9) for c in (1, 3)}
    | {51200 / divisor for divisor in range(1, 32)}
)
# A step whose last digit is a larger share of it than this, such as 12 ms, is taken as exact.
COARSEST_ROUNDING = 0.032

Setting = Literal["rate", "interval"]


class UnknownUnit(InvalidRecord):
    """The file's timing cannot be used. A given `sample_rate` takes its place."""

    @classmethod
    def named(cls, unit: str, owner: str) -> "UnknownUnit":
        return cls(
            f"{owner} is in {quote(unit)}, which is not a known unit of time or rate. "
            "Set sample_rate, or save it in seconds."
        )


def not_in_time(axis: str) -> InvalidRecord:
    return InvalidRecord(
        f"The values run along {quote(axis)} and not along time, so they are a spectrum or the "
        "like, which cannot be separated. Export the time histories."
    )


def bare(unit: str) -> str:
    """Both "[ms]" and " MS" give ms."""
    return unit.strip(" \0()[]<>.").casefold()


def is_other_axis(unit: str) -> bool:
    return bool(NOT_TIME.fullmatch(bare(unit)))


def seconds_in(unit: str) -> float | None:
    """The length of a unit such as "ms" or "10 µs", if it is one of time."""
    match = re.fullmatch(rf"(?:[x×]?({NUMBER}) ?\*? ?)?(\w+)", bare(unit))
    seconds = match and SECONDS_IN.get("day" if match[2] == "d" else match[2])
    return float(match[1] or 1) * seconds if match and seconds else None


def hertz_in(unit: str) -> float | None:
    """The size of a unit such as "kHz", "samples/min" or "ms-1", if it is one of rate."""
    if bare(unit) == "mhz":
        return 1e6 if "M" in unit else 1e-3
    per = re.fullmatch(r"(?:1|samples?|sa|scans|points|pts)? ?(?:/|per ) ?(\w+)", bare(unit))
    per = per or re.fullmatch(r"(\w+?)(?:\^|\*\*)?-1", bare(unit))
    seconds = per and seconds_in(per[1])
    return 1 / seconds if seconds else HERTZ_IN.get(bare(unit))


def axis_seconds(unit: str, label: str = "") -> float:
    """Seconds in one unit of an axis that a format defines as seconds unless it says otherwise."""
    if bare(unit) in NO_UNIT:
        unit = "".join(re.findall(r"[(\[].*[)\]]", label))
    if is_other_axis(unit) or re.match(r"\W*(?:freq|rpm|order)", label, re.IGNORECASE):
        raise not_in_time(unit.strip() or label)
    seconds = 1.0 if bare(unit) in NO_UNIT else seconds_in(unit)
    if seconds is None:
        raise UnknownUnit.named(unit.strip(), "The time axis")
    return seconds


def rate_of(setting: Setting, value: float, unit: str, owner: str) -> float:
    """Hz, from a rate or an interval. Loggers mix the two up, so a unit has the last word."""
    if hertz := hertz_in(unit):
        return value * hertz
    seconds = seconds_in(unit)
    if seconds is None and bare(unit) not in NO_UNIT:
        raise UnknownUnit.named(unit, owner)
    if seconds is None and setting == "rate":
        return value
    return float(f"{1 / (value * (seconds or 1.0)):.12g}")


def rounding_of(number: str) -> float:
    """The last decimal place of a written number, as a share of the number."""
    digits = re.sub("[^0-9]", "", re.split("[eE]", number)[0]).lstrip("0")
    return 1 / int(digits[:15]) if digits else math.inf


def rates_within(rate: float, rounding: float) -> list[float]:
    """The common rates whose step rounds to the step of `rate`, the nearest first."""
    near = [each for each in COMMON_RATES if abs(rate / each - 1) <= 0.5 * rounding + 1e-12]
    return sorted(near, key=lambda each: (each % 1 > 0, abs(each - rate)))


def unrounded(rate: float, rounding: float) -> float:
    """The rate that a rounded step stands for: 0.000488 s is 2048 Hz, and not 2049.18."""
    if rate < 8 or rounding > COARSEST_ROUNDING:
        return rate
    return float(next(iter(rates_within(rate, rounding)), rate))


def simplest(rate: float, relative_error: float) -> float:
    """The rate with the fewest digits that cannot be told from the measured one."""
    rounded = (float(f"{rate:.{digits}g}") for digits in range(1, 13))
    return next((each for each in rounded if abs(each / rate - 1) <= relative_error + 1e-11), rate)
