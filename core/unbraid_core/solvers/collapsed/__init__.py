"""Half-AVAE with a linear decoder, its posterior maximised out in closed form."""

import math
from collections.abc import Callable

import numpy as np
import torch

from unbraid_core.progress import Progress
from unbraid_core.result import Notice
from unbraid_core.solvers.collapsed.fitting import Fitted, band_of, fit_record
from unbraid_core.solvers.collapsed.kernels import NAMES
from unbraid_core.solvers.collapsed.objective import evaluate
from unbraid_core.solvers.collapsed.posterior import posterior, prior_of
from unbraid_core.solvers.collapsed.repair import repair
from unbraid_core.solvers.collapsed.sources import Group, loadings
from unbraid_core.solvers.collapsed.uncertainty import Laplace
from unbraid_core.task import Found, Separation, Task


@torch.no_grad()
def solve(task: Task) -> Separation:
    tick = lambda: task.progress(0.5)
    spec = task.spec
    record = repair(task, spec.sources == "auto" or spec.band is not None, False)
    fitted = fit_record(task, record.signals, record.missing, tick)
    groups = fitted.groups[: task.most_sources if spec.sources == "auto" else spec.sources]
    at = evaluate(fitted.model, fitted.bands)
    columns, weights = loadings(at, groups)
    sources = []
    means = variances = record.signals[:0]
    converged = True
    if groups:
        laplace = Laplace.around(fitted.model, fitted.bands, fitted.pinned)
        deviations = laplace.pole_deviations()
        sources = [_found(fitted, group, deviations) for group in groups]
        if task.with_arrays:
            prior = prior_of(fitted.model, weights, fitted.bands, band_of(task))
            means, variances, converged = posterior(record.signals, prior, record.missing, tick)
            variances += laplace.source_variances(weights)[:, None].to(variances)
    return Separation(
        sources,
        {},
        means,
        variances,
        columns * record.scales.cpu()[:, None],
        record.offsets,
        fitted.model.noise[0].exp(),
        fitted.loss,
        fitted.converged and converged,
        (*record.warnings, *fitted.warnings),
    )


def _found(fitted: Fitted, group: Group, deviations: tuple[np.ndarray, np.ndarray]) -> Found:
    centre, rate = (float(values[group.lead]) for values in fitted.model.poles())
    prior = NAMES[fitted.model.kernels[0, group.lead]]
    if group.kind == "harmonic":
        return Found("harmonic", prior, 1 / rate, centre / math.tau)
    if group.kind != "mode":
        return Found(group.kind, prior, 1 / rate)
    centre_sd, rate_sd = (
        float(values[group.lead]) * group.dispersion**0.5 for values in deviations
    )
    natural = math.hypot(centre, rate)
    return Found(
        "mode",
        prior,
        1 / rate,
        natural / math.tau,
        centre_sd / math.tau,
        rate / natural,
        rate_sd / natural,
    )
