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
MODAL_SHARE = 0.35  # of the variance. Modes that hold this much are the answer.
SAME_COLUMN = 0.99  # squared cosine
SAME_SHARE = 0.95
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
    if traits.gaussian or not (weight_of(task.spec) or traits.takes_turns or traits.shifts):
        return _noting_shared_shapes(as_kernels(task))

    fit, rings = None, traits.transient or traits.peaked
    if _sources_are_likelier(task, traits, rings):
        fit = time_frequency.fit(task, stage(task.progress, 0, 0.1))
        if _is_credible(fit, traits) and (not rings or _is_no_structure(fit, traits)):
            return time_frequency.separation_of(task, fit, stage(task.progress, 0.1, 1))

    kernels = as_kernels(replace(task, progress=stage(task.progress, 0.1, 0.9)))
    modes = _modes(kernels)
    modal = bool(modes) and (traits.transient or sum(modes) >= MODAL_SHARE)
    if modal and not traits.takes_turns:
        return _noting_shared_shapes(kernels)
    fit = fit or time_frequency.fit(task, stage(task.progress, 0.9, 0.92))
    if modal:
        return kernels if fit.dependent else _noting(kernels, ALSO_SOURCES)
    if not _is_credible(fit, traits) or _kernels_suffice(task, kernels, fit, traits):
        return kernels
    sources = time_frequency.separation_of(task, fit, stage(task.progress, 0.92, 1))
    return _noting(sources, ALSO_MODES) if modes else sources


def _sources_are_likelier(task: Task, traits: Traits, rings: bool) -> bool:
    if rings:
        sound, unknown = task.sample_rate >= SLOWEST_SOUND, task.sample_rate == 1
        if sound and traits.heavy_tailed and not traits.transient:
            return True
        return (sound or unknown) and (traits.takes_turns or traits.shifts)
    # A few waves may be more than the channels, which only their kernels can show.
    may_be_waves = len(task.signals) <= FEW_CHANNELS and task.spec.sources == "auto"
    return not may_be_waves or traits.heavy_tailed or traits.takes_turns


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
    modes = len(_modes(kernels))
    if fit.dependent and (traits.transient or (modes > 1 and task.spec.sources == "auto")):
        return True
    if traits.heavy_tailed or traits.takes_turns:
        return False
    assert kernels.mixing is not None
    if modes or len(_distinct(kernels.mixing)) > len(task.signals):
        return True
    # The same sources: each has a match with the same column, which holds as much.
    mixing, projection = fit.fitted.model.mixing.cpu(), fit.fitted.model.projection.cpu()
    columns = kernels.mixing.cpu()
    aligned = normalize(projection.to(columns) @ columns, dim=0).abs().square() > SAME_COLUMN
    shares = torch.tensor([source.explained_variance or 0 for source in kernels.sources])
    return bool(((aligned * shares > SAME_SHARE * mixing.square().mean(0)[:, None]).any(1)).all())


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
