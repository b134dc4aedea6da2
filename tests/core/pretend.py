"""A second device that computes on the CPU, but is as strict as a GPU about what may meet."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

FAR, NEAR = torch.device("meta"), torch.device("cpu")


class Far(Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl


class TwoDevices(TorchFunctionMode):
    """Within it, a tensor sent to `FAR` keeps its values. Real meta tensors would have none."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        far = any(isinstance(tensor, Far) for tensor in tensors)
        if func == Tensor.device.__get__:
            return FAR if far else NEAR
        if func in (Tensor.numpy, Tensor.__array__):
            assert not far or kwargs.get("force"), "numpy() of a tensor on the device"
        elif func is Tensor.cpu:
            far = False
        elif func is Tensor.to:
            if isinstance(args[1], Tensor | torch.device):
                far = args[1] is FAR or isinstance(args[1], Far) or str(args[1]) == "meta"
            args = [NEAR if isinstance(each, torch.device) else each for each in args]
        elif kwargs.get("device") is not None:
            far, kwargs["device"] = kwargs["device"] == FAR, NEAR
        elif func in (Tensor.__getitem__, Tensor.__setitem__):
            assert isinstance(args[0], Far) or not far, (
                "a tensor on the CPU indexed from the device"
            )
        elif far and func is not Tensor.copy_:
            assert all(isinstance(each, Far) or not each.dim() for each in tensors), func
        kind = Far if far else Tensor
        return tree_map_only(
            Tensor,
            lambda out: out if type(out) is kind else out.as_subclass(kind),
            func(*args, **kwargs),
        )
