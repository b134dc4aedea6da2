"""The store's stats as Prometheus text."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from unbraid_service.refusals import PREFIX
from unbraid_store.jobs import QueueStats

GAUGES = {
    "queued": ("queue_depth", "Jobs that wait for a worker."),
    "oldest_seconds": ("queue_age_seconds", "The age of the oldest job that waits."),
    "running": ("jobs_running", "Jobs that a worker holds."),
    "workers": ("workers", "Warm workers."),
    "used_bytes": ("store_used_bytes", "Memory that Redis uses."),
    "reserved_bytes": ("store_reserved_bytes", "Memory promised to data that is on its way."),
    "input_bytes": ("store_input_bytes", "The records of jobs that wait or run."),
    "full": ("store_full", "1 while there is no room for a record of 1 MB."),
    "resident": ("results_in_redis", "Results that have not moved to the archive."),
    "blobs_due": ("archive_deletions_due", "Results that wait to be deleted from the archive."),
    "limit_bytes": ("store_limit_bytes", "Redis's maxmemory, or 0 without one."),
}
COUNTERS = {
    "submitted": ("jobs_submitted", "Jobs accepted."),
    "retries": ("job_retries", "Attempts that died, and whose job was queued again."),
}
HISTOGRAMS = {
    "wait": ("job_wait_seconds", "From submission to the first attempt."),
    "run": ("job_run_seconds", "From the start of the last attempt to the job's end."),
}
# An alert on an increase misses the first refusal unless its series began at 0.
ALWAYS_SHOWN = {"queue_full", "store_full", "store_unavailable", "too_large"}
# Buckets end at these powers of two: 8 ms to an hour.
POWERS = range(-7, 13)


def exposition(stats: QueueStats, redis_dir: Path | None) -> bytes:
    return generate_latest(_Snapshot(stats, redis_dir))


class _Snapshot(Collector):
    def __init__(self, stats: QueueStats, redis_dir: Path | None) -> None:
        self._figures, self._counters, self._folder = stats.figures, stats.counters, redis_dir

    def collect(self) -> Iterator[Metric]:
        for figure, (name, meaning) in GAUGES.items():
            yield GaugeMetricFamily(f"unbraid_{name}", meaning, self._figures[figure])
        if self._folder is not None and self._folder.exists():
            free = shutil.disk_usage(self._folder).free
            yield GaugeMetricFamily("unbraid_store_disk_free_bytes", "On Redis's disk.", free)
        for counter, (name, meaning) in COUNTERS.items():
            yield CounterMetricFamily(f"unbraid_{name}", meaning, self._counters.get(counter, 0))
        ended = CounterMetricFamily("unbraid_jobs_ended", "Jobs that ended.", labels=["status"])
        for status in ("succeeded", "failed", "cancelled"):
            ended.add_metric([status], self._counters.get(status, 0))
        yield ended
        refused = CounterMetricFamily("unbraid_refusals", "Requests refused.", labels=["code"])
        codes = {name.removeprefix(PREFIX) for name in self._counters if name.startswith(PREFIX)}
        for code in sorted(codes | ALWAYS_SHOWN):
            refused.add_metric([code], self._counters.get(PREFIX + code, 0))
        yield refused
        for stem, (name, meaning) in HISTOGRAMS.items():
            seconds = self._counters.get(f"{stem}_microseconds", 0) / 1e6
            yield HistogramMetricFamily(f"unbraid_{name}", meaning, self._buckets(stem), seconds)

    def _buckets(self, stem: str) -> list[tuple[str, float]]:
        counts = [
            (int(name.partition(":")[2]), count)
            for name, count in self._counters.items()
            if name.startswith(f"{stem}:")
        ]
        edges = [(str(2.0**power), power) for power in POWERS] + [("+Inf", 1000)]
        return [(edge, sum(n for at, n in counts if at <= power)) for edge, power in edges]
