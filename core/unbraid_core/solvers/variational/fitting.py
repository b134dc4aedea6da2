"""A whole fit: which samples, which training configuration, and from which starts."""

from dataclasses import replace

import torch
from torch import Tensor

from unbraid_core.neural import ranking
from unbraid_core.progress import Progress, stage
from unbraid_core.solvers.variational import initialise, training
from unbraid_core.solvers.variational.decoder import Windows, weight_count
from unbraid_core.solvers.variational.model import VariationalModel
from unbraid_core.solvers.variational.posteriors import Encoder
from unbraid_core.solvers.variational.training import Posterior, TrainingConfig, fit
from unbraid_core.solvers.variational.uncertainty import warp_errors
from unbraid_core.types.spec import Spec
from unbraid_core.types.task import Task

# A longer record is fitted on windows from all over it.
MOST_FITTED, FEWEST_FITTED, WINDOW = 16_384, 1024, 4096
# Multiplications in a Gauss-Newton step and values in a Jacobian: what keeps a step short.
GAUSS_NEWTON_WORK, JACOBIAN_VALUES = 4 * 10**9, 1 << 22


def learn(task: Task) -> Posterior:
    """The fitted model, with its posterior over the windows that it was fitted on."""
    spec, channels = task.spec, len(task.signals)
    sources = initialise.count(_staged(task, 0, 0.05), excerpt(task.signals, MOST_FITTED))
    if spec.method == "gp-avae" and spec.decoder == "mlp" and spec.start == "auto":
        return _fit_two_networks(task, sources)
    config, samples = _plan(spec, channels, sources)
    data = excerpt(task.signals, samples)
    signals = initialise.filled(data)
    candidates = []
    for guess in _guesses(_staged(task, 0.05, 0.1), signals, sources):
        model = VariationalModel(spec, channels, sources, data.samples).to(signals.device)
        initialise.begin(model, spec, signals, guess)
        candidates.append(Posterior(model, data, guess.means))
    best = _train(candidates, spec, config, stage(task.progress, 0.1, 0.8))
    if not spec.shared_variance:
        best.model.warps.copy_(warp_errors(best))
    return best


def _fit_two_networks(task: Task, sources: int) -> Posterior:
    """An encoder and an MLP decoder are slow to leave a poor start, so fit the decoder first."""
    changes = {"method": "half-avae", "posterior": "shared-variance", "sources": sources}
    free = learn(replace(_staged(task, 0.05, 0.7), spec=task.spec.model_copy(update=changes)))
    model = free.model
    model.encoder, model.start = Encoder(len(task.signals), sources).to(free.means), "half-avae"
    posterior = Posterior(model, free.data, free.means)
    training.imitate(posterior, stage(task.progress, 0.7, 0.75))
    fit(posterior, training.TWO_NETWORKS, stage(task.progress, 0.75, 0.8))
    return posterior


def _guesses(task: Task, signals: Tensor, sources: int) -> list[initialise.Guess]:
    spec = task.spec
    if spec.start == "random":
        return [initialise.at_random(signals, sources)]
    if not spec.has_kernels and (spec.decoder == "mlp" or spec.shared_variance):
        plain = learn(
            replace(task, spec=Spec(method="half-vae", prior=spec.prior, sources=sources))
        )
        return [initialise.Guess.of(plain.model.decoder.mixing.detach(), signals, "half-vae")]
    return initialise.guesses(task, signals, sources)


def _train(
    candidates: list[Posterior], spec: Spec, config: TrainingConfig, progress: Progress
) -> Posterior:
    """Halfway, keep the best start, and choose the kernels again."""
    if len(candidates) == 1 and spec.prior != "auto" and spec.decoder == "linear":
        fit(candidates[0], config, progress)
        return candidates[0]
    share = 1 / (len(candidates) + 1)
    losses = [
        fit(candidate, config, stage(progress, index * share, (index + 1) * share), (0, 0.5))
        for index, candidate in enumerate(candidates)
    ]
    best = candidates[ranking(torch.cat(losses))[0]]
    initialise.choose_kernels(best.model, spec, best.means)
    if spec.decoder == "mlp":
        # More noise again lets the priors pull back samples that are caught on a fold.
        best.model.decoder.log_noise.data += 1.5
    fit(best, config, stage(progress, 1 - share, 1), (0.5, 1))
    return best


def _staged(task: Task, begin: float, end: float) -> Task:
    return replace(task, progress=stage(task.progress, begin, end))


def _plan(spec: Spec, channels: int, sources: int) -> tuple[TrainingConfig, int]:
    """How to train, and on how many samples at most."""
    samples = affordable(channels, sources, MOST_FITTED)
    if spec.decoder == "linear":
        return training.LINEAR, samples
    gauss_newton = GAUSS_NEWTON_WORK // (
        (channels + sources) * weight_count(channels, sources) ** 2
    )
    if gauss_newton < FEWEST_FITTED:
        return training.NETWORK, min(samples, WINDOW)
    config = training.GAUSS_NEWTON
    if spec.start == "random" and spec.shared_variance:
        config = replace(config, steps=300, rounds=2, eases_in=True)
    return config, min(gauss_newton, 2 * WINDOW)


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
