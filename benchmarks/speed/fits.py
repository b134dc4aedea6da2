"""Each method, prior and decoder through `core`, beside a peer or one FFT there and back."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy import fft, ndimage

from benchmarks import mixtures, peers
from benchmarks.speed.measuring import print_header, print_row, seconds, seconds_and_megabytes
from unbraid_core import Spec, make_record, separate
from unbraid_core.simulation import building, voices
from unbraid_core.types.catalogue import FAMILY, METHODS
from unbraid_core.types.request import Keep

RATE = 50.0
SEED = 701  # of no test, and of no other benchmark


def round_trip(signals: np.ndarray) -> float:
    return seconds(lambda: fft.irfft(fft.rfft(signals)))


def ssi(signals: np.ndarray) -> float:
    """With its quicker preset."""
    return seconds(partial(peers.pyoma2, signals, RATE, 0.4 * RATE, "hier_avg"), runs=2)


BASELINES: dict[str, Callable[[np.ndarray], float]] = {
    "FFT": round_trip,
    "pyOMA2": ssi,
    "scikit-learn": lambda signals: seconds(partial(peers.scikit_learn, signals)),
    "the paper": lambda signals: peers.paper_seconds(signals.shape[1]),
}


@dataclass(frozen=True)
class Fit:
    name: str
    make: Callable[[int], np.ndarray]
    samples: int
    spec: dict[str, Any] = field(default_factory=dict)
    baseline: str = "FFT"
    keep: Keep = "all"


def smooth(samples: int, channels: int = 2) -> np.ndarray:
    rng = np.random.default_rng(SEED)
    sources = [ndimage.gaussian_filter1d(rng.normal(size=samples), width) for width in (2, 8, 32)]
    mixing = np.array([[1.0, 0.7, 0.2], [0.1, 0.7, -1.0], [0.6, -0.5, 0.4], [-0.3, 1, 0.5]])
    signals = mixing[:channels] @ mixtures.unit(np.array(sources))
    return signals + 0.03 * rng.normal(size=signals.shape)


def shaken(sensors: int, samples: int) -> np.ndarray:
    return building(SEED, samples, 8, np.linspace(1, 8, sensors).astype(int).tolist()).signals


def tall(samples: int) -> np.ndarray:
    return building(SEED, samples, 16, range(1, 17)).signals.astype(np.float32)


def sound(samples: int) -> np.ndarray:
    """Three voices in two channels."""
    return voices.mix(voices.voices(3, samples / voices.SAMPLE_RATE, SEED), 2, seed=SEED).signals


def holed(samples: int) -> np.ndarray:
    signals = shaken(2, samples)
    signals[:, np.arange(signals.shape[1]) % 5000 < 100] = np.nan
    return np.where(np.random.default_rng(SEED).random(signals.shape) < 0.01, np.nan, signals)


def every_fit() -> Iterator[Fit]:
    three = {"sources": 3}
    yield Fit("3 from 2", smooth, 1000, three, "the paper")
    yield Fit("3 from 2, long", smooth, 1_000_000, three)
    yield Fit("3 from 2, counted", smooth, 10_000)
    for prior in ("squared-exponential", "matern", "oscillator"):
        yield Fit(f"prior {prior}", smooth, 10_000, three | {"prior": prior})
    for sensors in (2, 8):
        yield Fit("modes", partial(shaken, sensors), 30_000, {}, "pyOMA2", "summary")
    yield Fit("modes", tall, 36_000, {}, "pyOMA2", "summary")
    yield Fit("modes and responses", tall, 36_000, {}, "pyOMA2")
    yield Fit("modes and responses, 3% missing", holed, 30_000)
    four = partial(smooth, channels=4)
    yield Fit(
        "decoder mlp", lambda samples: np.tanh(four(samples)), 2000, three | {"decoder": "mlp"}
    )
    published = three | {"prior": "squared-exponential", "posterior": "shared-variance"}
    for method in FAMILY:
        yield Fit(f"{method} as published", four, 1000, published | {"method": method})

    def peaked(sources: int, samples: int) -> np.ndarray:
        return mixtures.non_gaussian(SEED, sources, samples).signals

    mixture = {"method": "half-vae", "prior": "gaussian-mixture", "sources": 4}
    yield Fit("prior gaussian-mixture", partial(peaked, 4), 4000, mixture)
    yield Fit("fastica", partial(peaked, 32), 100_000, {"method": "fastica"}, "scikit-learn")
    for method in METHODS:
        if method not in (*FAMILY, "fastica"):
            yield Fit(
                method,
                lambda n: mixtures.segmented(SEED, samples=n).signals,
                20_480,
                {"method": method},
            )


def run(only: str, device: str, alone: bool) -> None:
    columns = "Fit", "Record", "Seconds", "Peak MB", "Baseline", "Its seconds", "Ours takes"
    print_header(f"Fits on {device}", *columns)
    separate(make_record(building().signals), device=device)
    for fit in (fit for fit in every_fit() if re.search(only, fit.name)):
        for samples in (fit.samples, 10 * fit.samples):
            signals = fit.make(samples)
            record, spec = make_record(signals, RATE), Spec(**fit.spec)
            action = partial(separate, record, spec, device=device, keep=fit.keep)
            ours, megabytes = seconds_and_megabytes(action)
            # The paper's matrices would not fit in memory at ten times the length.
            too_long = fit.baseline == "the paper" and samples > fit.samples
            baseline = "FFT" if alone or too_long else fit.baseline
            theirs = BASELINES[baseline](signals)
            ratio = f"{ours / theirs:,.0f} times" if ours > theirs else f"1/{theirs / ours:.1f}"
            size = f"{record.samples:,} x {len(signals)}"
            print_row(fit.name, size, ours, round(megabytes), baseline, theirs, ratio)
