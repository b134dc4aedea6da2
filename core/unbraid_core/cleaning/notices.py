"""What the caller is told of each fault. `names` are the channels that the rows refer to."""

from collections.abc import Iterable, Sequence

import numpy as np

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


def spikes(names: Sequence[str], places: np.ndarray, outcome: str) -> Notice:
    where = _listed(names, np.unique(places[:, 0]))
    return Notice(code="spikes", message=f"{len(places):,} spikes in {where} {outcome}.")


def drift(names: Sequence[str], rows: Iterable[int], removed: bool) -> Notice:
    where = _listed(names, rows)
    message = f"A slow drift was taken off {where}. No source holds it."
    if not removed:
        message = (
            f"A slow drift in {where} was left in, since it may be one of the sources. "
            "If it is a fault, use half-avae and leave sources out."
        )
    return Notice(code="drift", message=message)


def _listed(names: Sequence[str], rows: Iterable[int]) -> str:
    chosen = [names[row] for row in rows]
    return ", ".join(chosen) if len(chosen) <= MOST_NAMED else f"{len(chosen)} channels"
