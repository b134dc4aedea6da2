"""Gather the modes of many records into clusters, one for each mode of the structure."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from unbraid_core.monitoring import shapes
from unbraid_core.monitoring.matching import ModeSet, ReferenceSet, match

# How far a mode is taken to wander between records, before its own cluster says.
WANDER = 0.004
# A cluster is dropped when it is this many records old and was seen in under a tenth of them.
TRIAL = 30


@dataclass(eq=False)
class Cluster:
    """`total` sums the shapes, and `counts` says over how many records at each channel."""

    total: np.ndarray
    counts: np.ndarray
    born: int = 0
    mode_id: str | None = None
    centres: list[float] = field(default_factory=list)
    macs: list[float] = field(default_factory=list)

    @classmethod
    def empty(cls, channels: int, born: int = 0) -> "Cluster":
        return cls(np.zeros(channels, complex), np.zeros(channels), born)

    @property
    def shape(self) -> np.ndarray:
        return np.where(self.counts > 0, self.total / self.counts.clip(1), np.nan)

    @property
    def mac(self) -> float:
        """One record says nothing of how its shape varies, and a few say little."""
        return (sum(self.macs) + 0.95) / (len(self.macs) + 1)

    def add(self, found: ModeSet, index: int, mac: float | None) -> None:
        shape = shapes.aligned(found.shapes[index], self.shape)
        self.total = self.total + np.nan_to_num(shape)
        self.counts = self.counts + np.isfinite(shape)
        self.centres.append(float(found.centres[index]))
        if mac is not None:
            self.macs.append(mac)


def reference_of(clusters: Sequence[Cluster], records: int, strays: int) -> ReferenceSet:
    seen = np.array([len(cluster.centres) for cluster in clusters])
    centres = [np.array(cluster.centres) for cluster in clusters]
    squares = np.array([each.var() for each in centres]) * seen
    return ReferenceSet(
        np.array([each.mean() for each in centres]),
        np.sqrt((squares + 2 * WANDER**2) / (seen + 1)),
        shapes.unit_rows(np.array([cluster.shape for cluster in clusters])),
        np.array([cluster.mac for cluster in clusters]),
        seen,
        records,
        strays,
    )


def gather(records: Sequence[ModeSet], clusters: Sequence[Cluster], before: int) -> list[Cluster]:
    """Grow `clusters`, which come from `before` records, and start one for each other mode."""
    clusters, strays = list(clusters), 0
    for count, found in enumerate(records, before):
        # A cluster that was seen once is a stray until it is seen again.
        lone = sum(len(cluster.centres) == 1 for cluster in clusters) if count > 1 else 0
        pairs = match(reference_of(clusters, count, strays + lone), found) if clusters else {}
        owners = {index: (clusters[place], mac) for place, (index, mac) in pairs.items()}
        for index in range(len(found.centres)):
            if index not in owners:
                clusters.append(Cluster.empty(found.shapes.shape[1], count))
            cluster, mac = owners.get(index, (clusters[-1], None))
            cluster.add(found, index, mac)
        for cluster in [cluster for cluster in clusters if cluster.mode_id is None]:
            if count - cluster.born >= max(TRIAL, 10 * len(cluster.centres)):
                clusters.remove(cluster)
                strays += len(cluster.centres)
    return clusters
