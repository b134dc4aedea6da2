"""Post-nonlinear ICA (Taleb and Jutten 1999): x_j = f_j((A s)_j), with each f_j monotone.

Make each channel Gaussian, then maximise the likelihood of z = W g(x), with a Gaussian mixture
for each source. Whitening before g would destroy the structure.
"""

import torch
from torch import Tensor, nn

from unbraid_core.cleaning.whitening import whitening_of
from unbraid_core.methods.linear import fastica
from unbraid_core.methods.shared.channelwise import random_start, through_unmixer
from unbraid_core.methods.shared.outputs import started
from unbraid_core.methods.shared.restarts import fit_best, rows_of
from unbraid_core.neural.densities import log_gaussian
from unbraid_core.neural.invertible import gram_factor
from unbraid_core.neural.marginals import Unmixer
from unbraid_core.progress import stage
from unbraid_core.types.task import Separation, Task

COMPONENTS = 8


class Likelihood(nn.Module):
    def __init__(self, matrices: Tensor) -> None:
        super().__init__()
        self.unmixer = Unmixer(matrices)
        shape = (*matrices.shape[:2], COMPONENTS, 1)
        centres = torch.linspace(-1.5, 1.5, COMPONENTS)[:, None]
        self.centres = nn.Parameter(centres.expand(shape).clone())
        self.log_scales = nn.Parameter(torch.full(shape, -0.7))
        self.log_shares = nn.Parameter(torch.zeros(shape))

    def forward(self, signals: Tensor, done: Tensor) -> Tensor:
        sources, slopes = self.unmixer.with_slopes(signals)
        densities = log_gaussian(sources[:, :, None] - self.centres, self.log_scales.clamp(min=-4))
        densities = (densities + self.log_shares.log_softmax(2)).logsumexp(2)
        volume = gram_factor(self.unmixer.matrices).diagonal(0, 1, 2).log().sum(1).float()
        return -(densities + slopes.log()).sum(1).mean(1) - volume


def post_nonlinear(task: Task) -> Separation:
    def fit(signals: Tensor, whitening: Tensor, sources: int) -> Unmixer:
        # The likelihood needs a square matrix: a little noise fills any empty direction.
        signals = signals + 1e-3 * torch.randn_like(signals)
        whitening = whitening_of(signals)
        starts = [random_start(whitening, len(whitening)) for _ in range(task.spec.restarts or 4)]
        if task.spec.start == "auto":
            # Only one: where a channel is nearly one source, making it Gaussian misleads FastICA.
            starts[0] = fastica.unmix(signals, whitening, stage(task.progress, 0, 0))[0].float()
        model = Likelihood(torch.stack(starts)).to(signals.device)
        fit_best(task, model, rows_of(signals, 512), 1500, 0.01)
        return _strongest(model.unmixer, signals, sources)

    return started(task, through_unmixer(task, fit), "fastica")


@torch.no_grad()
def _strongest(unmixer: Unmixer, signals: Tensor, count: int) -> Unmixer:
    """Keep the outputs that explain most of the channels. The others carry the noise."""
    some = signals[:, :: -(-signals.shape[1] // 8192)]
    links = torch.cat([unmixer(some)[0], some]).corrcoef()[: -len(some), -len(some) :]
    kept = links.square().sum(1).argsort(descending=True, stable=True)[:count]
    unmixer.matrices = nn.Parameter(unmixer.matrices[:, kept])
    unmixer.offsets = nn.Parameter(unmixer.offsets[:, kept])
    return unmixer
