"""Each term against the paper's equation, evaluated with dense matrices."""

import itertools
import math

import pytest
import torch
from torch.distributions import MultivariateNormal, Normal, kl_divergence

from tests.support.planted import PUBLISHED, SKEWED, fit_two, noisy, smooth, spiky_and_flat
from unbraid_core import Spec
from unbraid_core.neural.discriminator import Discriminator, shuffled
from unbraid_core.priors import KERNELS, SQUARED_EXPONENTIAL
from unbraid_core.solvers import enhancement
from unbraid_core.solvers.variational.decoder import Decoder, Windows, weight_count
from unbraid_core.solvers.variational.inference import infer
from unbraid_core.solvers.variational.linalg import invert
from unbraid_core.solvers.variational.model import VariationalModel
from unbraid_core.solvers.variational.training import Posterior
from unbraid_core.types.spec import Enhancement

NAMES = ("squared-exponential", "matern", "oscillator")
CHANCE = 2 * math.log(2)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def model_of(kernels, scales, samples, **spec):
    model = VariationalModel(Spec(**spec), 2, len(scales), samples)
    model.prior.set(
        [KERNELS[name] for name in kernels], torch.tensor(scales), torch.full((len(scales),), 0.4)
    )
    return model.requires_grad_(False)


def dense_kernels(model, samples):
    times = torch.arange(samples, dtype=torch.float64)
    kernels = [
        KERNELS[found.prior].autocovariance(times[:, None] - times, found.length_scale, 0.4)
        for found in model.prior.describe()
    ]
    return torch.stack(kernels) + model.prior.jitter * torch.eye(samples)


def dense_negative_elbo(signals, mixing, offsets, noise, means, variances, kernels):
    """Equation 13, with an exact expectation."""
    likelihood = Normal(mixing @ means + offsets[:, None], noise.sqrt()[:, None])
    misfit = (
        -likelihood.log_prob(signals).sum() + (mixing**2 @ variances / noise[:, None]).sum() / 2
    )
    posterior = MultivariateNormal(means, variances.diag_embed())
    return misfit + kl_divergence(posterior, MultivariateNormal(0 * means, kernels)).sum()


@pytest.mark.parametrize("kernel", NAMES)
@pytest.mark.parametrize("samples", [128, 211])
def test_the_training_loss_is_equation_19(kernel, samples):
    betas = {"separation": 0.5, "length": 2.0, "variance": 3.0}
    scales = [1.0, 2.5, 6.0]
    spec = {"posterior": "shared-variance", "enhancement": betas, "adversary_weight": 7}
    model = model_of([kernel] * 3, scales, samples, **spec)
    means = torch.tensor(smooth(scales, samples)).float()
    signals = model.decoder.mixing @ means + 0.2 * torch.randn(2, samples)
    posterior = Posterior(model, Windows.of(signals[:, None]), means[:, None])

    torch.manual_seed(1)
    loss = samples * posterior.loss(posterior.means, posterior.prior())

    torch.manual_seed(1)
    adversary = model.adversary(means, torch.ones(samples))
    decoder, variances = model.decoder, posterior.variances[:, 0]
    parts = (signals, decoder.mixing, decoder.offsets, decoder.noise_variances, means, variances)
    bound = dense_negative_elbo(*(part.double() for part in parts), dense_kernels(model, samples))
    closeness = sum((a - b) ** -2 for a, b in itertools.combinations(scales, 2))
    terms = samples * (0.5 * closeness + 3 * variances[:, 0].sum()) + 2 * sum(scales)
    assert float(loss) == pytest.approx(float(bound - 7 * samples * adversary + terms), abs=0.05)


def test_the_reported_elbo_is_that_of_the_result_and_no_other_posterior_beats_it():
    signals = noisy(SKEWED @ smooth((2, 8), 200))
    signals /= signals.std(1, keepdims=True)
    result = fit_two(signals, method="half-vae", enhancement=False, **PUBLISHED)

    summary, times = result.summary, torch.arange(200.0).double()
    kernels = [
        SQUARED_EXPONENTIAL.autocovariance(times[:, None] - times, s, 0)
        for s in summary.length_scales
    ]
    given = (signals, summary.mixing, summary.offsets, summary.noise_variances)
    means, variances = (torch.tensor(rows).double() for rows in (result.means, result.variances))

    def loss(means, variances):
        parts = (torch.tensor(part, dtype=torch.float64) for part in given)
        jittered = torch.stack(kernels) + 1e-3 * torch.eye(200)
        return float(dense_negative_elbo(*parts, means, variances, jittered))

    best = loss(means, variances)
    assert summary.diagnostics.loss.elbo == pytest.approx(-best, abs=0.1)
    assert all(loss(means, factor * variances) > best for factor in (0.95, 1.05))
    assert all(loss(factor * means, variances) > best for factor in (0.999, 1.001))


def test_the_full_posterior_matches_the_dense_one_at_edges_and_in_gaps():
    samples = 200
    model = model_of(NAMES, [8.0, 3.0, 10.0], samples)
    mixing, noise = model.decoder.mixing.double(), float(model.decoder.noise_variances[0])
    signals = (mixing @ torch.tensor(smooth((8, 3, 3), samples))).float()
    signals[:, 80:110] = signals[0, 150:170] = signals[1, ::17] = torch.nan

    inferred = infer(model, signals, samples, lambda fraction: None)

    seen = signals.isfinite().flatten()
    prior = torch.block_diag(*dense_kernels(model, samples))
    sensors = torch.kron(mixing, torch.eye(samples))[seen]
    covariance = (prior.inverse() + sensors.T @ sensors / noise).inverse()
    means = covariance @ sensors.T @ signals.flatten()[seen].double() / noise
    assert (inferred.means.flatten() - means).abs().max() < 0.03
    ratios = inferred.variances / covariance.diagonal().view(3, -1)
    assert float(ratios.mean()) == pytest.approx(1, abs=0.15)
    assert float(ratios[:, 80:110].mean()) == pytest.approx(1, abs=0.25)
    assert ratios.log().std() < 0.4


def test_the_mixture_bound_is_below_the_expected_log_prior_and_near_it():
    prior = VariationalModel(Spec(prior="gaussian-mixture"), 2, 2, 50).prior.requires_grad_(False)
    means, variances = torch.randn(2, 1, 50), torch.full((2, 1, 50), 0.01)
    gaussian = prior(means, variances)
    away = means - gaussian.centre
    energy = (gaussian.precisions * (away**2 + variances)).sum() / 2 + gaussian.normaliser

    log_weights, centres, widths = (part[..., None, None] for part in prior.components())
    draws = means + 0.1 * torch.randn(2, 4000, 50)
    densities = (log_weights + Normal(centres, widths.sqrt()).log_prob(draws)).logsumexp(0)
    gap = densities.mean(1).sum() + energy + 50 * math.log(math.tau)
    assert 0 < gap < 2
    assert (log_weights.exp() * (centres**2 + widths)).sum(0).flatten() == pytest.approx([1, 1])


def test_the_decoders_derivatives_match_autograd():
    decoder, means = Decoder(3, 2, nonlinear=True), torch.randn(2, 1, 5, requires_grad=True)
    for parameter in decoder.parameters():
        parameter.data.normal_()
    signals, jacobian = decoder(means)

    by_means, *by_weights = torch.autograd.grad(signals[1, 0, 3], [means, *decoder.weights])

    torch.testing.assert_close(jacobian[1, :, 0, 3], by_means[:, 0, 3])
    flat = torch.cat([part.flatten() for part in by_weights])
    torch.testing.assert_close(decoder.derivatives(means)[3, 1], flat)
    assert len(flat) == weight_count(3, 2)


def test_small_matrices_are_inverted():
    roots = torch.randn(7, 4, 6, dtype=torch.float64)
    matrices = roots @ roots.mT
    inverses, logdets = invert(matrices.permute(1, 2, 0))
    torch.testing.assert_close(inverses.permute(2, 0, 1), matrices.inverse())
    torch.testing.assert_close(logdets, matrices.logdet())


def test_shuffling_keeps_each_marginal_and_matches_no_times():
    times = torch.randperm(40).float().expand(3, -1)
    marginal = shuffled(times)
    torch.testing.assert_close(marginal.sort().values, times.sort().values)
    assert (marginal.sort(0).values.diff(dim=0) > 0).all()


def test_the_discriminator_is_at_chance_on_independent_sources_alone():
    sources, seen = torch.tensor(spiky_and_flat(2000)).float(), torch.ones(2000)
    judge = Discriminator(2).requires_grad_(False)
    uncorrelated = torch.tensor([[1.0, 1.0], [1.0, -1.0]]) @ sources

    assert float(judge(sources, seen)) == pytest.approx(CHANCE, abs=0.004)
    assert judge(uncorrelated, seen) < CHANCE - 0.015
    assert judge(torch.tensor(SKEWED).float() @ sources, seen) < CHANCE - 0.15


def test_enhancement_takes_batches_and_stays_finite_at_a_tie():
    scales = torch.tensor([[1.0, 3.0], [2.0, 2.0]], requires_grad=True)
    weights = Enhancement(separation=4, length=10, variance=100)
    terms = enhancement.penalty(weights, scales, torch.full((2, 2), 0.5), 3)
    assert terms[0].item() == pytest.approx(3 * (4 / 2**2 + 100) + 10 * 4)
    assert torch.autograd.grad(terms.sum(), scales)[0].isfinite().all()


@pytest.mark.parametrize(
    ("spec", "on"),
    [
        ({}, False),
        ({"enhancement": True}, True),
        ({"method": "gp-avae"}, True),
        ({"posterior": "shared-variance"}, True),
        ({"posterior": "shared-variance", "enhancement": False}, False),
        ({"posterior": "shared-variance", "prior": "gaussian-mixture"}, False),
    ],
)
def test_enhancement_is_on_by_default_with_a_shared_variance_alone(spec, on):
    assert enhancement.weights(Spec(**spec)) == (enhancement.TUNED if on else None)
