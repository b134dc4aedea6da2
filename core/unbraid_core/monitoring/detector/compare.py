"""Judge records against a baseline."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unbraid_core.monitoring import shapes
from unbraid_core.monitoring.baseline import Baseline
from unbraid_core.monitoring.detector import joint, lags
from unbraid_core.monitoring.detector.environment import (
    Environment,
    FrequencyModel,
    HealthyTable,
    Variable,
    Weather,
)
from unbraid_core.monitoring.matching import ModeSet, Pairs, ReferenceSet, match, match_leftovers
from unbraid_core.monitoring.observation import (
    ComparedMode,
    Entry,
    Lagged,
    Observation,
    ObservedMode,
    State,
    rounded,
)
from unbraid_core.types.messages import listing, quote
from unbraid_core.types.result import Notice

# How a record's false-alarm rate is spent. The sum holds however the tests are correlated.
ON_BANDS, ON_MEAN, ON_PATTERN, ON_SHAPES = 0.4, 0.5, 0.05, 0.05
# With fewer healthy records, the band rests more on assumption than on their scatter.
FEW_RECORDS = 5
# A mode whose own error is this many times the usual would blur the test of the others.
POOR = 2.5
# A shape is judged only if the channels that work hold this share of it.
MEASURED_SHARE = 0.5


class Detector:
    """A baseline, ready to judge records. It keeps its fits, so use one for many records."""

    def __init__(self, baseline: Baseline) -> None:
        self.baseline = baseline
        self.table = HealthyTable(baseline.records, [mode.mode_id for mode in baseline.all_modes])
        self.shapes = shapes.balanced(baseline.all_modes, baseline.channels, baseline.channels)
        self.steady = joint.steady_modes(self.table, len(baseline.modes))
        self._environment = Environment.of(baseline.conditions, baseline.terms, baseline.knees)
        self._levels = baseline.levels
        self._fits: dict[tuple[Variable, ...], _Fits] = {}

    @property
    def needs_past(self) -> bool:
        """Whether the conditions before a record matter."""
        return any(hours for _, hours in self._environment.variables)

    def expect(self, weather: Weather, level: int | None = None) -> "Expectation":
        """At this level, or else at the latest."""
        environment = self._environment.given(weather)
        if (key := tuple(environment.variables)) not in self._fits:
            self._fits[key] = _Fits(self.table, environment)
        level = self._levels[-1] if level is None else level
        return Expectation(self, self._fits[key], environment.positions([weather]), level)

    def compare(
        self, observations: Sequence[Observation], past: Iterable[lags.Moment] = ()
    ) -> Iterator["Outcome"]:
        """`past` has the conditions of the records before these, for `lags.MEMORY`."""
        series = [(each.recorded_at, each.conditions) for each in observations]
        healthy = [(record.recorded_at, record.conditions) for record in self.baseline.records]
        means = lags.lagged(series, [*past, *healthy]) if self.needs_past else [{}] * len(series)
        return map(self.judge, observations, means)

    def judge(self, observation: Observation, lagged: Lagged) -> "Outcome":
        """At the level that suits the record best."""
        weather = Weather(observation.conditions, lagged)
        tried = [self.expect(weather, level).judge(observation) for level in self._levels]
        return min(tried, key=lambda each: each.rank)

    @cached_property
    def misfit_limits(self) -> list[float]:
        records, modes = self.baseline.records, self.baseline.modes
        rate = ON_SHAPES * self.baseline.false_alarm_rate / len(modes)
        macs = ([r.macs[m.mode_id] for r in records if m.mode_id in r.macs] for m in modes)
        return [shapes.misfit_limit(each, rate) for each in macs]


class _Fits:
    """The models of a baseline under one set of known conditions."""

    def __init__(self, table: HealthyTable, environment: Environment) -> None:
        self._table, self._environment = table, environment
        each_alone = np.eye(table.values.shape[1])
        self.modes = [FrequencyModel(table, environment, weights) for weights in each_alone]
        usual = [model.predict(environment.middle, 0) for model in self.modes]
        self.variances = np.array([prediction.variance for prediction in usual])
        self.own_sds = np.sqrt([prediction.typical for prediction in usual])
        self._chains: dict[bytes, joint.Chain] = {}

    def chain(self, modes: np.ndarray) -> joint.Chain:
        if (key := modes.tobytes()) not in self._chains:
            variances = np.where(modes, self.variances, np.inf)
            self._chains[key] = joint.Chain(self._table, self._environment, variances)
        return self._chains[key]


@dataclass(frozen=True)
class Outcome:
    """`misfit` is the sum of the modes' squared shifts, in standard deviations."""

    entry: Entry
    notices: list[Notice]
    level: int
    misfit: float

    @property
    def rank(self) -> tuple[int, bool, float]:
        """Lowest for the level that suits best. One must not win by losing sight of a mode."""
        unseen = sum(mode.source is None for mode in self.entry.comparison)
        return unseen, self.entry.verdict != "ok", self.misfit


class Expectation:
    """What a baseline expects of a record at one level and in one weather."""

    def __init__(
        self, detector: Detector, fits: _Fits, positions: Mapping[Variable, np.ndarray], level: int
    ) -> None:
        self._detector, self._baseline, self._fits = detector, detector.baseline, fits
        self._positions, self._level = positions, level
        self.predictions = [m.predict(positions, level) for m in fits.modes]

    @property
    def frequencies(self) -> list[float]:
        return [math.exp(each.centre) for each in self.predictions[: len(self._baseline.modes)]]

    @property
    def band_rate(self) -> float:
        """The false-alarm rate of one mode's band."""
        return ON_BANDS * self._baseline.false_alarm_rate / len(self._baseline.modes)

    def judge(self, observation: Observation) -> Outcome:
        baseline = self._baseline
        observation = self._without_silent_channels(observation)
        found = ModeSet.of(observation, baseline.channels)
        pairs = self._pairs(observation, found)
        compared = [
            self._compare(mode, observation, found, *pairs.get(mode, ()))
            for mode in range(len(baseline.modes))
        ]
        if not any(mode.changed for mode in compared):
            for mode in self._changed_together(observation, compared):
                compared[mode].changed, compared[mode].cause = True, "pattern"

        verdict = self._verdict(compared)
        notices = [*_notices(baseline, observation, verdict)]
        taken = {index for index, _ in pairs.values()}
        entry = Entry(
            **{name: getattr(observation, name) for name in Observation.model_fields},
            verdict=verdict,
            comparison=compared,
            new_modes=[index for index in range(len(observation.modes)) if index not in taken],
            warnings=list(dict.fromkeys(notice.code for notice in notices)),
        )
        shifts = np.array([mode.frequency_shift or 0 for mode in compared])
        misfit = float((shifts**2 / self._fits.variances[: len(shifts)]).sum())
        return Outcome(entry, notices, self._level, misfit)

    def _pairs(self, observation: Observation, found: ModeSet) -> Pairs:
        baseline, modes = self._baseline, self._baseline.all_modes
        if observation.unit != baseline.unit:
            return {}
        if named := {m.mode_id: index for index, m in enumerate(observation.modes) if m.mode_id}:
            return {i: (named[m.mode_id], None) for i, m in enumerate(modes) if m.mode_id in named}
        reference = ReferenceSet(
            np.array([each.centre for each in self.predictions]),
            np.sqrt([each.median(each.variances) for each in self.predictions]),
            self._detector.shapes,
            np.array([mode.mac for mode in modes]),
            np.array([mode.seen for mode in modes]),
            len(baseline.records),
            sum(record.strays for record in baseline.records),
        )
        pairs = match(reference, found)
        return pairs | match_leftovers(reference, found, pairs)

    def _changed_together(self, observation: Observation, compared: list[ComparedMode]) -> set[int]:
        """If the modes together show a change, those that are to blame."""
        fits, rate = self._fits, self._baseline.false_alarm_rate
        logs, sds = np.zeros(len(fits.modes)), fits.own_sds.copy()
        taking_part = np.zeros(len(fits.modes), bool)
        for mode, each in enumerate(compared):
            if each.source is not None:
                seen = observation.modes[each.source]
                logs[mode], sds[mode] = math.log(seen.frequency), _own_sd(seen) or sds[mode]
                taking_part[mode] = self._detector.steady[mode]
        taking_part &= sds < POOR * np.sqrt(fits.variances)
        if taking_part.sum() < 2:
            return set()
        scores = fits.chain(taking_part).scores(self._positions, self._level, logs, sds)
        if scores.mean >= ON_MEAN * rate and scores.pattern >= ON_PATTERN * rate:
            return set()
        # Now that there is a change, each mode may have the whole rate.
        bands = {m: self.predictions[m].band(rate, sds[m]) for m in taking_part.nonzero()[0]}
        outside = {
            int(mode) for mode, (low, high) in bands.items() if not low <= logs[mode] <= high
        }
        return outside or {scores.suspect}

    def _compare(
        self,
        mode: int,
        observation: Observation,
        found: ModeSet,
        source: int | None = None,
        mac: float | None = None,
    ) -> ComparedMode:
        healthy, prediction = self._baseline.modes[mode], self.predictions[mode]
        seen = None if source is None else observation.modes[source]
        low, high = np.exp(prediction.band(self.band_rate, _own_sd(seen) if seen else None))
        expected = math.exp(prediction.centre)
        compared = ComparedMode(
            mode_id=healthy.mode_id,
            source=source,
            expected_frequency=rounded(expected, 7),
            frequency=seen and seen.frequency,
            low=rounded(low, 7),
            high=rounded(high, 7),
            frequency_shift=seen and rounded(seen.frequency / expected - 1, 4),
            damping_shift=None,
            mac=None if mac is None else round(mac, 4),
            changed=False,
        )
        if source is None or seen is None:
            return compared
        if healthy.damping_ratio and seen.damping_ratio is not None:
            compared.damping_shift = rounded(seen.damping_ratio / healthy.damping_ratio - 1)
        if mac is not None:
            compared.moved_channels = self._moved(mode, found.shapes[source], seen, mac)
        if not low <= seen.frequency <= high:
            compared.changed, compared.cause = True, "frequency"
        elif compared.moved_channels:
            compared.changed, compared.cause = True, "shape"
        return compared

    def _moved(self, mode: int, shape: np.ndarray, seen: ObservedMode, mac: float) -> list[str]:
        """The channels at which a mode's shape has clearly changed."""
        expected, limit = self._detector.shapes[mode], self._detector.misfit_limits[mode]
        share = shapes.overlap(expected[None], shape[None])[1].item()
        usual, now = self._baseline.modes[mode].explained_variance, seen.explained_variance
        # A shape is the noisier, the less its mode is excited and the less of it is measured.
        weakness = max(usual / now, 1) if usual and now and now > 0 else 1
        if share < MEASURED_SHARE or 1 - mac <= limit * weakness / share:
            return []
        names = list(self._baseline.channels)
        return [names[channel] for channel in shapes.moved(expected, shape, limit / 2)]

    def _without_silent_channels(self, observation: Observation) -> Observation:
        names = self._baseline.channels
        silent = shapes.silent(self._detector.shapes, ModeSet.of(observation, names).shapes)
        if not (lost := {name for name, quiet in zip(names, silent, strict=True) if quiet}):
            return observation
        kept = [place for place, name in enumerate(observation.channels) if name not in lost]
        modes = [
            mode.model_copy(
                update={k: [dict(mode)[k][i] for i in kept] for k in ("shape", "phases")}
            )
            for mode in observation.modes
        ]
        channels = {name: rms for name, rms in observation.channels.items() if name not in lost}
        return observation.model_copy(update={"channels": channels, "modes": modes})

    def _verdict(self, compared: list[ComparedMode]) -> State:
        if any(mode.changed for mode in compared):
            return "changed"
        usual = sum(mode.seen for mode in self._baseline.modes) / len(self._baseline.records)
        return "ok" if 2 * sum(mode.source is not None for mode in compared) >= usual else "unknown"


def _own_sd(mode: ObservedMode) -> float | None:
    return mode.frequency_sd / mode.frequency if mode.frequency_sd else None


def _notices(baseline: Baseline, observation: Observation, verdict: State) -> Iterator[Notice]:
    lost = [name for name in baseline.channels if name not in observation.channels]
    if lost and observation.channels:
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
