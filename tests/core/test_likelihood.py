"""The spectra, gradient, Fisher matrix and exact likelihood, each beside a literal reference."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.core.common import WIDE, model_of
from tests.core.dense import covariances
from unbraid_core.priors import MATERN, OSCILLATOR, PEAK, SQUARED_EXPONENTIAL
from unbraid_core.solvers.whittle.estimate.exact import Exact
from unbraid_core.solvers.whittle.estimate.fisher import fisher, gradient, shifted
from unbraid_core.solvers.whittle.estimate.likelihood import evaluate
from unbraid_core.solvers.whittle.noise import smoothed_noise
from unbraid_core.spectra.leakage import Leakage
from unbraid_core.spectra.periodogram import Periodogram


def randn(*shape, dtype=torch.float64):
    return torch.randn(*shape, dtype=dtype, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("kernel", "length", "tolerance"),
    [
        (SQUARED_EXPONENTIAL, 0.6, 1e-6),
        (SQUARED_EXPONENTIAL, 12.0, 1e-6),
        (MATERN, 0.6, 1e-6),
        (MATERN, 12.0, 1e-6),
        (OSCILLATOR, 60.0, 0.025),
    ],
)
def test_a_spectrum_is_its_kernels_transform(kernel, length, tolerance):
    model = model_of([kernel], [length], [[1.0]])
    nodes = 2 * np.pi * torch.fft.rfftfreq(4096, dtype=torch.float64)
    density = model.densities(nodes[None], Leakage(0.0, 1.0))
    expected = kernel.autocovariance(torch.arange(200.0).double(), torch.tensor(length), 0.9)
    assert (torch.fft.irfft(density[0, 0, 0])[:200] - expected).abs().max() < tolerance


@pytest.mark.parametrize("samples", [301, 5000])
def test_bands_hold_the_records_covariance(samples):
    signals = (torch.tensor(WIDE) @ randn(3, samples)).float()
    periodogram = Periodogram(signals)
    bands = periodogram.pool(periodogram.edges(np.array([1.0]), np.array([0.01])))
    total = torch.einsum("k,kab->ab", bands.widths / np.pi, bands.real_spectra)
    assert total.numpy() == pytest.approx(signals.cov().numpy(), abs=2.5 / samples**0.5)


@pytest.fixture(params=["real", "complex", "background"])
def fitted(request):
    periodogram = Periodogram(randn(3, 200).float())
    bands = periodogram.pool(periodogram.edges())
    mixing = randn(3, 3, dtype=torch.float64 if request.param == "real" else torch.complex128)
    model = model_of([SQUARED_EXPONENTIAL, MATERN, OSCILLATOR], [2.7, 4.5, 12], mixing, noise=0.5)
    if request.param == "background":
        model.kernel_parameters[0, :, 1] = torch.tensor([0.5, 1.0, 0.8])
        background = smoothed_noise(periodogram, bands)
        model = replace(model, kernels=np.full((1, 3), PEAK), noise=background)
    return model, bands


def test_the_gradient_is_autograds(fitted):
    model, bands = fitted
    ours = gradient(evaluate(model, bands, with_gradient=True))
    change = torch.zeros_like(ours, requires_grad=True)
    (theirs,) = torch.autograd.grad(evaluate(shifted(model, change), bands).loss, change)
    assert (ours - theirs).abs().max() < 1e-7 * theirs.abs().max()


def test_fishers_matrix_is_the_literal_trace(fitted):
    model, bands = fitted
    evaluation = evaluate(model, bands, with_gradient=True)
    ours = fisher(evaluation)[0]

    def spectrum(change):
        return evaluate(shifted(model, change[None]), bands).spectrum[0].to(torch.complex128)

    steps = 1e-6 * torch.eye(len(ours), dtype=torch.float64)
    slopes = torch.stack([(spectrum(step) - spectrum(-step)) / 2e-6 for step in steps])
    whitened = evaluation.inverse[0].to(slopes) @ slopes
    theirs = torch.einsum("pkab,qkba,k->pq", whitened, whitened, bands.weights.to(slopes)).real
    assert (ours - theirs).abs().max() < 1e-4 * theirs.abs().max()


def test_the_polish_climbs_the_dense_likelihood():
    signals = randn(2, 75).cumsum(1) / 4
    signals[0, 20:26] = torch.nan
    seen = ~signals.isnan().flatten()
    values = signals.flatten()[seen]
    offsets = torch.eye(2).double().repeat_interleave(75, 0)[seen]

    def dense(model):
        covariance = covariances(model, 75)[0][seen][:, seen] + 1e6 * offsets @ offsets.T
        return float(values @ torch.linalg.solve(covariance, values) + covariance.logdet()) / 2

    first = model_of([SQUARED_EXPONENTIAL, MATERN, SQUARED_EXPONENTIAL], [1.5, 4, 9], WIDE)
    second = model_of(
        [SQUARED_EXPONENTIAL, MATERN, SQUARED_EXPONENTIAL],
        [1.0, 6, 7],
        WIDE[::-1] * 1.3,
        noise=0.02,
    )
    exact = Exact(signals, 135)
    ours = float(exact(first)[1] - exact(second)[1])
    assert ours == pytest.approx(dense(first) - dense(second), abs=0.02)

    slope = gradient(exact(first)[0])
    step = 1e-4 * slope / slope.norm()
    rise = dense(shifted(first, step)) - dense(shifted(first, -step))
    assert rise / 2e-4 == pytest.approx(float(slope.norm()), rel=0.01)
