"""Serve a whole request. The worker, the command line and `separate` all come through here."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from unbraid_core.campaign.pairing import annotate
from unbraid_core.campaign.setups import separate_setups
from unbraid_core.campaign.turns import separate_turns
from unbraid_core.pipeline.fit import Fitter
from unbraid_core.pipeline.parallel import fit_records
from unbraid_core.pipeline.validation import check_request
from unbraid_core.pipeline.windows import separate_windows
from unbraid_core.progress import Progress, unwatched
from unbraid_core.types.record import Record
from unbraid_core.types.request import RunOptions
from unbraid_core.types.result import FittedModel, Result


def run(
    records: Sequence[Record],
    options: RunOptions,
    progress: Progress = unwatched,
    *,
    device: str = "auto",
    model: FittedModel | None = None,
    expected_frequencies: Sequence[float] = (),
    needs_modes: bool = False,
) -> Result:
    """There are several `records` only with `options.setups`. `separate` explains the keywords."""
    check_request(records, options, model)
    spec, fitter = options.model, Fitter(device, model, expected_frequencies, needs_modes)
    for_modes = partial(fit_records, replace(fitter, needs_modes=True))
    if options.setups:
        result = separate_setups(records, spec, for_modes, progress)
    elif options.every is not None:
        result = separate_windows(
            records,
            spec,
            options.every,
            progress,
            device=device,
            expected_frequencies=expected_frequencies,
        )
    else:
        (record,) = records
        merged = model is None and separate_turns(record, spec, for_modes, progress, options.keep)
        result = merged or fitter.fit(record, spec, progress, options.keep)
    if options.geometry is None and options.reference_modes is None:
        return result
    summary = annotate(result.summary, options.geometry, options.reference_modes)
    return replace(result, summary=summary)
