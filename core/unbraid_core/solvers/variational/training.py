"""Minimise equations 14 and 17 to 19.

Adam alone crawls here, since at low noise the decoder can move only if every mean moves with it.
So each step first takes the posterior to its optimum by Newton's method, and Adam then follows
the gradient of the loss at that optimum.
"""

from dataclasses import dataclass, replace
from itertools import islice

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, max_pool1d

from unbraid_core.neural import ParameterGroup, train
from unbraid_core.progress import Progress
from unbraid_core.solvers.variational.decoder import Windows
from unbraid_core.solvers.variational.gauss_newton import GaussNewton
from unbraid_core.solvers.variational.linalg import Operator
from unbraid_core.solvers.variational.model import FULL_WEIGHT, VariationalModel
from unbraid_core.solvers.variational.posteriors import newton_steps
from unbraid_core.solvers.variational.priors.interface import Gaussian
from unbraid_core.solvers.variational.robust_weights import robust_weights

# A network's linearisation holds for moves of about this size.
LONGEST_MOVE = 0.5
EASING = 4  # the power of the share done, by which the log of the weight rises
GENTLY = 1e-3  # Adam ignores the scale, and the noise, which the encoder reads, is spared


@dataclass(frozen=True)
class TrainingConfig:
    """How to train one kind of model. The last six are Adam's peak learning rates."""

    steps: int
    rounds: int  # of conjugate gradients in a step
    betas: tuple[float, float]
    gauss_newton: bool = False  # Gauss-Newton steps for the decoder, in place of Adam's
    eases_in: bool = False  # the adversary, which at full weight would hold a poor start in place
    prior: float = 0.05
    noise: float = 0.05
    remixing: float = 0.02
    decoder: float = 0.01
    encoder: float = 0.002
    adversary: float = 0.003


LINEAR = TrainingConfig(300, 2, (0.85, 0.95))
GAUSS_NEWTON = TrainingConfig(140, 6, (0.6, 0.8), gauss_newton=True, prior=0.15, noise=0.15)
NETWORK = TrainingConfig(1400, 2, (0.95, 0.99), prior=0.03)
TWO_NETWORKS = TrainingConfig(500, 0, (0.9, 0.99), remixing=0.002, decoder=0.002, encoder=0.002)
IMITATION_STEPS = 1500


class Posterior:
    """The state of Ω over some windows, changed in place from one step to the next."""

    def __init__(self, model: VariationalModel, data: Windows, means: Tensor) -> None:
        self.model, self.recorded, self.means = model, data, means.contiguous().clone()
        self.data = replace(data, present=data.present.clone())
        self.variances, self.move = torch.zeros_like(self.means), torch.zeros_like(self.means)
        self.adversary_weight = self.means.new_tensor(model.adversary_weight)

    def prior(self) -> Gaussian:
        return self.model.prior(self.means, self.variances)

    def reweigh(self) -> None:
        """Move the samples' weights halfway to the robust weights of the present fit."""
        if self.model.weighs_samples:
            weights = robust_weights(self.model.decoder, self.means, self.recorded)
            self.data.present.lerp_(self.recorded.present * weights, 0.5)

    @torch.no_grad()
    def linearise(self, prior: Gaussian) -> tuple[Tensor, Tensor]:
        """The information in the data, and the negative gradient of the loss in the means."""
        decoder = self.model.decoder
        if decoder.network is None:
            likelihood = decoder.likelihood(self.means, self.data)
            gradient = likelihood.gradient
        else:
            # The Jacobian changes with the means, and with it the cost of their uncertainty.
            with torch.enable_grad():
                means = self.means.detach().requires_grad_()
                likelihood = decoder.likelihood(means, self.data)
                covariance = self.model.covariance(likelihood.information, prior)
                gradient = -torch.autograd.grad(likelihood.expected(covariance.blocks), means)[0]
        return likelihood.information.detach(), gradient - prior.precision_times(
            self.means - prior.centre
        )

    @torch.no_grad()
    def shift(self, move: Tensor) -> None:
        if self.model.decoder.network is not None:
            # Shortened smoothly, since a kernel prior would punish a clipped move.
            longest = max_pool1d(move.abs().amax(0), 33, 1, 16)
            longest = avg_pool1d(longest, 33, 1, 16, count_include_pad=False)
            move = move * (LONGEST_MOVE / longest).clamp(max=1)
        self.means += self.move.copy_(move).nan_to_num_(0, 0, 0)

    @torch.no_grad()
    def follow(self, prior: Gaussian, rounds: int) -> Operator:
        """Move the means towards their optimum. Returns the preconditioner, a rough covariance."""
        self.reweigh()
        information, gradient = self.linearise(prior)
        covariance = prior.preconditioner(information)
        steps = newton_steps(information, prior, covariance, gradient, self.move)
        self.shift(next(islice(steps, rounds - 1, None))[0])
        return covariance

    def encode(self) -> Tensor | float:
        """Where there is an encoder, take it to the means, and the means to what it then gives.

        Returns zero, with the gradient that teaches its hidden layers the rest.
        """
        if (encoder := self.model.encoder) is None:
            return 0.0
        encoder.regress(self.data, self.model.decoder, self.means)
        encoded = encoder(self.data, self.model.decoder)
        miss = GENTLY * (encoded - self.means).square().mean()
        self.means.copy_(encoded.detach())
        return miss - miss.detach()

    def loss(self, means: Tensor, prior: Gaussian, covariance: Operator | None = None) -> Tensor:
        """Equation 17a, 18 or 19a, per sample. The discriminator climbs it, which is 17b or 19b.

        With `covariance`, the adversary's gradient goes on from the means to the parameters
        that they follow.
        """
        model, samples = self.model, means[0].numel()
        bound = model.bound(means, prior, self.data)
        self.variances.copy_(bound.covariance.variances)
        terms = model.enhancement_terms(bound.covariance.variances.mean((1, 2)), samples)
        loss = (bound.loss if terms is None else bound.loss + terms) / samples
        if model.adversary is None:
            return loss
        if covariance is not None:
            means = means + covariance(bound.gradient - bound.gradient.detach())
        seen = self.data.present.amax(0).flatten()
        return loss - self.adversary_weight * model.adversary(means.flatten(1), seen)


def fit(
    posterior: Posterior,
    config: TrainingConfig,
    progress: Progress,
    span: tuple[float, float] = (0, 1),
) -> Tensor:
    """Train the posterior's model through this span of the config's steps. Gives the last loss."""
    model, (start, end) = posterior.model, span
    gauss_newton = (
        GaussNewton(model.decoder, posterior.means, posterior.adversary_weight)
        if config.gauss_newton
        else None
    )

    def objective(done: Tensor) -> Tensor:
        prior, done = posterior.prior(), start + done * (end - start)
        if config.eases_in and model.adversary_weight > FULL_WEIGHT:
            growth = (model.adversary_weight / FULL_WEIGHT) ** done.pow(EASING)
            posterior.adversary_weight.copy_(FULL_WEIGHT * growth)
        if model.encoder is not None and gauss_newton is None:
            means = model.encoder(posterior.data, model.decoder)
            posterior.means.copy_(means.detach())
            return posterior.loss(means, prior)[None]
        if gauss_newton is None:
            covariance = posterior.follow(prior, config.rounds)
            return posterior.loss(posterior.means, prior, covariance)[None]
        gauss_newton.take()
        posterior.follow(prior, config.rounds)
        for_encoder = posterior.encode()
        means = posterior.means.detach().requires_grad_()
        loss = posterior.loss(means, prior)
        gauss_newton.plan(loss, means, prior, posterior.data, done)
        return (loss + for_encoder)[None]

    steps = round(config.steps * (end - start))
    loss = train(objective, _groups(model, config), steps, progress, config.betas)
    model.remember(posterior.means)
    return loss


def imitate(posterior: Posterior, progress: Progress) -> None:
    """Start the encoder at the posterior's present means."""
    encoder, decoder = posterior.model.encoder, posterior.model.decoder
    assert encoder is not None

    def error(done: Tensor) -> Tensor:
        return (encoder(posterior.data, decoder) - posterior.means).square().mean()[None]

    train(error, [ParameterGroup(encoder.parameters(), 0.05)], IMITATION_STEPS, progress)


def _groups(model: VariationalModel, config: TrainingConfig) -> list[ParameterGroup]:
    decoder = model.decoder
    groups = [
        ParameterGroup(model.prior.parameters(), config.prior),
        ParameterGroup([decoder.log_noise], config.noise),
    ]
    if not config.gauss_newton:
        groups += [
            ParameterGroup([decoder.remixing], config.remixing),
            ParameterGroup(decoder.weights, config.decoder),
        ]
    if model.encoder is not None:
        groups.append(ParameterGroup(model.encoder.parameters(), config.encoder))
    if model.adversary is not None:
        groups.append(ParameterGroup(model.adversary.parameters(), config.adversary, opposed=True))
    return groups
