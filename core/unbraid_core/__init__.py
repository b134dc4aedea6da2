"""Blind source separation: `separate(signals, sample_rate=50)` gives a `Result`."""

from typing import TYPE_CHECKING, Any

from unbraid_core.errors import UnbraidError
from unbraid_core.types.record import Record, make_record
from unbraid_core.types.result import Result
from unbraid_core.types.spec import Spec
from unbraid_core.version import __version__

if TYPE_CHECKING:
    from unbraid_core.pipeline.separate import separate

__all__ = ["Record", "Result", "Spec", "UnbraidError", "__version__", "make_record", "separate"]


def __getattr__(name: str) -> Any:
    # The API imports this package and must not pay for torch.
    if name == "separate":
        from unbraid_core.pipeline.separate import separate

        return separate
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
