"""The sensors' noise: from directions that hold no source, or else from the quietest tiles."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from unbraid_core.solvers.time_frequency.adversary import by_chance
from unbraid_core.solvers.time_frequency.excerpt import Excerpt
from unbraid_core.solvers.time_frequency.outputs import Outputs
from unbraid_core.solvers.time_frequency.tiles import mixed

HOP, BLOCK_WIDTH = 64, 16
QUIET_SHARE = 0.2
QUIET = 0.5  # of the loudest tiles' power. Unless the quietest are under it, no noise shows.
MOSTLY_NOISE = 0.5  # of the floor. If so much is independent between channels, it is noise.
IN_BAND = 0.3  # of the noise's mean level. A stop band holds only leakage.
MEDIAN_SQUARE = 0.455  # of a unit Gaussian
SLACK, ROUNDS = 1.5, 20
NEGLIGIBLE = 2e-3  # nats per sample
NEARLY_GAUSSIAN, FAR = 0.35, 50.0  # information per sample, and a ratio of powers
ALIKE = 0.05  # information per sample: spectra that differ by about a decibel
# A Gaussian direction with this much of a channel's variance is a source, unless it is near the
# floor of the quietest tiles, or one of so many of about one power that they can only be noise.
LOUD, LOUDER, FEWEST_LOUD = 0.1, 4.0, 3
LEAST = 1e-9  # of a channel's variance


@dataclass(frozen=True)
class Noise:
    """Independent between channels. `colour` is its spectrum on equal bands, with a mean of 1."""

    variances: Tensor
    colour: Tensor

    def through(self, matrix: Tensor) -> Tensor:
        """The covariance of `matrix @ noise`."""
        return matrix * self.variances @ matrix.T


def split_off(
    outputs: Outputs, mixing: Tensor, floor: Noise, samples: int, fewest: int
) -> tuple[Tensor, Tensor]:
    """The rows that give sources, at least `fewest` if there are so many, and those of noise.

    Noise is stationary, and either far weaker than all else, or Gaussian and then white or of one
    spectrum in several directions. `mixing` takes the outputs to the channels, and `floor` is
    the noise that the quietest tiles show.
    """
    choice = outputs.choice
    chance = by_chance(len(outputs.shapes), samples) / 2 + NEGLIGIBLE
    steady = choice.stationary - choice.entropy < chance
    gaussian, hops = steady & (outputs.shapes < 2 * chance), choice.hops
    # Two spectra that are each estimated on `hop` bands differ by chance.
    alike = outputs.known < ALIKE + 6 * hops.maximum(hops[:, None]) / samples
    plain = gaussian & ((choice.white - choice.stationary < chance) | (alike & gaussian).any(1))
    plain |= steady & (outputs.shapes < NEARLY_GAUSSIAN) & _far_weaker(mixing.square().sum(0))
    powers, axes = torch.linalg.eigh(mixing[:, plain].T @ mixing[:, plain])
    loud = (powers > LOUD) & ((powers > LOUDER * powers[:1]) | (len(powers) < FEWEST_LOUD))
    columns = mixing[:, plain] @ axes
    loud &= (columns.square() / floor.variances[:, None]).sum(0) > LOUDER
    rows = torch.cat([outputs.unmixing[~plain], (axes.T @ outputs.unmixing[plain]).flip(0)])
    count = max(int((~plain).sum() + loud.sum()), fewest)
    return rows[:count], rows[count:]


def measured(white: Excerpt, whitening: Tensor, sources: Tensor, spare: Tensor) -> Noise:
    """From the rows `spare` of the whitened excerpt, which hold only noise."""
    outputs = mixed(spare, white.coefficients(_hop(white))).double()
    colour = outputs.square().mean((0, 1))
    colour = (colour / colour.mean()).clamp(min=1e-6)
    seen, filters = (
        outputs.flatten(1) @ outputs.flatten(1).T / outputs[0].numel(),
        spare @ whitening,
    )
    variances = (seen.trace() / filters.square().sum()).repeat(whitening.shape[1])
    for _ in range(ROUNDS):  # towards the most likely, from equal noise in all channels
        inverse = torch.linalg.solve(filters * variances @ filters.T, filters)
        ratios = (inverse * (seen @ inverse)).sum(0) / (inverse * filters).sum(0).clamp(min=1e-30)
        variances = (variances * ratios.sqrt()).clamp(LEAST, 1)
    # What only some directions hold is a weak source, and not noise in the others.
    heard = colour > IN_BAND
    powers = mixed(sources, white.coefficients(_hop(white))[..., heard]).square_()
    floors = (powers.median(1).values / MEDIAN_SQUARE / colour[heard]).quantile(QUIET_SHARE, 1)
    share = (SLACK * floors / ((sources @ whitening).square() @ variances)).amin().clamp(max=1)
    return Noise((share * variances).clamp(min=LEAST), colour)


def from_quiet_tiles(white: Excerpt, whitening: Tensor, rows: Tensor) -> tuple[Noise, Noise]:
    """The most white noise that the quietest tiles allow, and as much of it as they prove.

    They also hold the sources' own hiss, which is correlated between the channels. The sensors'
    noise is instead correlated between the outputs that `rows` unmix.
    """
    colour, colouring = whitening.new_ones(1), torch.linalg.pinv(whitening)
    floor, count, quiet = _quiet_covariance(white)
    covariance = colouring @ floor @ colouring.T + LEAST * torch.eye(len(colouring)).to(floor)
    levels = covariance.diagonal()
    unique = 1 / covariance.inverse().diagonal()
    most = unique * torch.linalg.eigvalsh(covariance / torch.outer(unique, unique).sqrt())[0]
    allowed = Noise((quiet * most).clamp(min=LEAST), colour)
    if (most / levels).mean() > MOSTLY_NOISE:
        return allowed, allowed
    seen, expected = rows @ floor @ rows.T, allowed.through(rows @ whitening)
    scales = torch.outer(seen.diagonal(), seen.diagonal()).sqrt().clamp(min=LEAST)
    seen, expected = (seen / scales).triu(1), (expected / scales).triu(1)
    size = expected.norm().clamp(min=1e-30)
    share = (((seen * expected).sum() / size - 2 / math.sqrt(count)) / size).clamp(max=1)
    return allowed, Noise((share * allowed.variances).clamp(min=LEAST), colour)


def _far_weaker(powers: Tensor) -> Tensor:
    ordered = powers.sort().values
    return powers <= (ordered * (ordered.roll(-1) > FAR * ordered)).amax()


def _hop(excerpt: Excerpt) -> int:
    return min(HOP, excerpt.longest_hop)


def _quiet_covariance(white: Excerpt) -> tuple[Tensor, int, bool]:
    """That of the quietest blocks, how many values it rests on, and whether they are quiet.

    Half of a block selects it and the other half measures, since the first is too quiet by choice.
    """
    hop = _hop(white)
    blocks = white.coefficients(hop)
    blocks = blocks.unflatten(2, (-1, min(BLOCK_WIDTH, hop))).unflatten(1, (-1, 2, 2))
    selecting, measuring = blocks.permute(3, 0, 1, 4, 2, 5).flatten(4).flatten(2, 3)
    order = selecting.square().sum((0, 2)).argsort()
    few = math.ceil(QUIET_SHARE * len(order))
    quietest, loudest = measuring[:, order[:few]], measuring[:, order[-few:]]
    low, high = (part.square().sum((0, 2)).log().mean() for part in (quietest, loudest))
    values = quietest.flatten(1).double()
    return values @ values.T / values.shape[1], values.shape[1], bool(low - high < math.log(QUIET))
