"""Write a simulated building's logger files, to try monitor.py on.

    python examples/make_records.py records

records/healthy has 12 days. records/new has 5 more, and in the last 3 a storey is 10% softer.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

from unbraid_core.simulation import building

HEALTHY = [2, 9, 17, 24, 12, 4, 21, 14, 7, 26, 19, 0]
NEW = [(22, 0), (5, 0), (8, 0.1), (3, 0.1), (15, 0.1)]


def write(folder: Path, day: int, celsius: float, damage: float) -> None:
    made = building(day, 15_000, damage=damage, stiffness=1 - 0.002 * celsius)
    start = np.datetime64("2025-03-01T12:00:00.000") + np.timedelta64(day, "D")
    times = start + np.arange(15_000) * np.timedelta64(20, "ms")
    columns = dict(zip(made.channels, made.signals, strict=True))
    table = pl.DataFrame({"time": times, **columns, "temperature": float(celsius)})
    folder.mkdir(parents=True, exist_ok=True)
    table.write_csv(folder / f"{start.astype('datetime64[D]')}.csv", float_precision=4)


if __name__ == "__main__":
    root = Path(sys.argv[1] if sys.argv[1:] else "records")
    for day, celsius in enumerate(HEALTHY):
        write(root / "healthy", day, celsius, 0)
    for day, (celsius, damage) in enumerate(NEW, len(HEALTHY)):
        write(root / "new", day, celsius, damage)
