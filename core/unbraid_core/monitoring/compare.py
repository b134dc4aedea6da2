"""Judge one record against a baseline."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from unbraid_core.formats.contents import listing, quote
from unbraid_core.monitoring import shapes
from unbraid_core.monitoring.baseline import Baseline, BaselineMode
from unbraid_core.monitoring.environment import ConditionModel
from unbraid_core.monitoring.matching import ModeSet, ReferenceSet, match
from unbraid_core.monitoring.observation import (
    ComparedMode,
    Entry,
    Observation,
    ObservedMode,
    State,
    rounded,
)
from unbraid_core.monitoring.prediction import Prediction
from unbraid_core.types.result import ModeComparison, Notice, Summary

# With fewer healthy records, the band rests more on assumption than on their scatter.
FEW_RECORDS = 5


class Expectation:
    """What a baseline expects of a record that was made under these conditions."""

    def __init__(self, baseline: Baseline, conditions: Mapping[str, float]) -> None:
        self._baseline, self._conditions = baseline, conditions
        self._predictions = [self._predict({mode.mode_id: 1}) for mode in baseline.modes]
        self._reference = ReferenceSet(
            np.array([each.centre for each in self._predictions]),
            np.sqrt([each.median(each.variances) for each in self._predictions]),
            shapes.balanced(baseline.modes, baseline.channels, baseline.channels),
            np.array([mode.mac for mode in baseline.modes]),
            np.array([mode.seen for mode in baseline.modes]),
            len(baseline.records),
            sum(record.strays for record in baseline.records),
        )

    @property
    def frequencies(self) -> list[float]:
        return np.exp(self._reference.centres).tolist()

    def compare(self, observation: Observation) -> tuple[Entry, list[Notice]]:
        baseline = self._baseline
        observation = self._without_silent_channels(observation)
        found = ModeSet.of(observation, baseline.channels)
        pairs = match(self._reference, found) if observation.unit == baseline.unit else {}
        rate = self._rate_per_mode(found, {place: index for place, (index, _) in pairs.items()})
        followed = [
            _follow(mode, self._predictions[place], rate, observation.modes, *pairs.get(place, ()))
            for place, mode in enumerate(baseline.modes)
        ]
        verdict = self._verdict(followed)
        notices = [*_notices(baseline, observation, verdict)]
        taken = {index for index, _ in pairs.values()}
        entry = Entry(
            **dict(observation),
            verdict=verdict,
            comparison=followed,
            new_modes=[index for index in range(len(observation.modes)) if index not in taken],
            warnings=list(dict.fromkeys(notice.code for notice in notices)),
        )
        return entry, notices

    def _predict(self, modes: Mapping[str, float]) -> Prediction:
        baseline, given = self._baseline, self._conditions
        ranges = {name: ends for name, ends in baseline.conditions.items() if name in given}
        return ConditionModel(baseline.records, modes, ranges).predict(baseline.knees, given)

    def _rate_per_mode(self, found: ModeSet, sources: dict[int, int]) -> float:
        """Spend the record's false-alarm rate, in a way that holds however modes are correlated.

        Half is split between the modes. Half tests their mean shift, which shows damage that
        moves several a little; once that has spoken, each mode may have the whole rate.
        """
        rate, reference = self._baseline.false_alarm_rate, self._reference
        # The mean can be learnt only from records that have all its modes.
        steady = sorted(sources, key=lambda place: -reference.seen[place])
        misses = np.cumsum(reference.records - reference.seen[steady])
        steady = steady[: np.count_nonzero(misses <= reference.records / 4)]
        if len(steady) < 2:
            return rate / (len(sources) or len(reference.seen))
        indices = [sources[place] for place in steady]
        weights = 1 / (
            reference.sds[steady] ** 2 + [self._predictions[at].typical for at in steady]
        )
        # Weights that followed the baseline's luck closely would understate the mean's scatter.
        weights = np.minimum(weights, np.median(weights))
        weights /= weights.sum()
        ids = [self._baseline.modes[place].mode_id for place in steady]
        mean = self._predict(dict(zip(ids, weights, strict=True)))
        low, high = mean.band(rate / 2, float(np.linalg.norm(weights * found.sds[indices])))
        return rate / 2 / len(sources) if low <= weights @ found.centres[indices] <= high else rate

    def _without_silent_channels(self, observation: Observation) -> Observation:
        names = self._baseline.channels
        silent = shapes.silent(self._reference.shapes, ModeSet.of(observation, names).shapes)
        lost = {name for name, quiet in zip(names, silent, strict=True) if quiet}
        kept = [place for place, name in enumerate(observation.channels) if name not in lost]
        modes = [
            mode.model_copy(
                update={k: [dict(mode)[k][i] for i in kept] for k in ("shape", "phases")}
            )
            for mode in observation.modes
        ]
        channels = {name: rms for name, rms in observation.channels.items() if name not in lost}
        return observation.model_copy(update={"channels": channels, "modes": modes})

    def _verdict(self, followed: list[ComparedMode]) -> State:
        if any(mode.changed for mode in followed):
            return "changed"
        usual = self._reference.seen.sum() / self._reference.records
        return "ok" if 2 * sum(mode.source is not None for mode in followed) >= usual else "unknown"


def with_comparison(summary: Summary, entry: Entry, notices: list[Notice]) -> Summary:
    comparison = [ModeComparison.model_validate(dict(mode)) for mode in entry.comparison]
    added = {"comparison": comparison, "new_modes": entry.new_modes}
    return summary.model_copy(update=added | {"warnings": summary.warnings + notices})


def _follow(
    mode: BaselineMode,
    prediction: Prediction,
    rate: float,
    observed: list[ObservedMode],
    source: int | None = None,
    mac: float | None = None,
) -> ComparedMode:
    seen = None if source is None else observed[source]
    low, high = np.exp(prediction.band(rate, seen.frequency_sd / seen.frequency if seen else None))
    expected, damping = math.exp(prediction.centre), mode.damping_ratio
    return ComparedMode(
        mode_id=mode.mode_id,
        source=source,
        expected_frequency=rounded(expected, 7),
        frequency=seen and seen.frequency,
        low=rounded(low, 7),
        high=rounded(high, 7),
        frequency_shift=seen and rounded(seen.frequency / expected - 1, 4),
        damping_shift=rounded(seen.damping_ratio / damping - 1) if seen and damping else None,
        mac=None if mac is None else round(mac, 4),
        changed=seen is not None and not low <= seen.frequency <= high,
    )


def _notices(baseline: Baseline, observation: Observation, verdict: State) -> Iterator[Notice]:
    if lost := [name for name in baseline.channels if name not in observation.channels]:
        rest = "the other channels" if len(lost) < len(baseline.channels) else "frequency alone"
        message = (
            f"The baseline's channels {listing(map(quote, lost))} are absent, dead, a copy or "
            f"silent in this record, so modes were matched on {rest}. Check the sensors."
        )
        yield Notice(code="channel_lost", message=message)
    yield from _condition_notices(baseline, observation.conditions)
    if verdict == "unknown":
        message = (
            "Fewer than half of the baseline's modes were seen, so this record says little of "
            "the structure. If that lasts, check the sensors, their names and sample_rate."
        )
        yield Notice(code="too_few_modes", message=message)
    if len(baseline.records) < FEW_RECORDS:
        message = (
            f"The baseline has fewer than {FEW_RECORDS} records, so its scatter is little known "
            "and only a large change can be seen. Add healthy records."
        )
        yield Notice(code="small_baseline", message=message)


def _condition_notices(baseline: Baseline, given: Mapping[str, float]) -> Iterator[Notice]:
    for name, (low, high) in baseline.conditions.items():
        if name not in given:
            message = (
                f"The baseline allows for {quote(name)}, which this record lacks, so its effect "
                "counts as scatter and a small change may be missed. Send it in conditions."
            )
            yield Notice(code="condition_missing", message=message)
        elif not low <= given[name] <= high:
            message = (
                f"{quote(name)} is {given[name]:.4g}, outside the baseline's range of {low:.4g} to "
                f"{high:.4g}, so the comparison is less sure. Adopt healthy records like this one."
            )
            yield Notice(code="condition_out_of_range", message=message)
    if unused := [name for name in given if name not in baseline.conditions]:
        message = (
            f"The baseline's records lack the conditions {listing(map(quote, unused))}, so those "
            "are not allowed for. Check the names, or adopt healthy records that have them."
        )
        yield Notice(code="condition_unused", message=message)
