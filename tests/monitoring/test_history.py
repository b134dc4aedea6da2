"""A structure's history and state, whatever the order of its records and the fate of its jobs."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.monitoring.site import hour
from tests.running import eventually
from tests.service.records import metric
from unbraid_client import Refused
from unbraid_core.monitoring.status import Standing
from unbraid_store.baselines import Baselines

DAMAGED, BLIND = {"shifts": -0.03}, {"without": range(4)}


def _without_standing(exported):
    return {name: value for name, value in exported.items() if name not in Standing.model_fields}


def test_the_state_changes_only_when_a_change_persists(site):
    site.learn()
    states = [site.state()]

    for at, planted in enumerate(
        [{}, DAMAGED, DAMAGED, {}, DAMAGED, BLIND, DAMAGED, DAMAGED, BLIND]
    ):
        site.run("tower", at, **planted)
        states.append(site.state())

    assert states == ["unknown", *["ok"] * 5, "unknown", "ok", "changed", "changed"]
    assert metric(site.service, 'baseline_changed{baseline="tower"}') == 1
    last = metric(site.service, 'baseline_last_record_timestamp_seconds{baseline="tower"}')
    assert last == hour(8).timestamp()
    site.baselines.configure("tower", persistence=4)
    assert metric(site.service, 'baseline_changed{baseline="tower"}') == 0
    assert metric(site.service, 'baseline_unknown{baseline="tower"}') == 1


def test_late_records_take_their_place_in_time(site):
    site.learn()
    for at in (4, 2, 3):
        site.run("tower", at, **DAMAGED)
    site.run("tower", 1)

    assert (site.state(), site.verdicts()) == ("changed", ["ok", *["changed"] * 3])
    assert (site.standing().since, site.standing().last_recorded_at) == (hour(2), hour(4))


def test_the_same_samples_are_one_record_whatever_their_date(site):
    site.learn()

    results = [site.run("tower", at, record=1, **DAMAGED) for at in (0, 0, 1, 2)]

    assert (site.standing().changed_in_a_row, site.verdicts()) == (1, ["changed"])
    assert [len(result.warnings) for result in results] == [0, 0, 1, 1]
    assert results[-1].warnings[0]["code"] == "repeated_record"
    site.run("tower", 0, record=1)
    assert (site.standing().changed_in_a_row, site.verdicts()) == (0, ["ok"])


@pytest.mark.parametrize("hours", [[1, 1, 1], [-9000, -8999, -8998], [10**6, 10**6 + 1, 10**6 + 2]])
def test_damage_under_a_wrong_clock_is_an_alarm_that_says_so(site, hours):
    site.learn()
    site.run("tower", 1)

    for at in hours:
        site.run("tower", at, **DAMAGED)

    standing = site.standing()
    assert (standing.state, standing.reason, standing.records_compared) == (
        "changed",
        "frequency",
        4,
    )
    assert standing.warnings == ["recorded_in_future" if hours[0] > 1 else "recorded_out_of_order"]
    assert "clock" in standing.detail
    assert standing.last_recorded_at == hour(1)


def test_a_structure_falls_overdue_and_recovers(site):
    site.learn()
    site.run("tower", 0)
    assert site.standing().overdue_at - site.standing().last_received_at == timedelta(hours=3)

    site.baselines.configure("tower", expected_every=0.1)
    standing = eventually(lambda: (now := site.standing()).state != "ok" and now)

    assert (standing.reason, standing.since) == ("overdue", standing.overdue_at)
    assert site.baselines.configure("tower", expected_every=None)["state"] == "ok"


def test_an_acknowledgement_lasts_as_long_as_the_alarm(site):
    site.learn(persistence=1)
    site.run("tower", 0)
    with pytest.raises(Refused, match="no alarm"):
        site.baselines.acknowledge("tower", "Early.")
    site.run("tower", 1, **DAMAGED)

    site.baselines.acknowledge("tower", "Crew sent.")

    assert site.run("tower", 2, **DAMAGED).changed
    site.baselines.configure("tower", false_alarm_rate=0.02)
    assert (site.state(), site.standing().acknowledged) == ("changed", "Crew sent.")
    site.run("tower", 3)
    site.run("tower", 4, **DAMAGED)
    assert (site.state(), site.standing().acknowledged) == ("changed", None)


def test_a_dropped_mode_keeps_its_history_and_stays_dropped(site):
    site.learn(persistence=1)
    site.run("tower", 0, shifts=[0, 0, -0.03, 0, 0])

    dropped = site.baselines.drop("tower", "m3")

    assert (dropped["state"], [mode["mode_id"] for mode in dropped["dropped"]]) == ("ok", ["m3"])
    later = [site.run("tower", at, shifts=[0, 0, -0.03, 0, 0]) for at in (1, 2, 3)]
    assert (len(later[0].comparison), later[0].changed, later[0].new_modes) == (4, [], [])
    assert ",m3,changed," in site.baselines.history_csv("tower").decode()
    assert len(site.baselines.adopt("tower", hour(1), hour(3))["modes"]) == 4
    assert len(site.learn()["modes"]) == 4
    assert site.baselines.follow("tower", "m3")["state"] == "changed"
    for ids, words in [(["m9"], "no mode 'm9'"), (["m1", "m2", "m3", "m4", "m5"], "at least one")]:
        with pytest.raises(Refused, match=words):
            site.baselines.drop("tower", *ids)


def test_a_date_as_to_means_its_end(site):
    site.learn()
    for at in (-1, 0, 23.99, 24):
        site.run("tower", at, **DAMAGED)
    day = hour(0).date()

    assert len(site.verdicts("tower", day, day)) == 2
    assert len(site.baselines.adopt("tower", day, day)["records"]) == 8
    site.baselines.forget("tower", day, day)
    assert len(site.verdicts()) == 2


def test_a_job_that_is_run_again_makes_one_entry(site):
    site.learn()
    job, dying = site.submit("tower"), site.worker(1)
    stale = dying.claim()
    live = eventually(site.leases.claim)

    assert not dying.succeed(stale, *site.solve(stale, **DAMAGED))
    assert site.verdicts() == []
    solved = site.solve(live)
    assert site.leases.succeed(live, *solved)
    site.leases.succeed(live, *solved)

    (entry,) = site.baselines.history("tower")
    assert (entry["job"], entry["verdict"]) == (job.id, "ok")
    assert datetime.fromisoformat(entry["recorded_at"]) == job.created_at == job.recorded_at


def test_a_slow_job_does_not_undo_its_correction(site):
    site.learn()
    site.submit("tower", 1, record=1)
    slow = site.leases.claim()
    site.run("tower", 1, record=1)

    assert site.leases.succeed(slow, *site.solve(slow, **DAMAGED))

    assert site.verdicts() == ["ok"]


def test_a_wrong_clock_does_not_freeze_the_state(site):
    site.learn(persistence=1)
    ahead = (datetime.now(UTC) - hour(0)) / timedelta(hours=1) + 1000

    early = site.run("tower", ahead)
    site.run("tower", 1, **DAMAGED)

    assert [each["code"] for each in early.warnings] == ["recorded_in_future"]
    assert site.state() == "changed"
    site.baselines.forget("tower", start=hour(2))
    assert site.verdicts() == ["changed"]


def test_jobs_outlive_their_baseline_and_leave_nothing_in_the_next(site):
    exported = site.learn()
    running, waiting = site.submit("tower", record=1, idempotency_key="one"), site.submit("tower")
    first = site.leases.claim()
    solved = site.solve(first)

    site.baselines.delete("tower")
    assert site.submit("tower", record=1, idempotency_key="one").id == running.id
    second = site.leases.claim()
    assert site.leases.succeed(second, *site.solve(second))
    assert not site.service.redis().keys("unbraid:baseline*")
    site.baselines.restore("tower", exported)
    assert site.leases.succeed(first, *solved)

    result = site.client.result(waiting)
    assert (result.comparison, result.warnings[0]["code"]) == (None, "baseline_gone")
    assert site.verdicts() == []


def test_a_baseline_outlives_its_jobs_and_never_expires(site):
    site.learn()
    mine = [site.run("tower", at).job_id for at in range(2)]
    assert [job.id for job in site.client.jobs(baseline="tower")] == mine[::-1]
    assert len(list(site.client.jobs(baseline="tower", finished_after=hour(0)))) == 2
    assert list(site.client.jobs(baseline="tower", status="failed")) == []

    for job in list(site.client.jobs()):
        site.client.delete(job)

    redis = site.service.redis()
    assert {redis.ttl(key) for key in redis.keys("unbraid:baseline*")} == {-1}
    assert not redis.keys("unbraid:list*")
    assert site.run("tower", 2, **DAMAGED).changed
    assert site.verdicts() == ["ok", "ok", "changed"]


def test_a_second_put_keeps_the_history_the_ids_and_the_settings(site):
    site.learn(persistence=1, false_alarm_rate=0.001)
    repaired = [site.run("tower", at, shifts=0.05, without=[0]) for at in range(6)]

    again = site.baselines.learn("tower", repaired)

    assert [mode["mode_id"] for mode in again["modes"]] == ["m2", "m3", "m4", "m5"]
    assert (again["persistence"], again["false_alarm_rate"]) == (1, 0.001)
    assert (again["state"], again["records_compared"]) == ("changed", 6)
    assert site.run("tower", 7, shifts=0.05).new_modes == [0]
    assert site.state() == "ok"


@pytest.mark.parametrize(("replace", "records"), [(False, 10), (True, 4)])
def test_adopting_a_stretch_clears_its_alarms(site, replace, records):
    site.learn()
    for at in range(5):
        site.run("tower", at, **DAMAGED)
    assert site.state() == "changed"

    first, adopted = (
        site.baselines.adopt("tower", hour(1), hour(9), replace=replace) for _ in "ab"
    )

    band = first["bands"][0]
    assert band["after"]["low"] < 0.97 * 1.75 < band["after"]["high"] < band["before"]["high"]
    assert ("new_level" in [notice["code"] for notice in first["notices"]]) != replace
    assert (adopted["state"], len(adopted["records"])) == ("ok", records)
    assert [mode["mode_id"] for mode in adopted["modes"]] == ["m1", "m2", "m3", "m4", "m5"]
    assert not site.run("tower", 10, **DAMAGED).changed
    assert site.run("tower", 11, shifts=-0.06).changed, "the damage has doubled"
    assert bool(site.run("tower", 12).changed) == replace
    with pytest.raises(Refused, match="no record between"):
        site.baselines.adopt("tower", hour(20), hour(30))


def test_an_export_makes_the_same_again(site):
    site.learn(conditions=lambda n: {"temperature": n}, persistence=2)
    for at in range(2):
        site.run("tower", at, {"temperature": 2}, **DAMAGED)
    exported = site.baselines.get("tower", history=True)
    old = exported["history"][0]
    exported["history"][:0] = [
        old | {"recorded_at": "1800-01-01T00:00:00Z", "digest": f"{n:016x}"} for n in range(600)
    ]

    site.baselines.restore("copy", exported)

    imported = site.baselines.get("copy", history=True)
    assert imported["records_compared"] == imported["changed_in_a_row"] == 602
    assert _without_standing(imported) == _without_standing(exported)
    copy, first = (site.run(name, 5, {"temperature": 3}) for name in ("copy", "tower"))
    assert copy.comparison[0].expected_frequency == first.comparison[0].expected_frequency


@pytest.mark.parametrize("last", [DAMAGED, BLIND])
def test_alarms_that_were_adopted_stay_cleared_in_an_import(site, last):
    site.learn(persistence=1)
    for at, planted in enumerate([DAMAGED, DAMAGED, DAMAGED, last]):
        site.run("tower", at, **planted)
    site.baselines.adopt("tower", hour(1), hour(3))
    exported = site.baselines.get("tower", history=True)

    site.baselines.restore("copy", exported)

    assert [entry["adopted"] for entry in exported["history"]] == [False, True, True, True]
    assert site.state("copy") == site.state() == "ok"
    assert site.baselines.get("copy", history=True) == exported | {"name": "copy"}


def test_of_two_changes_at_once_neither_is_lost(site):
    site.learn()
    rivals = [lambda: site.baselines.configure("tower", persistence=7)]

    def change(baseline):
        while rivals:
            rivals.pop()()
        return baseline.model_copy(update={"false_alarm_rate": 0.2})

    Baselines(site.service.redis(), "a").revise("tower", change)

    now = site.baselines.get("tower")
    assert (now["persistence"], now["false_alarm_rate"]) == (7, 0.2)
