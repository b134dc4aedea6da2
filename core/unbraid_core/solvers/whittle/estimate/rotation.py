"""The adversary of the Whittle solver: equation 14.

Spectra leave open only the rotations among sources, so that is where the decoder answers the
discriminator.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from unbraid_core.progress import Tick
from unbraid_core.solvers.discriminator import (
    FEATURES,
    MOST_SHOWN,
    discriminator_loss,
    features_of,
    products_of,
)
from unbraid_core.solvers.whittle.estimate.likelihood import evaluate
from unbraid_core.solvers.whittle.model import SpectralModel
from unbraid_core.spectra.framing import filtered
from unbraid_core.spectra.periodogram import Bands

MOST_SAMPLES = 16_384
SWEEPS = 6
WELL_KNOWN = 0.7  # the share of a source that its mean must hold, for a rotation to act on it


@dataclass(frozen=True)
class Rotated:
    """The model after the adversary, L_D there, and the rotations that it has fixed."""

    model: SpectralModel
    loss: float
    constraints: list[Tensor]


@torch.inference_mode()
def rotate(
    model: SpectralModel, bands: Bands, signals: Tensor, weight: float, tick: Tick
) -> Rotated:
    """Turn each pair of sources that the discriminator tells from its shuffle."""
    if model.count < 2:
        return Rotated(model, 2 * math.log(2), [])
    evaluation = evaluate(model, bands)
    power, shares = evaluation.densities[0, :, 0], bands.widths / math.pi
    response = power.T[..., None] * model.mixing.mH @ evaluation.inverse[0]
    known = (power.square() * evaluation.along(model.mixing)[0][0]) @ shares / (power @ shares)
    real = torch.as_tensor(~model.phased[0], device=power.device)
    movable = real & (known > WELL_KNOWN)
    means = _means(response, bands, signals, MOST_SAMPLES if movable.sum() > 1 else MOST_SHOWN)
    unit = power / (power @ shares)[:, None]
    effective_samples = means.shape[1] / ((unit * shares) @ unit.T * shares.sum()).clamp(min=1)
    pairs = torch.outer(movable, movable).triu(1)
    threshold = FEATURES**2 + 7 * FEATURES + 2 * math.log(1 + int(pairs.sum()))
    curvatures: dict[tuple[int, int], float] = {}
    for _ in range(SWEEPS if pairs.any() else 0):
        strength = (
            products_of(features_of(means)[0]).square().sum((1, 3)) * effective_samples * pairs
        )
        turned = False
        for index in strength.flatten().argsort(descending=True)[
            : int((strength > threshold).sum())
        ]:
            tick()
            pair = divmod(int(index), model.count)
            scale = weight * float(effective_samples[pair]) / 4
            angle, curvatures[pair] = _best_angle(model, bands, means, pair, scale)
            model = _turned(model, pair, power.new_tensor([angle]))
            means[list(pair)] = _rotations(means.new_tensor(angle)).T @ means[list(pair)]
            turned |= abs(angle) > 0.01
        if not turned:
            break
    constraints = [
        _turned(model, pair, power.new_tensor([curvature**-0.5])).mixing[0] - model.mixing[0]
        for pair, curvature in curvatures.items()
        if curvature > 10
    ]
    return Rotated(model, discriminator_loss(means), constraints)


def _means(response: Tensor, bands: Bands, signals: Tensor, most: int) -> Tensor:
    """Rough posterior means of a stretch, from the filter's value in each band."""
    start = max(0, (signals.shape[1] - most) // 2)
    stretch = signals[:, start : start + most].to(response.device)
    nodes = math.tau * torch.fft.rfftfreq(
        stretch.shape[1], dtype=torch.float64, device=stretch.device
    )
    ends = bands.centres + bands.widths / 2
    covered = (nodes > ends[0] - bands.widths[0]) & (nodes < ends[-1])
    rows = (
        response.to(torch.complex64)[torch.searchsorted(ends[:-1], nodes)] * covered[:, None, None]
    )
    trim = stretch.shape[1] // 32  # the filter wraps round at the ends
    return filtered(rows, stretch[None])[0, :, trim : stretch.shape[1] - trim]


def _best_angle(
    model: SpectralModel, bands: Bands, means: Tensor, pair: tuple[int, int], scale: float
) -> tuple[float, float]:
    """The rotation with the least loss of equation 14, and the adversary's curvature there."""

    def losses(angles: Tensor) -> tuple[Tensor, Tensor]:
        turned = _rotations(angles.float()).mT @ means[list(pair)]
        adversary = scale * products_of(features_of(turned)[0])[:, 0, :, 1].square().sum((1, 2))
        return adversary, adversary + evaluate(_turned(model, pair, angles), bands).loss

    step = math.pi / 16
    angles = step * torch.arange(-4, 4).to(bands.weights)
    angle, curvature = float(angles[losses(angles)[1].argmin()]), 0.0
    for step in (math.pi / 24, math.pi / 72):
        adversary, (left, middle, right) = losses(angle + step * angles.new_tensor([-1, 0, 1]))
        bend = float(left - 2 * middle + right)
        angle += step * max(-1, min(1, float(left - right) / (2 * bend))) if bend > 0 else 0
        curvature = float(adversary.diff(n=2)) / step**2
    return angle, curvature


def _rotations(angles: Tensor) -> Tensor:
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([cos, -sin, sin, cos], -1).unflatten(-1, (2, 2))


def _turned(model: SpectralModel, pair: tuple[int, int], angles: Tensor) -> SpectralModel:
    turned = model.candidates([0] * len(angles))
    mixing = turned.mixing
    mixing[:, :, list(pair)] = mixing[:, :, list(pair)] @ _rotations(angles).to(mixing)
    return replace(turned, mixing=mixing)
