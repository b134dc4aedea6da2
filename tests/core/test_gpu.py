"""The default model gives on a GPU what it gives on the CPU."""

import numpy as np
import pytest
import torch

from tests.core.common import frequencies, three_from_two
from tests.support.planted import fit
from tests.support.second_device import DEVICE, watched
from unbraid_core import Spec, devices, make_record, separate
from unbraid_core.cleaning.clean import Policy, clean
from unbraid_core.simulation import building

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def faulty():
    signals = building().signals + np.linspace(0, 30, 30_000)
    signals[:, 4000:5000] = signals[0, 9000:12_000] = np.nan
    signals[1, ::997] += 80
    return signals


CASES = {
    "short": (lambda: three_from_two(500)[0], {"sources": 3}),
    "long": (lambda: three_from_two(200_001)[0], {"sources": 3}),
    "modes": (lambda: building(0, 8000, floors=range(1, 6)).signals, {}),
    "band": (lambda: building(0, 8000).signals, {"band": (1, 8)}),
    "wide": (lambda: building(0, 2000, 2, [1, 2] * 17).signals, {}),
    "faults": (faulty, {}),
}


@pytest.mark.parametrize("case", CASES)
def test_no_tensor_is_on_the_wrong_device(monkeypatch, case):
    make, spec = CASES[case]
    monkeypatch.setattr(devices, "choose", lambda *_: DEVICE)
    with watched():
        result = fit(make(), 50, **spec)
        separate(make_record(make(), 50), model=result.model)
    assert result.summary.diagnostics.device == str(DEVICE)


@needs_gpu
@pytest.mark.parametrize("case", CASES)
def test_the_gpu_agrees_with_the_cpu(case):
    make, spec = CASES[case]
    signals = make()
    cpu, gpu = (fit(signals, 50, device=device, **spec) for device in ("cpu", "cuda:0"))
    assert gpu.summary.diagnostics.device == "cuda:0"
    assert frequencies(gpu) == pytest.approx(frequencies(cpu), rel=2e-3)
    assert np.mean((gpu.means - cpu.means) ** 2 / cpu.variances) < 0.05
    assert np.mean(np.abs(gpu.variances / cpu.variances - 1)) < 0.15
    again = separate(make_record(signals, 50), model=cpu.model, device="cuda:0")
    assert np.mean((again.means - cpu.means) ** 2 / cpu.variances) < 1e-3


@needs_gpu
def test_a_small_job_stays_on_the_cpu():
    assert fit(building().signals, device="auto").summary.diagnostics.device == "cpu"


def test_cleaning_keeps_its_tensors_on_the_device():
    signals = building(0, 6000, floors=(1, 3, 5)).signals
    signals[0, 1::2], signals[1], signals[2, 100:110] = np.nan, np.roll(signals[1], 20), -9999
    with watched():
        cleaned = clean(make_record(signals, 50), Policy.of(Spec()), DEVICE, lambda: None)
        assert cleaned.signals.device == DEVICE
    assert {"error_codes", "slow_channel", "channel_lags"} <= {w.code for w in cleaned.warnings}


def test_that_check_can_fail():
    with watched():
        near, far = torch.ones(2), torch.ones(2).to(DEVICE)
        for wrong in (lambda: near + far.exp(), far.numpy, lambda: near[far > 0]):
            with pytest.raises(AssertionError):
                wrong()
        assert (near + far.cpu()).tolist() == [2, 2]
