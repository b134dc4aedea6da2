"""Fit how strongly, and how far together, the loads drive peaks of known poles and shapes."""

from dataclasses import replace

import torch

from unbraid_core.progress import Tick
from unbraid_core.solvers.whittle.estimate.likelihood import evaluate
from unbraid_core.solvers.whittle.estimate.optimiser import Fit
from unbraid_core.solvers.whittle.model import SpectralModel
from unbraid_core.solvers.whittle.noise import multiplicative_step
from unbraid_core.spectra.periodogram import Bands

# No two real modes are driven wholly alike, and a filter that relies on that is fragile.
MOST_COHERENCE = 0.99


def fit_loads(model: SpectralModel, bands: Bands, steps: int, tick: Tick) -> Fit:
    """Multiplicative steps on the loads' covariance and on the noise, which stay positive."""
    identity = torch.eye(model.count).to(model.mixing)
    evaluation = evaluate(model := replace(model, coherence=identity), bands)
    for _ in range(steps):
        tick()
        responses = model.responses(evaluation.densities[:, :, 0], bands.centres)
        columns = (responses * bands.weights.sqrt()[:, None, None]).to(torch.complex64)
        expected, seen = (
            (columns.flatten(0, 1).mH @ (part[0].to(columns) @ columns).flatten(0, 1)).to(identity)
            for part in (evaluation.inverse, evaluation.excess)
        )
        assert model.coherence is not None
        loads = multiplicative_step(model.coherence, expected, seen, 1.0)
        sizes = loads.diagonal().real.sqrt()
        model = replace(
            model,
            mixing=model.mixing * sizes,
            coherence=torch.lerp(identity, loads / torch.outer(sizes, sizes), MOST_COHERENCE),
            noise=model.noise.improved(bands, evaluation.inverse[0], evaluation.excess[0], 1.0),
        )
        evaluation = evaluate(model, bands)
    return Fit(model, bands, evaluation.loss.numpy(force=True), True, 0.0)
