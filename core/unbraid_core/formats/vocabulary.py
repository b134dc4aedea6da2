"""What the names of columns and settings mean."""

import re
from collections.abc import Iterable

from unbraid_core.formats.time import units
from unbraid_core.formats.time.units import HERTZ_IN, SECONDS_IN, Setting
from unbraid_core.types.messages import quote


def _word_set(text: str) -> set[str]:
    return set(text.split())


# Units that can only be a clock's when they are a column's whole name, and the calendar's parts.
CLOCK_PARTS = {word for word in SECONDS_IN if len(word) > 1} - {"min", "hr", "ps"} | {
    "year",
    "month",
}
TIME_WORDS = _word_set(
    "time times timestamp timestamps stamp datetime date elapsed epoch epoc utc unix unixtime "
    "uptime clock tick ticks zeit uhrzeit zeitstempel datum temps tiempo tempo tijd tid czas čas "
    "aika hora heure zaman время 时间 時間 時刻 시간"
)
QUALIFIERS = _word_set("absolute abs relative rel local sample system device gps in of since")
# In the place of a time column's unit, these describe the column or its spelling.
NOT_UNITS = _word_set(
    "ts rn t z hh mm ss h m s dd yy yyyy iso posix gmt excel matlab serial datenum float double "
    "int long raw pc host logger sensor lsl start end x none unknown"
)
COUNTER_WORDS = _word_set(
    "index idx counter count cnt record rec sample samples seq sequence packet frame row line "
    "scan no nr num number n i id unnamed point step"
)
# LabVIEW's name for its time column, which is in seconds.
X_VALUE = ["x", "value"]

RATE = (
    r"(?:samp(?:le|les|ling)?|scan|data|output|acquisition|acq|update|frame) ?(?:rate|freq\w*)"
    r"|samples per sec\w*|abtast(?:rate|frequenz)|messrate|f ?s|f ?samp\w*|s ?freq|s ?rate|sps|odr"
    r"|(?:sampled|acquired) at"
)
INTERVAL = (
    r"samp(?:le|ling) ?(?:interval|period)|(?:time|t|wf|x) ?(?:step|increment|interval|spacing)"
    r"|delta ?[xt]|d ?t|abtastintervall"
)
# These mean other things too ("heart rate", "trigger interval"), so they must stand alone.
BARE_RATE = r"rate|sr|sampling"
BARE_INTERVAL = r"interval|increment|delta|sampl(?:e|ing) time"
BRACKETS = re.compile(r"[(\[]([^()\[\]]*)[)\]]")


def words(name: str) -> list[str]:
    """Both sampleRateHz and Sample_rate [Hz] give sample, rate, hz."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name[:200])
    return re.findall(r"[^\W\d_]+", spaced.casefold())


def leaf(name: str) -> str:
    """A variable's name without the groups that it is in."""
    return re.sub(r"^[^(\[]*/(?=[^/]{2}|t$)", "", name)


def time_unit(name: str, unit: str = "") -> float | None:
    """Seconds in one unit of a time column, where its name or its unit row says."""
    for stated in (unit, *BRACKETS.findall(name)):
        first = re.sub(r"[ _]since[ _].*", "", stated, flags=re.IGNORECASE)
        if seconds := units.seconds_in(first):
            return seconds
        said = words(stated)
        is_plain = not set(said) & {"hh", "mm", "ss"} and not re.search(r"[/^]|-1\b", first)
        if said and is_plain and said[0] in SECONDS_IN:
            return SECONDS_IN[said[0]]
    if foreign_unit(name, unit):
        return None
    parts = words(name)
    spelled = [SECONDS_IN[word] for word in parts if word in SECONDS_IN]
    return spelled[-1] if spelled else 1.0 if parts == X_VALUE else None


def foreign_unit(name: str, unit: str = "") -> str | None:
    """What a time column states as its unit, where that is none of time."""
    harmless = NOT_UNITS | (TIME_WORDS - {"tick", "ticks"}) | QUALIFIERS
    for stated in (unit, *BRACKETS.findall(name)):
        said = words(re.sub(r"[ _]since[ _].*", "", stated))
        if units.is_other_axis(stated) or (len(said) == 1 and said[0] not in harmless):
            return stated.strip(" ()[]")
    return None


def is_other_axis(name: str, unit: str = "") -> bool:
    """Whether a column is a frequency or a speed of rotation, by its name or its unit."""
    parts = words(leaf(name))
    stated = (unit, *BRACKETS.findall(name), *parts[-1:])
    return any(map(units.is_other_axis, stated)) or any(word.startswith("freq") for word in parts)


def is_time(name: str) -> bool:
    """Whether a name says time and nothing else."""
    parts = set(words(BRACKETS.sub("", leaf(name))))
    return bool(parts & TIME_WORDS) and parts <= TIME_WORDS | QUALIFIERS | SECONDS_IN.keys()


def hints_at_time(name: str, unit: str = "") -> bool:
    """Whether a name would suit a time column. Its values must bear that out."""
    parts = words(leaf(name))
    stated = [units.bare(each).partition(" since ")[0] for each in (unit, *BRACKETS.findall(name))]
    return (
        any(word in TIME_WORDS or word in CLOCK_PARTS or "time" in word for word in parts)
        or any(each in SECONDS_IN for each in stated)
        or (len(parts) == 2 and parts[0] == "t" and parts[1] in SECONDS_IN)
        or parts == X_VALUE
    )


def is_t(name: str) -> bool:
    """Whether a name is t or the like, which may as well be a temperature."""
    return words(leaf(name)) in (["t"], ["ts"], ["tt"], ["tout"])


def is_counter(name: str) -> bool:
    parts = set(words(name))
    return name.strip() == "#" or (bool(parts) and parts <= COUNTER_WORDS)


def rate_setting(key: str) -> tuple[Setting | None, str]:
    """Whether a setting's name says sample rate or interval, and any unit in that name."""
    unit = ""
    bracket = BRACKETS.search(key)
    if bracket and (units.hertz_in(bracket[1]) or units.seconds_in(bracket[1])):
        key, unit = BRACKETS.sub("", key), bracket[1]
    parts = words(key)
    while parts and (parts[-1] in HERTZ_IN or parts[-1] in SECONDS_IN or parts[-1] == "in"):
        if re.search(r"(?:^f|samples per) (?:s|sec\w*)$", " ".join(parts)):
            break
        last = parts.pop()
        unit = unit or ("s/s" if re.search(r"[s1]/s\W*$", key.casefold()) else last)
    phrase = " ".join(parts)
    if re.search(rf"(?:^| )(?:{INTERVAL})$|^(?:{BARE_INTERVAL}|ts)$", phrase):
        return "interval", unit
    if re.search(rf"(?:^| )(?:{RATE})$|^(?:{BARE_RATE})$", phrase):
        return "rate", unit
    if bracket and not unit:
        return rate_setting(BRACKETS.sub("", key))[0], foreign_unit(key) or ""
    return None, ""


def stated_rate(key: str, value: float, unit: str = "", rounding: float = 0.0) -> float | None:
    """The sample rate in Hz, if a setting with this name, value and unit gives one.

    `rounding` is the value's last decimal place, as a share of it. Raises `UnknownUnit`.
    """
    setting, named_unit = rate_setting(key)
    if setting is None or not 0 < value < float("inf"):
        return None
    unit = unit or named_unit
    # Ts is the sampling period in control work, and otherwise a temperature.
    if words(key)[0] == "ts" and not (units.seconds_in(unit) or (value < 1 and not unit)):
        return None
    rate = units.rate_of(setting, value, unit, f"The setting {quote(key.strip())}")
    is_step = not units.hertz_in(unit) and (setting == "interval" or units.seconds_in(unit))
    return units.unrounded(rate, rounding) if is_step and rounding else rate


def surest_rates(settings: Iterable[tuple[str, float]]) -> list[float]:
    """The distinct rates among (key, rate) pairs. A vague key counts only where no other does."""
    found = list(settings)
    plain = [pair for pair in found if re.search(rf"\b(?:{RATE}|{INTERVAL})\b", _phrase(pair[0]))]
    rates: list[float] = []
    # Rates come before intervals, which are often rounded.
    for _, rate in sorted(plain or found, key=lambda pair: not re.search(RATE, _phrase(pair[0]))):
        if all(abs(rate / other - 1) > 0.005 for other in rates):
            rates.append(rate)
    return rates


def _phrase(key: str) -> str:
    return " ".join(words(key))
