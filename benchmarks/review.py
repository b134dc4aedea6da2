"""Every method of the nonlinear ICA review beside FastICA's floor, and the review's Figure 1.

python -m benchmarks.review [--seeds 3] [--only tcl] [--start random] [--device cuda:0]
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks import mixtures
from benchmarks.mixtures import Planted, held, ill_conditioned, match, mcc
from unbraid_core import Result, Spec, separate
from unbraid_core.types.catalogue import METHODS

HARDER = ("likelihood", "ivae", "tcl")
# Each case, and the methods that are run on it.
CASES: dict[str, tuple[Callable[[int], Planted], tuple[str, ...]]] = {
    "linear, non-Gaussian": (mixtures.non_gaussian, ("fastica", "pca")),
    "linear, coloured": (mixtures.coloured, ("sobi",)),
    "linear, segments": (
        partial(mixtures.segmented, sources=8, layers=1, gaussian=True),
        ("nonstationary",),
    ),
    "segments": (mixtures.segmented, (*HARDER, "gcl", "ice-beem")),
    "sparse steps": (mixtures.sparse_steps, ("pcl", "slow-vae", "vae", "darmois")),
    "driven": (mixtures.driven, ("iia",)),
    "hidden chain": (mixtures.hidden_chain, ("hm-nica",)),
    "switching": (mixtures.switching, ("snica",)),
    "distorted": (mixtures.distorted, ("post-nonlinear", "adversarial")),
    "segments, saturating": (partial(mixtures.segmented, curve=mixtures.saturate), HARDER),
    "segments, five layers": (partial(mixtures.segmented, layers=5), HARDER),
    "iVAE's set-up, linear": (partial(mixtures.shifting, layers=1), ("ivae", "nonstationary")),
    "iVAE's set-up": (mixtures.shifting, ("ivae", "likelihood")),
    "PCL's set-up": (lambda seed: ill_conditioned(mixtures.sparse_steps(seed), seed, 5), ("pcl",)),
    "TCL's set-up": (lambda seed: ill_conditioned(mixtures.segmented(seed), seed, 5), ("tcl",)),
    "TCL's set-up, 20 sources": (
        lambda seed: ill_conditioned(mixtures.segmented(seed, 20, 10_240), seed, 3),
        ("tcl",),
    ),
}
SHOWN = 300  # samples in the figure
HEADER = "| Case | Method | FastICA | MCC | Worst | In the band | Seconds |\n" + "|---" * 7 + "|"


def run(case: Planted, method: str, device: str, **options: object) -> Result:
    taken = {name: value for name, value in options.items() if name in METHODS[method].options}
    spec = Spec.model_validate({"method": method, "sources": len(case.sources), **taken})
    return separate(case.record, spec, device=device)


def score(case: Planted, result: Result) -> float:
    assert result.means is not None
    return mcc(result.means, case.sources)


def row(name: str, method: str, seeds: int, device: str, start: str) -> str:
    floors, scores, bands, seconds = [], [], [], []
    for seed in range(seeds):
        case = CASES[name][0](seed)
        if seed == 0:
            run(case, method, device, steps=4)  # so that the time leaves out imports
        result = run(case, method, device, start=start)
        floors.append(score(case, run(case, "fastica", device)))
        scores.append(score(case, result))
        if result.variances is not None and METHODS[method].identifiable:
            bands.append(held(result, case.sources))
        seconds.append(result.summary.diagnostics.seconds)
    label = method if METHODS[method].identifiable else f"{method} (not identifiable)"
    band = f"{np.mean(bands):.0%}" if bands else ""
    figures = f"{np.mean(floors):.2f} | {np.mean(scores):.4f} | {min(scores):.4f}"
    return f"| {name} | {label} | {figures} | {band} | {np.median(seconds):.2f} |"


def figure_1(path: Path, device: str) -> None:
    """PCA and a VAE leave four waves mixed, where FastICA and PCL recover them."""
    figure = Figure(figsize=(12, 7.5), layout="constrained")
    axes = figure.subplots(3, 3, subplot_kw={"xticks": [], "yticks": [], "frame_on": False})

    def draw(at: tuple[int, int], title: str, rows: np.ndarray) -> None:
        axes[at].plot(mixtures.unit(rows)[:, :SHOWN].T - 5 * np.arange(len(rows)), linewidth=1)
        axes[at].set_title(title)

    draw((0, 1), "Sources", mixtures.waves(0).sources)
    mixings = (("Linear", 1, ("pca", "fastica")), ("Nonlinear", 3, ("vae", "pcl")))
    for line, (kind, layers, methods) in enumerate(mixings, 1):
        case = mixtures.waves(0, layers=layers)
        draw((line, 0), f"{kind} mixtures", case.signals)
        for column, method in enumerate(methods, 1):
            means = run(case, method, device).means
            assert means is not None
            order, correlations = match(means, case.sources)
            title = f"{method}: MCC {np.abs(correlations).mean():.2f}"
            draw((line, column), title, means[order] * np.sign(correlations)[:, None])
            print(f"{kind} waves, {title}", flush=True)
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", default="", help="Rows whose 'case: method' holds this text.")
    parser.add_argument("--start", choices=("auto", "random"), default="auto")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--figure", type=Path, default=Path("figure-1.png"))
    arguments = parser.parse_args()
    if arguments.only in "figure":
        figure_1(arguments.figure, arguments.device)
    print(HEADER)
    for name, (_, methods) in CASES.items():
        for method in (method for method in methods if arguments.only in f"{name}: {method}"):
            print(row(name, method, arguments.seeds, arguments.device, arguments.start), flush=True)


if __name__ == "__main__":
    main()
