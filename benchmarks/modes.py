"""Modes missed and invented, beside pyOMA2, and how often the 95% intervals hold the truth.

    python -m benchmarks.modes [--structures 40] [--first-seed 0] [--alone] [FOLDER]

Without FOLDER the structures are simulated. FOLDER holds NAME.npz files with `signals` (samples x
channels), and an index.json that gives each NAME its `sample_rate`, its reference `frequencies`
and the `band` in which that list is complete.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks import peers
from benchmarks.structures import Case, structure
from unbraid_core import make_record, separate
from unbraid_core.types.result import Source

TOLERANCE = 0.02  # of a frequency
MOST_PAIRS = 10


def recorded(folder: Path) -> Iterator[Case]:
    for name, facts in json.loads((folder / "index.json").read_text()).items():
        signals = np.load(folder / f"{name}.npz")["signals"]
        if facts["frequencies"] and signals.ndim == 2:
            hertz, rate = np.array(facts["frequencies"]), facts["sample_rate"]
            yield Case(name, signals.T, rate, hertz, hertz * np.nan, hertz > 0, facts["band"])


def pairs_of(case: Case) -> list[Case]:
    pairs = np.random.default_rng(0).permutation(list(combinations(range(len(case.signals)), 2)))
    return [replace(case, signals=case.signals[pair]) for pair in pairs[:MOST_PAIRS]]


def matches(case: Case, found: list[float]) -> dict[int, int]:
    """Each true mode that was found -> its place in `found`."""
    errors = np.abs(np.array(found) / case.frequencies[:, None] - 1)
    true, ours = linear_sum_assignment(np.where(errors < TOLERANCE, errors, 1e6))
    return {a: b for a, b in zip(true, ours, strict=True) if errors[a, b] < TOLERANCE}


def mistakes(case: Case, found: list[float]) -> np.ndarray:
    found = [hertz for hertz in found if case.band[0] <= hertz <= case.band[1]]
    matched = list(matches(case, found))
    return np.array([case.visible.sum() - case.visible[matched].sum(), len(found) - len(matched)])


def modes_of(case: Case) -> list[Source]:
    result = separate(make_record(case.signals, case.sample_rate), keep="summary")
    return [source for source in result.summary.sources if source.kind == "mode"]


def peer_mistakes(case: Case, preset: str) -> np.ndarray:
    try:
        return mistakes(case, peers.pyoma2(case.signals, case.sample_rate, case.band[1], preset))
    except (ValueError, IndexError):  # it has no poles left to cluster
        return mistakes(case, [])


def print_row(name: str, cases: list[Case], alone: bool) -> list[tuple[float, float]]:
    """Also gives each found mode's errors in frequency and damping, in standard deviations."""
    ours, scores = np.zeros(2, int), []
    for case in cases:
        modes = modes_of(case)
        ours += mistakes(case, found := [mode.frequency for mode in modes])
        for true, index in matches(case, found).items():
            mode = modes[index]
            frequency = (mode.frequency - case.frequencies[true]) / mode.frequency_sd
            damping = (mode.damping_ratio - case.damping_ratios[true]) / mode.damping_ratio_sd
            scores.append((frequency, damping))
    presets = [] if alone else peers.PRESETS
    theirs = [sum(peer_mistakes(case, preset) for case in cases) for preset in presets]
    cells = [f"{missed} + {false}" for missed, false in (ours, *theirs)]
    total = sum(case.visible.sum() for case in cases)
    print(f"| {name} | {len(cases)} | {total} | {' | '.join(cells)} |", flush=True)
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--structures", type=int, default=40)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--alone", action="store_true", help="without pyOMA2")
    options = parser.parse_args()
    columns = ["Records", "Count", "Modes", "Unbraid: missed + false"]
    columns += [] if options.alone else [f"pyOMA2 {preset}" for preset in peers.PRESETS]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    if options.folder:
        for case in recorded(options.folder):
            print_row(f"{case.name}, all sensors", [case], options.alone)
            print_row(f"{case.name}, pairs", pairs_of(case), options.alone)
        return
    cases = [structure(options.first_seed + index) for index in range(options.structures)]
    scores = []
    for fewest, most in ((1, 2), (3, 6), (8, 32)):
        if chosen := [case for case in cases if fewest <= len(case.signals) <= most]:
            scores += print_row(f"{fewest} to {most} sensors", chosen, options.alone)
    frequency, damping = (np.abs(scores) < 1.96).mean(0)
    print(f"\nInside the 95% interval: {frequency:.0%} of frequencies, {damping:.0%} of dampings")


if __name__ == "__main__":
    main()
