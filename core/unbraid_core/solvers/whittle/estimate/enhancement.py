"""The External Enhancement terms, as a penalty for Fisher scoring."""

import math

import torch
from torch import Tensor

from unbraid_core.solvers import enhancement
from unbraid_core.solvers.whittle.estimate.likelihood import evaluate
from unbraid_core.solvers.whittle.estimate.optimiser import Penalty
from unbraid_core.solvers.whittle.model import SpectralModel
from unbraid_core.spectra.periodogram import Bands
from unbraid_core.types.spec import Enhancement, Spec

# The full posterior's σ² is far larger than the paper's, so `true` must weigh it far less.
TUNED = Enhancement(separation=1e-3, length=0.01, variance=1e-3)


def weights(spec: Spec) -> Enhancement | None:
    return TUNED if spec.enhancement is True else enhancement.weights(spec)


def penalty_on(bands: Bands, betas: Enhancement) -> Penalty:
    """Equation 16, where σ² is each source's posterior variance away from edges and gaps.

    Peaks are left out: their length scale is a damping, which a penalty would falsify.
    """

    def penalty(model: SpectralModel) -> Tensor:
        evaluation = evaluate(model, bands)
        power, columns = evaluation.densities[:, :, 0], model.mixing
        seen = torch.einsum("rai,rkab,rbi->rik", columns.conj(), evaluation.inverse, columns).real
        variances = (power * (1 - power * seen)) @ bands.widths / math.pi
        broad = ~model.phased[0]
        lengths = model.log_lengths[:, broad].exp()
        return enhancement.penalty(betas, lengths, variances[:, broad], bands.samples)

    return penalty
