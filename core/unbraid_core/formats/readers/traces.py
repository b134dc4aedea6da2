"""Channels that each have their own timing, and are read only when and where they are needed."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from unbraid_core.formats.contents import Column, check_shape, choose, part_count, row_ranges
from unbraid_core.formats.time.segments import Run
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.result import Notice

EMPTY = np.zeros(0)


@dataclass(frozen=True)
class Trace:
    """One channel in one run. `load` gives a range of the run's stored samples.

    `column` describes it and has no values. Its `start` is the date at second 0 of `run.begin`,
    and it has no `rate` if the run's is only a placeholder.
    """

    column: Column
    run: Run
    load: Callable[[range], np.ndarray]

    def read(self, rows: range) -> Column:
        if not rows:
            return replace(self.column, role="empty")
        column = replace(self.column, values=self.load(rows))
        seconds = self.run.begin
        if column.rate is not None:
            seconds += self.run.place_of(rows.start) / self.run.rate
            column.rate, column.positions = self.run.rate, self.run.positions(rows)
            column.offset = None if math.isnan(seconds) else seconds
        if math.isnan(seconds):
            column.start = None
        elif column.start is not None:
            column.start += np.timedelta64(round(seconds * 1e9), "ns")
        return column


def choose_run(
    traces: Sequence[Trace], dataset: str | None, prefix: str = ""
) -> tuple[str | None, list[Trace], list[Notice]]:
    """The name of the run to read, if there are several, and its traces."""
    runs = {f"{prefix}run {number}": run for number, run in enumerate(_runs(traces), 1)}
    if len(runs) == 1 and dataset is None:
        return None, list(traces), []
    lengths = {name: max(trace.run.stored for trace in run) for name, run in runs.items()}
    details = {name: _detail(run[0]) for name, run in runs.items()}
    name, notices = choose(lengths, "run", dataset, details)
    return name, runs[name], notices


def _runs(traces: Sequence[Trace]) -> list[list[Trace]]:
    """A channel's first stretch is in the first run that it overlaps, and so on."""
    runs: list[list[Trace]] = []
    latest: dict[str, int] = {}
    for trace in traces:
        after = latest.get(trace.column.name, -1) + 1
        fitting = (i for i in range(after, len(runs)) if any(_overlap(trace, t) for t in runs[i]))
        index = latest[trace.column.name] = next(fitting, len(runs))
        if index == len(runs):
            runs.append([])
        runs[index].append(trace)
    return runs


def _overlap(one: Trace, other: Trace) -> bool:
    """True also where either has no time."""
    untimed = one.column.rate is None or other.column.rate is None
    return untimed or not (one.run.begin >= other.run.end or other.run.begin >= one.run.end)


def _detail(trace: Trace) -> str:
    start, run = trace.column.start, trace.run
    if start is None or math.isnan(run.begin):
        return f"at {run.rate:g} Hz"
    start += np.timedelta64(round(run.begin * 1e3), "ms")
    return f"at {run.rate:g} Hz from {np.datetime_as_string(start, 's')}"


def read_traces(
    traces: Sequence[Trace], options: RecordOptions, in_parts: bool
) -> Iterator[list[Column]]:
    """The traces of one run as columns: whole, or one stretch of time after another."""
    if not in_parts:
        check_shape(sum(trace.run.stored for trace in traces) // len(traces), len(traces), options)
        yield [trace.read(range(trace.run.stored)) for trace in traces]
        return
    if any(trace.column.rate is None or math.isnan(trace.run.begin) for trace in traces):
        longest = max(trace.run.stored for trace in traces)
        for rows in row_ranges(longest, len(traces), in_parts):
            edges = [np.multiply((rows.start, rows.stop), t.run.stored / longest) for t in traces]
            yield [t.read(range(*map(round, e))) for t, e in zip(traces, edges, strict=True)]
        return
    stored = sum(trace.run.stored for trace in traces)
    seconds = stored / part_count(stored) / sum(trace.run.rate for trace in traces)
    done = [0] * len(traces)
    while waiting := [
        trace.run.begin + trace.run.place_of(row) / trace.run.rate
        for trace, row in zip(traces, done, strict=True)
        if row < trace.run.stored
    ]:
        # Half a sample later, so that rounding never puts channels on two sides of the cut.
        end = min(waiting) + seconds + 0.5 / traces[0].run.rate
        if end + seconds / 10 > max(trace.run.end for trace in traces):
            end += seconds
        stops = [
            trace.run.rows_before((end - trace.run.begin) * trace.run.rate) for trace in traces
        ]
        yield [t.read(range(a, b)) for t, a, b in zip(traces, done, stops, strict=True)]
        done = list(map(max, done, stops))
