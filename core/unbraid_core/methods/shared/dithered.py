"""What ivae and slow-vae share: a VAE whose decoder is the inverse of its encoder.

With x = g⁻¹(z) + N(0, σ²) and the posterior z = g(x + σε), the reconstruction term and the
entropy of ε cancel, and the ELBO is E[log p(z) + log |det J|]. A diagonal Gaussian posterior
would pull the decoder's columns towards orthogonality, and the sources with them.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import torch
from torch import Tensor

from unbraid_core.methods.shared.density_fit import Likelihood, maximise
from unbraid_core.methods.shared.flow import (
    FlowFit,
    FlowProblem,
    restore,
    through_network,
)
from unbraid_core.methods.shared.outputs import FIT_VARIANCES, in_blocks, part_of, with_fit_error
from unbraid_core.neural import agreement, fit_variances
from unbraid_core.neural.depth_search import TrainingStage
from unbraid_core.neural.invertible import Invertible
from unbraid_core.neural.samplers import Batch, Sampler
from unbraid_core.types.result import Loss
from unbraid_core.types.task import Separation, Task

NOISE = 0.005  # σ, on whitened channels
REFIT = TrainingStage(200, rate=0.1, head_rate=0.01, times=2048)


class Variational(Likelihood):
    def draw(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Sources from the posterior, and log |det J| there."""
        return self.network.with_volume(batch.signals + NOISE * torch.randn_like(batch.signals))


def maximise_elbo(
    task: Task,
    kind: type[Variational],
    *,
    labelled: bool,
    run: int,
    learn_noise: Callable[[FlowProblem, Likelihood, Sampler], Tensor | None] | None = None,
) -> tuple[Separation, Likelihood | None]:
    """The sources with their variances and, where it was fitted just now, the model."""
    loss, fitted, errors, noise = Loss(), None, None, None

    def fit(problem: FlowProblem) -> FlowFit:
        nonlocal loss, fitted, errors, noise
        sampler = problem.sampler(labelled=labelled, run=run)
        fitted, agreed = maximise(problem, kind, sampler)
        mean = float(fitted.validation.losses(fitted, problem.progress(0, 0.85)))
        loss = Loss(elbo=-mean * task.signals.shape[1] / run)
        errors = _fit_variances(problem, fitted, sampler)
        noise = learn_noise(problem, fitted, sampler) if learn_noise else None
        return fitted, agreed

    final = 0.8 if task.fitted is None else 0.2
    found = replace(through_network(part_of(task, 0, final), fit), loss=loss)
    if errors is not None:
        found.parameters[FIT_VARIANCES] = errors.numpy()[found.parameters["kept"]]
    return with_fit_error(_with_variances(part_of(task, final, 1), found, noise)), fitted


def _fit_variances(problem: FlowProblem, model: Likelihood, sampler: Sampler) -> Tensor:
    """The variance of each standardised output's error: of sampling, and of optimisation.

    Refits on two random halves of the samples differ by twice the first. The restarts differ by
    the second, less what the best has lost in its polish since.
    """
    refits = [copy.deepcopy(model) for _ in range(2)]
    for refit, (start, end) in zip(refits, pairwise((0.85, 0.875, 0.9)), strict=True):
        problem.train(refit, sampler.half(), REFIT, start, end)
    outputs, *halved = (model.validation.outputs(each)[0] for each in (model, *refits))
    sampling, polish = 1 - agreement(*halved), 2 * (1 - agreement(outputs, model.searched[0]))
    return sampling + (fit_variances(model.searched[0], model.searched[1:]) - polish).clamp(min=0)


def _with_variances(task: Task, found: Separation, learnt: Tensor | None) -> Separation:
    network, whitening, kept = restore(found.parameters, task.signals.device)
    parameters = dict(found.parameters)
    if "noise" not in parameters:
        some = task.signals[:, :: max(1, task.signals.shape[1] // 8192)]
        noise = _noise(network, whitening @ some, kept) if learnt is None else learnt
        parameters["noise"] = noise.nan_to_num(NOISE).numpy(force=True)
    nudges = torch.diag(whitening.new_tensor(parameters["noise"]))[:, :, None]
    scales = whitening.new_tensor(parameters["outputs.scales"])

    def variances(signals: Tensor) -> Tensor:
        return network.variances(whitening @ signals, nudges)[kept] / scales**2

    if not task.with_arrays:
        return replace(found, parameters=parameters)
    all_variances = in_blocks(
        variances, task.signals, 2 * network.width * network.cost, task.progress
    )
    return replace(found, parameters=parameters, variances=all_variances)


@torch.no_grad()
def _noise(network: Invertible, signals: Tensor, kept: Tensor) -> Tensor:
    """σ of each whitened channel: what the sources alone cannot rebuild, if that is more."""
    outputs = network.of_columns(signals)
    alone = outputs.median(1, keepdim=True).values.expand_as(outputs).clone()
    alone[kept] = outputs[kept]
    return (network.inverse(alone[None])[0] - signals).square().mean(1).sqrt().clamp(min=NOISE)
