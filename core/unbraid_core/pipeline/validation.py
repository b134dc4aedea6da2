"""Whether a spec suits a record: all that can be refused before a job exists."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unbraid_core.campaign import validation as campaign
from unbraid_core.errors import InvalidSpec, TooLarge
from unbraid_core.limits import FEWEST_SAMPLES, MOST_SOURCES, MOST_VALUES, most_sources
from unbraid_core.types.catalogue import METHODS
from unbraid_core.types.record import Record, varies
from unbraid_core.types.request import Keep, RunOptions
from unbraid_core.types.result import FittedModel
from unbraid_core.types.spec import Spec

# A band must hold this many of the record's Fourier frequencies.
FEWEST_FREQUENCIES = 8
# A scale cannot be judged from fewer samples of a label.
FEWEST_PER_LABEL = 4
MOST_WINDOWS = 5000  # of one record


def check_request(
    records: Sequence[Record], options: RunOptions, model: FittedModel | None = None
) -> None:
    """Raise what the caller must change in a whole request."""
    campaign.check(records, options)
    for record in records:
        if options.every is not None:
            check_windows(record, options.model, options.every)
        check(record, options.model, "all" if options.with_arrays else "summary", model)


def check_windows(record: Record, spec: Spec, every: float) -> None:
    if not spec.finds_modes:
        raise InvalidSpec(
            "every follows modes over time, which this model does not look for. Leave out model, "
            "or give it only band, frequencies, sources or seed."
        )
    if record.sample_rate is None:
        raise InvalidSpec("every is in seconds, so the record needs a sample_rate.")
    size = round(every * record.sample_rate)
    if size < FEWEST_SAMPLES:
        raise InvalidSpec(
            f"every gives windows of {size} samples, and at least {FEWEST_SAMPLES} are needed. "
            "Make a window a few hundred periods of the lowest mode long."
        )
    if record.samples // size > MOST_WINDOWS:
        raise TooLarge(
            f"every gives {record.samples // size:,} windows and the limit is {MOST_WINDOWS:,}. "
            "Make them longer, or send a shorter stretch."
        )
    _check_band(replace(record, signals=record.signals[:, :size]), spec)


def check(record: Record, spec: Spec, keep: Keep = "all", model: FittedModel | None = None) -> None:
    """Raise what the caller must change. `model` is the one that `from_job` names."""
    if model is not None:
        _check_model(record, model)
        spec = model.spec
    elif spec.from_job is not None:
        raise InvalidSpec("from_job needs the service. In Python, pass model=result.model.")
    _check_size(record, spec, keep)
    _check_band(record, spec)
    _check_method(record, spec)
    if model is None:
        _check_learnable(record, spec)


def _check_size(record: Record, spec: Spec, keep: Keep) -> None:
    count = 1 if spec.sources == "auto" else spec.sources
    if count > most_sources(record.samples, keep == "all"):
        raise TooLarge(
            f"The means and variances of {count} sources would be "
            f"{2 * count * record.samples:,} values and the limit is {MOST_VALUES:,}. "
            'Ask for fewer sources, send a shorter stretch, or set keep to "summary".'
        )


def _check_band(record: Record, spec: Spec) -> None:
    rate = record.sample_rate or 1.0
    unit = "Hz" if record.sample_rate else "cycles per sample, as there is no sample_rate"
    if spec.frequencies and max(spec.frequencies) >= rate / 2:
        raise InvalidSpec(
            f"frequencies has {max(spec.frequencies):g}, but the record holds nothing above "
            f"{rate / 2:g} {unit}. Leave it out, or check sample_rate."
        )
    if spec.band is None:
        return
    low, high = spec.band
    if low >= rate / 2:
        raise InvalidSpec(
            f"band starts at {low:g}, but the record holds nothing above {rate / 2:g} {unit}. "
            "Lower the band, or check sample_rate."
        )
    narrowest = FEWEST_FREQUENCIES * rate / record.samples
    if min(high, rate / 2) - low < narrowest:
        raise InvalidSpec(
            f"band is too narrow for a record of this length. Make it at least {narrowest:.3g} "
            f"wide ({unit}), or send a longer record."
        )


def _check_method(record: Record, spec: Spec) -> None:
    method = METHODS[spec.method]
    channels = len(record.channels)
    if spec.sources != "auto" and spec.sources > channels and not method.more_sources_than_channels:
        raise InvalidSpec(
            f"sources is {spec.sources}, but {spec.method} finds at most one source per channel "
            f"and the record has {channels}. Ask for fewer, or use half-avae, which can find more."
        )
    gaps = not method.takes_gaps and np.isnan(record.signals.min())  # one pass, in memory order
    if gaps and any(np.isnan(row).any() and varies(row) for row in record.signals):
        raise InvalidSpec(
            f"The record has missing samples, which {spec.method} cannot take. "
            "Use half-avae, which fills them, or send a stretch without gaps."
        )


def _check_learnable(record: Record, spec: Spec) -> None:
    """What a fit needs, and applying a fitted model does not."""
    method = METHODS[spec.method]
    if record.samples < method.fewest_samples:
        raise InvalidSpec(
            f"{spec.method} needs at least {method.fewest_samples} samples and the record has "
            f"{record.samples}. Send a longer stretch, or use half-avae or fastica."
        )
    if not method.uses_labels or record.labels is None:
        return
    _, sizes = np.unique(record.labels, return_counts=True)
    segments = np.count_nonzero(sizes >= FEWEST_PER_LABEL)
    if 2 * sizes[sizes < FEWEST_PER_LABEL].sum() > record.samples:
        raise InvalidSpec(
            f"labels has {len(sizes):,} distinct values in {record.samples:,} samples, and "
            f"{spec.method} needs each to be shared by {FEWEST_PER_LABEL} or more. Round them into "
            "classes, leave them out for equal segments, or use pcl or fastica, which need none."
        )
    sources = spec.sources
    if sources == "auto":
        sources = min(MOST_SOURCES, sum(map(varies, record.signals)))
    if segments < (needed := method.fewest_segments or sources + 1):
        other = "nonstationary, which needs 2" if segments > 1 else "fastica, which needs none"
        raise InvalidSpec(
            f"{spec.method} needs {needed} segments (distinct labels) for {sources} sources, and "
            f"labels has {segments}. Leave labels out for equal segments, or use {other}."
        )


def _check_model(record: Record, model: FittedModel) -> None:
    if absent := [name for name in model.channels if name not in record.channels]:
        raise InvalidSpec(
            f"The model was fitted on channels that this record lacks: {str(absent)[:400]}. "
            "Name the channels as in that job, or fit a new model."
        )
    if not np.isclose(record.sample_rate or 0, model.sample_rate or 0, rtol=1e-3, atol=0):
        raise InvalidSpec(
            f"The model's sample_rate is {model.sample_rate} and this record's is "
            f"{record.sample_rate}. Send a record at the same rate, or fit a new model."
        )
