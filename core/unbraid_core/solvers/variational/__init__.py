"""The solver for every member of the family whose bound is not a marginal likelihood."""

import torch
from torch import Tensor

from unbraid_core.progress import stage
from unbraid_core.solvers.variational.fitting import MOST_FITTED, affordable, learn
from unbraid_core.solvers.variational.inference import Inferred, infer
from unbraid_core.solvers.variational.model import VariationalModel
from unbraid_core.types.result import Loss
from unbraid_core.types.task import Separation, Task

# A longer record is inferred a piece at a time.
LONGEST_PIECE = 32_768


def solve(task: Task) -> Separation:
    if task.fitted is None:
        model = learn(task).model
    else:
        model = VariationalModel.from_arrays(task.spec, task.fitted).to(task.signals.device)
    decoder, linear = model.decoder, task.spec.decoder == "linear"
    channels, sources = decoder.loadings.shape
    length = max(affordable(channels, sources, LONGEST_PIECE), model.window)
    progress = stage(task.progress, 0.8 if task.fitted is None else 0, 1)
    inferred = infer(model, task.signals, length, progress, draw=task.with_arrays)
    return Separation(
        model.prior.describe(),
        model.to_arrays(),
        means=inferred.means,
        variances=inferred.variances,
        mixing=decoder.mixing.detach() if linear else None,
        offsets=decoder.offsets.detach() if linear else None,
        noise_variances=decoder.noise_variances.detach(),
        loss=_loss(model, task.signals, inferred),
        converged=inferred.converged,
        start=model.start,
    )


@torch.no_grad()
def _loss(model: VariationalModel, signals: Tensor, inferred: Inferred) -> Loss:
    terms = model.enhancement_terms(inferred.variances.mean(1), signals.shape[1])
    adversary = None
    if model.adversary is not None:
        step = max(1, signals.shape[1] // MOST_FITTED)
        means, seen = inferred.means[:, ::step], signals[:, ::step].isfinite().any(0)
        adversary = float(torch.stack([model.adversary(means, seen) for _ in range(8)]).mean())
    enhancement = None if terms is None else float(terms)
    return Loss(elbo=inferred.elbo, adversary=adversary, enhancement=enhancement)
