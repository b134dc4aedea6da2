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
    HealthyRecord,
    InvalidBaseline,
    Mode,
)
from unbraid_core.monitoring.matching import Seen, match
from unbraid_core.monitoring.observation import Reading, rounded
from unbraid_core.monitoring.tracks import Track, gather, known_of

# A mode recurs when it is in this share of the records, and in two if there are two.
RECURS = 0.4
# A baseline that exists takes a further mode from no fewer sightings.
FEWEST_TO_ADD = 3

NO_MODES = (
    "No mode recurs in these records. Check that they come from one structure, and that each "
    "job's sources has some of kind mode. Longer records show more."
)


def learn(readings: Sequence[Reading], previous: Baseline | None = None) -> Baseline:
    """From `readings` alone. The ids of the modes that remain, and the settings, carry over."""
    readings = _distinct(readings)
    scales = _scales(readings, None)
    tracks, members = _follow(readings, scales, None)
    if previous is not None and previous.unit == readings[0].unit:
        now = known_of(tracks, len(readings), 0)
        before = known_of(_tracks_of(previous, scales), len(previous.records), 0)
        for old, (new, _) in match(before, now).items():
            tracks[new].mode_id = previous.modes[old].mode_id
    return _baseline(readings, scales, tracks, members, [], previous)


def extend(baseline: Baseline, readings: Sequence[Reading]) -> Baseline:
    """With `readings` as well. One from the same job or time as a record replaces that."""
    readings = _distinct(readings)
    scales = _scales(readings, baseline)
    tracks, members = _follow(readings, scales, baseline)
    again = {mark for each in readings for mark in (each.job, each.recorded_at)} - {None}
    kept = [each for each in baseline.records if not {each.job, each.recorded_at} & again]
    return _baseline(readings, scales, tracks, members, kept, baseline)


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


def _distinct(readings: Sequence[Reading]) -> list[Reading]:
    """The same record twice would pass for a lack of scatter."""
    by_content = {
        tuple((mode.frequency, mode.frequency_sd) for mode in each.modes): each
        for each in readings
        if each.modes
    }
    if not by_content:
        raise InvalidBaseline(NO_MODES)
    return sorted(by_content.values(), key=lambda each: each.recorded_at)


def _scales(readings: Sequence[Reading], baseline: Baseline | None) -> dict[str, float]:
    """Each channel's typical rms, once the records are seen to belong together."""
    first = baseline or max(readings, key=lambda each: len(each.channels))
    levels: dict[str, list[float]] = {name: [] for name in first.channels}
    for each in readings:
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


def _tracks_of(baseline: Baseline, scales: dict[str, float]) -> list[Track]:
    tracks = []
    rows = shapes.balanced(baseline.modes, baseline.channels, scales)
    for mode, row in zip(baseline.modes, rows, strict=True):
        held = [each.modes[mode.mode_id] for each in baseline.records if mode.mode_id in each.modes]
        centres, count = [math.log(frequency) for frequency, _, _ in held], len(held)
        total, counts = count * np.nan_to_num(row), count * np.isfinite(row)
        tracks.append(Track(total, counts, 0, mode.mode_id, centres, [mode.mac] * count))
    return tracks


def _follow(
    readings: Sequence[Reading], scales: dict[str, float], baseline: Baseline | None
) -> tuple[list[Track], list[dict[Track, int]]]:
    """The modes that recur, and where each is among each reading's modes."""
    records = [Seen.of(reading, scales) for reading in readings]
    before = len(baseline.records) if baseline else 0
    fewest = max(RECURS * len(records), FEWEST_TO_ADD if baseline else min(2, len(records)))

    def old_tracks() -> list[Track]:
        return _tracks_of(baseline, scales) if baseline else []

    # The first records were matched against little, so the tracks only guide a second round.
    drafts = _recurring(gather(records, old_tracks(), before), fewest)
    tracks = old_tracks()
    tracks += [Track.empty(len(scales)) for _ in drafts[len(tracks) :]]
    found = sum(len(each.centres) for each in records) + sum(len(t.centres) for t in tracks)
    strays = found - sum(len(track.centres) for track in drafts)
    known = known_of(drafts, before + len(records), strays)
    members: list[dict[Track, int]] = []
    for record in records:
        members.append({})
        for place, (index, mac) in match(known, record).items():
            tracks[place].add(record, index, mac if known.seen[place] > 1 else None)
            members[-1][tracks[place]] = index
    return _recurring(tracks, fewest), members


def _recurring(tracks: Sequence[Track], fewest: float) -> list[Track]:
    """A baseline's own modes, in their order, and then the others that are seen most."""
    others = [track for track in tracks if not track.mode_id and len(track.centres) >= fewest]
    others.sort(key=lambda track: -len(track.centres))
    if not (kept := [track for track in tracks if track.mode_id] + others):
        raise InvalidBaseline(NO_MODES)
    return kept[:MOST_SOURCES]


def _baseline(
    readings: Sequence[Reading],
    scales: dict[str, float],
    tracks: list[Track],
    members: list[dict[Track, int]],
    records: list[HealthyRecord],
    previous: Baseline | None,
) -> Baseline:
    tracks.sort(key=lambda track: np.median(track.centres))
    ids, named = _ids(tracks, previous)
    records = records + [_healthy(*pair, ids) for pair in zip(readings, members, strict=True)]
    records.sort(key=lambda each: each.recorded_at)
    records = [records[at] for at in spread([(r.recorded_at, r.conditions) for r in records])]
    ranges = environment.ranges_of(records)
    knees = environment.knees_of(records, ranges)
    middle = {name: (low + high) / 2 for name, (low, high) in ranges.items()}
    modes = []
    for track, mode_id in ids.items():
        if not (held := [each.modes[mode_id] for each in records if mode_id in each.modes]):
            continue
        frequency, _, damping = np.median(held, 0)
        usual = environment.Course(records, {mode_id: 1}, ranges).predict(knees, middle)
        shape, phases = shapes.in_units(track.shape, scales)
        modes.append(
            Mode(
                mode_id=mode_id,
                frequency=rounded(frequency, 7),
                scatter=rounded(math.sqrt(usual.median(usual.scatters) + usual.typical)),
                seen=len(held),
                damping_ratio=rounded(damping),
                shape=shape,
                phases=phases,
                mac=round(track.mac, 4),
            )
        )
    settings = previous.model_dump(include={"false_alarm_rate", "persistence"}) if previous else {}
    return Baseline(
        **settings,
        unit=readings[0].unit,
        channels=scales,
        conditions=ranges,
        knees=knees,
        modes=modes,
        modes_named=named,
        records=records,
    )


def _ids(tracks: Sequence[Track], previous: Baseline | None) -> tuple[dict[Track, str], int]:
    named = previous.modes_named if previous else 0
    taken = {mode.mode_id for mode in previous.modes} if previous else set()
    ids = {}
    for track in tracks:
        if track.mode_id is None:
            named = next(n for n in itertools.count(named + 1) if f"m{n}" not in taken)
        ids[track] = track.mode_id or f"m{named}"
    return ids, named


def _healthy(reading: Reading, members: dict[Track, int], ids: dict[Track, str]) -> HealthyRecord:
    modes = {ids[track]: reading.modes[members[track]] for track in ids if track in members}
    return HealthyRecord(
        recorded_at=reading.recorded_at,
        job=reading.job,
        conditions=reading.conditions,
        modes={key: (m.frequency, m.frequency_sd, m.damping_ratio) for key, m in modes.items()},
        strays=len(reading.modes) - len(modes),
    )
