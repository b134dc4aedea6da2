"""Find more sources than channels, by the directions that some tiles have to themselves.

Where one source is alone, the tiles around have a covariance of rank one, along its column. Such
tiles cluster within their own error. Those that are pure by chance scatter widely.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from unbraid_core.progress import Tick
from unbraid_core.solvers.time_frequency.excerpt import Excerpt

MOST_IMPURE = 0.05  # of a tile's power, off its own direction
FEWEST_TILES, MOST_TILES = 32, 3000  # for each cluster
CANDIDATES, SHIFTS = 96, 4
CLEAR = 7.0  # standard deviations. Neighbouring tiles are alike, so chance reaches 4 or 5.
CLAIMED = 0.4  # the wider bell's height at four of a tile's own widths
FINEST = 1e-5  # a squared angle. No tile is trusted to be more exact.
WIDER = 3.0  # the surroundings that a cluster is compared with, in its own widths


def sparsest_hop(excerpt: Excerpt, hop: int) -> int:
    """Double `hop` for as long as the sources then overlap less."""
    least = _overlap(excerpt, hop)
    while hop < excerpt.longest_hop and (overlap := _overlap(excerpt, 2 * hop)) < least:
        hop, least = 2 * hop, overlap
    return hop


def find_directions(
    excerpt: Excerpt, hop: int, noise: float, fewest: int, most: int, tick: Tick
) -> tuple[Tensor, int]:
    """Unit columns in a whitened excerpt, and how many of them are clear. Those come first.

    `noise` is the noise's largest variance in any direction. A tile's error is the variance of
    its axis's angle.
    """
    local = excerpt.local_covariances(hop)
    power, impurity = _purity(local)
    errors, order = (impurity + noise / power + FINEST).sort()
    order = order[: max(int((errors < MOST_IMPURE).sum()), FEWEST_TILES * fewest)]
    axes, errors = _leading_axes(local[:, :, order] / power[order]), errors[: len(order)] / 2
    found: list[tuple[float, Tensor]] = []
    while len(found) < most and len(errors):
        tick()
        score, column = _clearest(axes[:, :MOST_TILES], errors[:MOST_TILES])
        if score < CLEAR and len(found) >= fewest:
            break
        found.append((score, column))
        others = _closeness(column, axes, errors)[1][0] < CLAIMED
        axes, errors = axes[:, others], errors[others]
    found.sort(key=lambda each: -each[0])
    # Where the tiles run out before the count does, any direction is as good as another.
    spare = torch.randn(len(axes), max(fewest - len(found), 0), device=axes.device)
    columns = torch.cat([*(column for _, column in found), normalize(spare, dim=0)], 1)
    return columns.double(), sum(score >= CLEAR for score, _ in found)


def _clearest(axes: Tensor, errors: Tensor) -> tuple[float, Tensor]:
    """The best cluster's score and column: the best of some tiles' own axes, then mean shift."""
    tried = axes[:, :: math.ceil(len(errors) / CANDIDATES)]
    column = tried[:, _excess(tried, axes, errors).argmax(0, keepdim=True)]
    for _ in range(SHIFTS):
        pull = _closeness(column, axes, errors)[0] / errors.sqrt()
        column = normalize(axes * pull @ (axes.T @ column), dim=0)
    return float(_excess(column, axes, errors)), column


def _overlap(excerpt: Excerpt, hop: int) -> float:
    power, impurity = _purity(excerpt.local_covariances(hop))
    return float(power @ impurity / power.sum())


def _purity(local: Tensor) -> tuple[Tensor, Tensor]:
    """Each tile's power, and about the share of it that lies off its leading direction."""
    power = local.diagonal().sum(1) + 1e-12
    return power, (1 - (local / power).square_().sum((0, 1))).clamp_(min=0) / 2


def _leading_axes(local: Tensor) -> Tensor:
    """By power iteration, which for a nearly pure tile needs two steps."""
    axes = local.take_along_dim(local.diagonal().argmax(1)[None, None], 1)[:, 0]
    for _ in range(2):
        axes = (local * axes).sum(1)
    return axes / axes.square().sum(0).sqrt().clamp(min=1e-20)


def _closeness(columns: Tensor, axes: Tensor, errors: Tensor) -> tuple[Tensor, Tensor]:
    """(columns, tiles): a bell of each tile's own width, and one that is `WIDER`."""
    exponents = ((columns.T @ axes).square_().sub_(1) / (2 * errors)).clamp_(min=-30 * WIDER**2)
    return exponents.clamp(min=-30).exp_(), exponents.div_(WIDER**2).exp_()


def _excess(columns: Tensor, axes: Tensor, errors: Tensor) -> Tensor:
    """Tiles at each column, beyond an even spread of those around it, in standard deviations."""
    near, wide = _closeness(columns, axes, errors)
    inside, expected = near.sum(1), wide.sum(1) / WIDER
    return (inside - expected) / (expected / 3 + 1).sqrt()
