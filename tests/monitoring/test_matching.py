"""Which of a record's modes is which of the baseline's."""

import numpy as np
import pytest

from tests.monitoring.planted import Structure, changed, judge, sources
from unbraid_core.monitoring.baseline import InvalidBaseline
from unbraid_core.monitoring.fit_baseline import extend, learn

SWAY, TWIST, OTHER = (1, 0.5, 0.1), (0.1, -0.5, 1), (0.5, -1, -0.5)


@pytest.fixture
def tower():
    return Structure()


def test_a_mode_that_is_not_excited_is_no_change_and_another_is_new(tower):
    baseline = learn(tower.observations(8))

    entry = judge(baseline, tower.observation(without=[2], extra=[(8.0, SWAY), (15, TWIST)]))

    assert sources(entry) == [0, 1, None, 3, 4]
    assert (entry.verdict, entry.new_modes, entry.warnings) == ("ok", [2, 5], [])


def test_a_new_mode_of_the_same_shape_far_away_is_not_the_missing_one():
    beam = Structure((2, 5, 8), [[1]] * 3)
    baseline = learn(beam.observations(8, channels="a"))

    entry = judge(baseline, beam.observation(without=[1], extra=[(6.5, [1])], channels="a"))

    assert (sources(entry), entry.new_modes, changed(entry)) == ([0, None, 2], [1], [])


def test_modes_that_swap_places_are_told_apart_by_shape():
    pair = Structure((2, 5, 5.1), (OTHER, SWAY, TWIST))
    baseline = learn(pair.observations(8))

    entry = judge(baseline, pair.observation([0, 5.1 / 5 - 1, 5 / 5.1 - 1]))

    assert (sources(entry), changed(entry)) == ([0, 2, 1], ["m2", "m3"])


@pytest.mark.parametrize("shift", [-0.25, -0.02, 0.02])
def test_close_modes_of_one_shape_that_move_together_keep_their_ids(shift):
    comb = Structure((2, 5, 5.1, 5.2, 9), [[1]] * 5)
    baseline = learn(comb.observations(8, channels="a"))

    entry = judge(baseline, comb.observation(shift, channels="a"))

    assert sources(entry) == [0, 1, 2, 3, 4]
    np.testing.assert_allclose([m.frequency_shift for m in entry.comparison], shift, atol=0.004)
    assert len(changed(entry)) == 5


def test_one_mode_far_from_its_place_is_a_change_of_that_mode_alone(tower):
    assert changed(judge(learn(tower.observations(8)), tower.observation([-0.15, 0, 0, 0, 0]))) == [
        "m1"
    ]


def test_channels_are_matched_by_name_whatever_their_units(tower):
    gains = np.array([1e-6, 1, 1e6])
    baseline = learn(tower.observations(8, gains=gains))

    entry = judge(baseline, tower.observation(channels="cab", gains=gains))

    assert sources(entry) == [0, 1, 2, 3, 4]
    assert min(mode.mac for mode in entry.comparison) > 0.99
    assert baseline.modes[0].shape[2] == 1


@pytest.mark.parametrize("fault", [{"channels": "ac"}, {"channels": "b"}, {"gains": [1, 1e-3, 1]}])
def test_a_lost_sensor_is_a_warning_and_damage_is_still_seen(tower, fault):
    baseline = learn(tower.observations(8))

    healthy, damaged = (judge(baseline, tower.observation(shift, **fault)) for shift in (0, -0.01))

    assert (healthy.verdict, healthy.warnings) == ("ok", ["channel_lost"])
    assert sources(healthy) == sources(damaged) == [0, 1, 2, 3, 4]
    assert damaged.verdict == "changed"


@pytest.mark.parametrize("without", [range(3), range(5)])
def test_a_record_with_few_modes_says_nothing(tower, without):
    entry = judge(learn(tower.observations(8)), tower.observation(without=without))

    assert (entry.verdict, entry.warnings) == ("unknown", ["too_few_modes"])


def test_only_modes_that_recur_are_learnt_from_untidy_records():
    slab = Structure((2, 5, 5.1, 9, 9.2), (OTHER, SWAY, TWIST, SWAY, SWAY), drift=0.01)
    rng = np.random.default_rng(1)

    def untidy():
        strays = [(rng.uniform(1, 12), rng.normal(size=3)) for _ in range(rng.poisson(1))]
        without = np.flatnonzero(rng.random(5) < 0.2)
        return slab.observation(without=without, extra=strays, channels=rng.choice(["abc", "ac"]))

    baseline = learn([untidy() for _ in range(60)])

    np.testing.assert_allclose([m.frequency for m in baseline.modes], slab.frequencies, rtol=0.006)
    assert sum(judge(baseline, untidy()).verdict == "changed" for _ in range(60)) <= 2


def test_ids_last_and_are_never_given_out_twice(tower):
    first = learn(tower.observations(5))
    second = learn(tower.observations(5, shifts=-0.03, without=[4], extra=[(1, TWIST)]), first)
    third = extend(second, tower.observations(5, shifts=-0.03, without=[4], extra=[(20, SWAY)]))

    assert [mode.mode_id for mode in second.modes] == ["m6", "m1", "m2", "m3", "m4"]
    assert [mode.mode_id for mode in third.modes] == ["m6", "m1", "m2", "m3", "m4", "m7"]
    assert [mode.seen for mode in third.modes] == [5, 10, 10, 10, 10, 5]


def test_the_same_record_counts_once(tower):
    observations = tower.observations(3)

    assert len(learn(observations * 2).records) == 3
    assert len(extend(learn(observations), observations).records) == 3


def test_records_that_do_not_belong_together_are_refused(tower):
    with pytest.raises(InvalidBaseline, match=r"'c'.*'a', 'b'"):
        learn([tower.observation(channels="ab"), tower.observation(channels="c")])
    with pytest.raises(InvalidBaseline, match="sample_rate"):
        learn(
            [tower.observation(), tower.observation().model_copy(update={"unit": "cycles/sample"})]
        )
    with pytest.raises(InvalidBaseline, match="No mode recurs"):
        learn([tower.observation(without=[0, 1, 2, 3]), tower.observation(without=[1, 2, 3, 4])])


@pytest.mark.parametrize("mode", range(5))
def test_a_mode_that_falls_far_is_that_mode_changed(tower, mode):
    baseline, fall = learn(tower.observations(8)), -0.4 * np.eye(5)[mode]

    entries = [judge(baseline, tower.observation(fall)) for _ in range(3)]

    assert changed(entries[0]) == [f"m{mode + 1}"]
    assert entries[0].comparison[mode].frequency_shift == pytest.approx(-0.4, abs=0.01)
    adopted = extend(baseline, entries)
    assert [each.seen for each in adopted.modes] == [11] * 5
    assert [judge(adopted, tower.observation(f)).verdict for f in (fall, 1.1 * fall)] == [
        "ok",
        "changed",
    ]


def test_doubtful_modes_stay_out_and_a_strong_one_that_is_rare_gets_in(tower):
    observations = tower.observations(10, without=[4]) + tower.observations(2)
    for observation in observations:
        for mode, confidence in zip(observation.modes, (1, 0.55, 0.9, None, 1), strict=False):
            mode.confidence = confidence
    assert len(learn(observations).modes) == 3

    for observation in observations[-2:]:
        observation.modes[4].explained_variance = 0.4

    assert [round(mode.frequency) for mode in learn(observations).modes] == [2, 8, 10, 12]


def test_a_mode_that_jumps_with_the_season_is_one_mode(tower):
    seasons = [tower.observations(4, shifts=[shift, 0, 0, 0, 0]) for shift in (0, 0.1, -0.1)]

    baseline = learn([observation for season in seasons for observation in season])

    assert [mode.seen for mode in baseline.modes] == [12] * 5
