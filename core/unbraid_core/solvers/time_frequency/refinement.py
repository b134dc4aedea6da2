"""Refine the mixing by the likelihood of the whole model, S(t, f) = Σ vᵢ(t, f) aᵢaᵢᵀ + N.

An unmixing that ignores the noise bends itself to whiten it, and by much where the columns are
nearly dependent. Here the noise is part of the model. Only loud tiles are used, since only there
are the variances known well.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from unbraid_core.progress import Tick
from unbraid_core.solvers.time_frequency.tiles import inverted, mixed

MOST_TILES, FEWEST_TILES = 2000, 16
AUDIBLE = 4.0  # times the noise's power
FAINTEST = 0.1  # of the noise's power: a variance that reached zero could not come back
MOST_STEPS, VARIANCE_ROUNDS = 25, 2
LONGEST_STEP, SETTLED = 0.2, 2e-3  # radians


def refined(local: Tensor, columns: Tensor, noise: Tensor, free: Tensor, tick: Tick) -> Tensor:
    """Square `columns`, made more likely for the covariances `local`, (rows, rows, tiles).

    Fisher scoring, one column at a time. Column j may take on some of column i if `free[i, j]`.
    """
    size, columns = len(columns), normalize(columns, dim=0)
    loudest = local.diagonal().sum(1).topk(min(MOST_TILES, local.shape[2])).indices
    local = local[:, :, loudest].double()
    local = local[:, :, (local * noise.inverse()[..., None]).sum((0, 1)) > AUDIBLE * size]
    variances = _outer(columns.inverse().T).T @ local.flatten(0, 1)
    for _ in range(MOST_STEPS if local.shape[2] >= FEWEST_TILES else 0):
        tick()
        variances, steps = _scored(local, columns, noise, variances)
        steps = columns @ (torch.linalg.solve(columns, steps) * free)
        longest = steps.norm(dim=0).amax()
        columns = normalize(columns + steps * (LONGEST_STEP / longest).clamp(max=1), dim=0)
        if longest < SETTLED:
            break
    return columns


def _scored(
    local: Tensor, columns: Tensor, noise: Tensor, variances: Tensor
) -> tuple[Tensor, Tensor]:
    """Better variances, (sources, tiles), and each column's step with them profiled out."""
    outer, square = _outer(columns), noise.shape
    least = FAINTEST / (columns * torch.linalg.solve(noise, columns)).sum(0)[:, None]
    ratios = torch.ones_like(variances)
    for _ in range(VARIANCE_ROUNDS + 1):
        variances = (variances * ratios).maximum(least)
        precision = inverted((outer @ variances).unflatten(0, square) + noise[..., None])
        filters = mixed(columns.T, precision)  # S⁻¹a, as (sources, rows, tiles)
        passed = (filters[:, None] * local).sum(2)
        expected = outer.T @ precision.flatten(0, 1)
        ratios = (passed * filters).sum(1) / expected
    residuals = (precision * passed[:, None]).sum(2) - filters * ratios[:, None]
    gradient, weighted = (residuals * variances[:, None]).sum(2), filters * variances[:, None]
    fisher = ((variances.square() * expected) @ precision.flatten(0, 1).T).unflatten(1, square)
    fisher -= weighted @ weighted.mT
    # A column's length trades with its variances, so nothing else holds it.
    fisher += fisher.diagonal(dim1=1, dim2=2).mean(1)[:, None, None] * outer.T.unflatten(1, square)
    return variances, torch.linalg.solve(fisher, gradient).T


def _outer(columns: Tensor) -> Tensor:
    return (columns[:, None] * columns).flatten(0, 1)
