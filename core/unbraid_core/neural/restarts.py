"""Choose among a model's restarts, and turn a model into plain arrays and back."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn


def ranking(losses: Tensor) -> Tensor:
    """The restarts from best to worst. One that broke down comes last."""
    return losses.nan_to_num(torch.inf, torch.inf, torch.inf).argsort(stable=True)


def keep(model: nn.Module, restarts: Tensor) -> None:
    """Leave the model with these restarts alone, in this order. One may be named twice."""
    _replace(model, {name: value[restarts] for name, value in model.named_parameters()})


def arrays_of(model: nn.Module, prefix: str = "") -> dict[str, np.ndarray]:
    return {
        prefix + name: value.numpy(force=True).copy() for name, value in model.named_parameters()
    }


def load(model: nn.Module, arrays: Mapping[str, np.ndarray], prefix: str = "") -> None:
    """Give the model the parameters that `arrays_of` saved, whatever their shapes."""
    named = model.named_parameters()
    _replace(model, {name: value.new_tensor(arrays[prefix + name]) for name, value in named})


def _replace(model: nn.Module, values: Mapping[str, Tensor]) -> None:
    # Autograd remembers a parameter's shape, so a new shape needs a new parameter.
    for name, value in values.items():
        owner, _, attribute = name.rpartition(".")
        setattr(model.get_submodule(owner), attribute, nn.Parameter(value.detach()))
