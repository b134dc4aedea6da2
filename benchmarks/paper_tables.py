"""Tables 1 and 2 of Wei and Sun on three sources of our own, since theirs are not published.

python -m benchmarks.paper_tables [--seeds 10] [--samples 500] [--sweep]
"""

import argparse
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from benchmarks.mixtures import match
from unbraid_core import Spec, make_record, separate

LENGTH_SCALES = (25.0, 8.0, 2.5)
NOISE = 0.02
METHODS = ("gp-avae", "half-vae", "half-avae")
SWEEP = {"separation": (1, 100), "length": (1, 30), "variance": (100, 10_000)}
# Each source's RMSE in the paper, underdetermined: Table 1 without EE, and Table 2 with it.
PUBLISHED = {
    ("gp-avae", False): (0.8494, 0.4021, 0.6941),
    ("half-vae", False): (0.8468, 0.1736, 0.7256),
    ("half-avae", False): (0.6981, 0.3317, 0.5185),
    ("gp-avae", True): (0.8488, 0.3994, 0.6940),
    ("half-vae", True): (0.5716, 0.5699, 0.5854),
    ("half-avae", True): (0.2653, 0.1449, 0.2716),
}


@dataclass(frozen=True)
class Mixture:
    signals: np.ndarray  # (channels, samples)
    sources: np.ndarray  # (sources, samples)
    mixing: np.ndarray
    kernels: np.ndarray  # (sources, samples, samples)

    def best_possible(self) -> np.ndarray:
        """The posterior mean given the true mixing, length scales and noise."""
        size = self.signals.size
        covariance = np.einsum("ai,ist,bi->asbt", self.mixing, self.kernels, self.mixing)
        covariance = covariance.reshape(size, size) + NOISE**2 * np.eye(size)
        weights = linalg.solve(covariance, self.signals.ravel(), assume_a="pos")
        weights = weights.reshape(self.signals.shape)
        return np.einsum("ist,it->is", self.kernels, self.mixing.T @ weights)


def mixture(seed: int, channels: int, samples: int = 500) -> Mixture:
    """Draws from equation 15, through unit columns that are neither parallel nor orthogonal."""
    rng = np.random.default_rng(seed)
    lags = np.subtract.outer(np.arange(samples), np.arange(samples))
    kernels = np.exp(-0.5 * (lags / np.array(LENGTH_SCALES)[:, None, None]) ** 2)
    roots = np.linalg.cholesky(kernels + 1e-9 * np.eye(samples))
    sources = (roots @ rng.normal(size=(3, samples, 1)))[..., 0]
    if channels == 2:
        angles = rng.uniform(0, np.pi) + np.pi / 3 * (rng.permutation(3) + rng.uniform(0, 0.5, 3))
        mixing = np.array([np.cos(angles), np.sin(angles)])
    else:
        axes = np.linalg.qr(rng.normal(size=(channels, 3))).Q
        mixing = axes @ (np.eye(3) + rng.uniform(0.1, 0.5, (3, 3)))
        mixing /= np.linalg.norm(mixing, axis=0)
    signals = mixing @ sources + NOISE * rng.normal(size=(channels, samples))
    return Mixture(signals, sources, mixing, kernels)


def errors(means: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """The paper's figure for each source: the RMSE of z-scores, with order and sign matched."""
    return np.sqrt(2 - 2 * np.abs(match(means, sources)[1]))


def as_published(method: str, enhancement: bool | dict[str, float]) -> Spec:
    return Spec(
        method=method,
        sources=3,
        prior="squared-exponential",
        posterior="shared-variance",
        enhancement=enhancement,
    )


def fitted(cases: list[Mixture], spec: Spec) -> np.ndarray:
    """RMSE by seed and source."""
    rows = []
    for case in cases:
        means = separate(make_record(case.signals), spec).means
        assert means is not None
        rows.append(errors(means, case.sources))
    return np.array(rows)


def print_row(name: str, found: np.ndarray, published: tuple[float, ...] | None = None) -> None:
    averages = found.mean(1)
    cells = [f"{value:.3f}" for value in found.mean(0)]
    cells.append(f"{averages.mean():.3f} ± {averages.std(ddof=1) / len(averages) ** 0.5:.3f}")
    each = ", ".join(f"{value:.2f}" for value in published or ())
    cells.append(f"{np.mean(published):.3f} ({each})" if published else "")
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def print_table(channels: int, seeds: int, samples: int) -> None:
    cases = [mixture(seed, channels, samples) for seed in range(seeds)]
    sources = " | ".join(f"Γ = {scale:g}" for scale in LENGTH_SCALES)
    print(f"\n| 3 sources from {channels} channels | {sources} | Average | Published |")
    print("|---" * 6 + "|")
    for enhancement in (False, True):
        for method in METHODS:
            name = method + (" with EE" if enhancement else "")
            published = PUBLISHED[method, enhancement] if channels == 2 else None
            print_row(name, fitted(cases, as_published(method, enhancement)), published)
    print_row("Unbraid's default", fitted(cases, Spec(sources=3)))
    print_row("Best possible", np.array([errors(c.best_possible(), c.sources) for c in cases]))


def print_sweep(seeds: int, samples: int) -> None:
    """Half-AVAE on two channels, with one External Enhancement weight on at a time."""
    cases = [mixture(seed, 2, samples) for seed in range(seeds)]
    without = fitted(cases, as_published("half-avae", False)).mean(1)
    print(f"Without EE: {without.mean():.3f}\n\n| Weight | Value | Change in RMSE |\n|---|---|---|")
    for name, values in SWEEP.items():
        for value in values:
            change = fitted(cases, as_published("half-avae", {name: value})).mean(1) - without
            error = change.std(ddof=1) / seeds**0.5
            print(f"| `{name}` | {value:g} | {change.mean():+.3f} ± {error:.3f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--samples", type=int, default=500)
    parser.add_argument("--sweep", action="store_true", help="Sweep the EE weights instead.")
    arguments = parser.parse_args()
    if arguments.seeds < 2:
        parser.error("A standard error needs two seeds or more.")
    if arguments.sweep:
        print_sweep(arguments.seeds, arguments.samples)
        return
    print("Mean RMSE ± its standard error. The published figures are on other, unpublished data.")
    for channels in (2, 3):
        print_table(channels, arguments.seeds, arguments.samples)


if __name__ == "__main__":
    main()
