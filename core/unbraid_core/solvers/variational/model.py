"""A prior, a decoder, a posterior and an adversary, and the loss that joins them."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from unbraid_core.solvers import enhancement
from unbraid_core.solvers.variational.decoder import Decoder, Windows
from unbraid_core.solvers.variational.discriminator import Discriminator
from unbraid_core.solvers.variational.gp_prior import KernelPrior
from unbraid_core.solvers.variational.linalg import inner
from unbraid_core.solvers.variational.mixture_prior import MixturePrior
from unbraid_core.solvers.variational.posteriors import Encoder, Spread, full_spread, shared_spread
from unbraid_core.solvers.variational.prior import Gaussian
from unbraid_core.types.spec import Spec

# Λ per sample. A shared variance favours orthogonal mixing columns, which Λ must outweigh.
SHARED_WEIGHT = 30.0
FULL_WEIGHT = 0.1
ANCHORS = 512


def adversary_weight(spec: Spec) -> float:
    if spec.method == "half-vae":
        return 0.0
    if spec.adversary_weight is not None:
        return spec.adversary_weight
    return SHARED_WEIGHT if spec.shared_variance else FULL_WEIGHT


@dataclass(frozen=True)
class Bound:
    """The negative ELBO of equations 12 and 13, and the pieces that a step goes on to use."""

    loss: Tensor
    slope: Tensor  # of ln p(X, Z) at the means
    spread: Spread


class Model(nn.Module):
    """The parts that a spec names, for windows of `window` samples."""

    anchors: Tensor  # some of the fitted means, for inference with an MLP decoder to start from
    fitted_window: Tensor
    warps: Tensor  # the decoder's likely errors, from `likely_warps`

    def __init__(self, spec: Spec, channels: int, sources: int, window: int) -> None:
        super().__init__()
        self.shared_variance = spec.shared_variance
        # Only a kernel prior can carry the means through a stretch that is not trusted.
        self.weighs_samples = spec.decoder == "mlp" and spec.prior != "gaussian-mixture"
        self.weight = adversary_weight(spec)
        self.enhancement = enhancement.weights(spec)
        self.prior: KernelPrior | MixturePrior = (
            MixturePrior(sources)
            if spec.prior == "gaussian-mixture"
            else KernelPrior(sources, window, spec.shared_variance)
        )
        self.decoder = Decoder(channels, sources, spec.decoder == "mlp")
        self.encoder = Encoder(channels, sources) if spec.method == "gp-avae" else None
        self.adversary = Discriminator(sources) if self.weight else None
        self.register_buffer(
            "anchors", torch.zeros(sources, ANCHORS if spec.decoder == "mlp" else 0)
        )
        self.register_buffer("fitted_window", torch.tensor(window))
        features = 0 if spec.shared_variance else self.decoder.feature_count
        self.register_buffer("warps", torch.zeros(sources, features, features))

    @property
    def window(self) -> int:
        return int(self.fitted_window)

    def remember(self, means: Tensor) -> None:
        """Keep evenly spaced means as the anchors."""
        places = torch.linspace(0, means[0].numel() - 1, self.anchors.shape[1]).long()
        self.anchors.copy_(means.flatten(1)[:, places])

    @torch.no_grad()
    def spread(self, information: Tensor, prior: Gaussian) -> Spread:
        """The covariance that minimises the loss. The third term of equation 16 shrinks it."""
        best = shared_spread if self.shared_variance else full_spread
        return best(information, prior, 2 * self.enhancement.variance if self.enhancement else 0)

    def bound(self, means: Tensor, prior: Gaussian, data: Windows) -> Bound:
        evidence = self.decoder.evidence(means, data)
        spread = self.spread(evidence.information, prior)
        away = means - prior.centre
        pull = prior.pull(away)
        width = (prior.precisions * spread.variances).expand_as(means).sum()
        divergence = (inner(away, pull) + width) / 2 + prior.normaliser - spread.entropy
        loss = evidence.expected(spread.covariance) + divergence
        return Bound(loss, evidence.slope - pull, spread)

    def enhancement_terms(self, variances: Tensor, samples: int) -> Tensor | None:
        """Equation 16, given each source's mean variance."""
        if self.enhancement is None or isinstance(self.prior, MixturePrior):
            return None
        return enhancement.penalty(self.enhancement, self.prior.length_scales, variances, samples)
