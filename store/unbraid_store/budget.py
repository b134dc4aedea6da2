"""Refuse a request that plainly cannot keep to the deadline, or to the cap on memory.

These are lower bounds on what training a network takes. All else is left to the worker, which
stops a job that passes either limit.
"""

from unbraid_core.errors import TooLarge
from unbraid_core.limits import MOST_SOURCES
from unbraid_core.types.record import Record
from unbraid_core.types.spec import Spec
from unbraid_store.settings import Settings

# The least that any method takes for a field that is not given.
LEAST = {"steps": 200, "depth": 1, "restarts": 1}
MINIBATCH = 512
# Bytes held for each activation. The least that was measured: 84 with an invertible network, and
# 19 with a plain one.
INVERTIBLE_BYTES, PLAIN_BYTES = 80, 16
PLAIN = ("vae", "snica")
# Activations a second: far more than a CPU manages. A narrow layer takes as long as one of 8.
SPEED, NARROWEST = 1e9, 8


def check(record: Record, spec: Spec, settings: Settings) -> None:
    if not (given := {name: getattr(spec, name) for name in LEAST if getattr(spec, name)}):
        return
    steps, depth, restarts = (LEAST | given).values()
    width = min(
        len(record.channels), 2 * (MOST_SOURCES if spec.sources == "auto" else spec.sources)
    )
    per_unit = depth * restarts * MINIBATCH

    def refuse(names: tuple[str, ...], need: str, limit: str) -> TooLarge:
        fields = " and ".join(f"model.{name} {given[name]:,}" for name in names if name in given)
        return TooLarge(
            f"With {fields or 'these options'}, training needs at least {need}, and {limit}. "
            "Lower them, or ask the operator to raise that."
        )

    memory = width * per_unit * (PLAIN_BYTES if spec.method in PLAIN else INVERTIBLE_BYTES)
    if memory > settings.worker_memory:
        most = settings.worker_memory.human_readable(True)
        need = f"{memory / 1e9:.3g}GB for {width} channels"
        raise refuse(("depth", "restarts"), need, f"UNBRAID_WORKER_MEMORY is {most}")
    seconds = steps * max(width, NARROWEST) * per_unit / SPEED
    if seconds > settings.deadline_seconds:
        limit = f"UNBRAID_DEADLINE_SECONDS is {settings.deadline_seconds:g}"
        raise refuse(tuple(LEAST), f"{seconds:,.0f} s", limit)
