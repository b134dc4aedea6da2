"""Adversarial ICA (Brakel and Bengio 2017), with the encoder of post-nonlinear.

A critic tells z from z with each source shuffled by itself. The encoder makes that hard, while a
decoder must still rebuild the channels.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, softplus

from unbraid_core.methods.shared.channelwise import random_start, through_unmixer
from unbraid_core.methods.shared.outputs import started
from unbraid_core.methods.shared.restarts import fit_best, rows_of
from unbraid_core.neural import MLP, ParameterGroup
from unbraid_core.neural.discriminator import shuffled
from unbraid_core.neural.marginals import Unmixer
from unbraid_core.types.task import Separation, Task

RECONSTRUCTION = 0.1
BATCH = 256
RATE = 0.003


class Game(nn.Module):
    def __init__(self, matrices: Tensor) -> None:
        super().__init__()
        restarts, sources, channels = matrices.shape
        self.unmixer = Unmixer(matrices)
        self.decoder = MLP(restarts, [sources, 32, channels])
        self.critic = MLP(restarts, [sources, 64, 64, 1], lambda v: leaky_relu(v, 0.2))

    def forward(self, signals: Tensor, done: Tensor) -> Tensor:
        """The encoder's loss. The critic's is its opposite."""
        sources = self.unmixer(signals)
        sources = (sources - sources.mean(2, keepdim=True)) / sources.std(2, keepdim=True)
        joint, apart = self.critic(torch.cat([sources, shuffled(sources)], 2))[:, 0].chunk(2, 1)
        error = (self.decoder(sources) - signals).abs().mean((1, 2))
        return RECONSTRUCTION * error - (softplus(joint) + softplus(-apart)).mean(1)


def adversarial(task: Task) -> Separation:
    def fit(signals: Tensor, whitening: Tensor, sources: int) -> Unmixer:
        starts = [random_start(whitening, sources) for _ in range(task.spec.restarts or 4)]
        game = Game(torch.stack(starts)).to(signals.device)
        players = [
            ParameterGroup([*game.unmixer.parameters(), *game.decoder.parameters()], RATE),
            ParameterGroup(game.critic.parameters(), RATE, opposed=True),
        ]
        fit_best(task, game, rows_of(signals, BATCH), 3000, players, (0.5, 0.99))
        return game.unmixer

    return started(task, through_unmixer(task, fit))
