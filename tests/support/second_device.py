"""A pretend second device in the CPU's memory, which refuses what a GPU would refuse."""

from contextlib import contextmanager

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

DEVICE = torch.device("cpu", 1)


def is_there(value):
    return isinstance(value, Tensor) and hasattr(value.untyped_storage(), "is_there")


def _mark(result):
    for value in tree_leaves(result):
        if isinstance(value, Tensor):
            value.untyped_storage().is_there = True
    return result


class _Operations(TorchDispatchMode):
    follows = False  # within a call on the device, torch makes its own tensors there too

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, operation.overloadpacket.__name__
        tensors = [value for value in tree_leaves((args, kwargs)) if isinstance(value, Tensor)]
        if name == "copy_":
            tensors = tensors[:1]
        elif name in ("index", "index_put_", "_index_put_impl_") and is_there(args[0]):
            tensors = [args[0], *args[2:3]]  # indices may come from the CPU
        there = any(map(is_there, tensors))
        behind = [tuple(value.shape) for value in tensors if value.ndim and not is_there(value)]
        assert not (there and behind), f"{operation} meets CPU tensors of shapes {behind}"
        result = operation(*args, **kwargs)
        there |= self.follows and not tensors
        return _mark(result) if there or kwargs.get("device") == DEVICE else result


class _Moves(TorchFunctionMode):
    def __init__(self, operations):
        super().__init__()
        self.operations = operations

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        there = self.operations.follows = any(map(is_there, tree_leaves(args[:1])))
        if there and function == Tensor.device.__get__:
            return DEVICE
        assert not (there and name in ("numpy", "__array__") and not kwargs.get("force")), name
        result = function(*args, **kwargs)
        targets = [*args[1:], kwargs.get("device")] if name in ("to", "tensor", "as_tensor") else []
        places = [t for t in targets if isinstance(t, Tensor | torch.device | str)]
        if there and (name == "cpu" or (places and not _means_there(places[0]))):
            result = result.clone()
            del result.untyped_storage().is_there
        elif (there and name == "new_tensor") or (places and _means_there(places[0])):
            result = result if is_there(result) else _mark(result.clone())
        return result


def _means_there(place):
    return is_there(place) if isinstance(place, Tensor) else torch.device(place) == DEVICE


@contextmanager
def watched():
    operations = _Operations()
    with _Moves(operations), operations:
        yield
