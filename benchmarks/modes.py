"""Modes missed and invented, beside pyOMA2, and how often the 95% intervals hold the truth.

    python -m benchmarks.modes [--records 100] [--first-seed 100000] [--alone] [FOLDER]

Without FOLDER the records are simulated, on seeds that the judge was not trained on. FOLDER holds
NAME.npz files with `signals` (samples x channels), and an index.json that gives each NAME its
`sample_rate`, its reference `frequencies`, the `band` in which that list is complete and, if it has
them, its `load` and doubtful frequencies that are `tolerated`.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations, product
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks import peers
from unbraid_core import make_record, separate
from unbraid_core.simulation.field import field_record
from unbraid_core.types.result import Source

TOLERANCE = 0.02  # of a frequency
CLEAR = 4.0  # a simulated mode is required if it has this many times the power of all else there
PAIRS = 2  # of each record's sensors


@dataclass(frozen=True)
class Case:
    """`signals` is (channels, samples). `damping_ratios` is NaN where there is no single truth."""

    load: str
    signals: np.ndarray
    sample_rate: float
    frequencies: np.ndarray
    damping_ratios: np.ndarray
    tolerated: np.ndarray
    band: tuple[float, float]


def simulated(seed: int) -> Case:
    record = field_record(seed)
    hertz, clear = record.frequencies, record.clearances > CLEAR
    damping = np.where(record.spreads == 0, record.damping_ratios, np.nan)[clear]
    band = (hertz[0] / 2, min(1.2 * hertz[-1], 0.5)) if len(hertz) else (0, 0.5)
    return Case(record.load, record.signals, 1.0, hertz[clear], damping, hertz[~clear], band)


def recorded(folder: Path) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    for name, facts in json.loads((folder / "index.json").read_text()).items():
        signals = np.load(folder / f"{name}.npz")["signals"].T
        if facts["frequencies"] and signals.ndim == 2:
            hertz, tolerated = np.array(facts["frequencies"]), np.array(facts.get("tolerated", []))
            load, rate = facts.get("load", "ambient"), facts["sample_rate"]
            case = Case(load, signals, rate, hertz, hertz * np.nan, tolerated, facts["band"])
            yield case
            if len(signals) > 2:
                for pair in rng.permutation(list(combinations(range(len(signals)), 2)))[:PAIRS]:
                    yield replace(case, load="sensor pairs", signals=signals[pair])


def matches(true: np.ndarray, found: list[float]) -> dict[int, int]:
    """Each true mode that was found -> its place in `found`."""
    errors = np.abs(np.array(found) / true[:, None] - 1)
    pairs = zip(*linear_sum_assignment(np.where(errors < TOLERANCE, errors, 1e6)), strict=True)
    return {a: b for a, b in pairs if errors[a, b] < TOLERANCE}


def mistakes(case: Case, found: list[float]) -> np.ndarray:
    found = [hertz for hertz in found if case.band[0] <= hertz <= case.band[1]]
    allowed = matches(np.append(case.frequencies, case.tolerated), found)
    missed = len(case.frequencies) - len(matches(case.frequencies, found))
    return np.array([missed, len(found) - len(allowed)])


def modes_of(case: Case) -> list[Source]:
    result = separate(make_record(case.signals, case.sample_rate), keep="summary")
    return [source for source in result.summary.sources if source.kind == "mode"]


def peer_mistakes(case: Case, preset: str, reach: float) -> np.ndarray:
    highest = min(reach * case.band[1], case.sample_rate / 2)
    try:
        return mistakes(case, peers.pyoma2(case.signals, case.sample_rate, highest, preset))
    except (ValueError, IndexError):  # it has no poles left to cluster
        return mistakes(case, [])


def print_row(load: str, cases: list[Case], alone: bool) -> list[tuple[float, float]]:
    """Also gives each found mode's errors in frequency and damping, in standard deviations."""
    ours, scores = np.zeros(2, int), []
    for case in cases:
        modes = modes_of(case)
        ours += mistakes(case, found := [mode.frequency for mode in modes])
        for true, index in matches(case.frequencies, found).items():
            mode = modes[index]
            frequency = (mode.frequency - case.frequencies[true]) / mode.frequency_sd
            damping = (mode.damping_ratio - case.damping_ratios[true]) / mode.damping_ratio_sd
            scores += [(frequency, damping)] * bool(np.isfinite(damping))
    results = [ours]
    if not alone:  # the peer's best of two presets, told the band or twice its top
        settings = product(peers.PRESETS, (1, 2))
        tried = [sum(peer_mistakes(case, *each) for case in cases) for each in settings]
        results.append(min(tried, key=sum))
    cells = " | ".join(f"{missed} + {false}" for missed, false in results)
    total = sum(len(case.frequencies) for case in cases)
    print(f"| {load} | {len(cases)} | {total} | {cells} |", flush=True)
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--records", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=100_000)
    parser.add_argument("--alone", action="store_true", help="without pyOMA2")
    options = parser.parse_args()
    columns = ["Load", "Records", "Modes", "Unbraid: missed + false"]
    columns += [] if options.alone else ["pyOMA2 at its best"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    seeds = range(options.first_seed, options.first_seed + options.records)
    by_load, scores = defaultdict(list), []
    for case in recorded(options.folder) if options.folder else map(simulated, seeds):
        by_load[case.load].append(case)
    for load, cases in sorted(by_load.items()):
        scores += print_row(load, cases, options.alone)
    if scores:
        frequency, damping = (np.abs(scores) < 1.96).mean(0)
        print(f"\nIn the 95% interval: {frequency:.0%} of frequencies, {damping:.0%} of dampings")


if __name__ == "__main__":
    main()
