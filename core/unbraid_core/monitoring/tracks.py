"""Gather the modes of many records into tracks, one for each mode of the structure."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from unbraid_core.monitoring import shapes
from unbraid_core.monitoring.matching import Known, Seen, match

# How far a mode is taken to wander between records, before its own track says.
WANDER = 0.004
# A track is dropped when it is this many records old and was seen in under a tenth of them.
TRIAL = 30


@dataclass(eq=False)
class Track:
    """`total` sums the shapes, and `counts` says over how many records at each channel."""

    total: np.ndarray
    counts: np.ndarray
    born: int = 0
    mode_id: str | None = None
    centres: list[float] = field(default_factory=list)
    macs: list[float] = field(default_factory=list)

    @classmethod
    def empty(cls, channels: int, born: int = 0) -> "Track":
        return cls(np.zeros(channels, complex), np.zeros(channels), born)

    @property
    def shape(self) -> np.ndarray:
        return np.where(self.counts > 0, self.total / self.counts.clip(1), np.nan)

    @property
    def mac(self) -> float:
        """One record says nothing of how its shape varies, and a few say little."""
        return (sum(self.macs) + 0.95) / (len(self.macs) + 1)

    def add(self, found: Seen, index: int, mac: float | None) -> None:
        shape = shapes.aligned(found.shapes[index], self.shape)
        self.total = self.total + np.nan_to_num(shape)
        self.counts = self.counts + np.isfinite(shape)
        self.centres.append(float(found.centres[index]))
        if mac is not None:
            self.macs.append(mac)


def known_of(tracks: Sequence[Track], records: int, strays: int) -> Known:
    seen = np.array([len(track.centres) for track in tracks])
    centres = [np.array(track.centres) for track in tracks]
    squares = np.array([each.var() for each in centres]) * seen
    return Known(
        np.array([each.mean() for each in centres]),
        np.sqrt((squares + 2 * WANDER**2) / (seen + 1)),
        shapes.unit_rows(np.array([track.shape for track in tracks])),
        np.array([track.mac for track in tracks]),
        seen,
        records,
        strays,
    )


def gather(records: Sequence[Seen], tracks: Sequence[Track], before: int) -> list[Track]:
    """Grow `tracks`, which come from `before` records, and start one for each other mode."""
    tracks, strays = list(tracks), 0
    for count, found in enumerate(records, before):
        # A track that was seen once is a stray until it is seen again.
        lone = sum(len(track.centres) == 1 for track in tracks) if count > 1 else 0
        pairs = match(known_of(tracks, count, strays + lone), found) if tracks else {}
        owners = {index: (tracks[place], mac) for place, (index, mac) in pairs.items()}
        for index in range(len(found.centres)):
            if index not in owners:
                tracks.append(Track.empty(found.shapes.shape[1], count))
            track, mac = owners.get(index, (tracks[-1], None))
            track.add(found, index, mac)
        for track in [track for track in tracks if track.mode_id is None]:
            if count - track.born >= max(TRIAL, 10 * len(track.centres)):
                tracks.remove(track)
                strays += len(track.centres)
    return tracks
