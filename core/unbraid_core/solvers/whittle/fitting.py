"""Fit the model to a cleaned record: equation 19, one term after another."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from unbraid_core.cleaning.gaps import bridged, masked
from unbraid_core.cleaning.reduction import Reduced
from unbraid_core.modal.bursts import without_bursts
from unbraid_core.modal.identify import Hints, Peak, identify
from unbraid_core.priors import OSCILLATOR, allowed_by
from unbraid_core.progress import Tick
from unbraid_core.solvers.discriminator import weight_of
from unbraid_core.solvers.whittle.estimate import enhancement, rotation
from unbraid_core.solvers.whittle.estimate.exact import polish
from unbraid_core.solvers.whittle.estimate.likelihood import evaluate
from unbraid_core.solvers.whittle.estimate.optimiser import Fit, optimise
from unbraid_core.solvers.whittle.select.choose import Search
from unbraid_core.solvers.whittle.select.grouping import Group
from unbraid_core.solvers.whittle.select.peaks import modelled, resolving
from unbraid_core.spectra.periodogram import Periodogram
from unbraid_core.types.result import Loss
from unbraid_core.types.task import Task

FEW_GAPS = 0.005  # a share of the time
# The fit looks this much past a band's edges, or a peak just outside would be placed inside.
OVERLOOK = 0.06
# The bands are a few thousand numbers, on which a GPU's launches cost more than they save.
HOST = torch.device("cpu")


@dataclass(frozen=True)
class Fitted:
    """`peaks` are all that were judged. `constraints` are the changes of the mixing that the
    adversary has ruled out."""

    periodogram: Periodogram
    peaks: list[Peak]
    fit: Fit
    groups: list[Group]
    constraints: list[Tensor]
    loss: Loss


def band_of(task: Task) -> tuple[float, float] | None:
    """Where to look, in radians per sample, or None for everywhere."""
    if task.spec.band is None and task.highest_frequency >= 0.5:
        return None
    low, high = (hertz / task.sample_rate for hertz in task.spec.band or (0, math.inf))
    return math.tau * low, math.tau * max(min(high, task.highest_frequency), 1.01 * low)


def hints_of(task: Task) -> Hints:
    def in_radians(frequencies: tuple[float, ...] | None) -> tuple[float, ...]:
        return tuple(math.tau * hertz / task.sample_rate for hertz in frequencies or ())

    return Hints(
        band_of(task) or (0, math.pi),
        in_radians(task.expected_frequencies),
        in_radians(task.spec.frequencies),
        None if task.spec.sources == "auto" else task.spec.sources,
    )


def filled(record: Reduced, tick: Tick) -> Tensor:
    """Means are too smooth, and break each mode's ringing. So all but a few gaps get a draw."""
    draw = record.missing is not None and bool(record.missing.float().mean() > FEW_GAPS)
    return bridged(record.signals, record.missing, tick, draw)


def periodogram_of(whole: Tensor, record: Reduced) -> Periodogram:
    """Of a record whose gaps are filled. It is worth only the samples that were measured."""
    periodogram = Periodogram(whole, device=HOST)
    if record.missing is not None:
        periodogram.effective_share *= 1 - float(record.signals.isnan().float().mean())
    return periodogram


def peaks_of(
    task: Task, record: Reduced, whole: Tensor, periodogram: Periodogram, tick: Tick
) -> list[Peak]:
    """From the whole record or, if that shows more modes, from its steady part."""
    if (noisy := masked(whole, record.signals)) is not whole:
        periodogram = periodogram_of(noisy, record)
    peaks = identify(periodogram, hints_of(task), tick)
    if (steady := without_bursts(noisy)) is None:
        return peaks
    others = identify(periodogram_of(steady, record), hints_of(task), tick)
    return max(peaks, others, key=lambda each: sum(peak.kind == "mode" for peak in each))


def fit_record(task: Task, record: Reduced, tick: Tick) -> Fitted:
    spec, band, whole = task.spec, band_of(task), filled(record, tick)
    search, peaks = _search(task, whole, record, tick)
    fit = search.run()
    penalty = None
    if (weights := enhancement.weights(spec)) and not fit.model.phased.all():
        bands = resolving(search.periodogram, fit.model)  # the search's own cannot enter autograd
        penalty = enhancement.penalty_on(bands, weights)
        fit = optimise(fit.best, bands, 50, tick=tick, penalty=penalty)
    elif band is None:
        fit = replace(fit, model=polish(fit, record.signals, tick))
    fit = replace(fit, model=fit.best)
    weight = weight_of(spec)
    adversary, constraints = None, []
    if weight:
        rotated = rotation.rotate(fit.model, fit.bands, whole, weight, tick)
        fit = replace(fit, model=rotated.model)
        adversary, constraints = rotated.loss, rotated.constraints
    constant = math.log(math.tau) * fit.model.channels * float(fit.bands.weights.sum())
    nats = float(evaluate(fit.model, fit.bands).loss) + constant
    loss = Loss(
        elbo=-nats / search.periodogram.effective_share,
        adversary=adversary,
        enhancement=float(penalty(fit.model)) if penalty else None,
    )
    return Fitted(search.periodogram, peaks, fit, search.sources(fit), constraints, loss)


def _search(task: Task, whole: Tensor, record: Reduced, tick: Tick) -> tuple[Search, list[Peak]]:
    hints, kernels, peaks = hints_of(task), allowed_by(task.spec.prior), []
    periodogram = periodogram_of(whole, record)
    if OSCILLATOR in kernels:
        peaks = peaks_of(task, record, whole, periodogram, tick)
    periodogram = _within(periodogram, band_of(task))
    modes_only = bool(task.needs_modes or task.spec.band or hints.given)
    chosen = modelled(peaks, periodogram)
    return Search(periodogram, chosen, hints, kernels, modes_only, tick), peaks


def _within(periodogram: Periodogram, band: tuple[float, float] | None) -> Periodogram:
    if band is None:
        return periodogram
    low, high = (min(OVERLOOK * edge, (band[1] - band[0]) / 4) for edge in band)
    return periodogram.within(band[0] - low, band[1] + high)
