"""The Python interface."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from unbraid_core.errors import InvalidSpec
from unbraid_core.pipeline.inputs import as_record, is_pandas
from unbraid_core.pipeline.run import run
from unbraid_core.progress import Progress, unwatched
from unbraid_core.types.read_options import RecordOptions
from unbraid_core.types.request import RunOptions
from unbraid_core.types.result import FittedModel, Result
from unbraid_core.types.spec import Spec


def separate(
    signals: Any,
    spec: Spec | None = None,
    progress: Progress = unwatched,
    *,
    device: str = "auto",
    model: FittedModel | None = None,
    expected_frequencies: Sequence[float] = (),
    needs_modes: bool = False,
    **options: Any,
) -> Result:
    """Split an array, a DataFrame, a file or a `Record` into its sources.

    `options` are a request's fields, such as `sample_rate`, `keep` and `every`, and those of
    `Spec`, such as `sources`. With `setups=True`, `signals` is a list with one for each set-up.

    With `model`, from an earlier result, apply it without fitting. `expected_frequencies`, in
    Hz, are where to look first for modes; each must still be supported by the record. With
    `needs_modes`, the record is read as modes even where broadband sources fit it as well.
    """
    if not isinstance(model, FittedModel | None):
        raise InvalidSpec("model takes an earlier result.model. Give settings such as sources=3.")
    reading, fitting, running = (
        {name: options.pop(name) for name in kind.model_fields if name in options}
        for kind in (RecordOptions, Spec, RunOptions)
    )
    if options:
        known = [*RecordOptions.model_fields, *Spec.model_fields, *RunOptions.model_fields]
        raise InvalidSpec(f"{next(iter(options))!r} is not an option. Use {', '.join(known)}.")
    if fitting or spec is None:
        spec = Spec(**(spec.model_dump(exclude_unset=True) if spec else {}) | fitting)
    request = RunOptions(model=spec, **running)
    records = [as_record(each, reading) for each in (signals if request.setups else [signals])]
    result = run(
        records,
        request,
        progress,
        device=device,
        model=model,
        expected_frequencies=expected_frequencies,
        needs_modes=needs_modes,
    )
    keeps_rows = is_pandas(signals) and len(signals) == records[0].samples
    return replace(result, index=signals.index) if keeps_rows else result
