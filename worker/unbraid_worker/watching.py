"""Compare a job's result with the baseline that it names."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unbraid_core.monitoring.detector import lags
from unbraid_core.monitoring.detector.compare import Detector, Outcome
from unbraid_core.monitoring.detector.environment import Weather
from unbraid_core.monitoring.observation import Observation, digest_of, observations_of
from unbraid_core.monitoring.status import AHEAD
from unbraid_core.types.record import Record
from unbraid_core.types.result import ModeComparison, Notice, Result, Summary, Window
from unbraid_store.entries import Compared, baseline_key
from unbraid_store.errors import BaselineNotFound
from unbraid_store.job import Job
from unbraid_store.leases import Leases

GONE = Notice(
    code="baseline_gone",
    message="The baseline was deleted while this job waited, so nothing was compared.",
)
IN_FUTURE = Notice(
    code="recorded_in_future",
    message="recorded_at is more than a day ahead. Such a record can raise an alarm, but cannot "
    "make the structure ok. Check the logger's clock.",
)
REPEATED = Notice(
    code="repeated_record",
    message="The history already has these samples under another recorded_at, so they were not "
    "entered again. To change a record's time, first delete it from the history.",
)


class Watch:
    """For a job without a baseline, this expects nothing and changes nothing."""

    def __init__(self, leases: Leases, job: Job, record: Record) -> None:
        self._job, self._record, self._name = job, record, job.baseline or ""
        self._store = leases.baselines(job.owner)
        self._stored = self._store.find(self._name) if self._name else None
        self._detector = Detector(self._stored.baseline) if self._stored else None

    @property
    def frequencies(self) -> list[float]:
        weather = Weather(self._job.conditions, {})
        return self._detector.expect(weather).frequencies if self._detector else []

    def compare(self, result: Result) -> tuple[Result, Compared | None]:
        summary = result.summary.model_copy(deep=True)
        try:
            compared = self._compare(summary) if self._name else None
        except BaselineNotFound:
            summary.warnings.append(GONE)
            compared = None
        return replace(result, summary=summary), compared

    def _compare(self, summary: Summary) -> Compared:
        """Fills in the summary's comparison, or each window's."""
        if self._stored is None or self._detector is None:
            raise BaselineNotFound(self._name)
        job = self._job
        parts: list[Summary | Window] = [*summary.windows] if summary.windows else [summary]
        observations = observations_of(summary, job.recorded_at, job.conditions, job.id)
        digests = [self._digest(part) for part in parts]
        for observation, digest in zip(observations, digests, strict=True):
            observation.digest = digest
        outcomes = list(self._detector.compare(observations, self._past(observations)))
        dates = self._store.dates_of(self._name, digests)
        for part, outcome, date in zip(parts, outcomes, dates, strict=True):
            _fill_in(part, outcome)
            if outcome.entry.recorded_at > job.created_at + AHEAD:
                part.warnings.append(IN_FUTURE)
            if date not in (None, outcome.entry.recorded_at):
                part.warnings.append(REPEATED)
        base = baseline_key(job.owner, self._name)
        return Compared(base, self._stored.origin, [outcome.entry for outcome in outcomes])

    def _past(self, observations: Sequence[Observation]) -> list[lags.Moment]:
        if not (self._detector and self._detector.needs_past):
            return []
        start = observations[0].recorded_at
        return list(self._store.conditions(self._name, start - lags.MEMORY, start))

    def _digest(self, part: Summary | Window) -> str:
        signals = self._record.signals
        if isinstance(part, Window):
            first = round(part.start * (self._record.sample_rate or 1))
            signals = signals[:, first : first + part.samples]
        return digest_of(np.ascontiguousarray(channel).data for channel in signals)


def _fill_in(part: Summary | Window, outcome: Outcome) -> None:
    part.comparison = [ModeComparison.model_validate(dict(m)) for m in outcome.entry.comparison]
    part.new_modes = outcome.entry.new_modes
    part.warnings += outcome.notices
