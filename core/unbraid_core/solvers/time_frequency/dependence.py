"""Whether one real matrix explains a record. Echoes, delays and modes leave outputs coherent."""

import torch

from unbraid_core.solvers.time_frequency.excerpt import Excerpt
from unbraid_core.solvers.time_frequency.model import Model
from unbraid_core.solvers.time_frequency.tiles import resampled

LONGEST_HOP, RUN = 512, 2
UNRESOLVED = 2  # frequencies. In the lowest, successive frames hold the same slow swing.
SEGMENTS = 64
SWELLING, TOGETHER = 0.45, 0.5  # an envelope's coefficient of variation, and a correlation


def coherence(excerpt: Excerpt, model: Model) -> float:
    """The share of an output that a louder one predicts, frequency by frequency.

    It is averaged over the outputs by their power in the channels. The cross-spectra of alternate
    runs of frames are multiplied, so that chance adds nothing. With more sources than rows, only
    the imaginary part is out of place.
    """
    hop = min(LONGEST_HOP, excerpt.longest_hop)
    tiles = excerpt.through(model.projection).tiles(hop).unflatten(1, (-1, 2, RUN))
    tiles = tiles.permute(2, 4, 0, 1, 3).flatten(3).contiguous()
    halves = tiles @ tiles.mH / (2 * tiles.shape[3])
    powers = halves.diagonal(dim1=2, dim2=3).real.mean(0)
    noise = model.projection * model.noise_variances @ model.projection.T
    halves -= (resampled(model.noise_colour, hop)[:, None, None] * noise).float()
    products = halves[0].imag * halves[1].imag
    if not model.underdetermined:
        products += halves[0].real * halves[1].real
    louder = powers[:, None].maximum(powers[..., None]) + 1e-12
    shares = (products / louder)[min(UNRESOLVED, hop - 1) :].sum(0).div_(hop).clamp(max=1)
    weights = torch.linalg.pinv(model.projection).square().sum(0).float()
    return float(shares.fill_diagonal_(0).amax(1) @ weights / weights.sum())


def swell_apart(excerpt: Excerpt, model: Model) -> bool:
    """Whether two outputs grow loud and quiet, each in its own time. Modes follow one load."""
    rows = excerpt.through(model.projection).samples
    length = max(rows.shape[1] // SEGMENTS, 1)
    envelopes = rows.unfold(1, length, length).norm(dim=2)
    swelling = envelopes[envelopes.std(1) > SWELLING * envelopes.mean(1)]
    return len(swelling) > 1 and bool(swelling.corrcoef().amin() < TOGETHER)
