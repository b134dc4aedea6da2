"""The default model on planted sources: its error beside the best possible, and its bands.

python -m benchmarks.separation [--seeds 20] [--first-seed 0]
"""

import argparse

import numpy as np
from scipy import signal
from scipy.stats import zscore

from benchmarks.mixtures import held
from benchmarks.paper_tables import errors, mixture
from unbraid_core import Result, Spec, make_record, separate


def fit(signals: np.ndarray, **spec: object) -> Result:
    return separate(make_record(signals), Spec.model_validate(spec))


def drawn(seed: int, channels: int, samples: int) -> list[float]:
    case = mixture(seed, channels, samples)
    result, counted = fit(case.signals, sources=3), fit(case.signals)
    found = (errors(means, case.sources).mean() for means in (result.means, case.best_possible()))
    return [*found, held(result, case.sources), len(counted.summary.sources) == 3]


def periodic(seed: int) -> list[float]:
    """A sine, a lopsided triangle and a rounded square, which no kernel would draw."""
    rng = np.random.default_rng(seed)
    phases = np.arange(2000) / (np.array([[3], [8], [21]]) * rng.uniform(0.9, 1.1, (3, 1)))
    sources = zscore(
        [np.sin(phases[0]), signal.sawtooth(phases[1], 0.3), np.tanh(3 * np.sin(phases[2]))], axis=1
    )
    signals = mixture(seed, 2, 32).mixing @ sources + 0.02 * rng.normal(size=(2, 2000))
    result = fit(signals, sources=3)
    count = len(fit(signals).summary.sources)
    return [errors(result.means, sources).mean(), np.nan, held(result, sources), count == 3]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print("| Sources | Samples | RMSE | Best possible | In the 95% band | Counted right |")
    print("|---|---|---|---|---|---|")

    def print_row(name: str, samples: int, rows: list[list[float]]) -> None:
        ours, best, inside, counted = np.mean(rows, 0)
        figures = f"{ours:.3f} | {best:.3f} | {inside:.0%} | {counted:.0%}".replace("nan", "")
        print(f"| {name} | {samples:,} | {figures} |", flush=True)

    for channels, samples in ((2, 200), (2, 1000), (2, 2500), (3, 1000)):
        rows = [drawn(seed, channels, samples) for seed in seeds]
        print_row(f"3 smooth, from {channels} channels", samples, rows)
    print_row("3 periodic, from 2 channels", 2000, [periodic(seed) for seed in seeds])


if __name__ == "__main__":
    main()
