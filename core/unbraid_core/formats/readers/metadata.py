"""The small values stored beside arrays: sample rates, starts, units and channel names."""

import re
from collections.abc import Mapping
from itertools import takewhile
from typing import TypeVar

import numpy as np

from unbraid_core.formats import vocabulary
from unbraid_core.formats.time.clocks import UNITS, UNIX_SECONDS, moment
from unbraid_core.types.result import Notice

# Anything larger is data.
LARGEST_SETTING = 1 << 16
START = r"(?:wf |recording |measurement )?(?:start ?(?:date ?)?(?:time)?|t|recorded at|date ?time)"
NAMES = {"channels", "names", "name", "labels", "columns", "items", "header", "sensors", "chan"}

T = TypeVar("T")


class Metadata:
    """Keys are paths, as variables' names are. An array takes the setting that is closest."""

    def __init__(self, values: Mapping[str, object] | None = None) -> None:
        self.notices: list[Notice] = []
        self._rates: dict[str, float] = {}
        self._starts: dict[str, np.datetime64] = {}
        self._texts: dict[str, list[str]] = {}
        for key, value in (values or {}).items():
            self.add(key, value)

    def add(self, key: str, value: object) -> None:
        items = [_plain(item) for item in np.asarray(value).ravel()[:1000]]
        if items and all(isinstance(item, str) for item in items):
            self._texts[key] = [str(item).strip() for item in items]
        if len(items) != 1:
            return
        name = key.rpartition("/")[2]
        number = re.fullmatch(r"\s*(\d+\.?\d*(?:[eE][-+]?\d+)?)\s*([^\W\d]\S*)?\s*", str(items[0]))
        if number and (rate := vocabulary.stated_rate(name, float(number[1]), number[2] or "")):
            self._rates[key] = rate
        elif re.fullmatch(START, " ".join(vocabulary.words(name))):
            start = _moment(items[0])
            if start is not None:
                self._starts[key] = start

    def has_own_rate(self, name: str) -> bool:
        return any(key.rpartition("/")[0] == name for key in self._rates)

    def rate(self, name: str) -> float | None:
        closest = _closest(self._rates, name)
        rates = vocabulary.surest_rates((key.rpartition("/")[2], v) for key, v in closest.items())
        if len(rates) > 1:
            stated = ", ".join(f"{rate:g}" for rate in rates[:8])
            message = f"The file states several rates ({stated} Hz), so none of them was used."
            self.notices.append(Notice(code="sample_rate_unclear", message=message))
        return rates[0] if len(rates) == 1 else None

    def start(self, name: str) -> np.datetime64 | None:
        return next(iter(_closest(self._starts, name).values()), None)

    def unit(self, name: str) -> str:
        keys = (f"{name}/{word}" for word in ("unit", "units", "Unit", "Units", "unit_string"))
        return next((self._texts[key][0] for key in keys if key in self._texts), "")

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


def _moment(value: object) -> np.datetime64 | None:
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else value
    if isinstance(value, str):
        from unbraid_core.formats.time.timestamps import read_moment

        return read_moment(value[:200])
    if not isinstance(value, np.integer | np.floating):
        return None
    readings = (float(value) * unit for unit in UNITS)
    return next((moment(s) for s in readings if UNIX_SECONDS[0] < s < UNIX_SECONDS[1]), None)
