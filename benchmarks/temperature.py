"""Is damage still seen when temperature moves every frequency by 3%, with a knee at freezing?

A five-storey building has two sensors. From 30 °C down to 0 its frequencies rise by 1%, and by
2% more down to -10 °C. The damage, a ground storey that is 5% softer, lowers them by 0.1 to 0.9%.
The same records are judged with the temperature, with a thermometer that errs, and without one.
"""

import argparse
from datetime import UTC, datetime, timedelta

import numpy as np

from unbraid_core import make_record, separate
from unbraid_core.monitoring.detector.compare import Detector
from unbraid_core.monitoring.fit_baseline import learn
from unbraid_core.monitoring.observation import Entry, Observation, observation_of
from unbraid_core.simulation import building

COLDEST, WARMEST, DAMAGE = -10, 30, 0.05
# The standard deviation of each thermometer's error, in °C.
THERMOMETERS = {"temperature given": 0.0, "given to ±1 °C": 1.0, "not given": None}


def measure(seed: int, celsius: float, damage: float = 0) -> Observation:
    rise = np.interp(celsius, [COLDEST, 0, WARMEST], [0.03, 0.01, 0])
    made = building(seed, damage=damage, stiffness=(1 + rise) ** 2)
    record = make_record(made.signals, made.sample_rate, channels=made.channels)
    summary = separate(record, keep="summary", device="cpu").summary
    time = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(hours=seed)
    return observation_of(summary, time, {"temperature": celsius})


def judge(groups: list[list[Observation]], error: float | None, seed: int) -> list[list[Entry]]:
    """Learn from the first group, and compare the others."""
    rng = np.random.default_rng(seed)

    def logged(observation: Observation) -> Observation:
        celsius = observation.conditions["temperature"] + rng.normal(0, error or 0)
        conditions = {} if error is None else {"temperature": celsius}
        return observation.model_copy(update={"conditions": conditions})

    first, *others = ([logged(observation) for observation in group] for group in groups)
    baseline = learn(first)
    return [[outcome.entry for outcome in Detector(baseline).compare(group)] for group in others]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--baseline", type=int, default=24, help="healthy records to learn from")
    parser.add_argument("--healthy", type=int, default=100)
    parser.add_argument("--damaged", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng, seeds = np.random.default_rng(args.seed), iter(range(10_000 * args.seed, 10**9))
    plan = [
        (np.linspace(COLDEST, WARMEST, args.baseline), 0.0),
        (rng.uniform(COLDEST, WARMEST, args.healthy), 0.0),
        (rng.uniform(COLDEST, WARMEST, args.damaged), DAMAGE),
    ]
    groups = [[measure(next(seeds), c, damage) for c in celsius] for celsius, damage in plan]

    before, after = (building(0, 100, damage=damage).frequencies[0] for damage in (0, DAMAGE))
    print(f"The damage shifts mode 1 by {after / before - 1:.2%}.")
    for name, error in THERMOMETERS.items():
        healthy, damaged = judge(groups, error, args.seed)
        false, true = (sum(e.verdict == "changed" for e in group) for group in (healthy, damaged))
        firsts = [entry.comparison[0] for entry in damaged]
        shift = np.mean([mode.frequency_shift for mode in firsts if mode.source is not None])
        print(
            f"{name:18} alarms in {false} of {len(healthy)} healthy and {true} of {len(damaged)} "
            f"damaged records; mode 1 shifts by {shift:.2%}"
        )


if __name__ == "__main__":
    main()
