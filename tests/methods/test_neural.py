"""The shared parts, against references that are plainly right."""

import itertools

import pytest
import torch
from torch import nn
from torch.autograd import grad
from torch.distributions import MultivariateNormal

from unbraid_core import Spec
from unbraid_core.methods.generative.snica import WINDOW, Switching
from unbraid_core.neural import ParameterGroup, depth_search, keep, ranking, train
from unbraid_core.neural.densities import SourceDensity, log_chain
from unbraid_core.neural.invertible import Invertible
from unbraid_core.neural.samplers import MOST_SEGMENTS, Sampler, segments_of
from unbraid_core.progress import unwatched

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def bent_network(depth=3):
    network = Invertible(2, 3, depth).double()
    network.layers.data += 0.3 * torch.randn_like(network.layers)
    return network


@pytest.mark.parametrize("depth", [1, 3])
def test_the_volume_is_the_jacobians_and_the_inverse_undoes(depth):
    network, point = bent_network(depth), torch.randn(1, 3, 1, 1).double()
    outputs, volume = network.with_volume(point)
    jacobian = torch.autograd.functional.jacobian(lambda x: network(x)[1], point).squeeze()
    torch.testing.assert_close(volume[1, 0, 0], torch.linalg.slogdet(jacobian).logabsdet)
    torch.testing.assert_close(network.inverse(outputs[:, :, 0])[1], point[0, :, 0])


@pytest.mark.parametrize("volume", [False, True])
def test_the_written_backward_pass_matches_finite_differences(volume):
    network = bent_network()
    values, shifts = torch.randn(1, 3, 2, 2).double(), torch.randn(3, 2, 3, 4).double()
    assert torch.autograd.gradcheck(
        lambda values, shifts, _: network.run(values, volume, shifts)[: 1 + volume],
        (values.requires_grad_(), shifts.requires_grad_(), network.layers),
    )


def test_the_scores_are_each_samples_own_gradient():
    network, values = bent_network(), torch.randn(1, 3, 2, 5).double()

    def gradient(samples):
        outputs, volume = network.with_volume(samples)
        return torch.autograd.grad(outputs.prod(2).sum() - volume[:, 1].sum(), network.layers)[0]

    alone = torch.stack([gradient(sample).flatten(1) for sample in values.split(1, 3)], 2)
    gradient(values)
    torch.testing.assert_close(network.scores().diff(), alone.diff())


@pytest.mark.parametrize("gaussian", [0, 1])
def test_the_prior_is_a_density(gaussian):
    prior, grid = SourceDensity(1, 1, 1).requires_grad_(False), torch.linspace(-20, 20, 40_001)
    prior.table.fill_(0.4), prior.gaussian.fill_(gaussian)
    density = prior(grid[None, None, None], torch.ones(1, len(grid))).exp()
    assert float(torch.trapezoid(density, grid)) == pytest.approx(1, abs=1e-3)


def test_the_forward_algorithm_sums_over_every_path():
    emissions, first, moves = (
        torch.randn(4, 3),
        torch.rand(3).softmax(0),
        torch.randn(3, 3).softmax(1),
    )
    total = sum(
        first[path[0]]
        * moves[path[:-1], path[1:]].prod()
        * emissions[range(4), path[1:]].sum().exp()
        for path in itertools.product(range(3), repeat=5)
    )
    torch.testing.assert_close(log_chain(emissions, first, moves), total.log())


def test_snicas_draws_and_gradients_are_those_of_the_dense_posterior():
    model, signals = Switching(1, 2, 1, 2), torch.randn(2, 1, WINDOW)
    (means, precisions), chain = model.evidence(signals), model.chain()[0, 0]
    precision = chain.T @ chain + precisions.flatten().diag()
    centre = torch.linalg.solve(precision, (precisions * means).flatten())
    exact = MultivariateNormal(centre, precision_matrix=precision)
    draws, entropy = model.draw(signals.expand(-1, 4000, -1))

    def gradient(value):
        parameters = [model.guide, *model.encoder.parameters()]
        return torch.cat([g.flatten() for g in grad(value, parameters, retain_graph=True)])

    scatter = (draws - centre.detach()).square().sum(3).mean()
    for value, truth, share in (
        (entropy[0] / 4000, exact.entropy(), 1e-4),
        (draws.sum(3).mean(), centre.sum(), 0.1),
        (scatter, exact.variance.sum(), 0.05),
    ):
        assert value.item() == pytest.approx(truth.item(), rel=share)
        assert (gradient(value) - gradient(truth)).norm() < share * gradient(truth).norm()


def test_a_pair_is_consecutive_and_carries_its_later_times_label():
    times = torch.arange(100.0)[None]
    batch = Sampler(times, segments_of(times, -(times[0] % 4)), run=2)(500)
    past, now = batch.signals[0, 0]
    assert (now - past == 1).all()
    assert torch.equal(batch.segments.argmax(0), 3 - now.long() % 4)


def test_a_long_record_is_learnt_from_segments_all_along_it():
    segments = segments_of(torch.zeros(1, 1_000_000), None)
    assert len(segments.sizes) == MOST_SEGMENTS
    assert torch.histc(segments.times.float(), 4, 0, 1e6).min() > len(segments.times) / 6


@pytest.mark.parametrize("device", DEVICES)
def test_the_loop_descends_climbs_and_keeps_restarts_apart(device):
    model = nn.ParameterDict({name: torch.zeros(3) for name in ("down", "up", "still")}).to(device)
    targets = torch.tensor([1, torch.nan, -1], device=device)

    def objective(done):
        goal = targets * (2 * done).clamp(max=1)
        return (model.down - goal) ** 2 - (model.up - 0.5) ** 2 + model.still + targets

    groups = [ParameterGroup([model.down], 0.05), ParameterGroup([model.up], 0.05, opposed=True)]
    losses = train(objective, groups, 300, unwatched)
    assert ranking(losses).tolist() == [2, 0, 1]
    keep(model, ranking(losses)[:2])
    values = torch.cat([model.down, model.up, model.still]).tolist()
    assert values == pytest.approx([-1, 1, 0.5, 0.5, 0, 0], abs=0.01)


@pytest.mark.parametrize("depth", [8, 12])
def test_regrowth_keeps_the_outputs_and_the_layers_that_bend(depth):
    network, signals = Invertible(2, 3, 8), torch.randn(3, 500)
    network.layers.data[:, [1, 4, 6], :, -2] = 0.5
    network.layers.data[..., -3].normal_()

    grown = network.regrown(signals, depth)

    assert grown.layers.shape[1] == depth
    values = signals[None, :, None]
    torch.testing.assert_close(grown(values), network(values), atol=1e-4, rtol=1e-4)


def test_an_identity_network_changes_nothing():
    values = torch.randn(1, 3, 1, 50)
    torch.testing.assert_close(Invertible.identity(2, 3, 6)(values), values.expand(2, -1, -1, -1))


@pytest.mark.parametrize("undoes_harm", [False, True])
def test_a_stage_can_put_back_the_restarts_that_it_harmed(undoes_harm):
    class Bowl(depth_search.FlowModel):
        def forward(self, batch):
            return self.place.square()

    model = Bowl(Invertible(2, 1, 2))
    model.place = torch.nn.Parameter(torch.tensor([0.001, 10.0]))
    how = depth_search.TrainingStage(1, rate=0, head_rate=1, undoes_harm=undoes_harm)
    how.run(model, Sampler(torch.zeros(1, 9)), Spec(), lambda _: None)
    assert model.place.tolist() == pytest.approx([0.001 if undoes_harm else -0.999, 9], abs=1e-4)


@pytest.mark.parametrize("turning", [False, True])
def test_the_search_goes_deeper_only_while_starts_disagree(turning):
    class Imitator(depth_search.FlowModel):
        def forward(self, batch):
            outputs = self.network(batch.signals)
            if turning:  # any rotation of the input is as good as the input
                return (outputs.norm(dim=1) - batch.signals.norm(dim=1)).square().mean((1, 2))
            return (outputs - batch.signals).square().mean((1, 2, 3))

    def build(restarts, depth):
        return Imitator(Invertible(restarts, 4, depth))

    sampler, reports = Sampler(torch.randn(4, 1000)), []
    schedule = (depth_search.Round(2, 100), depth_search.Round(3, 20))
    model, agreed = depth_search.search(build, sampler, Spec(), 4, reports.append, schedule)
    assert (max(reports) == 1, agreed, model.network.restarts) == (turning, not turning, 1)
