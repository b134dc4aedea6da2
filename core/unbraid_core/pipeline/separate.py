"""The Python interface."""

from collections.abc import Sequence

from unbraid_core.pipeline.run import run
from unbraid_core.progress import Progress, unwatched
from unbraid_core.types.record import Record
from unbraid_core.types.request import Keep, RunOptions
from unbraid_core.types.result import FittedModel, Result
from unbraid_core.types.spec import Spec


def separate(
    record: Record,
    spec: Spec | None = None,
    progress: Progress = unwatched,
    *,
    device: str = "auto",
    keep: Keep = "all",
    model: FittedModel | None = None,
    expected_frequencies: Sequence[float] = (),
    needs_modes: bool = False,
) -> Result:
    """Split a record into its sources.

    With `model`, from an earlier result, apply it without fitting. `expected_frequencies`, in
    Hz, are where to look first for modes; each must still be supported by the record. With
    `needs_modes`, the record is read as modes even where broadband sources fit it as well.
    """
    return run(
        [record],
        RunOptions(model=spec or Spec(), keep=keep),
        progress,
        device=device,
        model=model,
        expected_frequencies=expected_frequencies,
        needs_modes=needs_modes,
    )
