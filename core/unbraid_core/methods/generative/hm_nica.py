"""Hidden Markov nonlinear ICA (Hälvä and Hyvärinen 2020): log p_HMM(z) + Σ_t log |det J|.

States and network can lock each other into a poor optimum. So the network first takes each
short window as a state of its own, and the states start as clusters of those windows.
"""

import torch
from torch import Tensor, nn

from unbraid_core.methods.shared.flow import FlowFit, FlowProblem, through_network
from unbraid_core.neural.densities import log_chain, log_gaussian
from unbraid_core.neural.depth_search import FlowModel, TrainingStage
from unbraid_core.neural.invertible import Invertible
from unbraid_core.neural.samplers import Batch
from unbraid_core.types.task import Separation, Task

WINDOW = 32
MOST_STATES = 25
STATES_ALONE = TrainingStage(200, rate=0, head_rate=0.03, times=1024)
TOGETHER = TrainingStage(300, rate=0.1, head_rate=0.01, times=1024)


def _windows(network: Invertible, batch: Batch) -> tuple[Tensor, Tensor]:
    """Sources as (restarts, sources, times, windows), and the mean log |det J|."""
    # Each time goes in as a sample of its own, so that the Fisher matrix has enough.
    sources, volume = network.with_volume(batch.signals.flatten(2)[:, :, None])
    return sources[:, :, 0].unflatten(2, (WINDOW, -1)), volume.mean((1, 2))


class WindowStates(FlowModel):
    """Gaussian sources with a mean and a variance for each window."""

    def forward(self, batch: Batch) -> Tensor:
        sources, volume = _windows(self.network, batch)
        whole = sources.square().mean((2, 3))
        variances = sources.var(2) + 1e-4 * whole[..., None]
        # The second term holds the scale, which nothing else does.
        return (variances.log().mean(2) / 2 + 0.01 * whole.log().square()).sum(1) - volume


class Chain(FlowModel):
    """`emissions` is (restarts, sources, 2, states): each state's mean and log deviation."""

    def __init__(self, network: Invertible, emissions: Tensor) -> None:
        super().__init__(network)
        self.emissions = nn.Parameter(emissions)
        self.transitions = nn.Parameter(
            6 * torch.eye(emissions.shape[3]).repeat(network.restarts, 1, 1)
        )
        self.first = nn.Parameter(torch.zeros(network.restarts, 1, emissions.shape[3]))

    def forward(self, batch: Batch) -> Tensor:
        sources, volume = _windows(self.network, batch)
        means, log_scales = self.emissions[:, :, None, None].unbind(4)
        densities = log_gaussian(sources.mT[..., None] - means, log_scales.clamp(min=-6)).sum(1)
        chain = log_chain(densities, self.first.softmax(2), self.transitions.softmax(2)[:, None])
        return -chain.mean(1) / WINDOW - volume


def hm_nica(task: Task) -> Separation:
    def fit(problem: FlowProblem) -> FlowFit:
        sampler = problem.sampler(labelled=False, run=WINDOW)
        states = min(2 * problem.width + 1, MOST_STATES)
        if task.spec.start == "random":
            shape = (problem.width, 2, states)
            return problem.search(
                lambda network: Chain(network, 0.3 * torch.randn(network.restarts, *shape)), sampler
            )
        start, agreed = problem.search(WindowStates, sampler)
        with torch.no_grad():
            sources = _windows(start.network, sampler(1024))[0][0]
        features = torch.stack([sources.mean(1), (sources.std(1) + 1e-3).log()], 1)
        centres = _clusters(features.flatten(0, 1).T.cpu(), states)
        model = Chain(start.network, centres.T.reshape(1, -1, 2, states))
        model.start = "window-states"
        problem.train(model, sampler, STATES_ALONE, 0.75, 0.82)
        problem.train(model, sampler, TOGETHER, 0.82, 1)
        return model, agreed

    return through_network(task, fit)


def _clusters(points: Tensor, count: int) -> Tensor:
    """The centres of k-means, the best of several starts."""
    centres = points[torch.randint(len(points), (16, count))]
    for _ in range(20):
        distances, nearest = torch.cdist(points[None], centres).min(2)
        members = nn.functional.one_hot(nearest, count).mT.float()
        sizes = members.sum(2, keepdim=True)
        centres = torch.where(sizes > 0, members @ points / sizes, centres)
    return centres[distances.square().sum(1).argmin()]
