"""Where a job runs."""

import functools
import logging
from collections.abc import Iterator

import torch

from unbraid_core.errors import InvalidSpec
from unbraid_core.types.record import Record
from unbraid_core.types.spec import Spec

log = logging.getLogger("unbraid.core")

# Below this many values, a GPU saves a direct method next to nothing.
SMALL_RECORD = 200_000
# Values in a block that stays in a CPU's cache.
BLOCK = 1 << 18


def resolve(name: str) -> torch.device:
    """`auto`, `cpu` or `cuda:N` as a device that exists."""
    if name == "auto":
        usable = torch.cuda.is_available() and not _fault("cuda")
        return torch.device("cuda" if usable else "cpu")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name not in ("cpu", *gpus) and not (name == "cuda" and gpus):
        known = ", ".join(("auto", "cpu", *gpus))
        raise InvalidSpec(f"There is no device {name!r} on this machine. Use one of {known}.")
    if name != "cpu" and (fault := _fault(name)):
        raise InvalidSpec(
            f"This build of torch cannot use {name}: {fault}. Install one for this GPU, or use cpu."
        )
    return torch.device(name)


@functools.cache
def _fault(name: str) -> str | None:
    """Why this torch cannot compute on a GPU that it sees, such as having no kernels for it."""
    try:
        square = torch.ones(8, 8, device=name)
        torch.fft.rfft(square @ square).sum().item()
    except RuntimeError as error:
        fault = str(error).partition("\n")[0]
        log.warning("torch cannot use %s, so auto means the CPU: %s", name, fault)
        return fault
    return None


def choose(name: str, record: Record, spec: Spec) -> torch.device:
    """The device for one job. `auto` keeps on the CPU what is quicker there."""
    small = record.signals.size < SMALL_RECORD and not spec.trains
    return resolve("cpu" if name == "auto" and small else name)


def blocks(length: int, width: int, device: torch.device) -> Iterator[slice]:
    """Cut `length` items of `width` values each into runs that suit the device."""
    step = max(1, (BLOCK if device.type == "cpu" else 256 * BLOCK) // max(width, 1))
    return (slice(start, min(start + step, length)) for start in range(0, length, step))
