"""Learn how noisy the channels are, where there is a source for each.

The noisy density is the clean one, averaged over the noise. Many draws for each sample estimate
that average: it is the importance-weighted ELBO (Burda, Grosse and Salakhutdinov 2016). Noise shows
as what blurs the mixing's bends and the quietest segments, so some of it always passes for signal.
"""

import copy
import math

import torch
from torch import Tensor, nn

from unbraid_core.cleaning.whitening import whitening_of
from unbraid_core.methods.shared.density_fit import Likelihood
from unbraid_core.methods.shared.dithered import NOISE
from unbraid_core.methods.shared.flow import FlowProblem
from unbraid_core.neural.depth_search import TrainingStage
from unbraid_core.neural.invertible import is_small
from unbraid_core.neural.samplers import Batch, Sampler

DRAWS = 128
FIRST_NOISE = 0.015  # of a channel's deviation
LEAST_GAIN, COMPARED_BATCHES = 0.01, 64  # nats a sample, for noise to count
LEAST_NOISE = NOISE / 2  # stands for the fit's error where the network is steep
PACE = 5  # of the noise's logarithm, beside the prior's parameters
TRAINING = TrainingStage(600, rate=0.07, head_rate=0.01, times=128)


class Blurred(Likelihood):
    """`gains` is what unit noise on every channel gives each whitened one."""

    def __init__(self, clean: Likelihood, gains: Tensor) -> None:
        super().__init__(copy.deepcopy(clean.network), copy.deepcopy(clean.prior))
        self.gains, self.growth = gains, nn.Parameter(gains.new_zeros(1))

    @property
    def level(self) -> Tensor:
        return FIRST_NOISE * (PACE * self.growth).exp()

    def forward(self, batch: Batch) -> Tensor:
        draws = torch.randn_like(batch.signals.repeat(1, 1, DRAWS // 2, 1))
        nudges = torch.cat([draws, -draws], 2) * (self.level * self.gains)[:, None, None]
        sources, volume = self.network.with_volume(batch.signals + nudges)
        density = self.prior(sources.flatten(2)[:, :, None], batch.segments.repeat(1, DRAWS))
        return math.log(DRAWS) - (density.view_as(volume) + volume).logsumexp(1).mean(1)


def learnt_noise(problem: FlowProblem, model: Likelihood, sampler: Sampler) -> Tensor | None:
    """The noise's deviation on each whitened channel. In many dimensions, draws cannot find it."""
    if not is_small(problem.width, model.network.depth):
        return None
    gains = whitening_of(problem.task.signals)[: problem.width].norm(dim=1)
    blurred = Blurred(model, gains.to(problem.signals))
    problem.train(blurred, sampler, TRAINING, 0.9, 1)
    with torch.no_grad():
        batches = (sampler(TRAINING.times) for _ in range(COMPARED_BATCHES))
        gain = torch.cat([model(batch) - blurred(batch) for batch in batches]).mean()
        noise = blurred.level * blurred.gains
    # Under a linear mixing, much noise may fit as well as none.
    return (noise if gain > LEAST_GAIN else noise.clamp(max=NOISE)).clamp(min=LEAST_NOISE)
