"""Roving tests of a simulated bridge, beside pyOMA2's merged result where it is installed.

python -m benchmarks.campaign [--seeds 5] [--first-seed 0] [--only CASE] [--no-peer]
"""

import argparse
import contextlib
import importlib.util
import io
import logging
import warnings
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks.peers import PRESETS
from unbraid_core.campaign.shapes import complex_shape
from unbraid_core.modal.shapes import mac
from unbraid_core.pipeline.run import run
from unbraid_core.progress import unwatched
from unbraid_core.simulation import vibrate
from unbraid_core.types.record import Record, make_record
from unbraid_core.types.request import RunOptions

RATE = 50.0
# Of its two presets for clustering poles, the one that does better here.
PRESET = "hier_avg"
# A deck on two supports, with a sensor on each edge at eight stations. It bends and it twists.
FREQUENCIES = np.array([1.7, 4.1, 4.3, 7.9, 9.0, 13.6])
HALF_WAVES, TWISTS = np.array([1, 1, 2, 2, 3, 4]), np.array([0, 1, 0, 1, 0, 0])
STATIONS, EDGES = np.repeat(np.arange(1, 9) / 9, 2), np.tile([-1, 1], 8)
SHAPES = np.sin(np.pi * np.outer(STATIONS, HALF_WAVES)) * EDGES[:, None] ** TWISTS
NAMES = [f"{side}{station}" for station in range(1, 9) for side in "LR"]
REFERENCES = [2, 3, 12]
ROVING = [[0, 1, 4], [5, 6, 7], [8, 9, 10], [11, 13, 14, 15]]


@dataclass(frozen=True)
class Case:
    seconds: tuple[int, ...] = (300, 300, 300, 300)
    noise: float = 0.05
    drift: float = 0.003  # of all frequencies together, between set-ups
    faint: float = 1.0  # the share of its usual size that one mode has in each set-up


CASES = {
    "plain": Case(),
    "drifting": Case(drift=0.015),
    "short and noisy": Case(seconds=(60, 120, 90, 180), noise=0.5),
    "a faint mode in each": Case(noise=0.3, faint=0.04),
}


def roving_test(case: Case, seed: int) -> list[Record]:
    """Each set-up has its own load on each mode. The references come first."""
    rng, setups = np.random.default_rng(seed), []
    for moved, seconds, faint in zip(ROVING, case.seconds, rng.permutation(6), strict=False):
        loads = rng.lognormal(0, 0.6, 6)
        loads[faint] = case.faint * loads[faint]
        rows = REFERENCES + moved
        made = vibrate(
            FREQUENCIES * rng.normal(1, case.drift) * rng.normal(1, case.drift / 4, 6),
            0.012,
            SHAPES[rows] * loads,
            seed=int(rng.integers(2**32)),
            samples=int(seconds * RATE),
            sample_rate=RATE,
            noise=case.noise,
        )
        setups.append(make_record(made.signals, RATE, channels=[NAMES[row] for row in rows]))
    return setups


def ours(setups: list[Record]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Frequencies, shapes and their standard deviations, with channels as the set-ups add them."""
    modes = run(setups, RunOptions(setups=True), unwatched, device="cpu").summary.sources
    return (
        np.array([mode.frequency for mode in modes]),
        np.array([complex_shape(mode) for mode in modes]),
        np.array([mode.shape_sd for mode in modes]),
    )


def pyoma2(setups: list[Record]) -> tuple[np.ndarray, np.ndarray, None]:
    """Automated SSI-cov of each set-up, merged by PoSER. A mode must be in two set-ups or more."""
    from pyoma2.algorithms.data.run_params import Clustering
    from pyoma2.algorithms.ssi import SSI
    from pyoma2.functions.gen import match_modes, merge_mode_shapes
    from pyoma2.setup.multi import _align_modes
    from pyoma2.setup.single import SingleSetup

    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    rows, order = PRESETS[PRESET]
    found = []
    for record in setups:
        algorithm = SSI(name="fit", method="cov", br=rows, ordmax=order, step=2)
        setup = SingleSetup(record.signals.T, fs=RATE)
        setup.add_algorithms(algorithm)
        with contextlib.redirect_stderr(io.StringIO()):  # its progress bars
            setup.run_by_name("fit")
            algorithm.add_clustering(Clustering(name="poles", quick=PRESET, freqlim=(0.0, 20.0)))
            np.random.seed(0)
            algorithm.run_clustering("poles")
        found.append(algorithm.result.clustering_results["poles"])
    references = [list(range(len(REFERENCES)))] * len(setups)
    matched = match_modes([each.Fn for each in found], [each.Phi for each in found], references)
    frequencies = np.array(_align_modes(found, matched, "Fn"))
    shapes = merge_mode_shapes(_align_modes(found, matched, "Phi"), references).T
    kept = np.isfinite(frequencies).sum(0) > 1
    return np.nanmean(frequencies, 0)[kept], np.nan_to_num(shapes[kept]), None


def score(frequencies: np.ndarray, shapes: np.ndarray, sds: np.ndarray | None) -> tuple:
    """Missed and false modes, each found one's MAC, and which values are within two deviations."""
    true = SHAPES[REFERENCES + [row for moved in ROVING for row in moved]].T
    macs = mac(true, shapes.reshape(-1, len(NAMES)))
    near = np.abs(frequencies / FREQUENCIES[:, None] - 1) < 0.03
    pairs = zip(*linear_sum_assignment(near * (1 + macs), maximize=True), strict=True)
    pairs = [pair for pair in pairs if near[pair]]
    within = []
    for row, mode in pairs if sds is not None else ():
        weighted = true[row] / sds[mode] ** 2
        scaled = true[row] * (weighted @ shapes[mode]) / (weighted @ true[row])
        within += list(np.abs(shapes[mode] - scaled) < 2 * sds[mode])
    missed, false = len(FREQUENCIES) - len(pairs), len(frequencies) - len(pairs)
    return missed, false, [macs[pair] for pair in pairs], within


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", choices=CASES)
    parser.add_argument("--no-peer", action="store_true")
    given = parser.parse_args()
    methods = {"Unbraid": ours}
    if not given.no_peer and importlib.util.find_spec("pyoma2"):
        methods["pyOMA2"] = pyoma2
    print("| Case | Method | Missed | False | Mean MAC | Lowest MAC | Within 2 sd |")
    for name in [given.only] if given.only else CASES:
        seeds = range(given.first_seed, given.first_seed + given.seeds)
        tests = [roving_test(CASES[name], seed) for seed in seeds]
        for method, merge in methods.items():
            missed, false, macs, within = zip(*(score(*merge(test)) for test in tests), strict=True)
            macs, within = np.concatenate(macs), np.concatenate(within)
            cells = [name, method, sum(missed), sum(false), f"{macs.mean():.4f}"]
            cells += [f"{macs.min():.3f}", f"{within.mean():.0%}" if len(within) else ""]
            print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
