"""Make a baseline from healthy records, or add more of them to one."""

import itertools
import math
from collections.abc import Mapping, Sequence
from datetime import datetime

import numpy as np

from unbraid_core.formats.contents import listing, quote
from unbraid_core.limits import MOST_CHANNELS, MOST_SOURCES
from unbraid_core.monitoring import environment, shapes
from unbraid_core.monitoring.baseline import (
    MOST_RECORDS,
    Baseline,
    BaselineMode,
    HealthyRecord,
    InvalidBaseline,
)
from unbraid_core.monitoring.clustering import Cluster, gather, reference_of
from unbraid_core.monitoring.matching import ModeSet, match
from unbraid_core.monitoring.observation import Observation, rounded

# A mode recurs when it is in this share of the records, and in two if there are two.
RECURS = 0.4
# A baseline that exists takes a further mode from no fewer observed.
FEWEST_TO_ADD = 3

NO_MODES = (
    "No mode recurs in these records. Check that they come from one structure, and that each "
    "job's sources has some of kind mode. Longer records show more."
)


def learn(observations: Sequence[Observation], previous: Baseline | None = None) -> Baseline:
    """From `observations` alone. The ids of the modes that remain, and the settings, carry over."""
    observations = _distinct(observations)
    scales = _scales(observations, None)
    clusters, members = _follow(observations, scales, None)
    if previous is not None and previous.unit == observations[0].unit:
        now = reference_of(clusters, len(observations), 0)
        before = reference_of(_clusters_of(previous, scales), len(previous.records), 0)
        for old, (new, _) in match(before, now).items():
            clusters[new].mode_id = previous.modes[old].mode_id
    return _baseline(observations, scales, clusters, members, [], previous)


def extend(baseline: Baseline, observations: Sequence[Observation]) -> Baseline:
    """With `observations` as well. One from the same job or time as a record replaces that."""
    observations = _distinct(observations)
    scales = _scales(observations, baseline)
    clusters, members = _follow(observations, scales, baseline)
    again = {mark for each in observations for mark in (each.job, each.recorded_at)} - {None}
    kept = [each for each in baseline.records if not {each.job, each.recorded_at} & again]
    return _baseline(observations, scales, clusters, members, kept, baseline)


def spread(records: Sequence[tuple[datetime, Mapping[str, float]]]) -> list[int]:
    """The places of as many records as a baseline holds, spread over times and conditions."""
    if len(records) <= MOST_RECORDS:
        return list(range(len(records)))
    names = list(dict.fromkeys(name for _, given in records for name in given))[:16]
    points = np.array([[t.timestamp(), *(c.get(n, np.nan) for n in names)] for t, c in records])
    points -= np.nanmedian(points, 0)
    points = np.nan_to_num(points) / np.nanmax(np.abs(points), 0).clip(1e-300)
    chosen, distances = [], np.full(len(points), np.inf)
    for _ in range(MOST_RECORDS):
        chosen.append(farthest := int(distances.argmax()))
        distances = np.minimum(distances, np.square(points - points[farthest]).sum(1))
        distances[farthest] = -1
    return sorted(chosen)


def _distinct(observations: Sequence[Observation]) -> list[Observation]:
    """The same record twice would pass for a lack of scatter."""
    by_content = {
        tuple((mode.frequency, mode.frequency_sd) for mode in each.modes): each
        for each in observations
        if each.modes
    }
    if not by_content:
        raise InvalidBaseline(NO_MODES)
    return sorted(by_content.values(), key=lambda each: each.recorded_at)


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
        if not each.channels.keys() & first.channels.keys():
            raise InvalidBaseline(
                f"Job {each.job} has the channels {listing(map(quote, each.channels))}, and others "
                f"have {listing(map(quote, first.channels))}. Name them alike, with channels."
            )
        for name, rms in each.channels.items():
            levels.setdefault(name, []).append(rms)
    old = baseline.channels if baseline else {}
    names = list(levels)[:MOST_CHANNELS]
    return {name: old.get(name) or float(np.median(levels[name])) for name in names}


def _clusters_of(baseline: Baseline, scales: dict[str, float]) -> list[Cluster]:
    clusters = []
    rows = shapes.balanced(baseline.modes, baseline.channels, scales)
    for mode, row in zip(baseline.modes, rows, strict=True):
        held = [each.modes[mode.mode_id] for each in baseline.records if mode.mode_id in each.modes]
        centres, count = [math.log(frequency) for frequency, _, _ in held], len(held)
        total, counts = count * np.nan_to_num(row), count * np.isfinite(row)
        clusters.append(Cluster(total, counts, 0, mode.mode_id, centres, [mode.mac] * count))
    return clusters


def _follow(
    observations: Sequence[Observation], scales: dict[str, float], baseline: Baseline | None
) -> tuple[list[Cluster], list[dict[Cluster, int]]]:
    """The modes that recur, and where each is among each observation's modes."""
    records = [ModeSet.of(observation, scales) for observation in observations]
    before = len(baseline.records) if baseline else 0
    fewest = max(RECURS * len(records), FEWEST_TO_ADD if baseline else min(2, len(records)))

    def old_clusters() -> list[Cluster]:
        return _clusters_of(baseline, scales) if baseline else []

    # The first records were matched against little, so the clusters only guide a second round.
    drafts = _recurring(gather(records, old_clusters(), before), fewest)
    clusters = old_clusters()
    clusters += [Cluster.empty(len(scales)) for _ in drafts[len(clusters) :]]
    found = sum(len(each.centres) for each in records) + sum(len(t.centres) for t in clusters)
    strays = found - sum(len(cluster.centres) for cluster in drafts)
    reference = reference_of(drafts, before + len(records), strays)
    members: list[dict[Cluster, int]] = []
    for record in records:
        members.append({})
        for place, (index, mac) in match(reference, record).items():
            clusters[place].add(record, index, mac if reference.seen[place] > 1 else None)
            members[-1][clusters[place]] = index
    return _recurring(clusters, fewest), members


def _recurring(clusters: Sequence[Cluster], fewest: float) -> list[Cluster]:
    """A baseline's own modes, in their order, and then the others that are seen most."""
    others = [
        cluster for cluster in clusters if not cluster.mode_id and len(cluster.centres) >= fewest
    ]
    others.sort(key=lambda cluster: -len(cluster.centres))
    if not (kept := [cluster for cluster in clusters if cluster.mode_id] + others):
        raise InvalidBaseline(NO_MODES)
    return kept[:MOST_SOURCES]


def _baseline(
    observations: Sequence[Observation],
    scales: dict[str, float],
    clusters: list[Cluster],
    members: list[dict[Cluster, int]],
    records: list[HealthyRecord],
    previous: Baseline | None,
) -> Baseline:
    clusters.sort(key=lambda cluster: np.median(cluster.centres))
    ids, named = _ids(clusters, previous)
    records = records + [_healthy(*pair, ids) for pair in zip(observations, members, strict=True)]
    records.sort(key=lambda each: each.recorded_at)
    records = [records[at] for at in spread([(r.recorded_at, r.conditions) for r in records])]
    ranges = environment.ranges_of(records)
    knees = environment.knees_of(records, ranges)
    middle = {name: (low + high) / 2 for name, (low, high) in ranges.items()}
    modes = []
    for cluster, mode_id in ids.items():
        if not (held := [each.modes[mode_id] for each in records if mode_id in each.modes]):
            continue
        frequency, _, damping = np.median(held, 0)
        usual = environment.ConditionModel(records, {mode_id: 1}, ranges).predict(knees, middle)
        shape, phases = shapes.in_units(cluster.shape, scales)
        modes.append(
            BaselineMode(
                mode_id=mode_id,
                frequency=rounded(frequency, 7),
                scatter=rounded(math.sqrt(usual.median(usual.scatters) + usual.typical)),
                seen=len(held),
                damping_ratio=rounded(damping),
                shape=shape,
                phases=phases,
                mac=round(cluster.mac, 4),
            )
        )
    settings = previous.model_dump(include={"false_alarm_rate", "persistence"}) if previous else {}
    return Baseline(
        **settings,
        unit=observations[0].unit,
        channels=scales,
        conditions=ranges,
        knees=knees,
        modes=modes,
        modes_named=named,
        records=records,
    )


def _ids(clusters: Sequence[Cluster], previous: Baseline | None) -> tuple[dict[Cluster, str], int]:
    named = previous.modes_named if previous else 0
    taken = {mode.mode_id for mode in previous.modes} if previous else set()
    ids = {}
    for cluster in clusters:
        if cluster.mode_id is None:
            named = next(n for n in itertools.count(named + 1) if f"m{n}" not in taken)
        ids[cluster] = cluster.mode_id or f"m{named}"
    return ids, named


def _healthy(
    observation: Observation, members: dict[Cluster, int], ids: dict[Cluster, str]
) -> HealthyRecord:
    modes = {
        ids[cluster]: observation.modes[members[cluster]] for cluster in ids if cluster in members
    }
    return HealthyRecord(
        recorded_at=observation.recorded_at,
        job=observation.job,
        conditions=observation.conditions,
        modes={key: (m.frequency, m.frequency_sd, m.damping_ratio) for key, m in modes.items()},
        strays=len(observation.modes) - len(modes),
    )
