"""On the CPU: every job could run on a GPU, and every training step be captured as a graph."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks import mixtures
from tests.support import second_device
from unbraid_core import Spec, devices, separate
from unbraid_core.neural import ParameterGroup, invertible, train, training
from unbraid_core.progress import unwatched
from unbraid_core.types.catalogue import FAMILY, METHODS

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


def test_kfac_and_the_decoder_of_ivae_stay_on_their_device(captured, monkeypatch):
    monkeypatch.setattr(invertible, "MOST_NATURAL", 0)
    case = mixtures.shifting(0, sources=3, samples=800, layers=1)
    separate(case.record, Spec(method="ivae", sources=2, steps=2, restarts=2), device="cpu")
    assert captured


@pytest.mark.parametrize("fault", [lambda done: float(done), lambda done: torch.ones(())])
def test_a_step_that_leaves_its_device_is_caught(fault, captured):
    value = torch.zeros(1, requires_grad=True)
    with pytest.raises(AssertionError):
        train(lambda done: value * fault(done), [ParameterGroup([value], 0.1)], 2, unwatched)


@pytest.mark.parametrize("method", [name for name in METHODS if name not in FAMILY])
def test_a_whole_job_keeps_two_devices_apart(method, monkeypatch):
    monkeypatch.setattr(devices, "choose", lambda *_: second_device.DEVICE)
    record = mixtures.segmented(0, sources=3, samples=600, segments=6).record
    brief = {"steps": 1, "restarts": 2} if method in TRAINED else {}
    brief |= {"depth": 2} if "depth" in METHODS[method].options else {}
    with second_device.watched():
        fit = separate(record, Spec(method=method, sources=2, **brief))
    assert fit.summary.diagnostics.device == str(second_device.DEVICE)


@pytest.mark.parametrize(
    "fault", [lambda v: v + torch.ones(2), lambda v: v.cpu() @ v, lambda v: v[:1].numpy()]
)
def test_a_tensor_on_the_wrong_device_is_caught(fault):
    with second_device.watched(), pytest.raises(AssertionError):
        fault(torch.ones(2).to(second_device.DEVICE))
