"""False alarms and detections of the change test, on simulated frequencies with no fit.

Five modes have own errors of 0.1%. The damage is a ground storey that is 5% softer, which lowers
them by 0.85% down to 0.1%. Each world draws many baselines, and for each some healthy records and
some damaged ones. With --series, a real one is judged as well.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from unbraid_core.monitoring.detector.compare import Detector
from unbraid_core.monitoring.fit_baseline import learn_from_rows
from unbraid_core.monitoring.table import Row, observations_in

FREQUENCIES = np.array([1.75, 5.1, 8.1, 10.4, 11.8])
DAMAGE = np.array([-0.0085, -0.0076, -0.0053, -0.0026, -0.001])
ERROR, START = 0.001, datetime(2024, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class World:
    """`together` and `apart` are scatter that all modes share, and that each has alone.

    With a `thermometer`, which is its error in °C, temperature moves the modes by 3%, two thirds
    of that below freezing. With `lag_hours` the records are hourly, and the structure follows the
    air that late. `wind` adds a second condition, which lowers the modes above 8 m/s.
    """

    records: int
    together: float = 0
    apart: float = 0
    thermometer: float | None = None
    frost_only: bool = False
    lag_hours: float = 0
    wind: bool = False

    def rows(self, rng: np.random.Generator, later: int) -> list[Row]:
        """The baseline's records, then `later` healthy ones, then as many damaged."""
        count = self.records + 2 * later
        air = self._air(rng, count)
        keep = np.exp(-1 / self.lag_hours) if self.lag_hours else 0
        inside = lfilter([1 - keep], [1, -keep], air - air[0]) + air[0]
        logs = np.hypot(ERROR, self.apart) * rng.normal(size=(count, 5))
        logs += self.together * rng.normal(size=(count, 1))
        conditions = {}
        if self.thermometer is not None:
            logs += (0.01 * (30 - inside) / 30 + 0.0017 * (-inside).clip(0))[:, None]
            conditions["temperature"] = air + self.thermometer * rng.normal(size=count)
        if self.wind:
            conditions["wind"] = rng.uniform(0, 15, count)
            logs -= 0.002 * (conditions["wind"][:, None] - 8).clip(0) * [1, 0.2, 0.8, 0.1, 0.5]
        logs[count - later :] += DAMAGE
        step = timedelta(hours=1 if self.lag_hours else 24)
        return [
            Row(
                recorded_at=START + number * step,
                frequencies=(FREQUENCIES * np.exp(logs[number])).tolist(),
                conditions={name: values[number] for name, values in conditions.items()},
            )
            for number in range(count)
        ]

    def _air(self, rng: np.random.Generator, count: int) -> np.ndarray:
        if self.lag_hours:
            weather = lfilter([1.0], [1, -0.99], rng.normal(size=count + 300))[300:]
            return 6 + weather + 6 * np.sin(np.arange(count) * 2 * np.pi / 24)
        later = rng.uniform(-10, 0 if self.frost_only else 30, count - self.records)
        return np.append(np.linspace(-10, 30, self.records), later)


WORLDS = {
    "8 records": World(8),
    "2 records, each mode scatters by 3%": World(2, apart=0.03),
    "5 records, each mode scatters by 3%": World(5, apart=0.03),
    "24 records, all scatter together by 1%": World(24, together=0.01),
    "24 records, temperature": World(24, thermometer=0),
    "24 records, frost, thermometer ±1 °C": World(24, thermometer=1, frost_only=True),
    "200 records, frost, thermometer ±1 °C": World(200, thermometer=1, frost_only=True),
    "200 records, temperature and wind": World(200, thermometer=0, wind=True),
    "900 records, 9 h behind the air": World(900, thermometer=0.2, lag_hours=9),
}


def changed(healthy: list[Row], later: list[Row]) -> np.ndarray:
    baseline = learn_from_rows(healthy)
    observations = observations_in(later, baseline.columns, baseline.unit)
    outcomes = Detector(baseline).compare(observations)
    return np.array([outcome.entry.verdict == "changed" for outcome in outcomes])


def trials(world: World, baselines: int, later: int, seed: int) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(seed)
    for _ in range(baselines):
        rows = world.rows(rng, later)
        yield changed(rows[: world.records], rows[world.records :]).reshape(2, later)


def real_series(path: Path, learn: slice) -> str:
    series = np.load(path)
    columns = (series[name].tolist() for name in ("times", "signals", "temperatures"))
    rows = [
        Row(recorded_at=time, frequencies=hertz, conditions={"temperature": celsius})
        for time, hertz, celsius in zip(*columns, strict=True)
    ]
    alarms, damaged = changed(rows[learn], rows[learn.stop :]), series["damaged"][learn.stop :]
    return _line(path.name, alarms[~damaged], alarms[damaged])


def _line(name: str, healthy: np.ndarray, damaged: np.ndarray) -> str:
    return (
        f"{name:40} alarms in {healthy.mean():5.1%} of {healthy.size} healthy records, "
        f"and {damaged.mean():6.1%} of {damaged.size} damaged"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--records", type=int, default=1000, help="healthy ones for each world")
    parser.add_argument("--only", default="", help="the worlds with this in their name")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--series", type=Path, help="an npz of times, signals (Hz), temperatures and damaged"
    )
    parser.add_argument("--learn", type=int, default=3000, help="every third of these is learnt")
    args = parser.parse_args()
    if args.series:
        print(real_series(args.series, slice(args.seed % 3, args.learn, 3)))
    for name, world in WORLDS.items():
        if args.only in name:
            # A small baseline may be lucky or unlucky, so a fair rate takes many of them.
            later = 5 if world.records < 10 else 10 if world.records < 100 else 100
            found = np.array(list(trials(world, max(args.records // later, 1), later, args.seed)))
            print(_line(name, found[:, 0], found[:, 1]), flush=True)


if __name__ == "__main__":
    main()
