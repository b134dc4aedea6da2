"""A structure's history and state, whatever the order of its records and the fate of its jobs."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.monitoring.site import hour
from tests.running import eventually
from tests.service.records import metric
from unbraid_client import Refused
from unbraid_store.baselines import Baselines

DAMAGED, BLIND = {"shifts": -0.03}, {"without": range(4)}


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


def test_late_and_repeated_records_take_their_place_in_time(site):
    site.learn()
    for at in (4, 2, 2, 2):
        site.run("tower", at, **DAMAGED)
    assert site.state() == "ok"

    site.run("tower", 3, **DAMAGED)
    site.run("tower", 1)
    assert (site.state(), site.verdicts()) == ("changed", ["ok", *["changed"] * 3])

    site.run("tower", 3)
    assert (site.state(), site.verdicts("tower", hour(2), hour(3))) == ("ok", ["changed", "ok"])
    assert site.baselines.standing("tower").last_recorded_at == hour(4)


def test_a_job_that_is_run_again_makes_one_entry(site):
    site.learn()
    job, dying = site.submit("tower"), site.worker(1)
    stale = dying.claim()
    live = eventually(site.leases.claim)

    assert not dying.succeed(stale, *site.solve(stale, **DAMAGED))
    assert site.verdicts() == []
    solved = site.solve(live)
    assert site.leases.succeed(live, *solved)
    assert site.leases.succeed(live, *solved), "a write whose answer was lost is repeated"

    (entry,) = site.baselines.history("tower")
    assert (entry["job"], entry["verdict"]) == (job.id, "ok")
    assert datetime.fromisoformat(entry["recorded_at"]) == job.created_at == job.recorded_at


def test_a_slow_job_does_not_undo_its_correction(site):
    site.learn()
    site.submit("tower", 1)
    slow = site.leases.claim()
    site.run("tower", 1)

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
    running, waiting = site.submit("tower", idempotency_key="one"), site.submit("tower")
    first = site.leases.claim()
    solved = site.solve(first)

    site.baselines.delete("tower")
    assert site.submit("tower", idempotency_key="one").id == running.id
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

    for _ in range(2):
        adopted = site.baselines.adopt("tower", hour(1), hour(9), replace=replace)

    assert (adopted["state"], len(adopted["records"])) == ("ok", records)
    assert [mode["mode_id"] for mode in adopted["modes"]] == ["m1", "m2", "m3", "m4", "m5"]
    assert not site.run("tower", 10, **DAMAGED).changed
    with pytest.raises(Refused, match="no record between"):
        site.baselines.adopt("tower", hour(20), hour(30))


def test_an_export_makes_the_same_again(site):
    site.learn(conditions=lambda n: {"temperature": n}, persistence=2)
    for at in range(2):
        site.run("tower", at, {"temperature": 2}, **DAMAGED)
    exported = site.baselines.get("tower", history=True)
    old = exported["history"][0]
    exported["history"][:0] = [
        old | {"recorded_at": f"{1800 + n // 12}-{n % 12 + 1:02}-01T00:00:00Z"} for n in range(600)
    ]

    site.baselines.restore("copy", exported)

    counts = {"name": "copy", "records_compared": 602, "changed_in_a_row": 602}
    assert site.baselines.get("copy", history=True) == exported | counts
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
    assert site.state("copy") != "changed"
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
