"""The sources' means and variances at every sample, given a fitted model.

Given the sources' variances in a tile, its posterior is a Wiener filter. The variances come from
the posterior in the tile and its neighbours, in a few rounds. No one frame length suits every
source, so three take turns, each starting from the last one's answer, and their means are
averaged by their precisions.
"""

import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

from unbraid_core.devices import blocks
from unbraid_core.progress import Progress
from unbraid_core.solvers.time_frequency.model import Model
from unbraid_core.solvers.time_frequency.tiles import (
    from_tiles,
    inverted,
    mirrored,
    mixed,
    parts_of,
    resampled,
    smoothed,
    to_tiles,
)

# Each pass: its hop as a multiple of the model's, and its rounds.
PASSES = ((1, 4), (2, 1), (0.5, 1))
NEIGHBOURS = 0.25, 0.15  # their weights in time and in frequency
MARGIN, FEWEST_HOPS = 3, 64  # around a block and in it, in the longest hop
# A tile costs the cube of its rows. With more, each source is filtered alone.
MOST_JOINT = 16
# No variance falls under these shares of the noise, and of the tile's total, which float32 needs.
OF_NOISE, OF_TOTAL = 0.01, 1e-6
# With a row for each source, all that is unknown is noise. A gentler correction for it then lets
# a tile that holds only noise fall silent.
GENTLE = 0.6


def posterior(signals: Tensor, model: Model, progress: Progress) -> tuple[Tensor, Tensor]:
    """Means and variances, (sources, samples), block by block. `signals` has no gaps."""
    samples, longest = signals.shape[1], 2 * model.hop
    margin, unit = MARGIN * longest, FEWEST_HOPS * longest
    means, variances = (signals.new_empty(model.reported, samples) for _ in range(2))
    for block in blocks(-(-samples // unit), unit * model.count, signals.device):
        start, length = unit * block.start, min(unit * block.stop, samples) - unit * block.start
        progress(start / samples)
        end = start + -(-length // longest) * longest + margin
        times = mirrored(torch.arange(start - margin, end, device=signals.device), samples)
        mean, variance = _of_block(mixed(model.projection, signals[:, times]), model)
        variance += mixed(model.leak_variances, mean.square())
        for whole, part in ((means, mean), (variances, variance)):
            whole[:, start : start + length] = part[: model.reported, margin : margin + length]
    return means, variances


def _of_block(rows: Tensor, model: Model) -> tuple[Tensor, Tensor]:
    columns = model.projection @ model.mixing
    noise = model.projection * model.noise_variances @ model.projection.T
    mean = mixed(torch.linalg.pinv(columns), rows)
    total, precision, variances = (torch.zeros_like(mean) for _ in range(3))
    for multiple, rounds in PASSES:
        hop = max(1, int(multiple * model.hop))
        # In units of the noise's spectrum, the noise is the same in every tile.
        colour = resampled(model.noise_colour, hop).float()
        tiles, guess = (parts_of(to_tiles(each, hop)).div_(colour.sqrt()) for each in (rows, mean))
        estimate, unknown = _of_tiles(tiles, _powers(guess), columns, noise, rounds)
        mean[:, hop:-hop] = from_tiles(torch.complex(*estimate.mul_(colour.sqrt()).unbind(1)))
        variance = interpolate((unknown @ colour)[None] / hop, scale_factor=hop, mode="linear")
        weight = pad(variance, (hop - hop // 2, hop // 2), "replicate")[0].reciprocal_()
        total.addcmul_(mean, weight)
        precision += weight
        variances += 1 / weight
    # The passes see the same data, so their average is no surer than one of them.
    return total / precision, variances / len(PASSES)


def _of_tiles(
    tiles: Tensor, powers: Tensor, columns: Tensor, noise: Tensor, rounds: int
) -> tuple[Tensor, Tensor]:
    """Each tile's posterior mean and variance, from a first guess at the sources' `powers`."""
    alone = 1 / (columns * torch.linalg.solve(noise, columns)).sum(0).float()[:, None, None]
    exponent = GENTLE if len(columns) == len(powers) else 1.0
    for _ in range(rounds + 1):
        prior = smoothed(powers, *NEIGHBOURS)
        prior += OF_NOISE * alone + OF_TOTAL * prior.sum(0)
        gains, precisions = _solved(tiles, prior, columns, noise)
        means, known = gains.mul_(prior[:, None]), precisions.mul_(prior).clamp_(1e-3, 1)
        # MacKay's update: a mean holds only the known share of a source's power.
        powers = _powers(means).div_(known**exponent)
    # Rounding must not leave less than would be unknown if the source were alone.
    return means, (prior * (1 - known)).maximum(prior.minimum(alone) / 2)


def _solved(tiles: Tensor, prior: Tensor, columns: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """aᵀS⁻¹x and aᵀS⁻¹a for each column a, where S is a tile's covariance."""
    size, count = columns.shape
    if size == count > MOST_JOINT:
        precisions = 1 / (prior + noise.diagonal().float()[:, None, None])
        return tiles * precisions[:, None], precisions
    outer, noise = (columns[:, None] * columns).flatten(0, 1), noise.float()[..., None, None]
    gains, precisions = prior.new_empty(count, *tiles.shape[1:]), torch.empty_like(prior)
    for frames in blocks(prior.shape[1], size**2 * prior.shape[2], prior.device):
        inverse = inverted(mixed(outer, prior[:, frames]).unflatten(0, (size, size)).add_(noise))
        solved = inverse[:, 0, None] * tiles[0, :, frames]
        for row in range(1, size):
            solved.addcmul_(inverse[:, row, None], tiles[row, :, frames])
        gains[:, :, frames] = mixed(columns.T, solved)
        precisions[:, frames] = mixed(outer.T, inverse.flatten(0, 1))
    return gains, precisions


def _powers(parts: Tensor) -> Tensor:
    return parts[:, 0].square().addcmul_(parts[:, 1], parts[:, 1]).div_(2)
