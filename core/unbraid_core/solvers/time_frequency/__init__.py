"""Half-AVAE for sources whose variance changes over time and frequency, such as voices.

    S(t, f) = Σ vᵢ(t, f) aᵢaᵢᵀ + N

`fitting` finds the columns a, the noise N and the count on an excerpt. `posterior` then finds the
variances v and the sources in the whole record.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from unbraid_core.cleaning.gaps import bridged, times_with_gaps
from unbraid_core.progress import Progress, creeping, stage
from unbraid_core.solvers.discriminator import DEFAULT_WEIGHT, discriminator_loss, weight_of
from unbraid_core.solvers.time_frequency import gaps
from unbraid_core.solvers.time_frequency.dependence import swell_apart
from unbraid_core.solvers.time_frequency.excerpt import Excerpt
from unbraid_core.solvers.time_frequency.fitting import Fitted, fit_excerpt
from unbraid_core.solvers.time_frequency.model import Model
from unbraid_core.solvers.time_frequency.posterior import posterior
from unbraid_core.types.result import Loss, Notice
from unbraid_core.types.task import Found, Separation, Task

NAME = "time-frequency"
DEPENDENT = 0.1  # coherence: a tenth of each output is another's
SHORTEST_MEMORY = 0.1  # correlation from one sample to the next, under which a source is white
DEPENDENT_SOURCES = Notice(
    code="sources_dependent",
    message="The sources are not independent: at many frequencies one follows another. Echoes, "
    "delays between sensors and sources that move all do that, and one mixing matrix cannot undo "
    "them. Each source may hold parts of the others.",
)
UNCLEAR_SOURCES = Notice(
    code="sources_dependent",
    message="Not every source that was asked for has times and frequencies to itself, so some "
    "are parts of the others. Ask for fewer sources, or leave sources at auto.",
)


@dataclass(frozen=True)
class Fit:
    """`whole` is the record with its gaps bridged."""

    whole: Tensor
    excerpt: Excerpt
    fitted: Fitted

    @property
    def dependent(self) -> bool:
        return self.fitted.coherence > DEPENDENT

    @property
    def swells_apart(self) -> bool:
        return swell_apart(self.excerpt, self.fitted.model)


@torch.no_grad()
def solve(task: Task) -> Separation:
    if task.fitted is None:
        found = fit(task, stage(task.progress, 0, 0.3))
        return separation_of(task, found, stage(task.progress, 0.3, 1))
    model = Model.from_arrays(task.fitted, task.signals.device)
    if not task.with_arrays:
        return _described(task, model, None)
    whole = bridged(task.signals, times_with_gaps(task.signals), lambda: task.progress(0))
    return _described(task, model, posterior(whole, model, task.progress))


@torch.no_grad()
def fit(task: Task, progress: Progress) -> Fit:
    tick, count = creeping(progress, 40), 0 if task.spec.sources == "auto" else task.spec.sources
    missing = times_with_gaps(task.signals)
    whole = bridged(task.signals, missing, tick)
    excerpt = Excerpt.of(whole, missing)
    weight = weight_of(task.spec) / DEFAULT_WEIGHT
    return Fit(whole, excerpt, fit_excerpt(excerpt, count, weight, tick))


@torch.no_grad()
def separation_of(task: Task, found: Fit, progress: Progress) -> Separation:
    """Only the posterior shows how strong each source is, and so which to report."""
    model, wanted = found.fitted.model, task.spec.sources
    reported = min(model.count, task.most_sources) if wanted == "auto" else wanted
    at_once = task.with_arrays and reported == model.count and found.whole is task.signals
    signals = found.whole if at_once else found.excerpt.samples
    means, variances = posterior(signals, model, progress if at_once else lambda _: progress(0))
    deviations = (means.norm(dim=1).square() / means.shape[1] + variances.mean(1)).sqrt()
    model = model.standardised(deviations.double(), _correlations(means))
    adversary = discriminator_loss(means) if weight_of(task.spec) and model.count > 1 else None
    arrays = None
    if at_once:
        arrays = means.div_(deviations[:, None]), variances.div_(deviations[:, None].square())
    else:
        model = model.strongest(reported)
        arrays = posterior(found.whole, model, progress) if task.with_arrays else None
    warnings = (
        [DEPENDENT_SOURCES] if found.dependent else [] if found.fitted.clear else [UNCLEAR_SOURCES]
    )
    if wanted == "auto" and reported < model.count:
        message = f"Only the {reported} strongest of {model.count} sources fit in the size limit."
        warnings.append(Notice(code="source_limit", message=message))
    return replace(
        _described(task, model, arrays),
        parameters=model.to_arrays(),
        loss=Loss(adversary=adversary),
        converged=found.fitted.converged,
        warnings=tuple(warnings),
    )


def _described(task: Task, model: Model, arrays: tuple[Tensor, Tensor] | None) -> Separation:
    means, variances = arrays or (None, None)
    if variances is not None and task.signals.sum().isnan():
        gaps.widen(variances, task.signals, model)
    mixing, others = model.mixing[:, : model.reported], model.mixing[:, model.reported :]
    noise = model.noise_variances + others.square().sum(1)
    return Separation(
        [
            Found(prior=NAME, length_scale=_length_scale(each))
            for each in model.correlations.tolist()[: model.reported]
        ],
        {},
        means=means,
        variances=variances,
        mixing=mixing,
        noise_variances=noise,
        reading="time-frequency",
    )


def _correlations(means: Tensor) -> Tensor:
    """Each source's correlation from one sample to the next."""
    products = torch.stack([row[1:] @ row[:-1] for row in means])
    return (products / means.norm(dim=1).square().clamp(min=1e-30)).double().clamp(max=1 - 1e-7)


def _length_scale(correlation: float) -> float | None:
    """That of a squared-exponential kernel with the same correlation. White sources have none."""
    return (-2 * math.log(correlation)) ** -0.5 if correlation > SHORTEST_MEMORY else None
