"""First means for an MLP decoder: slow features of a polynomial expansion, one at a time.

Where sensors saturate, a principal axis can be a bend in the surface and not a source, and a fit
that starts from it stays folded. The slowest smooth function of the channels is, whatever the
bends, a function of the slowest source alone. With it regressed out, the same holds for the next.
"""

import math
from itertools import combinations_with_replacement

import torch
from torch import Tensor

from unbraid_core.cleaning.whitening import whitening_of

SAMPLES_PER_TERM = 20


def slow_sources(signals: Tensor, sources: int) -> Tensor:
    """(channels, windows, samples) -> (sources, windows, samples), each standard normal."""
    shape = signals.shape[1:]
    channels = signals.flatten(1).double().cpu()
    # Bends take a few more axes than there are sources.
    axes = _whitened(channels)[: sources + 3]
    found = channels[:0]
    for index in range(sources - 1):
        terms = _whitened(_rest(_powers(axes, 2 if index else 3), found))
        changes = terms.unflatten(1, shape).diff().flatten(1)
        slowest = torch.linalg.eigh(changes @ changes.T).eigenvectors[:, 0] @ terms
        found = torch.cat([found, _normal(slowest)[None]])
    # The fastest source is what is left, most of all.
    found = torch.cat([found, _normal(_whitened(_rest(channels, found))[0])[None]])
    return found.unflatten(1, shape).to(signals)


def _powers(rows: Tensor, degree: int) -> Tensor:
    """Products of the rows, up to this degree or the highest that the samples can bear."""
    while degree > 1 and math.comb(len(rows) + degree, degree) * SAMPLES_PER_TERM > rows.shape[1]:
        degree -= 1
    picks = (combinations_with_replacement(range(len(rows)), n + 1) for n in range(degree))
    return torch.stack([rows[list(pick)].prod(0) for same in picks for pick in same])


def _rest(rows: Tensor, found: Tensor) -> Tensor:
    """What a polynomial in `found` does not explain."""
    if not len(found):
        return rows
    basis = _whitened(_powers(found, 3))
    return rows - rows @ basis.T @ basis / rows.shape[1]


def _whitened(rows: Tensor) -> Tensor:
    """Principal components at unit variance, largest first."""
    rows = rows - rows.mean(1, keepdim=True)
    return whitening_of(rows, faintest=1e-8) @ rows


def _normal(row: Tensor) -> Tensor:
    """The monotone map to a standard normal, in the sense that makes the first value low."""
    scores = torch.special.ndtri((row.argsort().argsort() + 0.5).double() / len(row))
    return scores if scores[0] < 0 else -scores
