"""Merge the set-ups of a roving test: search each, agree on the modes, and fit those in each."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from unbraid_core.campaign import merging
from unbraid_core.campaign.matching import Peak, Track, assign, follow
from unbraid_core.campaign.merging import Mode, Part
from unbraid_core.campaign.shapes import complex_shape, on_channels
from unbraid_core.campaign.validation import all_channels, setup_names
from unbraid_core.errors import InvalidRecord
from unbraid_core.limits import MOST_SOURCES
from unbraid_core.progress import Progress, stage
from unbraid_core.types.record import Record
from unbraid_core.types.request import Keep
from unbraid_core.types.result import Candidate, Result, Summary
from unbraid_core.types.spec import Spec

Fit = Callable[[Sequence[Record], Spec, Progress, Keep], Iterator[Result]]
"""Fits each record alone, perhaps several at once. A record's error is raised in its turn."""

MODE_CONFIDENCE, CANDIDATE_CONFIDENCE = 0.5, 0.05


def separate_setups(setups: Sequence[Record], spec: Spec, fit: Fit, progress: Progress) -> Result:
    """Each mode once, with a shape over all channels. Channels that share a name are references."""
    return merge(setups, spec, fit, progress, "summary", all_channels(setups))[0]


def merge(
    setups: Sequence[Record],
    spec: Spec,
    fit: Fit,
    progress: Progress,
    keep: Keep,
    channels: Sequence[str],
) -> tuple[Result, list[Mode]]:
    """The merged result without arrays, and the parts that each of its modes is made of."""
    began, names, count = time.perf_counter(), setup_names(setups), len(setups)

    def fitted(first: int, stop: int, own: Spec, start: float) -> list[Result]:
        share = stage(progress, start + first / (2 * count), start + stop / (2 * count))
        done: list[Result] = []
        try:
            for result in fit(setups[first:stop], own, share, keep):
                done.append(result)
        except InvalidRecord as error:
            raise InvalidRecord(f"{names[first + len(done)]!r}: {error}") from None
        return done

    results = fitted(0, count, spec, 0)
    layout = _Layout.of([result.summary for result in results], list(channels))
    found = [layout.peaks(result.summary) for result in results]
    tracks, drifts = follow(found)
    highest = np.array([(setup.sample_rate or 1) / 2 for setup in setups])
    rated = [(t.confidence(sum(t.frequency(drifts) * drifts < highest)), t) for t in tracks]
    rated.sort(key=lambda pair: -pair[0])
    wanted = _how_many([confidence for confidence, _ in rated], spec)
    agreed = [track for _, track in rated[:wanted]]

    parts: list[dict[int, Part]] = [{} for _ in agreed]
    for setup in range(count):
        peaks = {at: track.peaks[setup] for at, track in enumerate(agreed) if setup in track.peaks}
        _keep_parts(parts, setup, peaks, results[setup])
        lacking = [
            peaks[at].frequency if at in peaks else track.frequency(drifts) * drifts[setup]
            for at, track in enumerate(agreed)
            if setup not in parts[at]
        ]
        if lacking := [frequency for frequency in lacking if frequency < highest[setup]]:
            # Its own modes stay in the fit, agreed or not, or their peaks would draw the others.
            own = [peak.frequency for peak in found[setup] if peak.source is not None]
            [results[setup]] = fitted(setup, setup + 1, _with_frequencies(spec, lacking + own), 0.5)
            again = [p for p in layout.peaks(results[setup].summary) if p.source is not None]
            places = assign(agreed, again, drifts, setup)
            _keep_parts(parts, setup, {at: again[p] for p, at in places.items()}, results[setup])

    modes = [
        merging.merge_mode(own, confidence, layout.channels, layout.rms)
        for own, (confidence, _) in zip(parts, rated, strict=False)
        if own
    ]
    modes.sort(key=lambda mode: mode.source.frequency or 0)
    candidates = [
        _candidate(track, confidence)
        for at, (confidence, track) in enumerate(rated)
        if confidence >= CANDIDATE_CONFIDENCE and (at >= wanted or not parts[at])
    ]
    result = merging.merged_result(modes, candidates, results, names, layout.channels)
    result.summary.diagnostics.seconds = time.perf_counter() - began
    progress(1.0)
    return result, modes


@dataclass(frozen=True)
class _Layout:
    """All set-ups' channels. Dividing by `rms` lets channels of any unit count alike."""

    channels: list[str]
    rms: np.ndarray

    @classmethod
    def of(cls, summaries: Sequence[Summary], channels: list[str]) -> "_Layout":
        levels = np.array(
            [
                on_channels(np.array([each.rms for each in own.channel_health]), own, channels)
                for own in summaries
            ]
        )
        return cls(channels, np.ma.masked_invalid(levels).mean(0).filled(1.0))

    def peaks(self, summary: Summary) -> list[Peak]:
        modes = [
            Peak(
                mode.frequency,
                mode.frequency_sd or 0.0,
                mode.damping_ratio or 0.0,
                1.0 if mode.confidence is None else mode.confidence,
                on_channels(complex_shape(mode), summary, self.channels) / self.rms,
                place,
            )
            for place, mode in enumerate(summary.sources)
            if mode.kind == "mode" and mode.frequency and np.any(mode.shape or 0)
        ]
        unknown = np.full(len(self.channels), np.nan)
        return modes + [
            Peak(each.frequency, 0.0, each.damping_ratio, each.confidence, unknown, None)
            for each in summary.candidates
        ]


def _how_many(confidences: list[float], spec: Spec) -> int:
    if spec.frequencies:
        return len(spec.frequencies)
    most = MOST_SOURCES if spec.sources == "auto" else spec.sources
    return min(most, sum(confidence >= MODE_CONFIDENCE for confidence in confidences))


def _with_frequencies(spec: Spec, frequencies: list[float]) -> Spec:
    starts = np.clip(frequencies[:MOST_SOURCES], *(spec.band or (0, np.inf)))
    return spec.model_copy(
        update={"frequencies": tuple(np.unique(starts).tolist()), "sources": "auto"}
    )


def _keep_parts(
    parts: list[dict[int, Part]], setup: int, peaks: dict[int, Peak], result: Result
) -> None:
    for place, peak in peaks.items():
        if peak.source is not None:
            parts[place][setup] = Part(result, peak.source)


def _candidate(track: Track, confidence: float) -> Candidate:
    return Candidate(
        frequency=float(np.mean([peak.frequency for peak in track.peaks.values()])),
        damping_ratio=float(np.median([peak.damping_ratio for peak in track.peaks.values()])),
        confidence=confidence,
    )
