"""Make a whitened excerpt's rows independent: the priors and the adversary, in turns."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from unbraid_core.progress import Tick
from unbraid_core.solvers.time_frequency import adversary
from unbraid_core.solvers.time_frequency.excerpt import Excerpt
from unbraid_core.solvers.time_frequency.prior import Choice, Tiling, choose_priors, tilings_of
from unbraid_core.solvers.time_frequency.unmixing import descend, rotation_information

MOST_ROUNDS, STEPS = 20, 8
SETTLED = 0.5  # nats for each pair of outputs, over the whole excerpt


@dataclass(frozen=True)
class Outputs:
    """As many as the excerpt has rows, each of unit variance. Some may be noise.

    `known` is the priors' information on the rotation of each pair, and `taken` says where the
    adversary had the last word. `shapes` is the information in each one's histogram.
    """

    unmixing: Tensor
    choice: Choice
    known: Tensor
    taken: Tensor
    shapes: Tensor
    converged: bool

    def among(self, inner: Excerpt, rows: Tensor, nearest: Tensor) -> "Outputs":
        """The outputs `nearest` alone, as the `rows` of an excerpt that holds just them."""
        known, taken = (pairs[nearest][:, nearest] for pairs in (self.known, self.taken))
        choice = choose_priors(inner, rows, tilings_of(inner))
        return Outputs(rows, choice, known, taken, self.shapes[nearest], self.converged)


def independent_outputs(
    white: Excerpt, rows: Tensor, tilings: tuple[Tiling, ...], adversary_weight: float, tick: Tick
) -> Outputs:
    """From the unmixing `rows`, with each output's prior on one of the `tilings`."""
    samples = white.samples
    tolerance = SETTLED * len(rows) * (len(rows) - 1) / 2 / white.length
    choice, loss = choose_priors(white, rows, tilings), math.inf
    for _ in range(MOST_ROUNDS):
        rows, curvature = descend(white, rows, choice.priors, STEPS, tolerance / 4, tick)
        rows, known = normalize(rows), rotation_information(curvature)
        turned, taken, shapes = adversary.separated(
            rows.float() @ samples, known, adversary_weight, tick
        )
        rows = normalize(turned @ rows)
        choice, before = choose_priors(white, rows, tilings), loss
        loss = float(choice.entropy.sum() - torch.linalg.slogdet(rows).logabsdet)
        if converged := before - loss <= tolerance:
            break
    return Outputs(rows, choice, known, taken, shapes, converged)
