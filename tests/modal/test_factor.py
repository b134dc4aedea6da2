"""A window's likelihood, gradient and Fisher information, each beside a literal reference."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from unbraid_core.modal.fit import factor
from unbraid_core.modal.fit.fitted import fit_poles
from unbraid_core.modal.spectrum import Poles, Spectrum
from unbraid_core.simulation import vibrate
from unbraid_core.spectra.periodogram import Periodogram

SHAPES = np.array([[1.0, 0.6], [-0.5, 1.0], [0.3, 0.4]])


@pytest.fixture(scope="module")
def window():
    signals = vibrate([4.0, 4.3], 0.01, SHAPES, samples=5000, noise=0.3).signals
    spectrum = Spectrum.of(Periodogram(torch.tensor(signals).float()))
    poles = Poles.proposed(np.array([401.0, 429.0]), np.array([3.0, 5.0]), SHAPES.T + 0j)
    at = fit_poles(spectrum, poles, lambda: None, 4).at
    # Without the prior and the limit on outliers, it is the plain Whittle likelihood.
    problem = at.problem[[0]]
    plain = replace(problem, limits=problem.limits + 1e9, precisions=0 * problem.precisions)
    return plain, at.parameters[0].astype(complex)


def dense_spectra(problem, parameters):
    """(bands, 2, 2), one band and one pole at a time."""
    shapes, loads = (parameters[part].reshape(-1, 2) for part in (factor.SHAPES, factor.LOADS))
    spectra = []
    for band, along in enumerate(problem.along[0]):
        w = (parameters[factor.DIRECT] + along * parameters[factor.SLOPE]).reshape(2, 2)
        for slot in np.flatnonzero(problem.present[0]):
            pole = np.exp(-parameters[slot].real) - 1j * parameters[slot].imag
            w += np.outer(shapes[slot], loads[slot]) / (problem.offsets[0, slot, band] + pole)
        gain = parameters[factor.GAIN]
        w *= np.exp(problem.bends[0, :, band] @ [gain.real, gain.imag])
        spectra.append(w @ w.conj().T + problem.floor[0, band] * np.eye(2))
    return np.array(spectra)


def dense_loss(problem, parameters):
    model, measured = dense_spectra(problem, parameters), np.moveaxis(problem.spectra[0], 2, 0)
    terms = np.linalg.slogdet(model)[1] + np.einsum("bii->b", np.linalg.solve(model, measured)).real
    return problem.counts[0] @ (terms - 2 * np.log(problem.floor[0]))


def differences(function, problem, parameters):
    steps = 1e-6 * np.eye(2 * len(parameters)).view(complex)
    ends = [[function(problem, parameters + side * step) for step in steps] for side in (1, -1)]
    return np.subtract(*ends) / 2e-6


def test_the_loss_and_its_gradient_are_the_literal_ones(window):
    problem, parameters = window
    at = factor.Evaluation(problem, parameters[None].astype("F"))
    assert at.loss[0] == pytest.approx(dense_loss(problem, parameters), rel=1e-5)
    ours = -at.weighted_residuals().ravel() @ at.jacobian()[0]
    theirs = differences(dense_loss, problem, parameters)
    assert np.abs(ours - theirs).max() < 1e-3 * np.abs(theirs).max()


def test_the_fisher_information_is_the_literal_trace(window):
    problem, parameters = window
    jacobian = factor.Evaluation(problem, parameters[None].astype("F")).jacobian()[0]
    whitened = np.linalg.inv(dense_spectra(*window)) @ differences(dense_spectra, *window)
    theirs = np.einsum("pbij,qbji,b->pq", whitened, whitened, problem.counts[0]).real
    assert np.abs(jacobian.T @ jacobian - theirs).max() < 1e-3 * np.abs(theirs).max()
