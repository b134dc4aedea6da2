"""Half-AVAE with a linear decoder, its posterior maximised out in closed form.

`fitting` finds the model, and `posterior` the sources under it.
"""

import math
from dataclasses import replace

import numpy as np
import torch

from unbraid_core.cleaning.reduction import Reduced, reduce
from unbraid_core.limits import MOST_SOURCES
from unbraid_core.modal.identify import Peak
from unbraid_core.modal.notices import damping_warnings
from unbraid_core.progress import Tick, creeping, stage
from unbraid_core.solvers.whittle.fitting import (
    band_of,
    filled,
    fit_record,
    hints_of,
    peaks_of,
    periodogram_of,
)
from unbraid_core.solvers.whittle.posterior import posterior
from unbraid_core.solvers.whittle.select.grouping import nearly_real
from unbraid_core.solvers.whittle.solution import Solution, found_mode, solution_of, spectrum_of
from unbraid_core.types.result import Candidate, Notice
from unbraid_core.types.task import Found, Separation, Task

LEAST_CONFIDENCE = 0.03  # of a candidate


@torch.no_grad()
def solve(task: Task) -> Separation:
    if task.fitted is not None:
        solution = Solution.from_arrays(task.fitted)
        return _apply(task, reduce(task, not _has_modes(solution.sources)), solution)
    tick = creeping(stage(task.progress, 0, 0.8 if task.with_arrays else 1), 150)
    found = _fit(task, reduce(task), tick)
    # A real blow that every sensor feels would ring. Where nothing rings, it is a source.
    if task.has_shared_spikes and not _has_modes(found.sources):
        return _fit(task, reduce(task, keep_shared_spikes=True), tick)
    return found


@torch.no_grad()
def modes_of(task: Task) -> Separation:
    """The modes alone, far sooner than `solve`: no other source, no arrays and no model."""
    record = reduce(task)
    tick, hints = creeping(task.progress, 40), hints_of(task)
    whole = filled(record, tick)
    peaks = peaks_of(task, record, whole, periodogram_of(whole, record), tick)
    low, high = hints.band
    modes = [peak for peak in peaks if peak.kind == "mode" and low < peak.frequency < high]
    modes = sorted(modes, key=lambda mode: -mode.confidence)[: hints.count or task.most_sources]
    columns = np.array([mode.column for mode in modes], complex).reshape(-1, len(record.signals))
    mixing = nearly_real(torch.from_numpy(columns.T))
    powers = mixing.abs().square().mean(0)
    shares = (powers / powers.sum().clamp(min=1)).tolist()
    mixing, noise = record.restored(mixing, (1 - mixing.abs().square().sum(1)).clamp(min=0))
    return Separation(
        _for_channels(list(map(found_mode, modes, shares)), record),
        {},
        mixing=mixing,
        offsets=record.offsets,
        noise_variances=noise,
        warnings=(*record.warnings, *damping_warnings(modes, whole.shape[1], task.sample_rate)),
        candidates=_candidates(task, peaks, modes),
        reading="modes",
    )


def _has_modes(sources: list[Found]) -> bool:
    return any(source.kind == "mode" for source in sources)


def _fit(task: Task, record: Reduced, tick: Tick) -> Separation:
    fitted, wanted = fit_record(task, record, tick), task.spec.sources
    groups = fitted.groups[: task.most_sources if wanted == "auto" else wanted]
    solution = solution_of(fitted, groups, band_of(task), task.with_arrays)
    modes = [group.peak for group in groups if group.peak and group.kind == "mode"]
    notices = damping_warnings(modes, task.signals.shape[1], task.sample_rate)
    if wanted == "auto" and (len(groups) < len(fitted.groups) or len(modes) >= MOST_SOURCES):
        message = (
            f"Counting stopped at {len(groups)} sources, the most that the size limit allows. "
            "Set band to look at one part of the spectrum."
        )
        notices.append(Notice(code="source_limit", message=message))
    found = _apply(task, record, solution)
    return replace(
        found,
        parameters=solution.to_arrays() | record.to_arrays(),
        loss=fitted.loss,
        converged=found.converged and fitted.fit.converged,
        warnings=(*found.warnings, *notices),
        spectrum=spectrum_of(fitted),
        candidates=_candidates(task, fitted.peaks, modes),
    )


def _apply(task: Task, record: Reduced, solution: Solution) -> Separation:
    means = variances = record.signals[:0]
    converged = True
    if task.with_arrays and solution.sources:
        tick = creeping(stage(task.progress, 0.8, 1), 100)
        means, variances, converged = posterior(
            record.signals, solution.smoother, record.missing, tick
        )
        variances += solution.parameter_variances[:, None].to(variances)
    mixing, noise_variances = record.restored(solution.mixing, solution.noise_variances)
    return Separation(
        _for_channels(solution.sources, record),
        {},
        means=means,
        variances=variances,
        mixing=mixing,
        offsets=record.offsets,
        noise_variances=noise_variances,
        converged=converged,
        warnings=tuple(record.warnings),
    )


def _for_channels(sources: list[Found], record: Reduced) -> list[Found]:
    """With the error of each shape at the task's own channels, where those were reduced."""
    if record.basis is None:
        return sources
    squares = record.basis.square().numpy(force=True)
    squares /= squares.sum(0)
    return [
        replace(source, shape_sd=tuple(np.sqrt(squares @ np.square(source.shape_sd)).tolist()))
        if source.shape_sd
        else source
        for source in sources
    ]


def _candidates(task: Task, peaks: list[Peak], modes: list[Peak]) -> tuple[Candidate, ...]:
    """The peaks in the band that may be modes, and are not reported as such."""
    low, high = hints_of(task).band
    return tuple(
        Candidate(
            frequency=peak.natural_frequency / math.tau,
            damping_ratio=peak.damping_ratio,
            confidence=peak.confidence,
        )
        for peak in sorted(peaks, key=lambda peak: peak.frequency)
        if low < peak.frequency < high
        and peak.confidence > LEAST_CONFIDENCE
        and not any(peak is mode for mode in modes)
    )
