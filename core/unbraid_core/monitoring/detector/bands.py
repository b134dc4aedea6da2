"""What adopting records did to a baseline's bands."""

import math

from unbraid_core.monitoring.baseline import Adoption, Band, BandChange, Baseline
from unbraid_core.monitoring.detector.compare import Detector
from unbraid_core.monitoring.detector.environment import Weather
from unbraid_core.monitoring.observation import Lagged, Observation, rounded
from unbraid_core.types.messages import listing
from unbraid_core.types.result import Notice

# A band that grows by more than this factor is warned of.
WIDER = 1.5

NEW_LEVEL = Notice(
    code="new_level",
    message="These records lie off the other healthy ones by a step, so they became a level of "
    "their own. A record is now ok at either level. Adopt with replace to forget the earlier one.",
)


def adoption(before: Baseline, after: Baseline, last: Observation, lagged: Lagged) -> Adoption:
    old, new = (_bands(baseline, last, lagged) for baseline in (before, after))
    changes = []
    for mode_id, band in new.items():
        was = old.get(mode_id)
        ratio = was and rounded(math.log(band.high / band.low) / math.log(was.high / was.low))
        changes.append(BandChange(mode_id=mode_id, before=was, after=band, widening=ratio))
    notices = [NEW_LEVEL] * (len(after.levels) > len(before.levels))
    wider = [f"{c.mode_id} {c.widening:g} times" for c in changes if (c.widening or 0) > WIDER]
    wider += [f"the shape of {c.mode_id}" for c in changes if _shape_is_looser(c)]
    if wider:
        message = (
            f"These bands are now wider, so a change must be larger to show: {listing(wider)}. "
            "If that was not meant, adopt with replace, or learn the baseline again."
        )
        notices.append(Notice(code="band_widened", message=message))
    return Adoption(bands=changes, notices=notices)


def _shape_is_looser(change: BandChange) -> bool:
    """1 - MAC goes with the square of the distance between two shapes."""
    if change.before is None or change.before.lowest_mac is None:
        return False
    after = change.after.lowest_mac
    return after is None or 1 - after > WIDER**2 * (1 - change.before.lowest_mac)


def _bands(baseline: Baseline, observation: Observation, lagged: Lagged) -> dict[str, Band]:
    detector = Detector(baseline)
    level = detector.judge(observation, lagged).level
    expected = detector.expect(Weather(observation.conditions, lagged), level)
    bands = {}
    for place, (mode, limit) in enumerate(zip(baseline.modes, detector.misfit_limits, strict=True)):
        low, high = (
            math.exp(edge) for edge in expected.predictions[place].band(expected.band_rate)
        )
        lowest_mac = round(1 - limit, 3) if limit < 1 else None
        bands[mode.mode_id] = Band(
            low=rounded(low, 7), high=rounded(high, 7), lowest_mac=lowest_mac
        )
    return bands
