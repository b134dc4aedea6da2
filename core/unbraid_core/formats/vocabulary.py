"""What the names of columns and settings mean."""

import re
from collections.abc import Iterable


def _word_set(text: str) -> set[str]:
    return set(text.split())


SECONDS_IN = {
    spelling: seconds
    for seconds, spellings in {
        1e-9: "ns nsec nsecs nanos nanosec nanosecond nanoseconds",
        1e-6: "us μs usec usecs μsec micros microsec microsecond microseconds",
        1e-3: "ms msec msecs millis millisec millisecond milliseconds",
        1.0: "s sec secs second seconds sek sekunden seg segundos secondes secondi 秒",
        60.0: "min mins minute minutes",
        3600.0: "h hr hrs hour hours",
        86400.0: "day days",
    }.items()
    for spelling in spellings.split()
}
# Units that can only be a clock's when they are a column's whole name, and the calendar's parts.
CLOCK_PARTS = {word for word in SECONDS_IN if len(word) > 1} - {"min", "hr"} | {"year", "month"}
TIME_WORDS = _word_set(
    "time times timestamp timestamps stamp datetime date elapsed epoch epoc utc unix unixtime "
    "uptime clock tick ticks zeit uhrzeit zeitstempel datum temps tiempo tempo tijd tid czas čas "
    "aika hora heure zaman время 时间 時間 時刻 시간"
)
QUALIFIERS = _word_set("absolute abs relative rel local sample system device gps in of since")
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
HERTZ_IN = {"hz": 1.0, "khz": 1e3, "sps": 1.0, "ksps": 1e3, "s/s": 1.0, "ks/s": 1e3, "1/s": 1.0}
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
    said = words(unit) or words(" ".join(BRACKETS.findall(name)))
    if said and not set(said) & {"hh", "mm", "ss"} and said[0] in SECONDS_IN:
        return SECONDS_IN[said[0]]
    parts = words(name)
    spelled = [SECONDS_IN[word] for word in parts if word in SECONDS_IN]
    return spelled[-1] if spelled else 1.0 if parts == X_VALUE else None


def is_time(name: str) -> bool:
    """Whether a name says time and nothing else."""
    parts = set(words(BRACKETS.sub("", leaf(name))))
    return bool(parts & TIME_WORDS) and parts <= TIME_WORDS | QUALIFIERS | SECONDS_IN.keys()


def hints_at_time(name: str, unit: str = "") -> bool:
    """Whether a name would suit a time column. Its values must bear that out."""
    parts = words(leaf(name))
    stated = [each.strip(" ()[]").casefold() for each in (unit, *BRACKETS.findall(name))]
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


def stated_rate(key: str, value: float, unit: str = "") -> float | None:
    """The sample rate in Hz, if a setting with this name, value and unit gives one."""
    parts = words(key)
    while parts and (parts[-1] in HERTZ_IN or parts[-1] in SECONDS_IN or parts[-1] == "in"):
        if re.search(r"(?:^f|samples per) (?:s|sec\w*)$", " ".join(parts)):
            break
        last = parts.pop()
        unit = unit or ("s/s" if re.search(r"[s1]/s\W*$", key.casefold()) else last)
    phrase, unit = " ".join(parts), unit.casefold()
    is_rate = re.search(rf"(?:^| )(?:{RATE})$|^(?:{BARE_RATE})$", phrase)
    is_interval = bool(re.search(rf"(?:^| )(?:{INTERVAL})$|^(?:{BARE_INTERVAL})$", phrase))
    # Ts is the sampling period in control work, and a temperature where it is large.
    is_interval = is_interval or (phrase == "ts" and value < 1)
    if not (is_rate or is_interval) or not 0 < value < float("inf"):
        return None
    if unit in HERTZ_IN:
        return value * HERTZ_IN[unit]
    if unit in SECONDS_IN or is_interval:
        return float(f"{1 / (value * SECONDS_IN.get(unit, 1.0)):.12g}")
    return value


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
