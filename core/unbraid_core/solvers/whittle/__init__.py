"""Half-AVAE with a linear decoder, its posterior maximised out in closed form.

`fitting` finds the model, and `posterior` the sources under it.
"""

from dataclasses import replace

import torch

from unbraid_core.cleaning.reduction import Reduced, reduce
from unbraid_core.limits import MOST_SOURCES
from unbraid_core.progress import Tick, creeping, stage
from unbraid_core.solvers.whittle.fitting import band_of, fit_record
from unbraid_core.solvers.whittle.posterior import posterior
from unbraid_core.solvers.whittle.solution import Solution, solution_of, spectrum_of
from unbraid_core.types.result import Notice
from unbraid_core.types.task import Found, Separation, Task

ROUGH_DAMPING = 0.3  # its standard deviation, as a share of its value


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


def _has_modes(sources: list[Found]) -> bool:
    return any(source.kind == "mode" for source in sources)


def _fit(task: Task, record: Reduced, tick: Tick) -> Separation:
    fitted, wanted = fit_record(task, record, tick), task.spec.sources
    groups = fitted.groups[: task.most_sources if wanted == "auto" else wanted]
    solution = solution_of(fitted, groups, band_of(task))
    notices = [*fitted.warnings, *_short_record(solution.sources, task.sample_rate)]
    if wanted == "auto" and (
        len(groups) < len(fitted.groups) or fitted.fit.model.count >= MOST_SOURCES
    ):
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
        solution.sources,
        {},
        means=means,
        variances=variances,
        mixing=mixing,
        offsets=record.offsets,
        noise_variances=noise_variances,
        converged=converged,
        warnings=tuple(record.warnings),
    )


def _short_record(sources: list[Found], sample_rate: float) -> list[Notice]:
    rough = sorted(
        (source.frequency or 0) * sample_rate
        for source in sources
        if (source.damping_ratio_sd or 0) > ROUGH_DAMPING * (source.damping_ratio or 0)
    )
    if not rough:
        return []
    message = (
        f"The record is too short to give the damping of the modes at "
        f"{', '.join(f'{frequency:.4g}' for frequency in rough)} to within {ROUGH_DAMPING:.0%}. "
        "Four times the length halves that."
    )
    return [Notice(code="short_record", message=message)]
