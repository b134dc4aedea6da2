"""The External Enhancement terms: equation 16 of Wei and Sun.

The paper gives neither Γ's unit nor how the weights scale. Here Γ is in samples, so the sample
rate does not matter. β1 and β3 are per sample, to keep their balance with the bound at any
length. β2 is for the whole record: it is there to stop a length scale that the data do not hold,
and per sample it would shorten those that they do.
"""

import torch
from torch import Tensor

from unbraid_core.types.spec import Enhancement, Spec

TUNED = Enhancement(separation=0.01, length=0.01, variance=1.0)
# Squared samples added to each gap, so that equal length scales cost a finite amount.
_TIE = 1e-6


def weights(spec: Spec) -> Enhancement | None:
    """The β1, β2 and β3 that a spec asks for, or None where the terms are off."""
    if isinstance(spec.enhancement, Enhancement):
        return spec.enhancement
    by_default = spec.shared_variance and spec.prior != "gaussian-mixture"
    return TUNED if (by_default if spec.enhancement is None else spec.enhancement) else None


def penalty(weights: Enhancement, length_scales: Tensor, variances: Tensor, samples: int) -> Tensor:
    """Equation 16 in nats for the whole record: (..., sources) twice -> (...)."""
    gaps = length_scales[..., :, None] - length_scales[..., None, :]
    closeness = torch.triu(1 / (gaps.square() + _TIE), 1).sum((-2, -1))
    per_sample = weights.separation * closeness + weights.variance * variances.sum(-1)
    return samples * per_sample + weights.length * length_scales.sum(-1)
