"""One job from start to end: screen the record, run the method, assemble the result."""

import time
from collections.abc import Sequence

import numpy as np
import torch
from pydantic import ValidationError

from unbraid_core import devices
from unbraid_core.cleaning.channels import Screened, rescale, screen
from unbraid_core.errors import FitFailed, InvalidRecord
from unbraid_core.limits import most_sources
from unbraid_core.methods import RUNNERS
from unbraid_core.pipeline import postprocess
from unbraid_core.pipeline.plot_data import sketch
from unbraid_core.pipeline.postprocess import Arrangement
from unbraid_core.pipeline.validation import Keep, check
from unbraid_core.progress import Progress, unwatched
from unbraid_core.types.catalogue import METHODS
from unbraid_core.types.record import Record
from unbraid_core.types.result import Diagnostics, FittedModel, Notice, Result, Summary
from unbraid_core.types.spec import Spec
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


def separate(
    record: Record,
    spec: Spec | None = None,
    progress: Progress = unwatched,
    *,
    device: str = "auto",
    keep: Keep = "all",
    model: FittedModel | None = None,
    expected_frequencies: Sequence[float] = (),
    needs_modes: bool = False,
) -> Result:
    """Split a record into its sources.

    With `model`, from an earlier result, apply it without fitting. `expected_frequencies`, in
    Hz, are where to look first for modes; each must still earn its place. With
    `needs_modes`, the record is read as modes even where broadband sources fit it as well.
    """
    began = time.perf_counter()
    check(record, spec or Spec(), keep, model)
    spec = model.spec if model else spec or Spec()
    where = devices.choose(device, record, spec)
    screened = _screen(record, spec, where, model)
    task = Task(
        signals=screened.signals,
        channels=tuple(record.channels[index] for index in screened.used),
        sample_rate=record.sample_rate or 1.0,
        labels=None if record.labels is None else torch.tensor(record.labels, device=where),
        spec=spec,
        progress=progress,
        most_sources=most_sources(record.samples, keep == "all"),
        with_arrays=keep == "all",
        fitted=model.arrays if model else None,
        expected_frequencies=tuple(expected_frequencies),
        needs_modes=needs_modes,
    )
    progress(0.0)
    with torch.random.fork_rng([where] if where.type == "cuda" else []):
        torch.manual_seed(spec.seed)
        try:
            result = _assemble(record, task, screened, RUNNERS[spec.method](task), model)
        except (ValidationError, torch.linalg.LinAlgError) as error:
            raise FitFailed(NOT_FINITE) from error
    result.summary.diagnostics.seconds = time.perf_counter() - began
    progress(1.0)
    return result


def _screen(
    record: Record, spec: Spec, device: torch.device, model: FittedModel | None
) -> Screened:
    method = METHODS[spec.method]
    screened = screen(record, device, method.takes_gaps)
    if model is not None:
        used = [record.channels.index(name) for name in model.channels]
        dead = [record.channels[i] for i in used if screened.health[i].status == "dead"]
        if len(dead) == len(used) or (dead and not method.takes_gaps):
            raise InvalidRecord(f"The model needs channels that are dead in this record: {dead}.")
        arrays = model.arrays
        return rescale(screened, used, arrays["record.centres"], arrays["record.scales"])
    wanted = 1 if spec.sources == "auto" or method.more_sources_than_channels else spec.sources
    if wanted > len(screened.used):
        raise InvalidRecord(
            f"{spec.method} needs a channel for each of {wanted} sources, and only "
            f"{len(screened.used)} are neither dead nor a copy. Ask for fewer, or use half-avae."
        )
    return screened


def _assemble(
    record: Record, task: Task, screened: Screened, found: Separation, model: FittedModel | None
) -> Result:
    balanced = postprocess.loadings_of(found, screened)
    shares = postprocess.shares_of(found, balanced)
    if model is None:
        arranged = postprocess.arrange(found.sources, shares, screened.gains @ balanced)
        arrays = found.parameters | {
            "record.centres": screened.centres[screened.used],
            "record.scales": screened.scales,
            "record.order": arranged.order,
            "record.signs": arranged.signs,
        }
        model = FittedModel(task.spec, task.channels, record.sample_rate, arrays)
    else:
        arranged = Arrangement(model.arrays["record.order"], model.arrays["record.signs"])
    means = variances = None
    if task.with_arrays and found.means is not None:
        means = postprocess.rows_in_order(found.means, arranged.order, arranged.signs)
        if found.variances is not None:
            variances = postprocess.rows_in_order(found.variances, arranged.order)
    if not all(rows is None or rows.sum().isfinite() for rows in (means, variances)):
        raise FitFailed(NOT_FINITE)
    return Result(
        _summary(record, task, screened, found, arranged, balanced, shares),
        None if means is None else means.cpu().numpy(),
        None if variances is None else variances.cpu().numpy(),
        model,
        sketch(task.signals, found.spectrum, means, variances, task.sample_rate),
    )


def _summary(
    record: Record,
    task: Task,
    screened: Screened,
    found: Separation,
    arranged: Arrangement,
    balanced: np.ndarray,
    shares: list[float],
) -> Summary:
    rate, gains = task.sample_rate, screened.gains
    balanced = balanced[:, arranged.order] * arranged.signs
    mixing = gains @ balanced
    sources = [found.sources[index] for index in arranged.order]
    offsets = screened.centres
    if found.offsets is not None:
        offsets = offsets + gains @ found.offsets.detach().cpu().numpy()
    noise = found.noise_variances
    notices = [*record.warnings, *screened.warnings, *found.warnings]
    described = [
        postprocess.describe(source, shares[index], shape, column, rate)
        for source, index, shape, column in zip(
            sources, arranged.order, mixing.T, balanced.T, strict=True
        )
    ]
    if found.mixing_sd is not None:
        deviations = np.sqrt(gains**2 @ found.mixing_sd.numpy(force=True) ** 2)
        for source, index in zip(described, arranged.order, strict=True):
            source.shape_sd = source.shape and deviations[:, index].tolist()
    return Summary(
        length_scales=[source.length_scale and source.length_scale / rate for source in sources],
        mixing=None if found.mixing is None else mixing.real.tolist(),
        offsets=offsets.tolist(),
        noise_variances=None if noise is None else (gains**2 @ noise.numpy(force=True)).tolist(),
        sources=described,
        candidates=[
            peak.model_copy(update={"frequency": peak.frequency * rate})
            for peak in sorted(found.candidates, key=lambda peak: peak.frequency)
        ],
        channel_health=screened.health,
        warnings=notices if found.converged else [*notices, NOT_CONVERGED],
        diagnostics=Diagnostics(
            method=task.spec.method,
            samples=record.samples,
            sample_rate=record.sample_rate,
            channels=list(record.channels),
            device=str(task.signals.device),
            seconds=0,
            converged=found.converged,
            version=__version__,
            loss=found.loss,
            start=found.start,
            explained_variance=postprocess.explained_variance(found, shares),
            recorded_at=record.recorded_at,
            **record.origin.model_dump(include={"dataset", "window", "units"}),
        ),
    )
