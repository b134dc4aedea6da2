"""Make a baseline from healthy records, or add more of them to one."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from statistics import median

import numpy as np

from unbraid_core.limits import MOST_CHANNELS, MOST_SOURCES
from unbraid_core.modal.shapes import mac
from unbraid_core.monitoring import shapes
from unbraid_core.monitoring.baseline import (
    MOST_LEVELS,
    MOST_RECORDS,
    Baseline,
    BaselineMode,
    HealthyRecord,
    InvalidBaseline,
)
from unbraid_core.monitoring.clustering import Cluster, recurring_modes, reference_of
from unbraid_core.monitoring.detector import lags
from unbraid_core.monitoring.detector.compare import Detector
from unbraid_core.monitoring.detector.environment import Environment, FrequencyModel, HealthyTable
from unbraid_core.monitoring.detector.fit_environment import fit_environment, is_step, ranges_of
from unbraid_core.monitoring.matching import match
from unbraid_core.monitoring.observation import (
    MOST_CONDITIONS,
    Entry,
    Lagged,
    Observation,
    rounded,
)
from unbraid_core.monitoring.table import Row, observations_in
from unbraid_core.types.messages import listing, quote

# A baseline takes a mode from no fewer records than this, and one that exists from one more.
FEWEST_RECORDS = 2

NO_MODES = (
    "No mode recurs with confidence in these records. Check that they come from one structure, "
    "and that each job's sources has some of kind mode. Longer records show more."
)
TOO_MANY_LEVELS = (
    f"The baseline already allows for {MOST_LEVELS} levels of its frequencies. "
    "Adopt with replace, which forgets the earlier ones."
)


def learn(
    observations: Sequence[Observation],
    previous: Baseline | None = None,
    lagged: Sequence[Lagged] | None = None,
) -> Baseline:
    """From `observations` alone. The ids of the modes that remain, and the settings, carry over.

    `lagged` has the running means of each one's conditions, if more records showed them.
    """
    observations, lagged = _chosen(observations, lagged)
    scales = _scales(observations, None)
    fewest = min(FEWEST_RECORDS, len(observations))
    if not (clusters := recurring_modes(observations, scales, [], 0, fewest)):
        raise InvalidBaseline(NO_MODES)
    if previous is not None and previous.unit == observations[0].unit:
        _pass_on_ids(previous, scales, clusters, len(observations))
    named = _give_ids(clusters, previous)
    records = _healthy_records(observations, lagged, scales, clusters)
    return _baseline(observations, scales, clusters, records, named, previous)


def learn_from_rows(rows: Sequence[Row], previous: Baseline | None = None) -> Baseline:
    """Each place in the rows' frequencies is a mode. It keeps its id if the places are as many."""
    width = len(rows[0].frequencies)
    same_places = previous is not None and len(previous.columns) == width
    columns = previous.columns if previous and same_places else _unused_ids(previous)
    columns = list(itertools.islice(columns, width))
    series = [(row.recorded_at, row.conditions) for row in rows]
    chosen = spread(series)
    unit = previous.unit if previous else "Hz"
    observations = observations_in(rows, columns, unit, chosen)
    made = learn(observations, previous, lags.lagged([series[at] for at in chosen], series))
    # A place that was always null is no mode yet, and keeps its id for when it is.
    named = int(next(_unused_ids(previous, columns))[1:]) - 1
    return made.model_copy(update={"columns": columns, "modes_named": max(named, made.modes_named)})


def extend(
    baseline: Baseline, observations: Sequence[Observation], lagged: Sequence[Lagged] | None = None
) -> Baseline:
    """With `observations` as well, but for those that it has. Entries that were judged changed, and
    lie off the other records by a step, become a level of their own and so widen no band."""
    observations, lagged = _chosen(observations, lagged)
    scales = _scales(observations, baseline)
    clusters = _clusters_of(baseline, scales)
    before = len(baseline.records)
    clusters = recurring_modes(observations, scales, clusters, before, FEWEST_RECORDS + 1)
    named = _give_ids(clusters, baseline)
    added = _healthy_records(observations, lagged, scales, clusters)
    levels = {(record.recorded_at, record.job): record.level for record in baseline.records}
    marks = {(record.recorded_at, record.job) for record in added}
    kept = [record for record in baseline.records if (record.recorded_at, record.job) not in marks]
    for record, level in zip(added, _nearest_levels(baseline, observations, lagged), strict=True):
        record.level = levels.get((record.recorded_at, record.job), level)
    fresh = [(record.recorded_at, record.job) not in levels for record in added]
    alarms = np.logical_and(_in_runs(observations), fresh).tolist()
    records = _with_level(kept + added, np.array([False] * len(kept) + alarms), clusters)
    return _baseline(observations, scales, clusters, records, named, baseline)


def spread(records: Sequence[lags.Moment]) -> list[int]:
    """The places of as many records as a baseline holds, spread over times and conditions."""
    if len(records) <= MOST_RECORDS:
        return list(range(len(records)))
    names = list(dict.fromkeys(name for _, given in records for name in given))[:MOST_CONDITIONS]
    points = np.array([[t.timestamp(), *(c.get(n, np.nan) for n in names)] for t, c in records])
    points -= np.nanmedian(points, 0)
    points = (np.nan_to_num(points) / np.nanmax(np.abs(points), 0).clip(1e-300)).T.copy()
    chosen, distances = [], np.full(len(records), np.inf)
    for _ in range(MOST_RECORDS):
        chosen.append(farthest := int(distances.argmax()))
        distances = np.minimum(distances, np.square(points - points[:, [farthest]]).sum(0))
        distances[farthest] = -1
    return sorted(chosen)


def _chosen(
    observations: Sequence[Observation], lagged: Sequence[Lagged] | None
) -> tuple[list[Observation], list[Lagged]]:
    """Those to learn from, by date. The same record twice would pass for a lack of scatter."""
    by_content = {
        each.digest or tuple((mode.frequency, mode.frequency_sd) for mode in each.modes): number
        for number, each in enumerate(observations)
        if each.modes
    }
    if not by_content:
        raise InvalidBaseline(NO_MODES)
    series = [(each.recorded_at, each.conditions) for each in observations]
    numbers = sorted(by_content.values(), key=lambda number: series[number][0])
    numbers = [numbers[place] for place in spread([series[number] for number in numbers])]
    if lagged is None:
        return [observations[n] for n in numbers], lags.lagged([series[n] for n in numbers], series)
    return [observations[n] for n in numbers], [lagged[n] for n in numbers]


def _scales(observations: Sequence[Observation], baseline: Baseline | None) -> dict[str, float]:
    """Each channel's typical rms, once the records are seen to belong together."""
    first = baseline or max(observations, key=lambda each: len(each.channels))
    levels: dict[str, list[float]] = {name: [] for name in first.channels}
    for each in observations:
        if each.unit != first.unit:
            raise InvalidBaseline(
                f"Job {each.job} has frequencies in {each.unit} and others in {first.unit}. "
                "Give every record its sample_rate."
            )
        if each.channels and first.channels and not each.channels.keys() & first.channels.keys():
            raise InvalidBaseline(
                f"Job {each.job} has the channels {listing(map(quote, each.channels))}, and others "
                f"have {listing(map(quote, first.channels))}. Name them alike, with channels."
            )
        for name, rms in each.channels.items():
            levels.setdefault(name, []).append(rms)
    old = baseline.channels if baseline else {}
    return {name: old.get(name) or median(levels[name]) for name in list(levels)[:MOST_CHANNELS]}


def _clusters_of(baseline: Baseline, scales: dict[str, float]) -> list[Cluster]:
    clusters = []
    rows = shapes.balanced(baseline.all_modes, baseline.channels, scales)
    for mode, row in zip(baseline.all_modes, rows, strict=True):
        held = [each.modes[mode.mode_id] for each in baseline.records if mode.mode_id in each.modes]
        centres, count = [math.log(frequency) for frequency, _, _ in held], len(held)
        total, counts = count * np.nan_to_num(row), count * np.isfinite(row)
        clusters.append(Cluster(total, counts, mode.mode_id, centres, [mode.mac] * count))
    return clusters


def _pass_on_ids(
    previous: Baseline, scales: dict[str, float], clusters: Sequence[Cluster], records: int
) -> None:
    taken = {cluster.mode_id for cluster in clusters}
    old = [cluster for cluster in _clusters_of(previous, scales) if cluster.mode_id not in taken]
    new = [cluster for cluster in clusters if cluster.mode_id is None]
    if old and new:
        pairs = match(reference_of(old, len(previous.records), 0), reference_of(new, records, 0))
        for was, (now, _) in pairs.items():
            new[now].mode_id = old[was].mode_id


def _unused_ids(previous: Baseline | None, taken: Iterable[str | None] = ()) -> Iterator[str]:
    """The ids that no mode of this baseline has or had, in the order that they are given out."""
    taken = {*taken, *(mode.mode_id for mode in (previous.all_modes if previous else ()))}
    numbers = itertools.count(previous.modes_named + 1 if previous else 1)
    return (f"m{number}" for number in numbers if f"m{number}" not in taken)


def _give_ids(clusters: list[Cluster], previous: Baseline | None) -> int:
    """Sort by frequency, name the new modes, and say how many ids were ever given out."""
    clusters.sort(key=lambda cluster: median(cluster.centres))
    fresh = _unused_ids(previous, (cluster.mode_id for cluster in clusters))
    for cluster in clusters:
        cluster.mode_id = cluster.mode_id or next(fresh)
    return int(next(fresh)[1:]) - 1


def _healthy_records(
    observations: Sequence[Observation],
    lagged: Sequence[Lagged],
    scales: dict[str, float],
    clusters: Sequence[Cluster],
) -> list[HealthyRecord]:
    records, means = [], np.array([cluster.shape for cluster in clusters])
    for number, (observation, running_means) in enumerate(zip(observations, lagged, strict=True)):
        rows = shapes.balanced(observation.modes, observation.channels, scales)
        agreements, (channels, _) = mac(means, rows), shapes.overlap(means, rows)
        modes, macs = {}, {}
        for place, cluster in enumerate(clusters):
            if (index := cluster.members.get(number)) is not None:
                mode = observation.modes[index]
                modes[cluster.mode_id] = mode.frequency, mode.frequency_sd, mode.damping_ratio
                if channels[place, index] > 1:
                    macs[cluster.mode_id] = round(agreements[place, index], 5)
        record = HealthyRecord(
            recorded_at=observation.recorded_at,
            job=observation.job,
            conditions=observation.conditions,
            lagged=running_means,
            modes=modes,
            macs=macs,
            strays=len(observation.modes) - len(modes),
        )
        records.append(record)
    return records


def _in_runs(observations: Sequence[Observation]) -> list[bool]:
    """Which were judged changed, but for lone ones among others, which are only outliers."""
    changed = [isinstance(each, Entry) and each.verdict == "changed" for each in observations]
    padded = [len(changed) == 1, *changed, False]
    return [alarm and (padded[at] or padded[at + 2]) for at, alarm in enumerate(changed)]


def _nearest_levels(
    baseline: Baseline, observations: Sequence[Observation], lagged: Sequence[Lagged]
) -> list[int]:
    if len(baseline.levels) == 1:
        return baseline.levels * len(observations)
    detector = Detector(baseline)
    return [detector.judge(*each).level for each in zip(observations, lagged, strict=True)]


def _with_level(
    records: list[HealthyRecord], alarms: np.ndarray, clusters: Sequence[Cluster]
) -> list[HealthyRecord]:
    if not alarms.any():
        return records
    table = HealthyTable(records, [str(cluster.mode_id) for cluster in clusters])
    if is_step(table, fit_environment(records, table), alarms):
        if (level := int(table.levels.max()) + 1) == MOST_LEVELS:
            raise InvalidBaseline(TOO_MANY_LEVELS)
        for record in itertools.compress(records, alarms):
            record.level = level
    return records


def _baseline(
    observations: Sequence[Observation],
    scales: dict[str, float],
    clusters: Sequence[Cluster],
    records: list[HealthyRecord],
    named: int,
    previous: Baseline | None,
) -> Baseline:
    records.sort(key=lambda each: each.recorded_at)
    records = [records[at] for at in spread([(r.recorded_at, r.conditions) for r in records])]
    held = {mode_id for record in records for mode_id in record.modes}
    by_id = {cluster.mode_id: cluster for cluster in clusters if cluster.mode_id in held}
    ids = list(map(str, by_id))
    table = HealthyTable(records, ids)
    environment = fit_environment(records, table)
    before = {mode.mode_id: mode for mode in previous.all_modes} if previous else {}
    modes = []
    for mode_id, alone in zip(ids, np.eye(len(ids)), strict=True):
        cluster = by_id[mode_id]
        values = [record.modes[mode_id] for record in records if mode_id in record.modes]
        shares = [mode.explained_variance for mode in cluster.modes(observations)]
        if mode_id in before:
            shares += [before[mode_id].explained_variance] * (len(values) - len(shares))
        shape, phases = shapes.in_units(cluster.shape, scales)
        mode = BaselineMode(
            mode_id=mode_id,
            frequency=rounded(median(frequency for frequency, _, _ in values), 7),
            scatter=_scatter(table, environment, alone),
            seen=len(values),
            damping_ratio=_typical(damping for _, _, damping in values),
            explained_variance=_typical(shares),
            shape=shape,
            phases=phases,
            mac=round(cluster.mac, 4),
        )
        modes.append(mode)
    baseline = Baseline(
        **previous.settings if previous else {},
        unit=observations[0].unit,
        channels=scales,
        conditions=ranges_of(records),
        knees=environment.knees,
        terms=environment.terms,
        modes=modes,
        columns=_columns(ids, previous),
        modes_named=named,
        records=records,
    )
    dropped = (
        [mode.mode_id for mode in previous.dropped if mode.mode_id in held] if previous else []
    )
    return baseline.dropping(dropped)


def _scatter(table: HealthyTable, environment: Environment, alone: np.ndarray) -> float:
    usual = FrequencyModel(table, environment, alone).predict(environment.middle, 0)
    return rounded(math.sqrt(usual.median(usual.scatters) + usual.typical))


def _typical(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return rounded(median(known)) if known else None


def _columns(ids: list[str], previous: Baseline | None) -> list[str]:
    """A mode keeps its place in an observation's frequencies for as long as all modes remain."""
    if previous is None or any(mode.mode_id not in ids for mode in previous.all_modes):
        return ids
    return list(dict.fromkeys([*previous.columns, *ids]))[:MOST_SOURCES]
