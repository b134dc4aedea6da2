"""Each kernel's spectrum, and its slopes by the kernel's parameters.

A source's parameters are (log time scale, frequency, tilt, log reach); only an oscillator uses
the last three. Times are in samples and frequencies in radians per sample. A spectrum's mean
over all frequencies is the variance.
"""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
import torch
from torch import Tensor


class Kernel(IntEnum):
    SQUARED_EXPONENTIAL = 0
    MATERN = 1
    OSCILLATOR = 2
    PHASED_OSCILLATOR = 3  # an oscillator whose mixing column is complex


NAMES = ("squared-exponential", "matern", "oscillator", "oscillator")
SHORTEST = 0.3  # a length scale at which a source is white
LINE = 2.7  # the half-width of a steady line, in radians per record
# An oscillator's tilt and log reach: their usual values, and how far they usually stray.
USUAL, STRAY = (1.0, math.log(0.5)), (1.0, 0.7)


@dataclass(frozen=True)
class Leakage:
    """How a finite record widens a line: by `width`, with skirts that end at `skirt`."""

    width: float | Tensor
    skirt: float


def half_width(rate: Any, leak: Any) -> Any:
    """A record's length adds to a wide peak's width, and sets that of a line."""
    return (rate * (rate + 2 * leak) + (LINE * leak) ** 2) ** 0.5


def spectra(
    kernels: np.ndarray,
    priors: Tensor,
    nodes: Tensor,
    leakage: Leakage,
    local: bool,
    with_slopes: bool = False,
) -> Tensor:
    """(..., sources, 1 or 5, bands): the spectrum, then its slopes, averaged over each band.

    `priors` is (..., sources, 4), and `nodes` is (nodes, bands).
    """
    rows = priors.reshape(-1, 4)
    out = rows.new_zeros(len(rows), 5 if with_slopes else 1, nodes.shape[-1])
    families = np.minimum(kernels.ravel(), Kernel.OSCILLATOR)
    for family in np.unique(families):
        members = np.flatnonzero(families == family)
        chosen = slice(None) if len(members) == len(rows) else torch.as_tensor(members)
        parameters = rows[chosen].T[..., None, None]
        if family == Kernel.OSCILLATOR:
            terms = _oscillator(nodes, parameters, leakage, local, with_slopes)
        elif family == Kernel.MATERN:
            terms = _matern(nodes, parameters[0].exp())
        else:
            terms = _squared_exponential(nodes, parameters[0].exp())
        terms = terms[: out.shape[1]]
        out[chosen, : len(terms)] = torch.stack(terms, 1).mean(2)
    return out.unflatten(0, priors.shape[:-1])


def _squared_exponential(nodes: Tensor, length: Tensor) -> list[Tensor]:
    folds = 1 if length.min() > 1.5 else 2
    aliases = nodes + math.tau * torch.arange(-folds, folds, device=nodes.device).view(-1, 1, 1, 1)
    squares = (length * aliases).square().clamp(max=120)
    bells = (-0.5 * squares).exp() * (math.sqrt(math.tau) * length)
    density = bells.sum(0)
    return [density, density - (bells * squares).sum(0)]


def _matern(nodes: Tensor, length: Tensor) -> list[Tensor]:
    rate = math.sqrt(3) / length
    sinh, cosh = rate.sinh(), rate.cosh()
    inverse = 0.5 / ((rate / 2).sinh().square() + (nodes / 2).sin().square())
    poisson = sinh * inverse  # the spectrum of exp(-rate |lag|)
    return [
        (sinh - rate * cosh) * inverse + rate * poisson.square(),
        rate.square() * poisson * (1 - 3 * cosh * inverse + 2 * poisson.square()),
    ]


def _oscillator(
    nodes: Tensor,
    parameters: Tensor,
    leakage: Leakage,
    local: bool,
    with_slopes: bool,
) -> list[Tensor]:
    """A pair of poles whose resonance has unit variance.

    `tilt` is 0 for a displacement, 1 for a velocity (a damped cosine) and 2 for an acceleration.
    Beside a smooth background (`local`), the tails fade out over `reach` in log frequency, as
    real ones are bent by other modes and by filters. What fades is a smooth bump, which the
    background can take, so the damping stays unbiased.
    """
    log_decay, centre, tilt, log_reach = parameters
    damping = (-log_decay).exp()
    width = half_width(damping, leakage.width)
    near, far = nodes - centre, nodes + centre
    distance = 4 * (near / 2).sin().square()
    near_pole = 1 / (distance + width.square())
    far_pole = 1 / (4 * (far / 2).sin().square() + width.square())
    at_peak = 4 * centre.sin().square() + width.square()
    skirts = 1 / (1 + (distance / leakage.skirt**2).square())
    height = damping + (width - damping) * skirts
    nodes = nodes.clamp(min=1e-12)
    slant = 2 * ((nodes / 2).sin().log() - (centre / 2).sin().log())
    reach = log_reach.exp()
    away = (nodes.log() - centre.log()) / reach if local else torch.zeros_like(reach)
    fade = away.square()
    density = (tilt * slant - fade).clamp(min=-25).exp() * height * near_pole * far_pole * at_peak
    if not with_slopes:
        return [density]
    widening = (damping + leakage.width) / width
    by_width = 2 * width * (near_pole + far_pole - 1 / at_peak)
    by_decay = damping * (widening * by_width - (1 + (widening - 1) * skirts) / height)
    skirt_slope = (2 * (width - damping) / leakage.skirt**4) * skirts.square() * distance / height
    by_centre = 2 * (near.sin() * (near_pole + skirt_slope) - far.sin() * far_pole) + (
        4 * (2 * centre).sin() / at_peak - tilt / (centre / 2).tan()
    )
    by_centre = by_centre + away * (2 / (reach * centre))
    return [density, *(density * slope for slope in (by_decay, by_centre, slant, 2 * fade))]
