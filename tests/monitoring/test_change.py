"""The change test: its false-alarm rate, its power, and what it makes of conditions."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest
from scipy import stats

from benchmarks.alarms import World, trials
from tests.monitoring.planted import START, Structure, changed, judge
from unbraid_core.monitoring.baseline import MOST_RECORDS
from unbraid_core.monitoring.detector import lags
from unbraid_core.monitoring.detector.bands import adoption
from unbraid_core.monitoring.detector.compare import Detector
from unbraid_core.monitoring.detector.prediction import ON_FALLS, Errors, Regression
from unbraid_core.monitoring.fit_baseline import extend, learn, learn_from_rows, spread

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

    band = regression.predict(np.ones(1)).band(0.01)

    scale = values.std(ddof=1) * (1 + 1 / count) ** 0.5
    expected = stats.t.ppf(
        [0.01 * ON_FALLS, 1 - 0.01 * (1 - ON_FALLS)], count - 1, values.mean(), scale
    )
    np.testing.assert_allclose(band, expected, rtol=0.04)


@pytest.mark.parametrize(
    ("records", "world"),
    [(1, {"drift": 0.03}), (3, {"scatter": 0.005}), (6, {"stated": 3e-4}), (6, {"drift": 0.005})],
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


def test_a_mode_that_leaves_the_others_is_seen_inside_its_own_band():
    structure = Structure(drift=0.01)
    baseline = learn(structure.observations(30))
    structure.drift = 0

    entry = judge(baseline, structure.observation([0, 0, 0, -0.01, 0]))

    mode = entry.comparison[3]
    assert (changed(entry), mode.cause) == (["m4"], "pattern")
    assert mode.low < mode.frequency < mode.high


@pytest.mark.parametrize(
    "world", [World(150, thermometer=0, wind=True), World(500, thermometer=0, lag_hours=9)]
)
def test_a_second_knee_and_a_lag_are_learnt(world):
    ((healthy, damaged),) = trials(world, 1, 60, seed=0)
    baseline = learn_from_rows(world.rows(np.random.default_rng(0), 0))

    terms = [*baseline.terms, *baseline.knees]
    assert healthy.sum() <= 2
    assert damaged.mean() > 0.9
    assert max(mode.scatter for mode in baseline.modes) < 0.0013
    assert {t.condition for t in terms if t.at is not None} == set(baseline.conditions)
    assert any(term.lag_hours for term in terms) == bool(world.lag_hours)


def test_running_means_match_a_fine_filter_and_are_unknown_after_an_outage():
    hours = np.cumsum(np.random.default_rng(0).uniform(0.2, 3, 200))
    series = [(START + timedelta(hours=h), {"t": np.sin(h / 4)}) for h in [*hours, hours[-1] + 99]]

    *_, last, after_outage = lags.lagged(series)

    fine = np.linspace(hours[0], hours[-1], 200_000)
    for constant, means in last.items():
        weights = np.exp((fine - fine[-1]) / constant)
        expected = np.average(np.interp(fine, hours, np.sin(hours / 4)), weights=weights)
        assert means["t"] == pytest.approx(expected, abs=1e-3)
    assert (len(last), after_outage) == (len(lags.HOURS), {})


def test_outliers_in_a_long_series_do_not_raise_the_rate():
    rng = np.random.default_rng(0)
    values = 1e-3 * rng.standard_t(3, 21_000)
    regression = Regression(np.ones((1000, 1)), values[:1000], np.full(1000, 1e-10))
    normal = regression.predict(np.ones(1))

    bands = [
        replace(normal, errors=errors).band(0.002)
        for errors in (Errors(), Errors.fitted(regression.held_out_scores))
    ]

    plain, fitted = (np.mean((values < low) | (values > high)) for low, high in bands)
    assert fitted < 0.004 < plain


def test_a_clear_change_of_shape_names_the_channel_that_moved():
    structure = Structure()
    baseline = learn(structure.observations(12))
    assert alarms(baseline, structure.observations(20)) == 0

    for gain in (0.4, -1):
        structure.shapes[1, 1] = -0.55 * gain
        entry = judge(baseline, structure.observation())

        mode = entry.comparison[1]
        assert (changed(entry), mode.cause, mode.moved_channels) == (["m2"], "shape", ["b"])


def test_adopted_steps_widen_no_band_and_adopted_scatter_is_told():
    structure = Structure()
    baseline = learn(structure.observations(8))

    def adopt(shifts):
        entries = [judge(baseline, structure.observation(shift)) for shift in shifts]
        grown = extend(baseline, entries)
        return grown, adoption(baseline, grown, entries[-1], {})

    for shift in (-0.03, -0.06):
        baseline, told = adopt([shift] * 3)
        assert [notice.code for notice in told.notices] == ["new_level"]
        assert max(band.widening for band in told.bands) < 1.3
    verdicts = [
        judge(baseline, structure.observation(s)).verdict for s in (0, -0.03, -0.045, -0.09)
    ]
    assert verdicts == ["ok", "ok", "changed", "changed"]
    assert "band_widened" in [notice.code for notice in adopt([-0.1, -0.12, -0.14])[1].notices]
