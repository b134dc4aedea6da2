"""How far the error in a fitted decoder moves the sources.

The data fix the surface that the sources span far better than where on it each value lies. So the
error that counts is a warp, zᵢ → zᵢ + θᵢ·φ(z), which only the prior of source i resists. φ holds
what the decoder is made of: the sources, and an MLP's hidden units. Laplace's approximation gives
θᵢ a covariance, and with it each sample a variance.
"""

import torch
from torch import Tensor

from unbraid_core.solvers.variational.linalg import diagonal_of, invert
from unbraid_core.solvers.variational.model import VariationalModel
from unbraid_core.solvers.variational.training import Posterior

# A blend of features with less variance than this would need huge weights to matter.
FAINTEST_FEATURE = 1e-3


@torch.no_grad()
def warp_errors(posterior: Posterior) -> Tensor:
    """For each source, warps whose squares add up to the variance: (sources, warps, features)."""
    decoder, means, data = posterior.model.decoder, posterior.means, posterior.data
    features = decoder.features(means)
    flat = features.flatten(1).double()
    moments = flat @ flat.T / flat.shape[1]
    unit = torch.eye(len(flat)).to(flat)
    root = torch.linalg.cholesky(moments + FAINTEST_FEATURE * unit)
    whiten = torch.linalg.solve_triangular(root, unit, upper=False)

    information = decoder.likelihood(means, data).information.mean((2, 3), keepdim=True)
    noise = diagonal_of(invert(information + unit[: len(means), : len(means), None, None])[0])
    white = (whiten @ flat).view_as(features).to(means.dtype)
    fisher = posterior.prior().fisher_information(white, means, noise.to(means.dtype)).double()
    # A prior on the warps: with no information, the error is as large as the source.
    root = torch.linalg.cholesky(fisher + len(flat) * unit)
    warps = torch.linalg.solve_triangular(root, whiten.expand_as(root), upper=False)
    return _without_scale_and_offset(warps, moments).to(means.dtype)


def variances_from(model: VariationalModel, means: Tensor) -> Tensor:
    """What the model's likely warps add to the variance of each mean."""
    features = model.decoder.features(means)
    return torch.stack([torch.tensordot(own, features, 1).square().sum(0) for own in model.warps])


def _without_scale_and_offset(warps: Tensor, moments: Tensor) -> Tensor:
    """Those two are conventions, not errors. Feature 0 is the constant, and 1 + i is source i."""
    warps = warps.clone()
    for source, own in enumerate(warps):
        free = [0, 1 + source]
        own[:, free] -= own @ moments[:, free] @ torch.linalg.pinv(moments[free][:, free])
    return warps
