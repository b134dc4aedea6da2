"""Gather the fitted components that are one source."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unbraid_core.modal.identify import Peak
from unbraid_core.modal.kinds import broad_kind
from unbraid_core.solvers.whittle.estimate.likelihood import Evaluation
from unbraid_core.solvers.whittle.model import SpectralModel
from unbraid_core.solvers.whittle.select.peaks import SURE
from unbraid_core.types.result import Kind

# How much further columns may stray, where that brings the count nearer to what was asked.
LENIENT = 8
# What has under this share of the variance is noise, unless it is a mode or a sure line.
FAINT = 1e-3
STRAY = 0.2  # the most that a stray line has of its source's variance


@dataclass(frozen=True)
class Group:
    """The components of one source. Its `lead` is the strongest, and `peak` the judged one.

    A periodic source's `fundamental` is the frequency of which its strongest line is an overtone.
    """

    members: list[int]
    kind: Kind
    evidence: float
    peak: Peak | None
    fundamental: float

    @property
    def lead(self) -> int:
        return self.members[0]


def gather(
    evaluation: Evaluation, peaks: list[Peak], wanted: int | None, fewest: int, structure: bool
) -> list[Group]:
    """The model's sources, the best supported first, and no fewer than `fewest`.

    Its first components are `peaks`. A periodic source is several lines on one mixing column.
    Where no count is `wanted`, broad components on one column are one source too, whose spectrum
    no single kernel fits. In a `structure`, a peak that is neither mode nor line is noise.
    """
    model, step = evaluation.model, math.tau / evaluation.bands.samples
    if not model.count:
        return []
    strengths = (variances(evaluation) * model.mixing[0].abs().square().sum(0)).cpu().numpy()
    evidence, (centres, rates) = evaluation.evidence().numpy(force=True).copy(), model.poles()
    kinds: list[Kind] = [
        "harmonic" if resonant and rate < step / 2 else broad_kind(1 / rate, resonant)
        for resonant, rate in zip(model.resonant[0], rates, strict=True)
    ]
    for index, judged in enumerate(peaks):
        if structure:
            kinds[index], evidence[index] = judged.kind, judged.evidence
        elif judged.kind == "harmonic":
            kinds[index] = judged.kind
    distances = _distances(step, model, kinds, evidence, wanted is None and not structure)
    groups = _join(distances, strengths)
    if wanted is not None and len(groups) > wanted:
        groups = _join(distances / LENIENT, strengths)
    groups = _with_strays(step, model, kinds, strengths, groups)
    while len(groups) < min(fewest, model.count):
        largest = max(
            groups, key=lambda members: strengths[members[1:]].sum() + len(members) / 1e30
        )
        groups.append([largest.pop(1)])
    # Lines that share a column need not be exact multiples, if the machine's speed wanders.
    overtones, found = _multiples(step, centres, centres), []
    for members in groups:
        lead, kind = members[0], kinds[members[0]]
        peak = peaks[lead] if lead < len(peaks) else None
        fundamental = centres[members][
            overtones[lead, members] & (strengths[members] > FAINT * strengths[lead])
        ].min(initial=centres[lead])
        found.append(Group(members, kind, evidence[members].sum(), peak, fundamental))

    def is_noise(group: Group) -> bool:
        if group.kind == "mode" or (group.kind == "harmonic" and group.evidence > SURE):
            return False
        bump = group.peak and group.kind == "broadband" and (structure or group.evidence < SURE)
        return bool(bump) or strengths[group.members].sum() < FAINT * model.channels

    def rank(group: Group) -> tuple[bool, float]:
        if not structure:
            return model.noise.local and group.kind == "broadband", -group.evidence
        doubt = 1 - group.peak.confidence if group.peak and group.kind == "mode" else 0
        return is_noise(group), -group.evidence * (1 - 2 * doubt)

    return sorted((group for group in found if wanted or not is_noise(group)), key=rank)


def variances(evaluation: Evaluation) -> Tensor:
    """Each component's own variance, within the bands."""
    return evaluation.densities[0, :, 0] @ evaluation.bands.widths / math.pi


def loadings(evaluation: Evaluation, groups: list[Group]) -> tuple[Tensor, Tensor]:
    """Each source's mixing column, and the weights (sources, components) that make it up.

    A source has unit variance.
    """
    mixing, own = evaluation.model.mixing[0], variances(evaluation)
    columns = nearly_real(mixing[:, [group.lead for group in groups]])
    columns = torch.nn.functional.normalize(columns, dim=0, eps=1e-100)
    belongs = own.new_zeros(len(groups), len(own))
    for row, group in enumerate(groups):
        belongs[row, group.members] = 1
    weights = columns.mH @ mixing * belongs
    sizes = (weights.abs().square() @ own).sqrt().clamp(min=1e-100)
    return columns * sizes, weights / sizes[:, None]


def nearly_real(columns: Tensor) -> Tensor:
    """Each column with the phase that makes it as real as it can be."""
    if not columns.is_complex():
        return columns
    return columns * (-0.5j * columns.square().sum(0).angle()).exp()


def _distances(
    step: float,
    model: SpectralModel,
    kinds: list[Kind],
    evidence: np.ndarray,
    broad: bool,
) -> np.ndarray:
    """How far each component's column is from each other's, in units of what is allowed."""
    centres, rates = model.poles()
    lines, modes = (np.array(kinds) == kind for kind in ("harmonic", "mode"))
    related = np.outer(lines, lines) & _multiples(step, centres, rates)
    if model.channels == 1:  # where every column is the same
        return np.where(related, 0, np.inf)
    # The less evidence a column rests on, the further it strays.
    allowed = (0.005 + 4 * model.channels / evidence.clip(1) ** 1.5).clip(max=0.1)[:, None]
    allowed = np.where(related, (10 * allowed).clip(max=0.6), allowed)
    apart = modes[:, None] | modes | ~(broad | lines[:, None] | lines)
    return np.where(apart, np.inf, (1 - model.similarity()) / allowed)


def _multiples(step: float, centres: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Whether each frequency is a whole multiple of each other. `step` is one Fourier bin."""
    orders = (centres[:, None] / centres.clip(1e-12)).round()
    miss = np.abs(centres[:, None] / orders.clip(1) - centres)
    return (
        (orders >= 2) & (orders <= 50) & (miss < np.minimum(2 * widths, 0.01 * centres) + step / 2)
    )


def _join(distances: np.ndarray, strengths: np.ndarray) -> list[list[int]]:
    groups: list[list[int]] = []
    for index in np.argsort(-strengths).tolist():
        nearest = min(groups, key=lambda members: distances[index, members[0]], default=None)
        if nearest is not None and distances[index, nearest[0]] < 1:
            nearest.append(index)
        else:
            groups.append([index])
    return groups


def _with_strays(
    step: float,
    model: SpectralModel,
    kinds: list[Kind],
    strengths: np.ndarray,
    groups: list[list[int]],
) -> list[list[int]]:
    """Lines of two sources that fall together blur each other's columns. So a source with several
    lines on one column takes in any weak one at the place of its own overtones or sidebands."""
    centres, rates = model.poles()
    unresolved = model.resonant[0] & (rates < 2 * step)
    lines = unresolved | (np.array(kinds) == "harmonic")
    hosts = [members for members in groups if members[1:] and kinds[members[0]] == "harmonic"]
    kept = []
    for members in groups:
        index, homes = members[0], []
        for host in hosts if len(members) == 1 and lines[index] else []:
            lead = centres[host[0]]
            places = np.append(lead * np.arange(2, 10), 2 * lead - centres[host[1:]])
            near = np.abs(places - centres[index]).min() < 2 * step
            if near and strengths[index] < STRAY * strengths[host].sum():
                homes.append(host)
        if homes:
            max(homes, key=lambda host: model.similarity()[index, host[0]]).append(index)
        else:
            kept.append(members)
    return kept
