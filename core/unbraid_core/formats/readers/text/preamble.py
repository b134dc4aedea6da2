"""What the lines above a table say of its sample rate and its start."""

import re
from collections.abc import Iterator

import numpy as np

from unbraid_core.formats import vocabulary
from unbraid_core.formats.readers.text.dialect import Dialect, kind_of, split
from unbraid_core.formats.time import units
from unbraid_core.formats.time.timestamps import read_moment
from unbraid_core.formats.time.zones import zone_in

LONGEST_LINE = 2000
START = re.compile(
    r"\W*(?:(?:recording|measurement|acquisition|test|log|data|file|trigger)[ _]?)?"
    r"(start|begin|t0|recorded|logged|date|time|datum|zeit|uhrzeit)\D{0,30}?(\w.*)",
    re.IGNORECASE,
)


def find_rates(lines: list[str], dialect: Dialect) -> list[float]:
    """Every distinct sample rate that is stated."""
    found = []
    for line in _with_stacked_settings(lines, dialect.separator):
        for key, number, unit, is_last in _settings(line, dialect):
            if unit.casefold() in ("sps", "samples/s", "samples/sec"):
                key, unit = "sample rate", "hz"
            # The word after a number need not be its unit. An interval's last word can only be.
            is_known = units.seconds_in(unit) or units.hertz_in(unit)
            if not (is_known or (is_last and vocabulary.rate_setting(key)[0] == "interval")):
                unit = ""
            if rate := _rate(key, number, unit, dialect):
                found.append((key, rate))
    return vocabulary.surest_rates(found)


def _rate(key: str, number: str, unit: str, dialect: Dialect) -> float | None:
    return vocabulary.stated_rate(key, _number(number, dialect), unit, units.rounding_of(number))


def column_rates(lines: list[str], dialect: Dialect) -> dict[int, float]:
    """Each column's rate, where a row of the preamble gives one above each column."""
    for line in reversed(lines):
        key, *cells = split(line[:LONGEST_LINE], dialect.separator)
        numbers = {i + 1: cell for i, cell in enumerate(cells) if kind_of(cell) == "number"}
        rates = {i: rate for i, cell in numbers.items() if (rate := _rate(key, cell, "", dialect))}
        if len(rates) > 1 and len(rates) == sum(map(bool, cells)):
            return rates
    return {}


def stated_length(lines: list[str]) -> int | None:
    pattern = (
        r"(?i)\b(?:npts|ndat|(?:number|no\.?) of (?:data )?(?:points|samples))\W{1,9}(\d{1,9})"
    )
    match = re.search(rf"{pattern}|\b(\d{{1,9}}) (?:samples|points)\b", "\n".join(lines))
    return int(match[1] or match[2]) if match else None


def _with_stacked_settings(lines: list[str], separator: str) -> Iterator[str]:
    """The lines, and "key: value" for each number that stands under a row of keys."""
    keys: list[str] = []
    for line in lines:
        yield line[:LONGEST_LINE]
        cells = split(line[:LONGEST_LINE], separator)
        if separator != " " and len(keys) > 1:
            pairs = zip(keys, cells, strict=False)
            yield from (f"{key}: {cell}" for key, cell in pairs if kind_of(cell) == "number")
        keys = [] if any(kind_of(cell) == "number" for cell in cells) else cells


def _settings(line: str, dialect: Dialect) -> Iterator[tuple[str, str, str, bool]]:
    """Each number in a line, between its key and the next word, and if that word is the last."""
    mark = r"\." if dialect.separator == "," and not dialect.decimal_comma else "[.,]"
    grouped = r"[1-9]\d{0,2},\d00(?= ?(?i:hz))"
    number = rf"{grouped}|(?:\d+(?:{mark}\d+)*|\.\d+)(?:[eE][-+]?\d+)?"
    end = 0
    for match in re.finditer(rf"(?<![\w.-])(?<!\[)({number})(?![\d:]|/s|[-/]\d)", line):
        before = line[end : match.start()].rstrip(" \t,;:=|\"'")
        unit = re.match(r"[\s,;\"(\[]*([^\W\d][\w/]*(?: per \w+)?)?", line[match.end() :])
        key = re.split(r"[,;\t|]|: ", before)[-1]
        is_last = bool(re.fullmatch(r' ?\[?[^\W\d]\w*\]?[\s,;"]*', line[match.end() :]))
        yield key, match[1], (unit and unit[1]) or "", is_last
        end = match.end()


def _number(text: str, dialect: Dialect) -> float:
    grouping = "." if dialect.decimal_comma else ","
    if re.fullmatch(rf"[1-9]\d{{0,2}}(?:\{grouping}\d{{3}})+(?:[.,]\d+)?", text):
        text = text.replace(grouping, "")
    try:
        return float(text.replace(",", "."))
    except ValueError:  # a version number, say
        return np.nan


def find_zone(lines: list[str]) -> str | None:
    pattern = r"(?i)\b(?:time[ _]?zone|zeitzone|tz|utc[ _]?offset)\b(.{0,60})"
    stated = (re.search(pattern, line[:LONGEST_LINE]) for line in lines)
    return next(filter(None, (zone_in(match[1]) for match in stated if match)), None)


def find_start(lines: list[str]) -> np.datetime64 | None:
    """The start, if both its date and its time are given: on one line, or on one each."""
    stated = [match for line in lines if (match := START.match(line[:200]))]
    starts = [match for match in stated if match[1].casefold() in ("start", "begin", "t0")]
    for matches in (starts, stated):
        texts = [match[0] for match in reversed(matches)]
        if (found := read_moment(" | ".join(texts), find_zone(lines))) is not None:
            return found
    return None
