"""Choose among a model's restarts, and measure how far they differ."""

import scipy  # loads its parts when they are first used, so other jobs start sooner
import torch
from torch import Tensor, nn


def ranking(losses: Tensor) -> Tensor:
    """The restarts from best to worst. One that broke down comes last."""
    return losses.nan_to_num(torch.inf, torch.inf, torch.inf).argsort(stable=True)


def agreement(first: Tensor, second: Tensor) -> Tensor:
    """Each row of `first`'s absolute correlation with its partner in `second`, on the CPU."""
    width = len(first)
    correlations = torch.cat([first, second]).corrcoef()[:width, width:].abs().nan_to_num().cpu()
    return correlations[scipy.optimize.linear_sum_assignment(correlations, maximize=True)]


def fit_variances(best: Tensor, others: Tensor) -> Tensor:
    """The variance of each standardised source's error, from the restart that agrees best on it.

    `best` is (sources, samples) and `others` (restarts, sources, samples). Two fits with equal,
    independent errors of variance v have a correlation of 1 - v.
    """
    if not len(others):
        return torch.zeros(len(best))
    return 1 - torch.stack([agreement(best, other) for other in others]).amax(0)


def take_from(model: nn.Module, other: nn.Module, restarts: Tensor) -> None:
    """Give the restarts that are flagged the parameters that they have in `other`."""
    for own, theirs in zip(model.parameters(), other.parameters(), strict=True):
        own.data[restarts] = theirs.data[restarts]


def keep(model: nn.Module, restarts: Tensor) -> None:
    """Leave the model with these restarts alone, in this order. One may be named twice."""
    # Autograd remembers a parameter's shape, so a new shape needs a new parameter.
    for path, value in list(model.named_parameters()):
        owner, _, attribute = path.rpartition(".")
        setattr(model.get_submodule(owner), attribute, nn.Parameter(value.detach()[restarts]))
