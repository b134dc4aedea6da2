"""Turn a method's answer into a result."""

import numpy as np

from unbraid_core.cleaning.clean import Cleaned
from unbraid_core.errors import FitFailed
from unbraid_core.pipeline import goodness, postprocess
from unbraid_core.pipeline.plot_data import sketch
from unbraid_core.pipeline.postprocess import Arrangement
from unbraid_core.types.record import Record
from unbraid_core.types.result import Diagnostics, FittedModel, Notice, Result, Summary
from unbraid_core.types.task import Separation, Task
from unbraid_core.version import __version__

NOT_FINITE = (
    "The fit broke down: some of its numbers are not finite. Try another seed or fewer sources, "
    "and check the record for channels that hold little but a few extreme values."
)
NOT_CONVERGED = Notice(
    code="not_converged",
    message="The fit stopped before it settled. Try another seed, or fewer sources.",
)
NO_SAMPLE_RATE = Notice(
    code="no_sample_rate",
    message="The record has no sample rate, so all frequencies, those of band too, are in cycles "
    "per sample. Set sample_rate to have them in Hz.",
)


class Assembly:
    """A stored model keeps the order and the signs of the result that it came with."""

    def __init__(self, record: Record, cleaned: Cleaned, task: Task, found: Separation) -> None:
        self._record, self._cleaned, self._task, self._found = record, cleaned, task, found
        self._loadings = postprocess.loadings_of(found, task.signals)
        self._shares = postprocess.shares_of(found, self._loadings)
        self._explained = goodness.explained_variance(task, found, self._shares)
        if task.fitted is None:
            mixing = cleaned.gains @ self._loadings
            self._arranged = postprocess.arrange(found.sources, self._shares, mixing)
        else:
            self._arranged = Arrangement(task.fitted["record.order"], task.fitted["record.signs"])

    def result(self) -> Result:
        """Call it once: it reorders the method's arrays in place."""
        task, found, arranged, summary = self._task, self._found, self._arranged, self.summary()
        means = variances = None
        if task.with_arrays and found.means is not None:
            means = postprocess.rows_in_order(found.means, arranged.order, arranged.signs)
            if found.variances is not None:
                variances = postprocess.rows_in_order(found.variances, arranged.order)
        if not all(rows is None or rows.sum().isfinite() for rows in (means, variances)):
            raise FitFailed(NOT_FINITE)
        return Result(
            summary,
            None if means is None else means.cpu().numpy(),
            None if variances is None else variances.cpu().numpy(),
            self._model(),
            sketch(task.signals, found.spectrum, means, variances, summary),
        )

    def summary(self) -> Summary:
        found, order = self._found, self._arranged.order
        rate, gains, offsets = self._task.sample_rate, self._cleaned.gains, self._cleaned.centres
        loadings = self._loadings[:, order] * self._arranged.signs
        if found.offsets is not None:
            offsets = offsets + gains @ found.offsets.numpy(force=True)
        noise = found.noise_variances
        lengths = [found.sources[index].length_scale for index in order]
        return Summary(
            length_scales=[length and length / rate for length in lengths],
            mixing=None if found.mixing is None else (gains @ loadings).real.tolist(),
            offsets=offsets.tolist(),
            noise_variances=None
            if noise is None
            else (gains**2 @ noise.numpy(force=True)).tolist(),
            sources=[
                postprocess.describe(found.sources[index], self._shares[index], column, gains, rate)
                for index, column in zip(order, loadings.T, strict=True)
            ],
            candidates=[
                peak.model_copy(update={"frequency": peak.frequency * rate})
                for peak in sorted(found.candidates, key=lambda peak: peak.frequency)
            ],
            channel_health=self._cleaned.health,
            warnings=self._warnings(),
            diagnostics=self._diagnostics(),
        )

    def _model(self) -> FittedModel:
        task, cleaned = self._task, self._cleaned
        arrays: dict[str, np.ndarray] = task.fitted or self._found.parameters | {
            "record.centres": cleaned.centres[cleaned.used],
            "record.scales": cleaned.scales,
            "record.order": self._arranged.order,
            "record.signs": self._arranged.signs,
        }
        return FittedModel(task.spec, task.channels, self._record.sample_rate, arrays)

    def _warnings(self) -> list[Notice]:
        record, found = self._record, self._found
        notices = [*record.warnings, *self._cleaned.warnings, *found.warnings]
        notices += goodness.poor_fit(self._task, found, self._explained)
        in_hertz = self._task.spec.band or any(source.frequency for source in found.sources)
        if record.sample_rate is None and in_hertz:
            notices.append(NO_SAMPLE_RATE)
        return notices if found.converged else [*notices, NOT_CONVERGED]

    def _diagnostics(self) -> Diagnostics:
        record, found = self._record, self._found
        return Diagnostics(
            method=self._task.spec.method,
            samples=record.samples,
            sample_rate=record.sample_rate,
            channels=list(record.channels),
            device=str(self._task.signals.device),
            seconds=0,
            converged=found.converged,
            version=__version__,
            loss=found.loss,
            reading=found.reading,
            start=found.start,
            explained_variance=self._explained,
            recorded_at=record.recorded_at,
            **record.origin.model_dump(include={"dataset", "window", "units"}),
        )
