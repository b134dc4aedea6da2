"""The rule for a structure's state, on histories that are made up."""

from datetime import timedelta
from functools import cache

import numpy as np
import pytest

from tests.monitoring.planted import START, Structure
from unbraid_core.monitoring.detector.compare import Detector
from unbraid_core.monitoring.fit_baseline import learn
from unbraid_core.monitoring.observation import ComparedMode, Judgement
from unbraid_core.monitoring.status import Evidence
from unbraid_store.standings import EVIDENCE

HOUR = timedelta(hours=1)
IDS = ["m1", "m2", "m3", "m4", "m5"]
# A mode's shift and the half width of its band: healthy, changed, lingering, vague, not seen.
SHOWN = {
    ".": (0, 0.005),
    "x": (-0.03, 0.005),
    "l": (-0.018, 0.02),
    "v": (0, 0.2),
    "-": (None, 0.005),
}


@cache
def baseline():
    return learn(Structure().observations(8))


def judged(modes, date, received):
    """`modes` has a letter of SHOWN for each. Times are in hours."""
    comparison = []
    for place, (mode_id, letter) in enumerate(zip(IDS, modes, strict=True)):
        shift, half = SHOWN[letter]
        numbers = {"expected_frequency": 1, "low": 1 - half, "high": 1 + half, "frequency": None}
        numbers |= {"frequency_shift": shift, "damping_shift": None, "mac": None}
        source = None if shift is None else place
        comparison.append(
            ComparedMode(mode_id=mode_id, source=source, changed=letter == "x", **numbers)
        )
    return Judgement(
        recorded_at=START + date * HOUR,
        received_at=START + received * HOUR,
        verdict="changed" if "x" in modes else "unknown" if modes.count("-") > 2 else "ok",
        comparison=comparison,
        warnings=[],
    )


def evidence_of(records, **settings):
    evidence = Evidence.before_any(baseline().model_copy(update=settings))
    for record in records:
        evidence.add(record)
    return evidence


def standing(*modes, after=0, **settings):
    """After hourly records, and so many hours more."""
    records = [judged(each, hour, hour) for hour, each in enumerate(modes)]
    now = records[-1].received_at + after * HOUR
    return evidence_of(records, **settings).standing("tower", len(records), now)


@pytest.mark.parametrize(
    ("then", "state"),
    [("..-..", "changed"), ("..v..", "changed"), ("..l..", "changed"), ("-...-", "ok")],
)
def test_an_alarm_ends_only_when_its_mode_is_clearly_seen_healthy(then, state):
    assert standing(*["..x.."] * 6, then).state == state


def test_an_alarm_says_which_mode_since_when_and_by_how_much():
    now = standing(".....", *["..x.."] * 40, "..-..", after=1000)

    assert (now.state, now.reason, now.since) == ("changed", "frequency", START + HOUR)
    assert (now.changed_modes, now.shifts, now.unseen_modes) == (["m3"], {"m3": -0.03}, ["m3"])
    assert now.detail == "m3 is 3.00% lower, in 40 records."


def test_a_chance_change_of_another_mode_does_not_stay_in_a_long_alarm():
    assert standing("..x..", "x.x..", *["..x.."] * 20).changed_modes == ["m3"]


def test_a_mode_that_stays_unseen_is_not_ok_and_sooner_if_it_was_in_doubt():
    assert standing(*["..-.."] * 5).state == "ok"
    for now in (standing(*["..-.."] * 7), standing("..x..", *["..-.."] * 3)):
        assert (now.state, now.reason, now.missing_modes) == ("unknown", "mode_not_seen", ["m3"])


def test_the_pace_is_that_of_the_history():
    assert [standing(*["....."] * 5, after=hours).reason for hours in (2.9, 3)] == [None, "overdue"]
    assert standing(".....", after=9, expected_every=4 * 3600).state == "ok"

    daily = evidence_of(judged(".....", hour, 24 * (hour // 24 + 1)) for hour in range(96))
    reasons = [daily.reason(START + (96 + hours) * HOUR) for hours in (71, 72)]
    assert reasons == [None, "overdue"]


def test_outages_do_not_teach_patience():
    hours = [200 * spell + hour for spell in range(6) for hour in range(48)]

    evidence = evidence_of(judged(".....", hour, hour) for hour in hours)

    assert evidence.reason(START + (hours[-1] + 3) * HOUR) == "overdue"


@pytest.mark.parametrize("date", [lambda n: 4, lambda n: n - 10**5, lambda n: n + 10**4])
def test_healthy_records_from_a_wrong_clock_do_not_keep_a_structure_ok(date):
    records = [judged(".....", n if n < 5 else date(n), n) for n in range(9)]

    assert evidence_of(records).reason(records[-1].received_at) == "clock"


def test_old_false_alarms_that_are_sent_late_and_backwards_raise_none():
    live = [judged(".....", hour, hour) for hour in range(3)]
    late = [judged("....." if n % 9 else "x....", -1 - n, 2 + n / 1000) for n in range(99)]

    assert evidence_of(live + late).reason(late[-1].received_at) is None


def test_chance_alarms_do_not_pile_up_and_slight_damage_does_not_flap():
    structure = Structure(drift=0.002)
    learnt = learn(structure.observations(5)).model_copy(update={"false_alarm_rate": 0.2})
    evidence, states = Evidence.before_any(learnt.model_copy(update={"persistence": 5})), []

    records = structure.observations(120) + structure.observations(40, shifts=-0.01)
    for outcome in Detector(learnt).compare(records):
        entry = outcome.entry.model_copy(update={"received_at": outcome.entry.recorded_at})
        evidence.add(entry)
        states.append(evidence.standing("tower", 0, entry.recorded_at).state)

    assert (set(states[:120]), set(states[130:])) == ({"ok"}, {"changed"})


def random_history(rng):
    """Spells of damage, of silence and of each fault of a clock, with some records late."""
    hours, modes, offset, stuck = 0.0, ".....", 0, None
    for _ in range(rng.integers(1, 25)):
        hours += rng.choice([1, 50], p=[0.95, 0.05])
        if rng.random() < 0.35:
            modes = "".join(rng.choice(list(SHOWN), 5, p=[0.7, 0.08, 0.03, 0.04, 0.15]))
        if rng.random() < 0.12:
            offset, stuck = rng.choice([0, 0, -(10**5), 10**4]), rng.choice([None, None, hours])
        late = rng.choice([0, 0, 0, 0, 0, rng.uniform(0, 6)])
        yield modes, (stuck or hours) + offset - late, hours


def in_doubt(ordered, persistence):
    """The plain rule: so many changed records, each with a mode that no later one shows healthy."""
    count = 0
    for place, (modes, _, _) in enumerate(ordered):
        later = [m for m, _, _ in ordered[place + 1 :] if "x" in m or m.count("-") < 3]
        back = [
            any(m[at] == "." for m in later) for at, letter in enumerate(modes) if letter == "x"
        ]
        count += "x" in modes and not (all(back) and any("x" not in m for m in later))
    return count >= persistence


@pytest.mark.parametrize("persistence", [1, 3])
def test_ok_always_rests_on_recent_evidence_that_every_mode_is_back(persistence):
    rng, states = np.random.default_rng(persistence), []
    for _ in range(250):
        history = list(random_history(rng))
        now = history[-1][2] + rng.choice([0, 0, 0, 5])
        by_date = sorted((each for each in history if each[1] <= each[2] + 24), key=lambda e: e[1:])
        # As the records come, and as the standing is made again from the stored history.
        for order in (history, sorted(history, key=lambda each: each[1:])):
            evidence = evidence_of(
                [judged(*each) for each in order], persistence=persistence, expected_every=3600
            )
            evidence = EVIDENCE.validate_json(EVIDENCE.dump_json(evidence))
            state = evidence.standing("tower", len(history), START + now * HOUR).state
            states.append(state)

            if in_doubt(history, persistence) or in_doubt(by_date, persistence):
                assert state == "changed", history
            if state == "ok":
                newest = min(each[2] for each in by_date if each[1] == by_date[-1][1])
                assert now - newest < 3, history
                assert history[-1][0].count("-") < 3 or "x" in history[-1][0], history
            evidence.add(judged(".....", now + 1, now + 1))
            assert evidence.reason(START + (now + 1) * HOUR) is None, history

    assert min(map(states.count, ("ok", "changed", "unknown"))) > 40
