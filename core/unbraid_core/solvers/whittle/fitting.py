"""Fit the collapsed model to a repaired record: equation 19, one term after another."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from unbraid_core.cleaning.gaps import bridged
from unbraid_core.cleaning.reduction import Reduced
from unbraid_core.progress import Tick
from unbraid_core.solvers.whittle.estimate import enhancement, rotation
from unbraid_core.solvers.whittle.estimate.exact import polish
from unbraid_core.solvers.whittle.estimate.likelihood import evaluate
from unbraid_core.solvers.whittle.estimate.optimiser import Fit, optimise
from unbraid_core.solvers.whittle.posterior import redrawn, smoother_of
from unbraid_core.solvers.whittle.select.bursts import find_bursts
from unbraid_core.solvers.whittle.select.choose import Search
from unbraid_core.solvers.whittle.select.grouping import Group
from unbraid_core.solvers.whittle.select.peak_search import resolving, rewidened
from unbraid_core.spectra.periodogram import Periodogram
from unbraid_core.types.result import Loss, Notice
from unbraid_core.types.task import Task

FEW_GAPS = 0.005  # a share of the time
MOST_REDRAWS = 8
# The fit looks this much past a band's edges, or a peak just outside would be placed inside.
OVERLOOK = 0.06
# The bands are a few thousand numbers, on which a GPU's launches cost more than they save.
HOST = torch.device("cpu")
BURSTS = Notice(
    code="bursts",
    message="The load comes in strong bursts, so the record is worth less than its length. "
    "The standard deviations allow for that.",
)
BURSTS_LEFT_OUT = Notice(
    code="bursts",
    message="Strong bursts were left out of the fit, since the quiet part shows more modes. "
    "The sources cover the whole record.",
)


@dataclass(frozen=True)
class Fitted:
    """`constraints` are the changes of the mixing that the adversary has ruled out."""

    periodogram: Periodogram
    fit: Fit
    groups: list[Group]
    constraints: list[Tensor]
    loss: Loss
    warnings: list[Notice]


@dataclass(frozen=True)
class _Reading:
    """One way to weigh the record over time, and the search's answer on it."""

    search: Search
    fit: Fit
    gains: Tensor | None

    @property
    def modes(self) -> int:
        return sum(group.kind == "mode" for group in self.search.sources(self.fit))


def band_of(task: Task) -> tuple[float, float] | None:
    """The spec's band in radians per sample."""
    if task.spec.band is None:
        return None
    low, high = (math.tau * hertz / task.sample_rate for hertz in task.spec.band)
    return low, min(high, math.pi)


def fit_record(task: Task, record: Reduced, tick: Tick) -> Fitted:
    spec, band = task.spec, band_of(task)
    whole = bridged(record.signals, record.missing, tick)
    bursts = find_bursts(whole)
    reading = _read(task, record, whole, None, bursts.dispersion if bursts else 1.0, tick)
    notices = [BURSTS] if bursts else []
    if bursts and bursts.gains is not None and reading.fit.model.mixing.is_complex():
        quiet = _read(task, record, whole, bursts.gains, 1.0, tick)
        if quiet.modes > reading.modes:
            reading, notices = quiet, [BURSTS_LEFT_OUT]
    search, fit = reading.search, reading.fit
    for _ in range(_redraws(record) if fit.model.count else 0):
        # Bridges are too smooth, and break each mode's ringing. Draws from the model do neither.
        assert record.missing is not None
        prior = smoother_of(fit.best, fit.model.mixing[0, :0], fit.bands, band)
        whole = redrawn(record.signals, record.missing, prior, tick)
        periodogram = _periodogram(whole, band, reading.gains, search.periodogram.dispersion, 1.0)
        periodogram.effective_share = search.periodogram.effective_share
        search = replace(search, periodogram=periodogram)
        bands, tolerance = resolving(periodogram, fit.model), 0.1 * fit.model.count
        fit = optimise(fit.best, bands, 30, tolerance, tick=tick, damping=1e-3)
    penalty = None
    if (weights := enhancement.weights(spec)) and fit.model.count:
        bands = resolving(search.periodogram, fit.model)  # the search's own cannot enter autograd
        penalty = enhancement.penalty_on(bands, weights)
        fit = optimise(fit.best, bands, 50, tick=tick, penalty=penalty)
    elif band is None and not bursts:
        fit = replace(fit, model=polish(fit, record.signals, tick))
    fit = replace(fit, model=rewidened(fit.best, fit.bands) if fit.model.noise.local else fit.best)
    weight = rotation.DEFAULT_WEIGHT if spec.adversary_weight is None else spec.adversary_weight
    adversary, constraints = None, []
    if spec.method == "half-avae" and weight:
        rotated = rotation.rotate(fit.model, fit.bands, whole, weight, tick)
        fit, adversary, constraints = (
            replace(fit, model=rotated.model),
            rotated.loss,
            rotated.constraints,
        )
    evaluation = evaluate(fit.model, fit.bands)
    constant = math.log(math.tau) * fit.model.channels * float(fit.bands.weights.sum())
    loss = Loss(
        elbo=-(float(evaluation.loss) + constant) / search.periodogram.effective_share,
        adversary=adversary,
        enhancement=float(penalty(fit.model)) if penalty else None,
    )
    return Fitted(search.periodogram, fit, search.sources(fit), constraints, loss, notices)


def _redraws(record: Reduced) -> int:
    """Each round of drawing and refitting leaves about the missing share of the last one's bias."""
    if record.missing is None or record.missing.float().mean() <= FEW_GAPS:
        return 0
    share = float(record.signals.isnan().float().mean())
    return min(math.ceil(math.log(0.15) / math.log(share)), MOST_REDRAWS)


def _read(
    task: Task, record: Reduced, whole: Tensor, gains: Tensor | None, dispersion: float, tick: Tick
) -> _Reading:
    present = 1.0
    if record.missing is not None:
        present -= float(record.signals.isnan().all(0).float().mean())
    search = Search(
        _periodogram(whole, band_of(task), gains, dispersion, present),
        None if task.spec.sources == "auto" else task.spec.sources,
        task.spec.prior,
        band_of(task) or (0, math.pi),
        math.tau * np.array(task.expected_frequencies) / task.sample_rate,
        tick,
    )
    return _Reading(search, search.run(), gains)


def _periodogram(
    whole: Tensor,
    band: tuple[float, float] | None,
    gains: Tensor | None,
    dispersion: float,
    present: float,
) -> Periodogram:
    if gains is not None:
        # At the whole record's level, so that a source still has unit variance over all of it.
        present *= float(gains.square().mean())
        quiet = whole * gains
        whole = quiet.mul_(whole.norm() / quiet.norm() * math.sqrt(present))
    if band is not None:
        low, high = (min(OVERLOOK * edge, (band[1] - band[0]) / 4) for edge in band)
        band = band[0] - low, band[1] + high
    return Periodogram(whole, band, present, dispersion, HOST)
