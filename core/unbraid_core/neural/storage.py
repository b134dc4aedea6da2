"""Turn a module into named arrays, and back.

A module lists what it keeps in `STORED`, from the stored name to its attribute. Stored names are
part of the stored format and never change, while attributes may be renamed freely.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from torch import Tensor, nn

Stored = Mapping[str, str]


def arrays_of(module: nn.Module, prefix: str = "") -> dict[str, np.ndarray]:
    return {
        name: getattr(owner, attribute).numpy(force=True).copy()
        for name, owner, attribute in _tensors(module, prefix)
    }


def load(module: nn.Module, arrays: Mapping[str, np.ndarray], prefix: str = "") -> None:
    """Give the module the values that `arrays_of` saved, whatever their shapes."""
    for name, owner, attribute in _tensors(module, prefix):
        before = getattr(owner, attribute)
        value = before.new_tensor(arrays[name])
        setattr(
            owner, attribute, nn.Parameter(value) if isinstance(before, nn.Parameter) else value
        )


def _tensors(module: Any, prefix: str) -> Iterator[tuple[str, nn.Module, str]]:
    """Each stored tensor's name, and the module and attribute that hold it."""
    if isinstance(module, nn.ParameterList):
        stored = {str(index): str(index) for index in range(len(module))}
    else:
        stored = module.STORED
    for name, attribute in stored.items():
        part = getattr(module, attribute)
        if isinstance(part, Tensor):
            yield prefix + name, module, attribute
        elif part is not None:
            yield from _tensors(part, f"{prefix}{name}.")
