"""Tell what each fitted component is, and gather the components that are one source."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unbraid_core.result import Kind
from unbraid_core.solvers.collapsed.bands import Bands, Periodogram
from unbraid_core.solvers.collapsed.kernels import Kernel
from unbraid_core.solvers.collapsed.model import Model
from unbraid_core.solvers.collapsed.objective import Evaluation, evaluate
from unbraid_core.solvers.collapsed.peaks import chance, standing
from unbraid_core.solvers.collapsed.scoring import WIDEST_MODE

# No structure is this lightly damped.
LEAST_DAMPING = 5e-4
# A mode is most of the power at its own frequency, in some sensor or along its own shape.
PROMINENT = 0.5
# An overtone of a mode that is not quite linear is at most this share of it.
OVERTONE = 0.01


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


def gather(periodogram: Periodogram, model: Model, bands: Bands, merge_broad: bool) -> list[Group]:
    """The model's sources, the best supported first.

    A periodic source is several lines on one mixing column. With `merge_broad`, broad
    components on one column are one source too, whose spectrum no single kernel fits.
    """
    if not model.count:
        return []
    at, support = evaluate(model, bands), standing(model, bands)
    strengths = (variances(at) * model.mixing[0].abs().square().sum(0)).cpu().numpy()
    supported = support.evidence > chance(periodogram) * support.dispersion
    kinds = _kinds(periodogram, at, strengths, supported)
    cosines = similarity(model)
    groups: list[list[int]] = []
    for index in np.argsort(-strengths).tolist():
        # A column that rests on E nats of evidence is known to about 1/E, squared, per channel.
        doubt = 0.004 + 4 * model.channels / max(support.evidence[index], 1) ** 1.5
        homes = [
            members
            for members in groups
            if 1 - cosines[index, members[0]] < min(doubt, 0.1)
            and _may_join(periodogram, model, kinds, index, members[0], merge_broad)
        ]
        if homes:
            max(homes, key=lambda members: cosines[index, members[0]]).append(index)
        else:
            groups.append([index])
    found = [
        Group(each, kinds[each[0]], support.evidence[each].sum(), support.dispersion[each[0]])
        for each in groups
    ]
    aside = model.background is not None
    return sorted(
        found, key=lambda g: (aside and g.kind == "broadband", -g.evidence / g.dispersion)
    )


def variances(at: Evaluation) -> Tensor:
    """Each component's own variance, within the bands."""
    return at.densities[0, :, 0] @ at.bands.widths / math.pi


def similarity(model: Model) -> np.ndarray:
    """The modal assurance criterion of each pair of columns."""
    columns = torch.nn.functional.normalize(model.mixing[0], dim=0, eps=1e-100)
    return (columns.mH @ columns).abs().square().cpu().numpy()


def loadings(at: Evaluation, groups: list[Group]) -> tuple[Tensor, Tensor]:
    """Each source's mixing column, and the weights (sources, components) that make it up.

    A source has unit variance, and the phase that makes its column as real as it can be.
    """
    mixing, own = at.model.mixing[0], variances(at)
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


def _kinds(
    periodogram: Periodogram, at: Evaluation, strengths: np.ndarray, supported: np.ndarray
) -> list[Kind]:
    model = at.model
    centres, rates = model.poles()
    kinds: list[Kind] = []
    for index, kernel in enumerate(model.kernels[0]):
        if kernel < Kernel.OSCILLATOR:
            kinds.append("smooth" if rates[index] < 1 else "broadband")
        elif rates[index] > 0.9 * WIDEST_MODE * centres[index]:
            kinds.append("broadband")
        elif _is_line(periodogram, at, index):
            kinds.append("harmonic")
        else:
            kinds.append(
                "mode" if supported[index] and _share(at, index) > PROMINENT else "broadband"
            )
    for index in [index for index, kind in enumerate(kinds) if kind == "mode"]:
        for parent, kind in enumerate(kinds):
            weak = kind in ("mode", "harmonic") and strengths[index] < OVERTONE * strengths[parent]
            if weak and _is_multiple(
                periodogram, centres[index], centres[parent], rates[parent], 6
            ):
                kinds[index] = "harmonic"
    return kinds


def _share(at: Evaluation, index: int) -> float:
    """The component's share of the power at its own frequency, where that share is largest."""
    band = (at.bands.centres - at.model.priors[0, index, 1]).abs().argmin()
    total, column = torch.linalg.inv(at.inverse[0, band]), at.model.mixing[0, :, index]
    sizes = column.abs().square()
    along = sizes.sum().square() / (column.conj() @ total @ column).real
    return float(
        at.densities[0, index, 0, band] * max(along, (sizes / total.diagonal().real).max())
    )


def _is_line(periodogram: Periodogram, at: Evaluation, index: int) -> bool:
    """Whether a peak is a machine's: too sharp for a structure, or steady in amplitude."""
    centre, rate = (float(values[index]) for values in at.model.poles())
    if rate + 2 / periodogram.samples < LEAST_DAMPING * centre:
        return True
    unsteadiness, noise = _envelope(periodogram, at, index, centre, rate)
    if rate * periodogram.samples < 1:
        return unsteadiness < 0.05 + 2 * noise
    return unsteadiness < 0.1 and noise < 0.2


def _envelope(
    periodogram: Periodogram, at: Evaluation, index: int, centre: float, rate: float
) -> tuple[float, float]:
    """How much a peak's power varies over time, and the share of noise in that measurement.

    The first is 0 for a steady line and 1 for a resonance under random load.
    """
    width = max(2 * rate, 3 * periodogram.step)
    low, high = periodogram.position(centre + 5 * width * np.array([-1, 1])).round()
    bins = np.arange(max(low, 0), min(high + 1, periodogram.count)).astype(int)
    frequencies = at.bands.centres.new_tensor(periodogram.frequency(bins))
    bands = torch.searchsorted((at.bands.centres + at.bands.widths / 2)[:-1], frequencies)
    column = at.model.mixing[0, :, index].to(torch.complex128)
    filters = (at.inverse[0].to(column) @ column).conj()
    seen = (filters @ column).real
    rest = (1 / seen - at.densities[0, index, 0]).clamp(min=1e-30)[bands]
    values = periodogram.coefficients[:, bins[0] : bins[-1] + 1].to(column).T
    values = (values * (filters / seen[:, None])[bands]).sum(1)
    # Wiener's filter for a peak this wide, so that close neighbours are kept out.
    wide = width / ((frequencies - centre).square() + width**2)
    gain = wide / (wide + rest) * (-((frequencies - centre) / (3 * width)).square()).exp()
    power = torch.fft.ifft(values * gain, 4 * len(bins), norm="forward").abs().square()
    power = power[periodogram.untapered(len(power))]
    noise = min(float(gain.square() @ rest / power.mean()), 0.9)
    spread = float(power.var() / power.mean().square())
    return (spread - noise * (2 - noise)) / (1 - noise) ** 2, noise


def _may_join(
    periodogram: Periodogram, model: Model, kinds: list[Kind], index: int, lead: int, broad: bool
) -> bool:
    centres, rates = model.poles()
    if "mode" in (kinds[index], kinds[lead]):
        return False
    if model.channels == 1:  # where every column is the same
        lines = kinds[index] == kinds[lead] == "harmonic"
        return lines and _is_multiple(periodogram, centres[index], centres[lead], rates[lead], 50)
    return kinds[lead] == "harmonic" or kinds[index] == "harmonic" or broad


def _is_multiple(
    periodogram: Periodogram, frequency: float, base: float, rate: float, highest: int
) -> bool:
    order = round(frequency / base)
    return 2 <= order <= highest and abs(frequency / order - base) < rate + periodogram.step / 3
