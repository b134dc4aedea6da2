"""A beam measured in three set-ups, small enough to fit in a moment."""

import numpy as np

from unbraid_core.campaign.shapes import complex_shape
from unbraid_core.modal.shapes import mac
from unbraid_core.simulation import vibrate
from unbraid_core.types.record import make_record

RATE = 40.0
FREQUENCIES = np.array([2.0, 5.5, 11.0])
NAMES = [f"p{place}" for place in range(8)]
SHAPES = np.sin(np.pi * np.outer(np.arange(1, 9) / 9, [1, 2, 3]))
FIXED = [[1, 6, 0, 2], [1, 6, 3, 4], [1, 6, 5, 7]]
GEOMETRY = {
    "points": {name: [3.0 * place, 0, 0] for place, name in enumerate(NAMES)},
    "sensors": {name: {"point": name, "direction": [0, 0, 1]} for name in NAMES},
    "lines": [NAMES],
}
MODEL = [
    {"frequency": 1.1 * hertz, "shape": dict(zip(NAMES, shape, strict=True))}
    for hertz, shape in zip(FREQUENCIES.tolist(), SHAPES.T.tolist(), strict=True)
]


def setup(seed, rows, loads=(1, 1, 1), drift=1.0, samples=4000, rate=RATE, noise=0.05):
    shapes = SHAPES[rows] * loads
    made = vibrate(
        drift * FREQUENCIES,
        0.015,
        shapes,
        seed=seed,
        samples=samples,
        sample_rate=rate,
        noise=noise,
    )
    return make_record(made.signals, rate, channels=[NAMES[row] for row in rows])


def setups():
    loads = [(1, 2, 0.5), (3, 1, 1), (0.5, 0.5, 2)]
    return [setup(seed, *each) for seed, each in enumerate(zip(FIXED, loads, strict=True))]


def as_csv(record):
    rows = [",".join(f"{value:.5f}" for value in row) for row in record.signals.T]
    return "\n".join([",".join(record.channels), *rows]).encode()


def macs(summary):
    """Of each mode with its true shape. There must be one of each."""
    found = [source.frequency for source in summary.sources]
    np.testing.assert_allclose(found, FREQUENCIES, rtol=0.03)
    true = SHAPES[[NAMES.index(name) for name in summary.diagnostics.channels]].T
    return mac(true, np.array([complex_shape(source) for source in summary.sources])).diagonal()
