"""On the CPU: every training step could be captured as a CUDA graph and replayed."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks import mixtures
from unbraid_core import Spec, separate
from unbraid_core.catalogue import FAMILY, METHODS
from unbraid_core.neural import Group, train, training
from unbraid_core.progress import unwatched

TRAINED = [name for name, info in METHODS.items() if "steps" in info.options and name not in FAMILY]
# These wait for the device, copy from the host, or may call a library that does.
UNCAPTURABLE = ("_local_scalar", "lift_fresh", "nonzero", "unique", "masked_select", "check_errors")
UNCAPTURABLE += ("linalg_lu", "slogdet", "linalg_inv", "_linalg_solve", "cholesky_solve", "eigh")


class Capture(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert not any(name in str(operation) for name in UNCAPTURABLE), operation
        result = operation(*args, **kwargs or {})
        assert not getattr(result, "is_meta", False), f"{operation} was given no device"
        return result


@pytest.fixture
def captured(monkeypatch):
    stages = []

    def repeat(step, steps, _):
        step()
        with torch.device("meta"), Capture():
            step()
        stages.append(steps)
        yield steps

    monkeypatch.setattr(training, "_repeat", repeat)
    return stages


@pytest.mark.parametrize("method", TRAINED)
def test_a_step_stays_on_its_device(method, captured):
    case = mixtures.segmented(0, sources=2, samples=600, segments=6)
    separate(case.record, Spec(method=method, steps=2, restarts=2), device="cpu")
    assert captured


@pytest.mark.parametrize("fault", [lambda done: float(done), lambda done: torch.ones(())])
def test_a_step_that_leaves_its_device_is_caught(fault, captured):
    value = torch.zeros(1, requires_grad=True)
    with pytest.raises(AssertionError):
        train(lambda done: value * fault(done), [Group([value], 0.1)], 2, unwatched)
