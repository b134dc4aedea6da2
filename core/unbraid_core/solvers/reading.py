"""`prior: "auto"`: read a record as modes, as other stationary sources, or in time and frequency.

A structure has a shape for each peak. A voice has one column for all its frequencies, and takes
turns with the others. The record's traits say which solver to try first, and mostly the other
never runs.
"""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from unbraid_core.progress import stage
from unbraid_core.solvers import time_frequency, whittle
from unbraid_core.solvers.discriminator import weight_of
from unbraid_core.solvers.time_frequency import Fit
from unbraid_core.solvers.traits import Traits
from unbraid_core.types.result import Notice
from unbraid_core.types.task import Separation, Task

# Hz. Spans of a bridge under traffic take turns and have peaks, as instruments do.
SLOWEST_SOUND = 4000
FEW_CHANNELS = 3
# Shares of the variance. Modes that hold this much are the answer, or so much if all but one are
# slight.
MODAL_SHARE, LONE_SHARE, SLIGHT = 0.35, 0.7, 0.05
SURE = 0.9  # confidence
SAME_COLUMN = 0.99  # squared cosine
SAME_SHARE, STRONG = 0.95, 0.1
ALSO_SOURCES = Notice(
    code="other_reading",
    message="The record is read as modes. It can as well be read as a few independent sources, "
    'each with one shape at all frequencies: set prior to "time-frequency" for those.',
)
ALSO_MODES = Notice(
    code="other_reading",
    message="The record is read as independent sources, but it also has resonances. "
    'Set prior to "oscillator" for its modes.',
)


def is_open(task: Task) -> bool:
    """Whether nothing in the request asks for kernels, and there are channels to unmix."""
    spec = task.spec
    settled = task.needs_modes or task.fitted or spec.band or spec.frequencies or spec.enhancement
    return spec.prior == "auto" and not settled and len(task.signals) > 1


def as_kernels(task: Task) -> Separation:
    found = whittle.solve(task)
    return replace(found, reading="modes" if _modes(found) else "kernels")


@torch.no_grad()
def choose_reading(task: Task) -> Separation:
    traits = Traits(task.signals, task.sample_rate)
    # A histogram's shape is evidence only for the adversary.
    if traits.gaussian or not (weight_of(task.spec) or _changes(task, traits)):
        return _noting_shared_shapes(as_kernels(task))

    fit, rings = None, traits.transient or traits.peaked
    if _sources_are_likelier(task, traits, rings):
        fit = time_frequency.fit(task, stage(task.progress, 0, 0.1))
        if _is_credible(fit, traits) and (not rings or _is_no_structure(fit, traits)):
            return time_frequency.separation_of(task, fit, stage(task.progress, 0.1, 1))

    # On sparse sources the kernels' search can take a minute, so first ask only for modes.
    brief = traits.heavy_tailed and not traits.transient
    first = replace(task, progress=stage(task.progress, 0.1, 0.2 if brief else 0.9))
    kernels = whittle.modes_of(first) if brief else as_kernels(first)
    rest, modes = stage(task.progress, 0.2 if brief else 0.9, 1), _modes(kernels)
    modal = bool(modes) and (traits.transient or _hold_enough(modes) or _sure(task, kernels) > 1)
    both = False
    if not modal or traits.takes_turns:
        fit = fit or time_frequency.fit(task, stage(rest, 0, 0.2))
        if (
            not modal
            and _is_credible(fit, traits)
            and not _kernels_suffice(task, kernels, fit, traits)
        ):
            sources = time_frequency.separation_of(task, fit, stage(rest, 0.2, 1))
            return _noting(sources, ALSO_MODES) if modes else sources
        both = modal and not fit.dependent
    if brief:
        kernels = as_kernels(replace(task, progress=stage(rest, 0.2, 1)))
    return _noting(kernels, ALSO_SOURCES) if both else _noting_shared_shapes(kernels)


def _changes(task: Task, traits: Traits) -> bool:
    """Smooth sources fill so few tiles that their peaks shift by chance. Sound does not."""
    return traits.takes_turns or (task.sample_rate >= SLOWEST_SOUND and traits.shifts)


def _sources_are_likelier(task: Task, traits: Traits, rings: bool) -> bool:
    if rings:
        sound, unknown = task.sample_rate >= SLOWEST_SOUND, task.sample_rate == 1
        if sound and traits.heavy_tailed and not traits.transient:
            return True
        return (sound or unknown) and (traits.takes_turns or traits.shifts)
    # Few channels may hide modes under their load, or hold more waves than they can unmix.
    few = len(task.signals) <= FEW_CHANNELS and task.spec.sources == "auto"
    return not few or traits.takes_turns or traits.shifts


def _is_credible(fit: Fit, traits: Traits) -> bool:
    """Sparse sources may outnumber the channels or be dependent. Others must come out clean."""
    if fit.fitted.clear and (traits.heavy_tailed or traits.takes_turns):
        return True
    return (
        traits.takes_turns
        or traits.shifts
        or not (fit.fitted.model.underdetermined or fit.dependent)
    )


def _is_no_structure(fit: Fit, traits: Traits) -> bool:
    return not fit.dependent and (traits.takes_turns or traits.shifts or fit.swells_apart)


def _kernels_suffice(task: Task, kernels: Separation, fit: Fit, traits: Traits) -> bool:
    """Whether to keep an answer with few modes or none, which says more of each source."""
    modes = _modes(kernels)
    if fit.dependent and (traits.transient or sum(modes) >= MODAL_SHARE):
        return True
    several = len(modes) > 1 and task.spec.sources == "auto"
    lone = _sure(task, kernels) and len(task.signals) <= FEW_CHANNELS
    if (several and fit.dependent) or ((several or lone) and not fit.swells_apart):
        return True
    if traits.heavy_tailed or traits.takes_turns:
        return False
    assert kernels.mixing is not None
    shares = torch.tensor([source.explained_variance or 0 for source in kernels.sources])
    columns = kernels.mixing.cpu()
    if modes or len(_distinct(columns[:, shares > STRONG])) > len(task.signals):
        return True
    # The same sources: each has a match with the same column, which holds as much.
    mixing, projection = fit.fitted.model.mixing.cpu(), fit.fitted.model.projection.cpu()
    aligned = normalize(projection.to(columns) @ columns, dim=0).abs().square() > SAME_COLUMN
    return bool(((aligned * shares > SAME_SHARE * mixing.square().mean(0)[:, None]).any(1)).all())


def _hold_enough(modes: list[float]) -> bool:
    """One strong resonance may be one source among others, as the alpha rhythm is in an EEG."""
    return sum(modes) >= (MODAL_SHARE if sum(modes) - max(modes) > SLIGHT else LONE_SHARE)


def _sure(task: Task, found: Separation) -> int:
    """How many modes are beyond doubt. Whoever gives a count wants sources that fill the record."""
    sure = [
        each for each in found.sources if each.kind == "mode" and (each.confidence or 0) >= SURE
    ]
    return len(sure) if task.spec.sources == "auto" else 0


def _modes(found: Separation) -> list[float]:
    """The share of the variance that each mode holds."""
    return [source.explained_variance or 0 for source in found.sources if source.kind == "mode"]


def _distinct(columns: Tensor) -> list[int]:
    """How many columns share each distinct direction."""
    unit = normalize(columns.cpu(), dim=0)
    alike = (unit.mH @ unit).abs().square() > SAME_COLUMN
    return alike.sum(1)[~alike.tril(-1).any(1)].tolist()


def _noting_shared_shapes(found: Separation) -> Separation:
    """A symmetric tower with a sensor on each axis is also two sources of several modes each."""
    modal = [index for index, source in enumerate(found.sources) if source.kind == "mode"]
    if found.mixing is None or not modal:
        return found
    groups = _distinct(found.mixing[:, modal])
    shared = 2 <= len(groups) <= len(found.mixing) and min(groups) > 1
    return _noting(found, ALSO_SOURCES) if shared else found


def _noting(found: Separation, notice: Notice) -> Separation:
    return replace(found, warnings=(*found.warnings, notice))
