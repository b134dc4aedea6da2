"""Cut a stream of records into windows of one length, with one record in memory at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

import numpy as np

from unbraid_core.errors import InvalidRecord
from unbraid_core.types.record import Record

# A record continues the last if it starts within this many samples of where that one ended.
SEAM = 1.5


@dataclass(frozen=True)
class Stretch:
    """Some samples in a row. `start` is in seconds from the start of the first record."""

    start: float
    record: Record

    @property
    def rate(self) -> float:
        return self.record.sample_rate or 1.0

    @property
    def end(self) -> float:
        return self.start + self.record.samples / self.rate

    def part(self, first: int, stop: int) -> Self:
        """A view of these samples, with their own time and conditions."""
        whole, delay = self.record, first / self.rate
        conditions = dict(whole.conditions)
        for name, series in whole.origin.condition_series.items():
            low, high = (len(series) * edge / whole.samples for edge in (first, stop))
            values = series[int(low) : int(np.ceil(high))]
            if known := [value for value in values if value is not None]:
                conditions[name] = float(np.mean(known))
            else:
                conditions.pop(name, None)
        began = whole.recorded_at and whole.recorded_at + timedelta(seconds=delay)
        signals = whole.signals[:, first:stop]
        record = Record(signals, whole.channels, whole.sample_rate, None, began, conditions)
        return replace(self, start=self.start + delay, record=record)

    def joined(self, later: Self) -> Self:
        one, two = self.record, later.record
        weight = two.samples / (one.samples + two.samples)
        conditions = {**one.conditions, **two.conditions}
        for name in one.conditions.keys() & two.conditions.keys():
            conditions[name] = (1 - weight) * one.conditions[name] + weight * two.conditions[name]
        signals = np.hstack([one.signals, two.signals])
        return replace(self, record=replace(one, signals=signals, conditions=conditions))


def cut(records: Iterable[Record], every: float) -> Iterator[Stretch]:
    """A window runs on into the next record if that continues it in time.

    Less than half a window, left over before a break or at the end, joins the window before.
    """
    full = short = None  # the last whole window, and the samples that followed it
    for stretch, continues in _placed(records):
        size = round(every * stretch.rate)
        if not continues:
            yield from _last_windows(full, short, size)
            full = short = None
        first = 0
        while first < stretch.record.samples:
            wanted = max(1, size - short.record.samples) if short else size
            stop = min(first + wanted, stretch.record.samples)
            part, first = stretch.part(first, stop), stop
            short = short.joined(part) if short else part
            if short.record.samples >= size:
                if full:
                    yield full
                full, short = short, None
    if last := full or short:
        yield from _last_windows(full, short, round(every * last.rate))


def _last_windows(full: Stretch | None, short: Stretch | None, size: int) -> list[Stretch]:
    if full and short and 2 * short.record.samples < size:
        return [full.joined(short)]
    return [stretch for stretch in (full, short) if stretch]


def _placed(records: Iterable[Record]) -> Iterator[tuple[Stretch, bool]]:
    """Each record on one time axis, and whether it continues the one before.

    Records without a time are laid end to end, but no window spans two of them.
    """
    layout: tuple[tuple[str, ...], float] | None = None
    origin: datetime | None = None
    end = 0.0
    for record in records:
        stretch = Stretch(end, record)
        channels, rate = layout = layout or (record.channels, stretch.rate)
        if record.channels != channels or not np.isclose(stretch.rate, rate, rtol=1e-3, atol=0):
            raise InvalidRecord(
                f"{record.origin.name or 'A record'} has other channels or another sample rate "
                "than the first. Windows need the same throughout: choose them with columns."
            )
        if record.recorded_at is not None:
            origin = origin or record.recorded_at - timedelta(seconds=end)
            stretch = Stretch((record.recorded_at - origin).total_seconds(), record)
        follows = record.recorded_at is not None and abs(stretch.start - end) * rate <= SEAM
        yield stretch, follows
        end = stretch.end
