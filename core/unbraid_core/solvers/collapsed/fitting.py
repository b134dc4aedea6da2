"""Fit the collapsed model to a repaired record."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from unbraid_core.result import Loss, Notice
from unbraid_core.solvers.collapsed import dependence, faults
from unbraid_core.solvers.collapsed.bands import Bands, Periodogram
from unbraid_core.solvers.collapsed.model import Model
from unbraid_core.solvers.collapsed.objective import evaluate
from unbraid_core.solvers.collapsed.peaks import resolving
from unbraid_core.solvers.collapsed.polish import polish
from unbraid_core.solvers.collapsed.posterior import completed, longest_run, prior_of
from unbraid_core.solvers.collapsed.repair import bridged
from unbraid_core.solvers.collapsed.scoring import score
from unbraid_core.solvers.collapsed.search import search
from unbraid_core.solvers.collapsed.sources import Group, gather
from unbraid_core.task import Task

BURSTS = Notice(
    code="bursts",
    message="The load comes in strong bursts, which were weighted down. The modes come from the "
    "quieter stretches and the ringing after each burst, so they may differ at large amplitude.",
)


@dataclass(frozen=True)
class Fitted:
    model: Model
    bands: Bands
    groups: list[Group]
    pinned: list[Tensor]
    loss: Loss
    converged: bool
    warnings: list[Notice]


def band_of(task: Task) -> tuple[float, float] | None:
    """The spec's band in radians per sample."""
    if task.spec.band is None:
        return None
    low, high = (math.tau * hertz / task.sample_rate for hertz in task.spec.band)
    return low, min(high, math.pi)


def fit_record(
    task: Task, signals: Tensor, missing: Tensor | None, tick: Callable[[], None]
) -> Fitted:
    spec, band = task.spec, band_of(task)
    count = None if spec.sources == "auto" else spec.sources
    whole = bridged(signals, missing, tick)
    gains = faults.burst_gains(whole)
    present = 1.0 if missing is None else 1 - float(signals.isnan().all(0).float().mean())
    periodogram = Periodogram(_levelled(whole, gains), band, present, torch.device("cpu"))
    fit = search(periodogram, count, spec.prior, tick)
    if missing is not None and fit.model.count and float(missing.float().mean()) > 0.005:
        # Bridges are too smooth, and break each mode's ringing. Draws from the model do neither.
        prior = prior_of(fit.best, fit.model.mixing[0, :0], fit.bands, band)
        frames = prior.frames(signals.shape[1], longest_run(missing))
        whole = completed(
            signals, missing, frames, prior.on_frame(signals, frames.size)[0], True, tick
        )
        periodogram = Periodogram(_levelled(whole, gains), band, 1.0, torch.device("cpu"))
        bands = (
            resolving(periodogram, fit.model)
            if fit.model.mixing.is_complex()
            else periodogram.pool(fit.model.edges(periodogram))
        )
        fit = score(fit.best, bands, 20, 0.05, tick=tick, caution=1e-3)
    model = fit.best if band or gains is not None else polish(fit, signals, tick)
    weight = dependence.DEFAULT_WEIGHT if spec.adversary_weight is None else spec.adversary_weight
    adversary, pinned = None, []
    if spec.method == "half-avae" and weight:
        verdict = dependence.confront(model, fit.bands, whole, weight, tick)
        model, adversary, pinned = verdict.model, verdict.loss, verdict.pinned
    groups = gather(periodogram, model, fit.bands, merge_broad=count is None)
    constant = math.log(math.tau) * model.channels * float(fit.bands.weights.sum())
    elbo = -(float(evaluate(model, fit.bands).loss) + constant) / periodogram.worth
    notices = [] if gains is None else [BURSTS]
    return Fitted(
        model,
        fit.bands,
        groups,
        pinned,
        Loss(elbo=elbo, adversary=adversary),
        fit.converged,
        notices,
    )


def _levelled(signals: Tensor, gains: Tensor | None) -> Tensor:
    if gains is None:
        return signals
    levelled = signals * gains
    return levelled.mul_(signals.norm() / levelled.norm())
