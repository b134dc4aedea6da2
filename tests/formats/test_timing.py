import numpy as np
import pytest

from unbraid_core.formats import read


@pytest.fixture
def timed(tmp_path):
    """Write one channel against a time column."""

    def write(times, values, digits=6, title="time (s)", name="timed.csv"):
        rows = (f"{time:.{digits}f},{value}" for time, value in zip(times, values, strict=True))
        (tmp_path / name).write_text("\n".join([f"{title},x", *rows]))
        return tmp_path / name

    return write


def noise(length):
    return np.random.default_rng(0).normal(size=length)


def codes(record):
    return {notice.code for notice in record.warnings}


@pytest.mark.parametrize("rate", [30, 128, 400, 750, 1024, 2560])
def test_rounded_times_are_not_jitter(timed, rate):
    record = read(timed(np.arange(2000) / rate, noise(2000), digits=3))
    np.testing.assert_array_equal(record.signals[0], noise(2000))
    assert record.sample_rate == rate


@pytest.mark.parametrize(("rate", "digits"), [(100, 2), (128, 3), (400, 3)])
@pytest.mark.parametrize("lost", [[500], [3, 700, 701, 702], range(100, 400)])
def test_missing_rows_become_gaps(timed, rate, digits, lost):
    kept, expected = np.delete(np.arange(1000), lost), noise(1000)
    expected[lost] = np.nan

    record = read(timed(kept / rate, expected[kept], digits))

    np.testing.assert_array_equal(record.signals[0], expected)
    assert (record.sample_rate, codes(record)) == (rate, {"missing_rows"})


def test_a_counter_shows_missing_rows(timed):
    kept = np.delete(np.arange(600), [300, 301])
    record = read(timed(kept % 256, noise(598), digits=0, title="packet"), sample_rate=50)
    assert np.flatnonzero(np.isnan(record.signals[0])).tolist() == [300, 301]


@pytest.mark.parametrize("seed", range(5))
def test_jitter_is_resampled_and_gaps_stay_gaps(timed, seed):
    times = np.cumsum(np.random.default_rng(seed).uniform(0.007, 0.013, 1500))
    times = np.delete(times - times[0], range(700, 750))
    wave = np.sin(2 * np.pi * 12 * times)

    record = read(timed(times, wave))

    true = np.sin(2 * np.pi * 12 * np.arange(record.samples) / record.sample_rate)
    assert np.nanmax(np.abs(record.signals[0] - true)) < 0.05  # Straight lines give 0.1.
    assert np.abs(wave[:700] - true[:700]).max() > 0.5
    assert 45 < np.isnan(record.signals).sum() < 56
    assert codes(record) == {"resampled", "missing_rows"}


@pytest.mark.parametrize(
    "spoil",
    [
        lambda t: np.floor(t + 0.375),
        lambda t: np.floor(t * 20 + 1e-6) / 20 + np.arange(len(t)) % 5 * 1e-4,
        lambda t: (t + 86395) % 86400,
    ],
    ids=["whole seconds", "packets", "midnight"],
)
def test_poor_clocks_over_even_rows(timed, spoil):
    record = read(timed(spoil(np.arange(1000) / 100), noise(1000)))
    np.testing.assert_array_equal(record.signals[0], noise(1000))
    assert record.sample_rate == 100


@pytest.mark.parametrize(
    "order",
    [
        np.arange(300)[::-1],
        np.r_[0:100, 101, 100, 102:300],
        np.r_[0:200, 150:300],
        np.random.default_rng(0).permutation(300),
    ],
    ids=["newest first", "swapped", "written twice", "shuffled"],
)
def test_rows_out_of_order(timed, order):
    record = read(timed(order / 100, noise(300)[order]))
    np.testing.assert_array_equal(record.signals[0], noise(300))


def test_two_recordings_in_one_file(timed, refusal):
    path = timed(np.arange(600) % 300 / 100, noise(600))
    assert "row 301" in refusal(path)
    np.testing.assert_array_equal(read(path, sample_rate=100).signals[0], noise(600))


def test_a_long_pause_needs_a_window(timed, refusal):
    path = timed(np.r_[0:100, 10**5 : 10**5 + 100] / 10, noise(200))
    assert "Set window" in refusal(path)
    np.testing.assert_array_equal(read(path, window=(0, 10)).signals[0], noise(200)[:100])


@pytest.mark.parametrize("wild", [1e13, 1e18])
def test_one_wild_time_is_named(timed, refusal, wild):
    assert "jump by" in refusal(timed(np.r_[np.arange(99) / 100, wild], noise(100)))


def test_whole_steps_without_a_unit(timed, refusal):
    path = timed(np.arange(100) * 20, noise(100), digits=0, title="time")
    assert "50 Hz if milliseconds" in refusal(path)
    assert not read(path, sample_rate=50).warnings

    ticks = read(timed(np.arange(100) * 8000, noise(100), digits=0, title="time"))
    assert (ticks.sample_rate, codes(ticks)) == (125, {"time_unit_assumed"})


def test_a_drifting_sensor_is_not_a_clock(tmp_path):
    creep = np.log1p(np.arange(500))
    np.savetxt(tmp_path / "a.txt", np.c_[creep, noise(500)])
    record = read(tmp_path / "a.txt")
    assert (len(record.channels), record.sample_rate) == (2, None)


def test_files_are_aligned_by_their_times(timed):
    values, times = noise(1000), 1.7e9 + np.arange(1000) / 100
    north = timed(times[:900], values[:900], name="north.csv")
    south = timed(times[50:], -values[50:], name="south.csv")

    record = read([north, south])

    np.testing.assert_array_equal(record.signals, [values[50:900], -values[50:900]])
    assert record.channels == ("north: x", "south: x")
    assert record.recorded_at.timestamp() == times[50]
    assert codes(record) == {"aligned"}


def test_files_out_of_step_are_resampled(timed):
    times = np.arange(500) / 100
    early = timed(times, np.sin(30 * times), name="early.csv")
    late = timed(times + 0.004, np.sin(30 * (times + 0.004)), name="late.csv")
    record = read([early, late])
    np.testing.assert_allclose(record.signals[0], record.signals[1], atol=1e-3)


def test_a_sensor_that_stops_early_does_not_cut_the_others(timed):
    times = np.arange(500) / 100
    record = read([timed(times, noise(500)), timed(times[:50], noise(50), name="short.csv")])
    assert np.isnan(record.signals).sum(axis=1).tolist() == [0, 450]


def test_files_that_do_not_belong_together(timed, refusal):
    steps = np.arange(100)
    first = timed(steps / 100, noise(100), name="first.csv")
    assert "at 50 Hz" in refusal([first, timed(steps / 50, noise(100))])
    assert "do not overlap" in refusal([first, timed(5 + steps / 100, noise(100))])
