"""The discriminator of the closed-form solvers: equations 9 to 11.

Its logit is a weighted sum of products φ(zᵢ)ψ(zⱼ) of orthonormal features. Under a shuffle each
product has mean zero and variance one, so one Newton step from chance trains it: its weights are
the products' joint means C, and L_D = 2 ln 2 - ‖C‖²/4 to second order.
"""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from unbraid_core.types.spec import Spec

# At this Λ per independent sample, the term is the sources' mutual information in nats.
DEFAULT_WEIGHT = 2.0
FEATURES = 4
MOST_SHOWN = 2048  # samples, for the loss that is reported
SOFTNESS = 1.5  # standard deviations, beyond which the features level off


def weight_of(spec: Spec) -> float:
    """Λ, which is 0 for the methods that have no adversary."""
    if spec.method != "half-avae":
        return 0.0
    return DEFAULT_WEIGHT if spec.adversary_weight is None else spec.adversary_weight


def features_of(means: Tensor) -> tuple[Tensor, Tensor]:
    """(..., sources, FEATURES, samples), orthonormal over time, and the mean slope of each.

    The first is the source itself. The others are bounded, so that peaks cannot rule.
    """
    scaled = means / means.square().mean(-1, keepdim=True).sqrt().clamp(min=1e-20)
    squashed = (scaled / SOFTNESS).tanh()
    square = squashed.square()
    raw = torch.stack([scaled, squashed, square, squashed * square], -2)
    centres = raw.mean(-1, keepdim=True)
    _, first, second, third = centres.unbind(-2)
    fourth = square.square_().mean(-1, keepdim=True)
    slopes = [1 - second, 2 * (first - third), 3 * (second - fourth)]
    slopes = [torch.ones_like(first), *(slope / SOFTNESS for slope in slopes)]
    raw -= centres
    gram = raw @ raw.mT / raw.shape[-1] + 1e-5 * torch.eye(FEATURES, device=raw.device)
    whitener = torch.linalg.inv(torch.linalg.cholesky(gram))
    return whitener @ raw, (whitener @ torch.stack(slopes, -2))[..., 0]


def products_of(features: Tensor) -> Tensor:
    """The joint means C, as (..., sources, FEATURES, sources, FEATURES)."""
    rows = features.flatten(-3, -2)
    shape = features.shape[-3:-1]
    return (rows @ rows.mT / rows.shape[-1]).unflatten(-1, shape).unflatten(-3, shape)


def discriminator_loss(means: Tensor) -> float:
    """Equation 9, with the discriminator trained on one half and judged on the other."""
    trained, judged = features_of(means[:, :MOST_SHOWN])[0].chunk(2, -1)
    others = 1 - torch.eye(len(means), device=means.device)
    weights = (products_of(trained) * others[:, None, :, None]).flatten(0, 1).flatten(1)
    shuffled = torch.stack([rows[:, torch.randperm(rows.shape[1])] for rows in judged])
    joint, apart = (
        (weights @ rows.flatten(0, 1) * rows.flatten(0, 1)).sum(0) / 2
        for rows in (judged, shuffled)
    )
    # The best of several step lengths. Length 0 gives 2 ln 2, the loss of guessing.
    lengths = means.new_tensor([0, 0.03, 0.1, 0.3, 1])[:, None]
    return float((softplus(lengths * apart) + softplus(-lengths * joint)).mean(1).min())
