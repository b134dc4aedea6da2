"""Structured nonlinear ICA (Hälvä et al. 2021): x = f(s) + noise, with switching linear sources.

An encoder gives Gaussian evidence on each source at each time. Times a learnt AR(2) chain, that
is the posterior over a window. Its draws are scored under the prior, two AR(2) regimes and a
Markov chain for each source, by the forward algorithm.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from unbraid_core.devices import blocks
from unbraid_core.methods.free import fit_best
from unbraid_core.methods.linear import count_sources, whitening_of
from unbraid_core.methods.nonlinear import applying, standardised
from unbraid_core.neural import MLP, arrays_of, load
from unbraid_core.neural.priors import LOG_GAUSSIAN_MASS, log_chain, log_gaussian
from unbraid_core.neural.samplers import Sampler
from unbraid_core.progress import Progress
from unbraid_core.result import Loss
from unbraid_core.task import Separation, Task

WINDOW, WINDOWS = 34, 8  # two times of past, then a power of two
MARGIN = 5  # times at each end of a window whose posterior lacks its neighbours
UNITS = 48
# A heavy KL term at first makes the sources follow the prior's dynamics before they fit details.
FIRST_KL_WEIGHT = 16


class Switching(nn.Module):
    def __init__(self, restarts: int, channels: int, sources: int, depth: int) -> None:
        super().__init__()
        hidden = [max(UNITS, 2 * sources)] * (depth - 1)
        self.encoder = MLP(restarts, [channels, *hidden, 2 * sources])
        self.decoder = MLP(restarts, [sources, *hidden, channels])
        self.log_noise = nn.Parameter(torch.full((restarts, channels, 1), math.log(0.1)))
        # Each holds two lags' coefficients and the log deviation of what they leave.
        self.guide = nn.Parameter(torch.tensor([0.9, 0, -1]).repeat(restarts, sources, 1))
        regimes = torch.tensor([[0.8, 0, -1], [1.4, -0.6, -1]]).repeat(restarts, sources, 1, 1)
        self.regimes = nn.Parameter(regimes + 0.1 * torch.randn_like(regimes))
        self.moves = nn.Parameter(3 * torch.eye(2).repeat(restarts, sources, 1, 1, 1))
        lags = torch.stack([torch.eye(WINDOW).roll(-lag, 1)[2:] for lag in range(3)])
        self.lags: Tensor
        self.register_buffer("lags", lags)

    def posterior(self, signals: Tensor) -> tuple[Tensor, Tensor]:
        """From (channels, windows, times), the L with precision L L', and L' times the mean."""
        evidence = self.encoder(signals.flatten(1)).unflatten(2, signals.shape[1:])
        means, log_precisions = evidence.chunk(2, 1)
        precisions = (log_precisions + 2).clamp(-8, 10).exp()
        first, second, log_scale = self.guide[..., None, None, None].unbind(2)
        rows = (self.lags[0] - first * self.lags[1] - second * self.lags[2]) * (-log_scale).exp()
        factor = torch.linalg.cholesky_ex(rows.mT @ rows + torch.diag_embed(precisions + 0.01)).L
        pulls = (precisions * means)[..., None]
        return factor, torch.linalg.solve_triangular(factor, pulls, upper=False)

    def log_prior(self, sources: Tensor) -> Tensor:
        """(restarts, sources, windows, times) -> (restarts, sources, windows)."""
        first, second, log_scale = self.regimes[:, :, None, None].unbind(5)
        sources = sources[..., None]
        fresh = (
            sources[:, :, :, 2:] - first * sources[:, :, :, 1:-1] - second * sources[:, :, :, :-2]
        )
        moves = self.moves.softmax(4)
        chain = log_chain(
            log_gaussian(fresh, log_scale), torch.full_like(moves[..., 0], 0.5), moves
        )
        return chain - (sources[:, :, :, :2, 0].square() / 2 + LOG_GAUSSIAN_MASS).sum(3)

    def forward(self, signals: Tensor, done: Tensor) -> Tensor:
        """Minus the ELBO of one time."""
        factor, centre = self.posterior(signals)
        draws = centre + torch.randn_like(centre[:1])
        sources = torch.linalg.solve_triangular(factor.mT, draws, upper=True)[..., 0]
        entropy = (LOG_GAUSSIAN_MASS + 0.5 - factor.diagonal(0, 3, 4).log()).sum(3)
        divergence = -(self.log_prior(sources) + entropy).sum(1).mean(1) / WINDOW
        errors = self.decoder(sources.flatten(2)) - signals.flatten(1)
        fit = log_gaussian(errors, self.log_noise.clamp(min=-5)).sum(1).mean(1)
        return (FIRST_KL_WEIGHT - 2 * (FIRST_KL_WEIGHT - 1) * done).clamp(min=1) * divergence - fit


def snica(task: Task) -> Separation:
    spec, signals, parameters, loss = task.spec, task.signals, task.fitted, Loss()
    depth = spec.depth or 3
    if parameters is None:
        sources = count_sources(task, len(whitening_of(signals)))
        model = Switching(spec.restarts or 4, len(signals), sources, depth).to(signals.device)
        sampler = Sampler(signals, run=WINDOW)
        loss = Loss(elbo=-fit_best(task, model, lambda: sampler(WINDOWS).signals[0].mT, 3000, 0.01))
        parameters = arrays_of(model)
    model = Switching(1, len(signals), parameters["guide"].shape[1], depth).to(signals.device)
    load(model, parameters)
    found = standardised(*_smooth(model, signals, applying(task)), parameters)
    return replace(
        found, loss=loss, noise_variances=(2 * model.log_noise.clamp(min=-5)).exp().flatten()
    )


@torch.no_grad()
def _smooth(model: Switching, signals: Tensor, progress: Progress) -> tuple[Tensor, Tensor]:
    """The posterior means and variances of a whole record, from the middles of windows."""
    samples, hop, device = signals.shape[1], WINDOW - 2 * MARGIN, signals.device
    sources = model.guide.shape[1]
    moments = signals.new_empty(2, sources, samples)
    identity, offsets = torch.eye(WINDOW, device=device), torch.arange(WINDOW, device=device)
    for block in blocks(samples, sources * WINDOW, device):
        progress(block.start / samples)
        starts = torch.arange(block.start, block.stop, hop, device=device) - MARGIN
        starts = starts.clamp(0, samples - WINDOW)
        factor, centre = model.posterior(signals[:, starts[:, None] + offsets])
        inverse = torch.linalg.solve_triangular(factor.mT, identity, upper=True)
        both = torch.cat([(inverse @ centre)[..., 0], inverse.square().sum(4)])
        times = torch.arange(block.start, block.stop, device=device)
        windows = (times - block.start) // hop
        moments[:, :, block] = both[:, :, windows, times - starts[windows]]
    return moments[0], moments[1]
