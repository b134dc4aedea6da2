"""The default model gives on a GPU what it gives on the CPU."""

import numpy as np
import pytest
import torch

from tests.core.common import fit, frequencies, three_from_two
from unbraid_core import make_record, separate
from unbraid_core.simulation import building

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def faulty():
    signals = building().signals + np.linspace(0, 30, 30_000)
    signals[:, 4000:5000] = signals[0, 9000:12_000] = np.nan
    signals[1, ::997] += 80
    return signals


CASES = {
    "short": (lambda: three_from_two(500)[0], {"sources": 3}),
    "long": (lambda: three_from_two(200_001)[0], {"sources": 3}),
    "modes": (lambda: building(floors=range(1, 6)).signals, {}),
    "band": (lambda: building().signals, {"band": (1, 8)}),
    "wide": (lambda: building(0, 5000, 5, [1, 2, 3, 4, 5] * 8).signals, {}),
    "faults": (faulty, {}),
}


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


def test_a_small_job_stays_on_the_cpu():
    assert fit(building().signals, device="auto").summary.diagnostics.device == "cpu"
