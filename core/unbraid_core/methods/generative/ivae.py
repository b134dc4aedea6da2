"""The identifiable VAE (Khemakhem, Kingma, Monti and Hyvärinen 2020): a prior for each label.

Spare channels show the noise. There it has a decoder of its own, a learnt noise level for each
channel and a learnt posterior, which start from an invertible network's sources. With a source for
every channel, that network's inverse stays the decoder, and `ivae_noise` learns one noise level.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from unbraid_core.methods.generative.ivae_noise import learnt_noise
from unbraid_core.methods.shared.dithered import Variational, maximise_elbo
from unbraid_core.methods.shared.outputs import (
    FIT_VARIANCES,
    applying,
    in_blocks,
    part_of,
    standardised,
    with_fit_error,
)
from unbraid_core.methods.shared.restarts import fit_best
from unbraid_core.neural import MLP, ParameterGroup, Stored, arrays_of, load, train
from unbraid_core.neural.densities import LOG_GAUSSIAN_MASS, SourceDensity, log_gaussian
from unbraid_core.neural.samplers import Batch, Sampler, Segments, segments_of
from unbraid_core.types.result import Loss
from unbraid_core.types.task import Separation, Task

UNITS, BATCH = 48, 256
IMITATION_STEPS, STEPS = 600, 1200
FIRST_DEVIATION = 0.05  # of the noise and of the posterior


class Labelled(Variational):
    def forward(self, batch: Batch) -> Tensor:
        sources, volume = self.draw(batch)
        return -(self.prior(sources, batch.segments) + volume[:, -1]).mean(1)


class Autoencoder(nn.Module):
    """x = f(z) + noise. The posterior needs no label, so that a new record needs none.

    Its covariance is full: a diagonal one would pull the decoder's columns towards orthogonality.
    """

    STORED: ClassVar[Stored] = {
        "encoder": "encoder",
        "decoder": "decoder",
        "log_noise": "log_noise",
    }

    def __init__(self, restarts: int, channels: int, sources: int, segments: int = 1) -> None:
        super().__init__()
        self.sources, hidden = sources, [max(UNITS, 4 * sources)] * 2
        self.encoder = MLP(restarts, [channels, *hidden, sources * (1 + sources)], last_gain=0)
        self.decoder = MLP(restarts, [sources, *hidden, channels])
        self.log_noise = nn.Parameter(
            torch.full((restarts, channels, 1), math.log(FIRST_DEVIATION))
        )
        self.prior = SourceDensity(restarts, sources, segments)

    def posterior(self, signals: Tensor) -> tuple[Tensor, Tensor]:
        """Means, and the covariance's Cholesky factor as (restarts, samples, sources, sources)."""
        outputs = self.encoder(signals)
        raw = outputs[:, self.sources :].mT.unflatten(2, (self.sources, self.sources))
        diagonal = torch.diag_embed(raw.diagonal(0, 2, 3).clamp(-6, 4).exp())
        return outputs[:, : self.sources], FIRST_DEVIATION * (raw.tril(-1) + diagonal)

    def moments(self, signals: Tensor) -> Tensor:
        """The first restart's means and variances: (2, sources, samples)."""
        means, factors = self.posterior(signals)
        return torch.stack([means[0], factors[0].square().sum(2).T])

    def forward(self, batch: Batch, done: Tensor) -> Tensor:
        """Minus the ELBO."""
        signals = batch.signals[0, :, 0]
        means, factors = self.posterior(signals)
        sources = means + (factors * torch.randn_like(means[:1]).mT[:, :, None]).sum(3).mT
        entropy = (factors.diagonal(0, 2, 3).log() + LOG_GAUSSIAN_MASS + 0.5).sum(2)
        fit = log_gaussian(self.decoder(sources) - signals, self.log_noise.clamp(min=-6)).sum(1)
        return -(fit + self.prior(sources[:, :, None], batch.segments) + entropy).mean(1)


def ivae(task: Task) -> Separation:
    if task.fitted is not None and "log_noise" in task.fitted:
        return _apply(task, task.fitted)
    spare = task.fitted is None and task.spec.sources not in ("auto", len(task.signals))
    start, flow = maximise_elbo(
        part_of(task, 0, 0.6 if spare else 1),
        Labelled,
        labelled=True,
        run=1,
        learn_noise=None if spare else learnt_noise,
    )
    if not spare:
        return start
    assert flow is not None
    assert start.means is not None
    task, (sources, _) = part_of(task, 0.6, 1), start.means.shape
    sampler = Sampler(task.signals, segments_of(task.signals, task.labels))
    model = Autoencoder(2, len(task.signals), sources, len(sampler.shares)).to(task.signals.device)
    model.prior.gaussian.data.copy_(flow.prior.gaussian)
    _imitate(part_of(task, 0, 0.2), model, start.means, sampler.segments)
    task = part_of(task, 0.2, 1)
    fit = fit_best(
        task,
        model,
        lambda: sampler(BATCH),
        STEPS,
        0.003,
        sources=lambda batch: model.posterior(batch.signals[0, :, 0])[0],
    )
    parameters = arrays_of(model) | {FIT_VARIANCES: fit.variances + start.parameters[FIT_VARIANCES]}
    found = _apply(task, parameters)
    return replace(
        start,
        parameters=found.parameters,
        means=found.means,
        variances=found.variances,
        noise_variances=found.noise_variances,
        loss=Loss(elbo=-fit.loss),
    )


def _imitate(task: Task, model: Autoencoder, means: Tensor, segments: Segments | None) -> None:
    """Start the encoder, the decoder and the prior at these sources."""
    sampler = Sampler(torch.cat([means, task.signals]), segments)

    def error(done: Tensor) -> Tensor:
        batch = sampler(BATCH)
        sources, signals = batch.signals[0, : len(means), 0], batch.signals[0, len(means) :, 0]
        errors = torch.cat(
            [model.posterior(signals)[0] - sources, model.decoder(sources) - signals], 1
        )
        density = model.prior(sources[None, :, None], batch.segments)
        return (errors.square().sum(1) - density).mean(1)

    steps = task.spec.steps or IMITATION_STEPS
    train(error, [ParameterGroup(model.parameters(), 0.01)], steps, task.progress)


def _apply(task: Task, parameters: Mapping[str, np.ndarray]) -> Separation:
    model = Autoencoder(1, len(task.signals), len(parameters[FIT_VARIANCES]))
    load(model.to(task.signals.device), parameters)
    cost = UNITS + model.sources**2
    means, variances = in_blocks(model.moments, task.signals, cost, applying(task))
    noise = (2 * model.log_noise.detach().clamp(min=-6)).exp().flatten()
    return replace(
        with_fit_error(standardised(means, variances, parameters)), noise_variances=noise
    )
