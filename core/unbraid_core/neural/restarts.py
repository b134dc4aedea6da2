"""Choose among a model's restarts."""

import torch
from torch import Tensor, nn


def ranking(losses: Tensor) -> Tensor:
    """The restarts from best to worst. One that broke down comes last."""
    return losses.nan_to_num(torch.inf, torch.inf, torch.inf).argsort(stable=True)


def keep(model: nn.Module, restarts: Tensor) -> None:
    """Leave the model with these restarts alone, in this order. One may be named twice."""
    # Autograd remembers a parameter's shape, so a new shape needs a new parameter.
    for path, value in list(model.named_parameters()):
        owner, _, attribute = path.rpartition(".")
        setattr(model.get_submodule(owner), attribute, nn.Parameter(value.detach()[restarts]))
