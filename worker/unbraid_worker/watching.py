"""Compare a job's result with the baseline that it names."""

from dataclasses import replace
from datetime import timedelta

from unbraid_core.monitoring.compare import Expectation, with_comparison
from unbraid_core.monitoring.observation import observation_of
from unbraid_core.types.record import Record
from unbraid_core.types.result import Notice, Result
from unbraid_store.entries import AHEAD_SECONDS, Compared, baseline_key
from unbraid_store.job import Job
from unbraid_store.leases import Leases

GONE = Notice(
    code="baseline_gone",
    message="The baseline was deleted while this job waited, so nothing was compared.",
)
AHEAD = Notice(
    code="recorded_in_future",
    message="recorded_at is more than a day ahead, so until then this record does not count "
    "towards the state of a structure that has others. Check the logger's clock.",
)


class Watch:
    """For a job without a baseline, this expects nothing and changes nothing."""

    def __init__(self, leases: Leases, job: Job, record: Record) -> None:
        self._job = job
        self._kept = leases.baselines(job.owner).find(job.baseline) if job.baseline else None
        self._expected = Expectation(self._kept.baseline, job.conditions) if self._kept else None

    @property
    def frequencies(self) -> list[float]:
        return self._expected.frequencies if self._expected else []

    def compare(self, result: Result) -> tuple[Result, Compared | None]:
        job, summary = self._job, result.summary
        if self._kept is None or self._expected is None:
            if job.baseline is not None:
                summary.warnings.append(GONE)
            return result, None
        observation = observation_of(summary, job.recorded_at, job.conditions, job.id)
        entry, notices = self._expected.compare(observation)
        if job.recorded_at > job.created_at + timedelta(seconds=AHEAD_SECONDS):
            notices.append(AHEAD)
        result = replace(result, summary=with_comparison(summary, entry, notices))
        return result, Compared(
            baseline_key(job.owner, job.baseline or ""), self._kept.origin, [entry]
        )
