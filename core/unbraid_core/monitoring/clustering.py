"""Gather the modes of many records into clusters, one for each mode of the structure."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from statistics import median

import numpy as np

from unbraid_core.limits import MOST_SOURCES
from unbraid_core.modal.shapes import mac, unit_rows
from unbraid_core.monitoring import shapes
from unbraid_core.monitoring.matching import ModeSet, Pairs, ReferenceSet, match, match_leftovers
from unbraid_core.monitoring.observation import Observation, ObservedMode

# How far a mode is taken to wander between records, before its own cluster says.
WANDER = 0.004
# A cluster is dropped when it is this many records old and was seen in under a tenth of them.
TRIAL = 30
# A mode recurs when it is in this share of the records.
RECURS = 0.4
# A mode is kept only with this median confidence.
CONFIDENT = 0.7
# A mode with this share of a record's variance is strong. It need not be in many records.
STRONG = 0.1
# Two clusters that never share a record are one mode if they are as alike and as near as this.
SAME_MAC, SAME_GAP = 0.9, 0.15


@dataclass(eq=False)
class Cluster:
    """`total` sums the shapes, and `counts` says over how many records at each channel.

    `members` has the place of its mode in each record that was added, by the record's number.
    """

    total: np.ndarray
    counts: np.ndarray
    mode_id: str | None = None
    centres: list[float] = field(default_factory=list)
    macs: list[float] = field(default_factory=list)
    members: dict[int, int] = field(default_factory=dict)

    @classmethod
    def empty(cls, channels: int, mode_id: str | None = None) -> "Cluster":
        return cls(np.zeros(channels, complex), np.zeros(channels), mode_id)

    @property
    def shape(self) -> np.ndarray:
        return np.where(self.counts > 0, self.total / self.counts.clip(1), np.nan)

    @property
    def mac(self) -> float:
        """One record says nothing of how its shape varies, and a few say little."""
        return (sum(self.macs) + 0.95) / (len(self.macs) + 1)

    def modes(self, observations: Sequence[Observation]) -> list[ObservedMode]:
        return [observations[number].modes[index] for number, index in self.members.items()]

    def add(self, number: int, found: ModeSet, index: int, mac: float | None = None) -> None:
        shape = shapes.aligned(found.shapes[index], self.shape)
        self.total = self.total + np.nan_to_num(shape)
        self.counts = self.counts + np.isfinite(shape)
        self.centres.append(float(found.centres[index]))
        self.members[number] = index
        if mac is not None:
            self.macs.append(mac)


def reference_of(clusters: Sequence[Cluster], records: int, strays: int) -> ReferenceSet:
    seen = np.array([len(cluster.centres) for cluster in clusters])
    centres = [np.array(cluster.centres) for cluster in clusters]
    squares = np.array([each.var() for each in centres]) * seen
    return ReferenceSet(
        np.array([each.mean() for each in centres]),
        np.sqrt((squares + 2 * WANDER**2) / (seen + 1)),
        unit_rows(np.array([cluster.shape for cluster in clusters])),
        np.array([cluster.mac for cluster in clusters]),
        seen,
        records,
        strays,
    )


def recurring_modes(
    observations: Sequence[Observation],
    scales: dict[str, float],
    clusters: Sequence[Cluster],
    before: int,
    fewest: int,
) -> list[Cluster]:
    """`clusters`, which come from `before` records, grown by the observations. After them come
    the other modes that are worth following, each of which was seen at least `fewest` times."""
    records = {number: ModeSet.of(each, scales) for number, each in enumerate(observations)}
    named = {cluster.mode_id: cluster for cluster in clusters}
    for number, observation in enumerate(observations):
        for index, mode in enumerate(observation.modes):
            if mode.mode_id is not None:
                cluster = named.setdefault(mode.mode_id, Cluster.empty(len(scales), mode.mode_id))
                cluster.add(number, records[number], index)
        if any(mode.mode_id for mode in observation.modes):
            del records[number]
    clusters, before = list(named.values()), before + len(observations) - len(records)

    # The first records were matched against little, so these clusters only guide a second round.
    drafts = _joined(_gather(records, copy.deepcopy(clusters), before), records)
    if not (drafts := _worth_following(drafts, observations, fewest)):
        return []
    found = sum(len(r.centres) for r in records.values()) + sum(len(c.centres) for c in clusters)
    strays = found - sum(len(draft.centres) for draft in drafts)
    reference = reference_of(drafts, before + len(records), strays)
    clusters += [Cluster.empty(len(scales)) for _ in drafts[len(clusters) :]]
    for number, record in records.items():
        for place, (index, agreement) in _pairs(clusters, reference, record).items():
            clusters[place].add(
                number, record, index, agreement if reference.seen[place] > 1 else None
            )
    return _worth_following(clusters, observations, fewest)


def _pairs(clusters: Sequence[Cluster], reference: ReferenceSet, found: ModeSet) -> Pairs:
    """A baseline's own modes are followed as far as they were when the record was judged."""
    pairs = match(reference, found)
    far = match_leftovers(reference, found, pairs) if clusters[0].mode_id else {}
    return pairs | {place: pair for place, pair in far.items() if clusters[place].mode_id}


def _gather(records: dict[int, ModeSet], clusters: list[Cluster], before: int) -> list[Cluster]:
    """Grow `clusters`, which come from `before` records, and start one for each other mode."""
    strays, born = 0, {}
    for count, (number, found) in enumerate(records.items(), before):
        # A cluster that was seen once is a stray until it is seen again.
        lone = sum(len(cluster.centres) == 1 for cluster in clusters) if count > 1 else 0
        reference = reference_of(clusters, count, strays + lone) if clusters else None
        pairs = _pairs(clusters, reference, found) if reference else {}
        owners = {index: (clusters[place], mac) for place, (index, mac) in pairs.items()}
        for index in range(len(found.centres)):
            if index not in owners:
                clusters.append(Cluster.empty(found.shapes.shape[1]))
                born[clusters[-1]] = count
            cluster, agreement = owners.get(index, (clusters[-1], None))
            cluster.add(number, found, index, agreement)
        for cluster in list(born):
            if count - born[cluster] >= max(TRIAL, 10 * len(cluster.centres)):
                clusters.remove(cluster)
                strays += len(cluster.centres)
                del born[cluster]
    return clusters


def _joined(clusters: list[Cluster], records: dict[int, ModeSet]) -> list[Cluster]:
    """A mode that jumps, as in a frost, starts a second cluster, and neither part recurs."""
    gone: set[Cluster] = set()
    several = [cluster for cluster in clusters if len(cluster.centres) > 1]
    for first, second in combinations(several, 2):
        if second.mode_id or {first, second} & gone or first.members.keys() & second.members.keys():
            continue
        near = abs(median(first.centres) - median(second.centres)) < SAME_GAP
        if near and mac(first.shape[None], second.shape[None]) > SAME_MAC:
            for number, index in second.members.items():
                first.add(number, records[number], index)
            first.macs += second.macs
            gone.add(second)
    return [cluster for cluster in clusters if cluster not in gone]


def _worth_following(
    clusters: Sequence[Cluster], observations: Sequence[Observation], fewest: int
) -> list[Cluster]:
    """Those with an id, in their order, and then the others: the strong and the steady first."""
    merits = {}
    for cluster in clusters:
        if cluster.mode_id is None and len(modes := cluster.modes(observations)) >= fewest:
            # Results from before modes had a confidence held only sure ones.
            confidence = median(1 if mode.confidence is None else mode.confidence for mode in modes)
            strong = median(mode.explained_variance or 0 for mode in modes) >= STRONG
            recurs = len(modes) >= RECURS * len(observations)
            if (strong and recurs) or (confidence >= CONFIDENT and (strong or recurs)):
                merits[cluster] = strong, len(modes)
    others = sorted(merits, key=merits.__getitem__, reverse=True)
    return ([cluster for cluster in clusters if cluster.mode_id] + others)[:MOST_SOURCES]
