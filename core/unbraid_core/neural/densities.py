"""Densities of the sources, for all restarts at once."""

import math

import torch
from torch import Tensor, nn

SMOOTHING = 0.01
# The logs of the integrals of exp(-√(z² + SMOOTHING)) and of exp(-z²/2).
LOG_LAPLACE_MASS, LOG_GAUSSIAN_MASS = 0.6784, math.log(math.tau) / 2
FIRST_MEMORY = 0.5  # ρ
# A silent segment would otherwise have an unbounded likelihood.
MOST_LOG_SHARPNESS = 6.0


def log_gaussian(deviations: Tensor, log_scales: Tensor) -> Tensor:
    return -0.5 * (deviations * (-log_scales).exp()).square() - (log_scales + LOG_GAUSSIAN_MASS)


class SourceDensity(nn.Module):
    """z(t) - ρ z(t-1) is Laplace or Gaussian, with a mean and a scale for each source and segment.

    Given single times in place of pairs, it leaves ρ out. Means and log scales average 0 over the
    segments: if the network could trade its own offset and scale against them, both would drift.
    """

    def __init__(self, restarts: int, width: int, segments: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.zeros(restarts, width, segments))
        self.shifts = nn.Parameter(torch.zeros(restarts, width, segments))
        self.memory = nn.Parameter(torch.full((restarts, width, 1), FIRST_MEMORY))
        self.centred = False  # whether a pair starts with the segment's centre, so that ρ is 1
        # 0 or 1, set and never learnt: a shape that could drift would let each source bend.
        self.gaussian = nn.Parameter(torch.zeros(restarts, 1, 1))

    @property
    def log_sharpness(self) -> Tensor:
        """Minus the log scale: (restarts, sources, segments)."""
        return (self.table - self.table.mean(2, keepdim=True)).clamp(max=MOST_LOG_SHARPNESS)

    @property
    def means(self) -> Tensor:
        return self.shifts - self.shifts.mean(2, keepdim=True)

    def energy(self, values: Tensor, smoothing: float = SMOOTHING) -> Tensor:
        """|z| or z²/2."""
        squares = values.square()
        return torch.lerp((squares + smoothing).sqrt(), squares / 2, self.gaussian.detach())

    def forward(self, sources: Tensor, segments: Tensor) -> Tensor:
        """log p of the last time of (restarts, sources, run, samples): (restarts, samples)."""
        *past, fresh = sources.unbind(2)
        if past:
            fresh = fresh - (past[-1] if self.centred else self.memory * past[-1])
        fresh, sharpness = fresh - self.means @ segments, self.log_sharpness @ segments
        mass = LOG_LAPLACE_MASS + (LOG_GAUSSIAN_MASS - LOG_LAPLACE_MASS) * self.gaussian.detach()
        return (sharpness - self.energy(fresh * sharpness.exp()) - mass).sum(1)

    def in_each_segment(self, sources: Tensor) -> Tensor:
        """log p(z | u) = b_u - w_u · energy(z) + v_u · energy'(z) + const, for every segment u.

        (restarts, sources, samples) -> (restarts, segments, samples). For a Laplace source this
        is right to first order in the mean, which keeps it one matrix product.
        """
        sharpness, means, gaussian = self.log_sharpness.mT, self.means.mT, self.gaussian.detach()
        weights = (sharpness * (1 + gaussian)).exp()
        slopes = torch.lerp(sources * (sources.square() + 1).rsqrt(), sources, gaussian)
        statistics = torch.cat([-self.energy(sources, SMOOTHING / 10), slopes], 1)
        biases = (sharpness - gaussian * weights * means.square() / 2).sum(2, keepdim=True)
        return torch.baddbmm(biases, torch.cat([weights, weights * means], 2), statistics)


def log_switching(sources: Tensor, regimes: Tensor, transitions: Tensor) -> Tensor:
    """Of windows of sources that switch between autoregressions, given their first two times.

    (restarts, sources, windows, times) -> (restarts, sources, windows). Each of `regimes` is two
    lags' coefficients and the log deviation of what they leave, and `transitions` are logits.
    """
    first, second, log_scale = regimes[:, :, None, None].unbind(5)
    sources, moves = sources[..., None], transitions.softmax(4)
    fresh = sources[:, :, :, 2:] - first * sources[:, :, :, 1:-1] - second * sources[:, :, :, :-2]
    return log_chain(log_gaussian(fresh, log_scale), torch.full_like(moves[..., 0], 0.5), moves)


def log_chain(emissions: Tensor, first: Tensor, transitions: Tensor) -> Tensor:
    """The log-likelihood of a hidden Markov chain, by the forward algorithm.

    `emissions` is (..., times, states) log densities, with a power of two of times. `first` is
    (..., states) and `transitions` (..., states, states), both probabilities, rows summing to 1;
    the chain takes one step before it emits. Multiplying the steps' matrices in pairs takes
    log(times) operations where the usual recursion takes one per time.
    """
    peaks = emissions.detach().amax(-1, keepdim=True)
    steps = transitions[..., None, :, :] * (emissions - peaks).clamp(min=-30).exp()[..., None, :]
    total = peaks.sum((-1, -2))
    while steps.shape[-3] > 1:
        earlier, later = steps.unflatten(-3, (-1, 2)).unbind(-3)
        steps = earlier @ later
        sizes = steps.detach().amax((-1, -2), keepdim=True)
        steps, total = steps / sizes, total + sizes.log().sum((-1, -2, -3))
    return total + (first * steps.sum((-1, -3))).sum(-1).log()
