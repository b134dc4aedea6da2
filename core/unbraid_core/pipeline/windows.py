"""Follow modes over time: fit each window of a long recording, and keep only the summaries."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Sized
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from unbraid_core.errors import FitFailed, InvalidRecord, InvalidSpec, UnbraidError
from unbraid_core.pipeline.cutting import Stretch, cut
from unbraid_core.pipeline.fit import Fitter
from unbraid_core.pipeline.parallel import fit_each
from unbraid_core.pipeline.validation import check_windows
from unbraid_core.progress import Progress, unwatched
from unbraid_core.types.record import Record
from unbraid_core.types.result import ChannelHealth, Loss, Notice, Result, Sketch, Summary, Window
from unbraid_core.types.spec import Spec


def separate_windows(
    records: Iterable[Record],
    spec: Spec,
    every: float,
    progress: Progress = unwatched,
    *,
    device: str = "auto",
    expected_frequencies: Sequence[float] = (),
) -> Result:
    """The modes of each window of `every` seconds, in `summary.windows`.

    `records` are the parts of one recording, in time order, and are read one at a time. If their
    number is not known, `progress` is called but stays at 0.
    """
    began = time.perf_counter()
    fitter = Fitter(device, None, expected_frequencies, needs_modes=True)
    total = sum(record.samples for record in records) if isinstance(records, Sized) else np.inf
    windows, of_reading = list[Window](), list[Notice]()
    first, failure, done = None, None, 0
    read: dict[str, Any] = {}  # what the first record says of its file

    def checked() -> Iterator[Record]:
        for record in records:
            check_windows(record, spec, every)
            of_reading.extend(notice for notice in record.warnings if notice not in of_reading)
            if not read:
                read.update(record.origin.model_dump(include={"dataset", "window", "units"}))
                read.update(recorded_at=record.recorded_at)
            yield record

    def report(stretch: Stretch, share: float) -> None:
        progress((done + share * stretch.record.samples) / total)

    stretches = cut(checked(), every)
    fits = fit_each(partial(_fit, spec), fitter, stretches, lambda s: s.record.signals.size, report)
    with closing(fits):
        for stretch, found in fits:
            if isinstance(found, UnbraidError):
                failure = failure or found
                windows.append(_unfitted(stretch, Notice(code=found.code, message=str(found))))
            else:
                first = first or found
                windows.append(_window(stretch, found))
            done += stretch.record.samples
    if first is None:
        raise failure or InvalidRecord("There is no record to cut into windows.")
    unsettled = any(n.code == "not_converged" for window in windows for n in window.warnings)
    whole = {"samples": done, "converged": not unsettled, "seconds": time.perf_counter() - began}
    summary = Summary(
        length_scales=[],
        mixing=None,
        offsets=first.offsets,
        noise_variances=None,
        sources=[],
        channel_health=_health(windows),
        warnings=[*of_reading, *_counted(windows)],
        diagnostics=first.diagnostics.model_copy(
            update={**whole, **read, "loss": Loss(), "explained_variance": None}
        ),
        windows=windows,
    )
    progress(1.0)
    nothing = np.zeros(0, np.float32)
    return Result(summary, None, None, None, Sketch(nothing, nothing))


def _fit(
    spec: Spec, fitter: Fitter, stretch: Stretch, progress: Progress
) -> Summary | UnbraidError:
    try:
        return fitter.summarise(stretch.record, spec, progress)
    except (InvalidRecord, InvalidSpec, FitFailed) as error:
        return error


def _window(stretch: Stretch, summary: Summary) -> Window:
    return Window(
        **_place(stretch),
        sources=summary.sources,
        channel_health=summary.channel_health,
        warnings=summary.warnings,
    )


def _unfitted(stretch: Stretch, why: Notice) -> Window:
    shares = np.isnan(stretch.record.signals).mean(1).tolist()
    health = [ChannelHealth(rms=0, missing=share, status="dead") for share in shares]
    return Window(**_place(stretch), sources=[], channel_health=health, warnings=[why])


def _place(stretch: Stretch) -> dict[str, Any]:
    record = stretch.record
    return {
        "start": stretch.start,
        "samples": record.samples,
        "recorded_at": record.recorded_at,
        "conditions": record.conditions,
    }


def _health(windows: list[Window]) -> list[ChannelHealth]:
    """Each channel over all windows, with the status that it had most often."""
    weights = [window.samples for window in windows]
    return [
        ChannelHealth(
            rms=np.average([each.rms**2 for each in channel], weights=weights) ** 0.5,
            missing=np.average([each.missing for each in channel], weights=weights),
            status=Counter(each.status for each in channel).most_common(1)[0][0],
        )
        for channel in zip(*(window.channel_health for window in windows), strict=True)
    ]


def _counted(windows: list[Window]) -> list[Notice]:
    """Each kind of warning once, with the number of windows that have it."""
    by_code: dict[str, list[tuple[Window, Notice]]] = {}
    for window in windows:
        for code, notice in {notice.code: notice for notice in window.warnings}.items():
            by_code.setdefault(code, []).append((window, notice))
    return [
        Notice(
            code=code,
            message=f"In {len(hits)} of {len(windows)} windows, first at {hits[0][0].start:g} s: "
            + hits[0][1].message,
        )
        for code, hits in by_code.items()
    ]
