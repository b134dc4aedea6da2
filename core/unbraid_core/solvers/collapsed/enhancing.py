"""The External Enhancement terms, as a penalty for Fisher scoring."""

import math

import torch
from torch import Tensor

from unbraid_core import enhancement
from unbraid_core.solvers.collapsed.bands import Bands
from unbraid_core.solvers.collapsed.model import Model
from unbraid_core.solvers.collapsed.objective import evaluate
from unbraid_core.solvers.collapsed.scoring import Penalty
from unbraid_core.spec import Enhancement


def enhancement_penalty(weights: Enhancement, bands: Bands) -> Penalty:
    """Equation 16, where σ² is each source's posterior variance away from edges and gaps."""

    def penalty(model: Model) -> Tensor:
        at = evaluate(model, bands)
        power, columns = at.densities[:, :, 0], model.mixing
        seen = torch.einsum("rai,rkab,rbi->rik", columns.conj(), at.inverse, columns).real
        variances = (power * (1 - power * seen)) @ bands.widths / math.pi
        return enhancement.penalty(weights, model.priors[..., 0].exp(), variances, bands.samples)

    return penalty
