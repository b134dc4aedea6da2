"""Where a job runs."""

from collections.abc import Iterator

import torch

from unbraid_core.errors import InvalidSpec
from unbraid_core.types.catalogue import FAMILY, METHODS
from unbraid_core.types.record import Record
from unbraid_core.types.spec import Spec

# Below this many values, a GPU saves a direct method next to nothing.
SMALL_RECORD = 200_000
# Values in a block that stays in a CPU's cache.
BLOCK = 1 << 18


def resolve(name: str) -> torch.device:
    """`auto`, `cpu` or `cuda:N` as a device that exists."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name not in ("cpu", *gpus) and not (name == "cuda" and gpus):
        known = ", ".join(("auto", "cpu", *gpus))
        raise InvalidSpec(f"There is no device {name!r} on this machine. Use one of {known}.")
    return torch.device(name)


def choose(name: str, record: Record, spec: Spec) -> torch.device:
    """The device for one job. `auto` keeps on the CPU what is quicker there."""
    if spec.method in FAMILY:
        trains = not spec.collapses
    else:
        trains = "steps" in METHODS[spec.method].options
    small = record.signals.size < SMALL_RECORD and not trains
    return resolve("cpu" if name == "auto" and small else name)


def blocks(length: int, width: int, device: torch.device) -> Iterator[slice]:
    """Cut `length` items of `width` values each into runs that suit the device."""
    step = max(1, (BLOCK if device.type == "cpu" else 256 * BLOCK) // max(width, 1))
    return (slice(start, min(start + step, length)) for start in range(0, length, step))
