"""The small values stored beside arrays: sample rates, starts, units and channel names."""

import re
from collections.abc import Mapping
from itertools import takewhile
from typing import TypeVar

import numpy as np

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats import vocabulary
from unbraid_core.formats.contents import Column
from unbraid_core.formats.time import units
from unbraid_core.formats.time.epochs import find_epoch
from unbraid_core.types.result import Notice

# Anything larger is data.
LARGEST_SETTING = 1 << 16
START = (
    r"(?:wf |recording |measurement |gps ?)?start ?(?:date ?)?(?:time)?(?: gps| utc)?|t"
    r"|recorded at|time coverage start"
)
# This may as well be when the file was made, so it counts only where no start is stated.
DATE = r"date ?time"
# Where a value's unit is stated: beside it, as in dt_unit, or under it, as in dt/units.
UNIT_KEYS = [f"{mark}{word}" for mark in "/_" for word in ("unit", "units", "unit_string")]
# The unit of the time axis, for a whole group.
AXIS_UNIT = r"(?:time|t|x) ?units?"
NAMES = {"channels", "names", "name", "labels", "columns", "items", "header", "sensors", "chan"}

T = TypeVar("T")


class Metadata:
    """Keys are paths, as variables' names are. An array takes the setting that is closest."""

    def __init__(self, values: Mapping[str, object] | None = None) -> None:
        self.notices: list[Notice] = []
        self._rates: dict[str, tuple[float, str]] = {}
        self._starts: dict[str, object] = {}
        self._dates: dict[str, object] = {}
        self._texts: dict[str, list[str]] = {}
        self._axis_units: dict[str, str] = {}
        for key, value in (values or {}).items():
            self.add(key, value)

    def add(self, key: str, value: object) -> None:
        items = [_plain(item) for item in np.asarray(value).ravel()[:1000]]
        if items and all(isinstance(item, str) for item in items):
            self._texts[key.casefold()] = [str(item).strip() for item in items]
        if len(items) != 1:
            return
        name = key.rpartition("/")[2]
        phrase = " ".join(vocabulary.words(name))
        number = re.fullmatch(r"\s*(\d+\.?\d*(?:[eE][-+]?\d+)?)\s*([^\d\s.]\S*)?\s*", str(items[0]))
        if number and vocabulary.rate_setting(name)[0]:
            self._rates[key] = float(number[1]), number[2] or ""
        elif re.fullmatch(START, phrase):
            self._starts[key] = items[0]
        elif re.fullmatch(DATE, phrase):
            self._dates[key] = items[0]
        elif re.fullmatch(AXIS_UNIT, phrase) and isinstance(items[0], str):
            self._axis_units[key] = items[0]

    def describe(self, column: Column, name: str) -> Column:
        """Give a column the unit, rate and start that are stated for the array `name`."""
        column.unit, column.start = column.unit or self.unit(name), self._start(name)
        try:
            column.rate = self._rate(name)
        except InvalidRecord as fault:
            column.fault = fault
        return column

    def has_own_rate(self, name: str) -> bool:
        return any(key.rpartition("/")[0] == name for key in self._rates)

    def unit(self, name: str) -> str:
        stated = (self._texts.get(f"{name}{key}".casefold().lstrip("/"), []) for key in UNIT_KEYS)
        unit = next((texts[0] for texts in stated if len(texts) == 1), "")
        if not unit and (vocabulary.is_time(name) or vocabulary.is_t(name)):
            return self._axis_unit(name)
        # A date in a model's calendar, such as one of 360 days, is no real date.
        calendar = self._texts.get(f"{name}/calendar".casefold(), ["standard"])[0].casefold()
        is_real = calendar in ("standard", "gregorian", "proleptic_gregorian")
        return unit if is_real else re.sub(r"since .*", "since the start", unit)

    def _axis_unit(self, name: str) -> str:
        return next(iter(_closest(self._axis_units, name).values()), "")

    def _rate(self, name: str) -> float | None:
        stated = []
        for key, (value, unit) in _closest(self._rates, name).items():
            leaf = key.rpartition("/")[2]
            setting, named_unit = vocabulary.rate_setting(leaf)
            unit = unit or self.unit(key) or named_unit
            if setting == "interval":
                # The unit of the step's owner is the sensor's, unless it is one of time.
                beside = self.unit(key.rpartition("/")[0])
                unit = unit or self._axis_unit(key) or (beside if units.seconds_in(beside) else "")
                unit = unit.partition(" since ")[0]
                if units.is_other_axis(unit):
                    raise units.not_in_time(unit)
            if rate := vocabulary.stated_rate(leaf, value, unit):
                stated.append((leaf, rate))
        rates = vocabulary.surest_rates(stated)
        if len(rates) > 1:
            listed = ", ".join(f"{rate:g}" for rate in rates[:8])
            message = f"The file states several rates ({listed} Hz), so none of them was used."
            self.notices.append(Notice(code="sample_rate_unclear", message=message))
        return rates[0] if len(rates) == 1 else None

    def _start(self, name: str) -> np.datetime64 | None:
        for stated in (self._starts, self._dates):
            for key, value in _closest(stated, name).items():
                if (moment := _moment(value, key, self.unit(key))) is not None:
                    return moment
        return None

    def names(self, name: str, count: int) -> list[str] | None:
        fitting = {
            key: texts
            for key, texts in self._texts.items()
            if len(texts) == count and NAMES & set(vocabulary.words(key.rpartition("/")[2]))
        }
        return next(iter(_closest(fitting, name).values()), None)


def in_common(path: list[str], other: list[str]) -> int:
    """How many parts two paths share from their start."""
    return sum(takewhile(bool, (a == b for a, b in zip(path, other, strict=False))))


def _plain(item: object) -> object:
    return item.decode(errors="replace") if isinstance(item, bytes) else item


def _closest(settings: Mapping[str, T], name: str) -> dict[str, T]:
    """Settings that share the most of their path with `name`, as fs_acc or acc/fs do with acc."""

    def closeness(key: str) -> tuple[int, bool, int]:
        own, other = (re.split(r"[/_]", each.casefold()) for each in (name, key))
        return in_common(own, other), own[-1] in other, -key.count("/")

    best = max(map(closeness, settings), default=None)
    return {key: value for key, value in settings.items() if closeness(key) == best}


def _moment(value: object, key: str, unit: str) -> np.datetime64 | None:
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else value
    if isinstance(value, str):
        from unbraid_core.formats.time.timestamps import read_moment

        return read_moment(value[:200])
    if not isinstance(value, np.integer | np.floating):
        return None
    return find_epoch(float(value), 0.0, vocabulary.time_unit("", unit), f"{key} {unit}")[1]
