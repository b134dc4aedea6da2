"""Gauss-Newton steps for an MLP decoder, with the means allowed for.

A change in the decoder moves each sample partly off the surface that the sources span, which the
noise resists, and partly along it. The means follow the second part, so only their priors resist
it, up to 10⁴ times less. The sources are told apart in those soft directions, where Adam stalls.
"""

import torch
from torch import Tensor

from unbraid_core.solvers.variational.decoder import Decoder, Windows
from unbraid_core.solvers.variational.linalg import invert
from unbraid_core.solvers.variational.priors.interface import Gaussian

# The damping, per sample, falls over the fit: bold early steps fold the surface over itself.
FIRST_DAMPING = 1.5
LAST_DAMPING = 0.05
# A step is at most this share of Gauss-Newton's, and costs at most this many nats a sample.
PACE, RADIUS = 0.6, 1.0


class GaussNewton:
    """Works out a step of the decoder and the means from one loss, and takes it before the next."""

    def __init__(self, decoder: Decoder, means: Tensor, extra_precision: Tensor) -> None:
        """`extra_precision` is the curvature in the means of terms other than the prior."""
        self.decoder, self.means, self.extra_precision = decoder, means, extra_precision
        self.step = torch.cat([torch.zeros_like(weight).flatten() for weight in decoder.weights])
        self.move = torch.zeros_like(means)

    @torch.no_grad()
    def take(self) -> None:
        weights = self.decoder.weights
        for weight, part in zip(
            weights, self.step.split([w.numel() for w in weights]), strict=True
        ):
            weight.sub_(part.view_as(weight))
        self.means += self.move

    @torch.no_grad()
    def plan(
        self, loss: Tensor, means: Tensor, prior: Gaussian, data: Windows, done: Tensor
    ) -> None:
        """`loss` is per sample, and `means` the leaf that it was computed from."""
        by_means, *parts = torch.autograd.grad(
            loss, [means, *self.decoder.weights], retain_graph=True
        )
        curvature, along = self._curvature(prior, data)
        # The means are never quite at their optimum. Without this term, what is left of their
        # gradient would pass for a steep gradient in a soft direction.
        gradient = torch.cat([part.flatten() for part in parts]) - by_means.flatten() @ along
        damping = FIRST_DAMPING * (LAST_DAMPING / FIRST_DAMPING) ** done
        # The second term covers the rounding of the curvature.
        ridge = torch.diag(damping + 1e-5 * curvature.diagonal())
        root = torch.linalg.cholesky_ex((curvature + ridge).double()).L
        half = torch.linalg.solve_triangular(root, gradient.double()[:, None], upper=False)
        pace = (RADIUS**0.5 / half.norm()).clamp(max=PACE) * (5 * (1 - done)).clamp(max=1)
        step = torch.linalg.solve_triangular(root.T, pace * half, upper=True)
        self.step.copy_(step[:, 0].float().nan_to_num(0, 0, 0))
        self.move.copy_((along @ self.step).view_as(means).clamp(-0.5, 0.5))

    def _curvature(self, prior: Gaussian, data: Windows) -> tuple[Tensor, Tensor]:
        """The curvature per sample, and how each weight shifts the means that fit the data."""
        decoder, means = self.decoder, self.means
        precisions = data.present / decoder.noise_variances[:, None, None]
        root = precisions.sqrt().flatten(1).T[..., None]
        by_means = decoder(means)[1].flatten(2).permute(2, 0, 1) * root
        by_weights = decoder.derivatives(means).mul_(root)
        unit = torch.eye(len(means), device=means.device)
        information = (by_means.mT @ by_means + unit).permute(1, 2, 0)
        along = (invert(information)[0].permute(2, 0, 1) @ by_means.mT) @ by_weights
        across = by_weights.baddbmm_(by_means, along, alpha=-1).flatten(0, 1)
        along, shape = along.transpose(0, 1).contiguous(), means.shape[1:]
        resisted = prior.curvature(
            along.unflatten(1, shape), information.unflatten(2, shape), self.extra_precision
        )
        return (across.T @ across + resisted) / means[0].numel(), along.flatten(0, 1)
