"""The plain VAE (Kingma and Welling 2014): a control, since any rotation of z fits as well."""

import math
from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor, nn

from unbraid_core.cleaning.whitening import whitening_of
from unbraid_core.methods.shared.linear import count_sources
from unbraid_core.methods.shared.outputs import applying, in_blocks, standardised, started
from unbraid_core.methods.shared.restarts import fit_best, rows_of
from unbraid_core.neural import MLP, Stored, arrays_of, load
from unbraid_core.neural.densities import log_gaussian
from unbraid_core.types.result import Loss
from unbraid_core.types.task import Separation, Task

NOISE = 0.1  # σ, on whitened channels


class Autoencoder(nn.Module):
    STORED: ClassVar[Stored] = {"encoder": "encoder", "decoder": "decoder"}

    def __init__(self, restarts: int, channels: int, sources: int, depth: int) -> None:
        super().__init__()
        hidden = [max(32, 2 * sources)] * (depth - 1)
        self.encoder = MLP(restarts, [channels, *hidden, 2 * sources])
        self.decoder = MLP(restarts, [sources, *hidden, channels])

    def posterior(self, signals: Tensor) -> tuple[Tensor, Tensor]:
        means, log_scales = self.encoder(signals).chunk(2, 1)
        return means, (log_scales - 2).clamp(-8, 2)

    def forward(self, signals: Tensor, done: Tensor) -> Tensor:
        """Minus the ELBO."""
        means, log_scales = self.posterior(signals)
        scales = log_scales.exp()
        rebuilt = self.decoder(means + scales * torch.randn_like(means[:1]))
        fit = log_gaussian(rebuilt - signals, torch.full_like(done, math.log(NOISE)))
        divergence = (means.square() + scales.square() - 1) / 2 - log_scales
        return (divergence.sum(1) - fit.sum(1)).mean(1)


def vae(task: Task) -> Separation:
    spec, parameters, loss = task.spec, task.fitted, Loss()
    depth = spec.depth or 3
    if parameters is None:
        whitening = whitening_of(task.signals).to(task.signals)
        sources = count_sources(task, len(whitening))
        # Whitening the weaker directions too would raise their noise to the sources' level.
        whitening = whitening[:sources]
        model = Autoencoder(spec.restarts or 2, sources, sources, depth).to(whitening.device)
        loss = Loss(
            elbo=-fit_best(task, model, rows_of(whitening @ task.signals, 512), 2000, 0.01).loss
        )
        parameters = arrays_of(model) | {"whitening": whitening.numpy(force=True)}
    whitening = task.signals.new_tensor(parameters["whitening"])
    model = Autoencoder(1, len(whitening), len(whitening), depth).to(whitening.device)
    load(model, parameters)
    means, log_scales = in_blocks(
        lambda x: torch.cat(model.posterior(whitening @ x)), task.signals, 64, applying(task)
    )
    found = standardised(means, log_scales.mul_(2).exp_(), parameters)
    return started(task, replace(found, loss=loss))
