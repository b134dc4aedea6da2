"""What the caller is told of each fault. `names` are the channels that the rows refer to."""

from collections.abc import Iterable, Sequence

import numpy as np

from unbraid_core.cleaning.rates import Clock
from unbraid_core.types.result import Notice

MOST_NAMED = 4


def markers(names: Sequence[str], found: dict[int, np.ndarray], count: int) -> Notice:
    values = np.unique(np.concatenate([*found.values()]))
    which = f"the value {' or '.join(f'{value:g}' for value in values)}"
    if len(values) > MOST_NAMED:
        which = f"values such as {values[0]:g}"
    message = (
        f"{count:,} samples of {_listed(names, found)} hold {which}, far from all other readings. "
        "They were taken as missing."
    )
    return Notice(code="error_codes", message=message)


def dead(name: str) -> Notice:
    return Notice(code="dead_channel", message=f"{name} is constant or missing, and was left out.")


def duplicate(name: str, original: str) -> Notice:
    message = f"{name} is a copy of {original}, and was counted once."
    return Notice(code="duplicate_channel", message=message)


def clipped(name: str, count: int) -> Notice:
    message = f"{name} is clipped in {count:,} samples. Widen its range."
    return Notice(code="clipped_channel", message=message)


def gaps(count: int, by_the_model: bool) -> Notice:
    source = "the model" if by_the_model else "their neighbours"
    return Notice(code="gaps", message=f"{count:,} missing samples were filled from {source}.")


def spikes(names: Sequence[str], places: np.ndarray, removed: bool) -> Notice:
    outcome = "taken as missing samples."
    if not removed:
        outcome = "left in, since they may be a source. The default model takes them out."
    where = _listed(names, np.unique(places[:, 0]))
    return Notice(code="spikes", message=f"{len(places):,} spikes in {where} were {outcome}")


def drift(names: Sequence[str], rows: Iterable[int], removed: bool) -> Notice:
    where = _listed(names, rows)
    message = f"A slow drift was taken off {where}. No source holds it."
    if not removed:
        message = (
            f"A slow drift in {where} was left in, since it may be one of the sources. "
            "If it is a fault, use half-avae and leave sources out."
        )
    return Notice(code="drift", message=message)


def slow(names: Sequence[str], clocks: dict[int, Clock], rate: float | None) -> Notice:
    period = max(clock.period for clock in clocks.values())
    between = "repeated" if any(clock.held for clock in clocks.values()) else "blank"
    highest = f"{0.5 * (rate or 1) / period:.4g} {'Hz' if rate else 'cycles per sample'}"
    message = (
        f"{_listed(names, clocks)}: a new reading comes only every {period:.3g} samples, and "
        f"those between are {between}. They were interpolated. The readings alone show nothing "
        f"above {highest}."
    )
    return Notice(code="slow_channel", message=message)


def lags(names: Sequence[str], samples: np.ndarray, rate: float | None) -> Notice:
    rows = sorted(np.flatnonzero(samples).tolist(), key=lambda row: -abs(samples[row]))
    each = [
        f"{names[row]} {abs(samples[row]) / (rate or 1):.3g} {'s' if rate else 'samples'} "
        + ("late" if samples[row] > 0 else "early")
        for row in rows[:MOST_NAMED]
    ]
    more = f" and {len(rows) - MOST_NAMED} more" if len(rows) > MOST_NAMED else ""
    message = (
        f"The sensors' clocks differ: {', '.join(each)}{more}. The channels were shifted into "
        "step, and channel_health has each lag."
    )
    return Notice(code="channel_lags", message=message)


def _listed(names: Sequence[str], rows: Iterable[int]) -> str:
    chosen = [names[row] for row in rows]
    return ", ".join(chosen) if len(chosen) <= MOST_NAMED else f"{len(chosen)} channels"
