"""The change test: its false-alarm rate, its power, and what it makes of conditions."""

from datetime import timedelta

import numpy as np
import pytest
from scipy import stats

from tests.monitoring.planted import START, Structure, judge
from unbraid_core.monitoring.baseline import MOST_RECORDS
from unbraid_core.monitoring.detector.compare import Detector
from unbraid_core.monitoring.detector.prediction import Regression
from unbraid_core.monitoring.fit_baseline import extend, learn, spread

# What a ground storey that is 5% softer does to five modes.
DAMAGE = np.array([-0.0085, -0.0076, -0.0053, -0.0026, -0.001])


def thermal(celsius, knee=0):
    return 0.01 * (30 - celsius) / 40 + 0.002 * max(knee - celsius, 0)


def seasons(structure, temperatures, damage=0, knee=0):
    return [structure.observation(thermal(c, knee) + damage, temperature=c) for c in temperatures]


def alarms(baseline, observations):
    return sum(judge(baseline, observation).verdict == "changed" for observation in observations)


@pytest.mark.parametrize("count", [8, 40, 1000])
def test_without_an_own_error_the_band_is_students_prediction_interval(count):
    values = 1e-3 * np.random.default_rng(0).normal(size=count)
    regression = Regression(np.ones((count, 1)), values, np.full(count, 1e-10))

    band = regression.predict(np.ones(1)).band(0.002)

    scale = values.std(ddof=1) * (1 + 1 / count) ** 0.5
    expected = stats.t.interval(0.998, count - 1, values.mean(), scale)
    np.testing.assert_allclose(band, expected, rtol=0.04)


@pytest.mark.parametrize(
    ("records", "world"),
    [(1, {"drift": 0.005}), (3, {"scatter": 0.005}), (6, {"stated": 3e-4}), (6, {"drift": 0.005})],
)
def test_the_false_alarm_rate_holds_with_few_records(records, world):
    structure, count = Structure(**world), 0
    for _ in range(20):
        baseline = learn(structure.observations(records)).model_copy(
            update={"false_alarm_rate": 0.1}
        )
        detector = Detector(baseline)
        count += sum(
            detector.judge(r, {}).entry.verdict == "changed" for r in structure.observations(4)
        )

    assert count <= stats.binom.ppf(0.95, 80, 0.1)


def test_slight_damage_is_seen_after_eight_records():
    structure = Structure()

    found = [
        alarms(learn(structure.observations(8)), structure.observations(3, shifts=DAMAGE))
        for _ in range(10)
    ]

    assert sum(found) >= 29


def test_a_poor_estimate_has_a_wider_band():
    structure = Structure()
    baseline = learn(structure.observations(8))
    structure.error = structure.stated = 0.01

    assert alarms(baseline, structure.observations(20)) == 0


@pytest.mark.parametrize("knee", [0, 6])
def test_damage_is_seen_under_temperature_with_a_knee(knee):
    structure, temperatures = Structure(), np.linspace(-9.5, 29, 10)
    baseline = learn(seasons(structure, np.linspace(-10, 30, 24), knee=knee))

    assert all(abs(each.at - knee) < 1.5 for each in baseline.knees)
    assert sum(each.weight for each in baseline.knees) == pytest.approx(1)
    assert alarms(baseline, seasons(structure, temperatures, knee=knee)) == 0
    assert alarms(baseline, seasons(structure, temperatures, DAMAGE, knee)) == 10


def test_a_thermometer_that_errs_raises_no_alarms_in_frost():
    structure, rng = Structure((2, 5), ((1, 1, 1), (1, 0, -1))), np.random.default_rng(0)

    def logged(temperatures):
        return [
            structure.observation(thermal(c), temperature=c + rng.normal()) for c in temperatures
        ]

    baseline = learn(logged(np.linspace(-10, 30, 80)))

    frost, mild = (judge(baseline, *logged([c])).comparison[0] for c in (-5, 15))
    assert frost.high - frost.low > 1.5 * (mild.high - mild.low)
    assert alarms(baseline, logged(np.linspace(-9, -1, 20))) <= 1


def test_a_few_frosts_that_were_read_well_do_not_vouch_for_the_thermometer():
    structure = Structure(error=5e-4)
    baseline = learn(seasons(structure, np.linspace(-10, 30, 13)))

    misread = [structure.observation(thermal(-5), temperature=-5 + error) for error in (-1.5, 1.5)]

    assert alarms(baseline, misread) == 0


def test_conditions_that_are_outside_missing_or_unknown_are_warned_of():
    structure = Structure()
    summer = learn(seasons(structure, np.linspace(10, 30, 12)))

    frost = judge(summer, *seasons(structure, [-10]))
    other = judge(summer, structure.observation(thermal(12), wind=3))

    assert summer.knees == []
    assert (frost.verdict, frost.warnings) == ("ok", ["condition_out_of_range"])
    assert (other.verdict, other.warnings) == ("ok", ["condition_missing", "condition_unused"])
    year = extend(summer, seasons(structure, np.linspace(-10, 9, 12)))
    assert judge(year, *seasons(structure, [-8], DAMAGE)).verdict == "changed"


def test_the_condition_that_matters_is_found_among_others():
    structure, rng = Structure(), np.random.default_rng(0)

    def observation(celsius, damage=0):
        others = {"wind": rng.uniform(0, 9), "lanes": 2, "kelvin": celsius + 273.15}
        return structure.observation(thermal(celsius) + damage, temperature=celsius, **others)

    baseline = learn([observation(celsius) for celsius in np.linspace(-10, 30, 30)])

    assert [alarms(baseline, [observation(-7, d), observation(20, d)]) for d in (0, DAMAGE)] == [
        0,
        2,
    ]


def test_a_long_history_is_thinned_without_losing_its_rare_weather():
    records = [(START + timedelta(hours=n), {"temperature": 10 + n % 7}) for n in range(5000)]
    records[1234][1]["temperature"] = -20

    chosen = spread(records)

    assert len(set(chosen)) == MOST_RECORDS
    assert 1234 in chosen
    assert np.diff(chosen).max() < 50
