"""Summaries and sketches made by hand, so that no fit is needed to draw one."""

import numpy as np

from unbraid_core.types.geometry import Geometry
from unbraid_core.types.result import ChannelHealth, Diagnostics, Loss, Sketch, Source, Summary


def made(modes=3, channels=4, rate=100.0, samples=30_000, names=None, **changes):
    """Modes from 2% to 30% of the sample rate, and a sketch to match."""
    rng, scale = np.random.default_rng(0), rate or 1.0
    peaks = scale * np.linspace(0.02, 0.3, modes)
    mixing = rng.normal(size=(channels, modes))
    sources = [
        Source(
            kind="mode",
            prior="oscillator",
            explained_variance=0.9 / modes,
            frequency=peak,
            frequency_sd=peak * 0.00213,
            damping_ratio=0.012345,
            damping_ratio_sd=0.00234,
            shape=shape.tolist(),
            phases=rng.normal(0, 0.1, channels).tolist(),
            mpc=0.98,
        )
        for peak, shape in zip(peaks, mixing.T, strict=True)
    ]
    diagnostics = Diagnostics(
        method="half-avae",
        samples=samples,
        sample_rate=rate,
        channels=names or [f"floor {index}" for index in range(channels)],
        device="cpu",
        seconds=0.4,
        converged=True,
        version="0.1.0",
        loss=Loss(elbo=-1234.5),
    )
    summary = Summary(
        length_scales=[1.0] * modes,
        mixing=mixing.tolist(),
        offsets=[0.0] * channels,
        noise_variances=[0.01] * channels,
        sources=sources,
        channel_health=[ChannelHealth(rms=1.5, missing=0, status="ok")] * channels,
        warnings=[],
        diagnostics=diagnostics,
    )
    frequencies = scale * np.linspace(0, 0.5, 4097)[1:]
    fitted = 1e-3 + (1 / (1 + ((frequencies[:, None] / peaks - 1) / 0.012) ** 2)).sum(1)
    size = rng.uniform(0.2, 3, (modes, 1, 600))
    sketch = Sketch(
        frequencies,
        fitted * rng.gamma(16, 1 / 16, len(fitted)),
        fitted,
        np.arange(600) * samples / 600 / scale,
        size * np.array([-1, 1, -1.3, 1.3])[:, None],
    )
    return summary.model_copy(update=changes), sketch


def mast(channels):
    """An upright line with a fixed foot, and a sensor along x at each point above it."""
    points = {name: (0, 0, height) for height, name in enumerate(["foot", *channels])}
    sensors = {name: {"point": name, "direction": (1, 0, 0)} for name in channels}
    return Geometry(points=points, sensors=sensors, lines=[list(points)])
