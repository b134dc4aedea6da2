"""Gather the fitted components that are one source."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unbraid_core.solvers.whittle.estimate.likelihood import Evaluation, evaluate
from unbraid_core.solvers.whittle.model import SpectralModel
from unbraid_core.solvers.whittle.select.kinds import kinds_of, multiples
from unbraid_core.solvers.whittle.select.significance import detection_threshold, peak_statistics
from unbraid_core.spectra.periodogram import Bands, Periodogram
from unbraid_core.types.result import Kind

# How much further columns may stray, where that brings the count nearer to what was asked.
LENIENT = 8
# Unless it is a mode, what has under this share of the variance is counted as noise, if it is
# broadband or has under this many times the evidence that it needs.
FAINT, WEAK = 1e-3, 8
STRAY = 0.2  # the most that a stray line has of its source's variance


@dataclass(frozen=True)
class Group:
    """The components of one source, the strongest first."""

    members: list[int]
    kind: Kind
    evidence: float
    dispersion: float

    @property
    def lead(self) -> int:
        return self.members[0]


def gather(
    periodogram: Periodogram,
    model: SpectralModel,
    bands: Bands,
    expected: np.ndarray,
    wanted: int | None,
    fewest: int,
) -> list[Group]:
    """The model's sources, the best supported first, and no fewer than `fewest`.

    A periodic source is several lines on one mixing column. Where no count is `wanted`, broad
    components on one column are one source too, whose spectrum no single kernel fits.
    """
    if not model.count:
        return []
    evaluation, support = evaluate(model, bands), peak_statistics(model, bands)
    strengths = (variances(evaluation) * model.mixing[0].abs().square().sum(0)).cpu().numpy()
    needed = detection_threshold(periodogram, model.poles()[0], expected) * support.dispersion
    kinds = kinds_of(periodogram, evaluation, strengths, support, support.evidence / needed)
    distances = _distances(periodogram, model, kinds, support.evidence, wanted is None)
    groups = _join(distances, strengths)
    if wanted is not None and len(groups) > wanted:
        groups = _join(distances / LENIENT, strengths)
    groups = _with_strays(periodogram, model, kinds, strengths, groups)
    while len(groups) < fewest:
        largest = max(
            groups, key=lambda members: strengths[members[1:]].sum() + len(members) / 1e30
        )
        groups.append([largest.pop(1)])
    found = [
        Group(each, kinds[each[0]], support.evidence[each].sum(), support.dispersion[each[0]])
        for each in groups
    ]
    if wanted is None:
        shares = strengths / model.channels
        found = [
            group
            for group in found
            if group.kind == "mode"
            or shares[group.members].sum() > FAINT
            or (group.kind != "broadband" and group.evidence > WEAK * needed[group.lead])
        ]
    aside = model.noise.local
    return sorted(found, key=lambda group: (aside and group.kind == "broadband", -group.evidence))


def variances(evaluation: Evaluation) -> Tensor:
    """Each component's own variance, within the bands."""
    return evaluation.densities[0, :, 0] @ evaluation.bands.widths / math.pi


def loadings(evaluation: Evaluation, groups: list[Group]) -> tuple[Tensor, Tensor]:
    """Each source's mixing column, and the weights (sources, components) that make it up.

    A source has unit variance, and the phase that makes its column as real as it can be.
    """
    mixing, own = evaluation.model.mixing[0], variances(evaluation)
    columns = mixing[:, [group.lead for group in groups]]
    if columns.is_complex():
        columns = columns * (-0.5j * columns.square().sum(0).angle()).exp()
    columns = torch.nn.functional.normalize(columns, dim=0, eps=1e-100)
    belongs = own.new_zeros(len(groups), len(own))
    for row, group in enumerate(groups):
        belongs[row, group.members] = 1
    weights = columns.mH @ mixing * belongs
    sizes = (weights.abs().square() @ own).sqrt().clamp(min=1e-100)
    return columns * sizes, weights / sizes[:, None]


def _distances(
    periodogram: Periodogram,
    model: SpectralModel,
    kinds: list[Kind],
    evidence: np.ndarray,
    broad: bool,
) -> np.ndarray:
    """How far each component's column is from each other's, in units of what is allowed."""
    centres, rates = model.poles()
    lines, modes = (np.array(kinds) == kind for kind in ("harmonic", "mode"))
    related = np.outer(lines, lines) & multiples(periodogram, centres, rates)
    if model.channels == 1:  # where every column is the same
        return np.where(related, 0, np.inf)
    # The less evidence a column rests on, the further it strays.
    allowed = (0.005 + 4 * model.channels / evidence.clip(1) ** 1.5).clip(max=0.1)[:, None]
    allowed = np.where(related, (10 * allowed).clip(max=0.6), allowed)
    apart = modes[:, None] | modes | ~(broad | lines[:, None] | lines)
    return np.where(apart, np.inf, (1 - model.similarity()) / allowed)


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
    periodogram: Periodogram,
    model: SpectralModel,
    kinds: list[Kind],
    strengths: np.ndarray,
    groups: list[list[int]],
) -> list[list[int]]:
    """Lines of two sources that fall together blur each other's columns. So a source with several
    lines on one column takes in any weak one at the place of its own overtones or sidebands."""
    centres, rates = model.poles()
    unresolved = model.resonant[0] & (rates < 2 * periodogram.resolution)
    lines = unresolved | (np.array(kinds) == "harmonic")
    hosts = [members for members in groups if members[1:] and kinds[members[0]] == "harmonic"]
    kept = []
    for members in groups:
        index, homes = members[0], []
        for host in hosts if len(members) == 1 and lines[index] else []:
            lead = centres[host[0]]
            places = np.append(lead * np.arange(2, 10), 2 * lead - centres[host[1:]])
            near = np.abs(places - centres[index]).min() < 2 * periodogram.resolution
            if near and strengths[index] < STRAY * strengths[host].sum():
                homes.append(host)
        if homes:
            max(homes, key=lambda host: model.similarity()[index, host[0]]).append(index)
        else:
            kept.append(members)
    return kept
