"""A prior, a decoder, a posterior and an adversary, and the loss that joins them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from unbraid_core import priors
from unbraid_core.neural import Stored, arrays_of, load
from unbraid_core.neural.discriminator import Discriminator
from unbraid_core.solvers import enhancement
from unbraid_core.solvers.variational.decoder import Decoder, Windows
from unbraid_core.solvers.variational.linalg import inner
from unbraid_core.solvers.variational.posteriors import (
    Encoder,
    PosteriorCovariance,
    full_covariance,
    shared_covariance,
)
from unbraid_core.solvers.variational.priors.gaussian_process import KernelPrior
from unbraid_core.solvers.variational.priors.interface import Gaussian
from unbraid_core.solvers.variational.priors.mixture import MixturePrior
from unbraid_core.types.spec import Spec

# Λ per sample. A shared variance favours orthogonal mixing columns, which Λ must outweigh.
SHARED_WEIGHT = 30.0
FULL_WEIGHT = 0.1
ANCHORS = 512
PREFIX, KERNEL_NAMES = "model.", "model.prior.kernels"
# The first release stored no names, and counted the kernels in this order.
FORMAT_1_KERNELS = ("squared-exponential", "matern", "oscillator")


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
    gradient: Tensor  # of ln p(X, Z) at the means
    covariance: PosteriorCovariance


class VariationalModel(nn.Module):
    """The parts that a spec names, for windows of `window` samples."""

    STORED: ClassVar[Stored] = {
        "prior": "prior",
        "decoder": "decoder",
        "encoder": "encoder",
        "adversary": "adversary",
        "anchors": "anchors",
        "fitted_window": "fitted_window",
        "warps": "warps",
    }

    anchors: Tensor  # some of the fitted means, for inference with an MLP decoder to start from
    fitted_window: Tensor
    warps: Tensor  # the decoder's likely errors, from `warp_errors`

    def __init__(self, spec: Spec, channels: int, sources: int, window: int) -> None:
        super().__init__()
        self.start: str | None = None  # what a fit started from
        self.shared_variance = spec.shared_variance
        # Only a kernel prior can carry the means through a stretch that has lost its weight.
        self.weighs_samples = spec.decoder == "mlp" and spec.has_kernels
        self.adversary_weight = adversary_weight(spec)
        self.enhancement = enhancement.weights(spec)
        self.prior: KernelPrior | MixturePrior = (
            KernelPrior(sources, window, spec.shared_variance)
            if spec.has_kernels
            else MixturePrior(sources)
        )
        self.decoder = Decoder(channels, sources, spec.decoder == "mlp")
        self.encoder = Encoder(channels, sources) if spec.method == "gp-avae" else None
        self.adversary = Discriminator(sources) if self.adversary_weight else None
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
    def covariance(self, information: Tensor, prior: Gaussian) -> PosteriorCovariance:
        """The covariance that minimises the loss. The third term of equation 16 shrinks it."""
        best = shared_covariance if self.shared_variance else full_covariance
        return best(information, prior, 2 * self.enhancement.variance if self.enhancement else 0)

    def bound(self, means: Tensor, prior: Gaussian, data: Windows) -> Bound:
        likelihood = self.decoder.likelihood(means, data)
        covariance = self.covariance(likelihood.information, prior)
        deviations = means - prior.centre
        weighted = prior.precision_times(deviations)
        trace = (prior.precisions * covariance.variances).expand_as(means).sum()
        divergence = (
            (inner(deviations, weighted) + trace) / 2 + prior.normaliser - covariance.entropy
        )
        loss = likelihood.expected(covariance.blocks) + divergence
        return Bound(loss, likelihood.gradient - weighted, covariance)

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = arrays_of(self, PREFIX)
        if isinstance(self.prior, KernelPrior):
            arrays[KERNEL_NAMES] = np.array([kernel.name for kernel in self.prior.kernels])
        return arrays

    @classmethod
    def from_arrays(cls, spec: Spec, arrays: Mapping[str, np.ndarray]) -> Self:
        channels, sources = arrays[PREFIX + "decoder.loadings"].shape
        model = cls(spec, channels, sources, int(arrays[PREFIX + "fitted_window"]))
        load(model, arrays, PREFIX)
        if isinstance(model.prior, KernelPrior):
            names = arrays.get(KERNEL_NAMES, FORMAT_1_KERNELS)
            model.prior.kernels = [priors.KERNELS[name] for name in names]
        return model

    def enhancement_terms(self, variances: Tensor, samples: int) -> Tensor | None:
        """Equation 16, given each source's mean variance."""
        if self.enhancement is None or isinstance(self.prior, MixturePrior):
            return None
        return enhancement.penalty(self.enhancement, self.prior.length_scales, variances, samples)
