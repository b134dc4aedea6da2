"""A whole fit: which samples, which recipe, and from which starts."""

from dataclasses import replace

import torch
from torch import Tensor

from unbraid_core.neural import ranking
from unbraid_core.progress import Progress, stage
from unbraid_core.solvers.variational import fitting, start
from unbraid_core.solvers.variational.decoder import Windows, weight_count
from unbraid_core.solvers.variational.fitting import Posterior, Recipe, fit
from unbraid_core.solvers.variational.gp_prior import KERNELS
from unbraid_core.solvers.variational.model import Model
from unbraid_core.solvers.variational.uncertainty import likely_warps
from unbraid_core.types.spec import Spec
from unbraid_core.types.task import Task

# A longer record is fitted on windows from all over it.
MOST_FITTED, FEWEST_FITTED, WINDOW = 16_384, 1024, 4096
# Multiplications in a Gauss-Newton step and values in a Jacobian: what keeps a step short.
NATURAL_WORK, JACOBIAN_VALUES = 4 * 10**9, 1 << 22


def learn(task: Task) -> Posterior:
    """The fitted model, with its posterior over the windows that it was fitted on."""
    spec, channels = task.spec, len(task.signals)
    sources = start.count(_staged(task, 0, 0.05), excerpt(task.signals, MOST_FITTED))
    if spec.method == "gp-avae" and spec.decoder == "mlp":
        return _fit_two_networks(task, sources)
    recipe, samples = _plan(spec, channels, sources)
    data = excerpt(task.signals, samples)
    signals = start.filled(data)
    rivals = []
    for guess in _guesses(_staged(task, 0.05, 0.1), signals, sources):
        model = Model(spec, channels, sources, data.samples).to(signals.device)
        start.begin(model, spec, signals, guess)
        rivals.append(Posterior(model, data, guess.means))
    best = _train(rivals, spec, recipe, stage(task.progress, 0.1, 0.8))
    if not spec.shared_variance:
        best.model.warps.copy_(likely_warps(best))
    return best


def _fit_two_networks(task: Task, sources: int) -> Posterior:
    """An encoder and an MLP decoder barely move from scratch, so fit without the encoder first."""
    changes = {"method": "half-avae", "posterior": "shared-variance", "sources": sources}
    free = learn(replace(_staged(task, 0.05, 0.7), spec=task.spec.model_copy(update=changes)))
    model = Model(task.spec, len(task.signals), sources, free.data.samples).to(free.means.device)
    model.load_state_dict(free.model.state_dict(), strict=False)
    posterior = Posterior(model, free.data, free.means)
    fitting.imitate(posterior, stage(task.progress, 0.7, 0.75))
    fit(posterior, fitting.TWO_NETWORKS, stage(task.progress, 0.75, 0.8))
    return posterior


def _guesses(task: Task, signals: Tensor, sources: int) -> list[start.Guess]:
    spec = task.spec
    if spec.prior == "gaussian-mixture" and (spec.decoder == "mlp" or spec.shared_variance):
        plain = learn(
            replace(task, spec=Spec(method="half-vae", prior=spec.prior, sources=sources))
        )
        return [start.Guess.of(plain.model.decoder.mixing.detach(), signals)]
    return start.guesses(task, signals, sources)


def _train(rivals: list[Posterior], spec: Spec, recipe: Recipe, progress: Progress) -> Posterior:
    """Halfway, keep the best start, and choose the kernels again."""
    if len(rivals) == 1 and spec.prior != "auto" and spec.decoder == "linear":
        fit(rivals[0], recipe, progress)
        return rivals[0]
    share = 1 / (len(rivals) + 1)
    losses = [
        fit(rival, recipe, stage(progress, index * share, (index + 1) * share), (0, 0.5))
        for index, rival in enumerate(rivals)
    ]
    best = rivals[ranking(torch.cat(losses))[0]]
    start.choose_kernels(best.model, KERNELS if spec.prior == "auto" else (spec.prior,), best.means)
    if spec.decoder == "mlp":
        # More noise again lets the priors pull back samples that are caught on a fold.
        best.model.decoder.log_noise.data += 1.5
    fit(best, recipe, stage(progress, 1 - share, 1), (0.5, 1))
    return best


def _staged(task: Task, begin: float, end: float) -> Task:
    return replace(task, progress=stage(task.progress, begin, end))


def _plan(spec: Spec, channels: int, sources: int) -> tuple[Recipe, int]:
    """How to train, and on how many samples at most."""
    samples = affordable(channels, sources, MOST_FITTED)
    if spec.decoder == "linear":
        return fitting.LINEAR, samples
    natural = NATURAL_WORK // ((channels + sources) * weight_count(channels, sources) ** 2)
    if natural < FEWEST_FITTED:
        return fitting.NETWORK, min(samples, WINDOW)
    return fitting.NATURAL, min(natural, 2 * WINDOW)


def affordable(channels: int, sources: int, most: int) -> int:
    """How many samples to work on at once."""
    return min(max(JACOBIAN_VALUES // (sources * max(channels, sources)), FEWEST_FITTED), most)


def excerpt(signals: Tensor, most: int) -> Windows:
    """At most `most` samples: the most complete window in each of some equal parts."""
    if signals.shape[1] <= most:
        return Windows.of(signals[:, None])
    count = max(1, most // WINDOW)
    windows = []
    for part in signals.tensor_split(count, 1):
        candidates = part.unfold(1, most // count, max(1, part.shape[1] // 16))
        windows.append(candidates[:, candidates.isnan().sum((0, 2)).argmin()])
    return Windows.of(torch.stack(windows, 1))
