import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pytest

from unbraid_core.errors import InvalidRecord
from unbraid_core.formats import read, read_array
from unbraid_core.types.read_options import RecordOptions

HEAD = "time,a (g),b,c\n"


@pytest.mark.parametrize("columns", [["c", "a (g)"], [3, 1], ["time", "C", "a"]])
def test_columns(table, signals, columns):
    record = read(table(HEAD), columns=columns)
    np.testing.assert_array_equal(record.signals, signals[[2, 0]])
    assert (record.channels, record.sample_rate) == (("c", "a (g)"), 100)


@pytest.mark.parametrize("options", [{"columns": ["z"]}, {"columns": [4]}, {"labels": "z"}])
def test_an_unknown_column_lists_the_known(table, refusal, options):
    assert "1 'a (g)', 2 'b'" in refusal(table(HEAD), **options)


def test_window(table, signals, refusal):
    path = table(HEAD, lambda n, v: f"{1710028770 + n / 100},{v}")
    record = read(path, window=(0.5, 1.5), labels=list(range(200)))
    np.testing.assert_array_equal(record.signals, signals[:, 50:150])
    np.testing.assert_array_equal(record.labels, np.arange(50, 150))
    assert record.recorded_at.timestamp() == 1710028770.5
    assert "0 to 2 seconds" in refusal(path, window=(3, 4))


def test_labels_and_conditions_come_from_columns(table, signals):
    path = table(
        "time,a,b,c,state,temp\n",
        lambda n, v: f"{n / 100},{v},{'calm' if n < 80 else 'windy'},{4 + n % 2}",
        keep=[*range(100), *range(110, 200)],
    )
    record = read(path, labels="state", conditions={"temperature": "temp", "wind": 3})

    assert record.channels == ("a", "b", "c")
    np.testing.assert_array_equal(record.labels, np.arange(200) >= 80)
    assert record.conditions == {"temperature": 4.5, "wind": 3}


def test_what_is_given_wins(table):
    when = datetime(2020, 1, 1, tzinfo=UTC)
    path = table(HEAD, lambda n, v: f"{1710028770 + n / 100},{v}")
    record = read(path, sample_rate=80, channels=["x", "y", "z"], recorded_at=when)

    assert (record.sample_rate, record.channels, record.recorded_at) == (80, ("x", "y", "z"), when)
    assert [notice.code for notice in record.warnings] == ["sample_rate_differs"]
    assert not read(path, sample_rate=100).warnings


def test_time_axis(tmp_path, signals, refusal):
    np.save(tmp_path / "a.npy", signals[:, :80].reshape(40, 6).repeat(8, axis=1))
    assert "time_axis" in refusal(tmp_path / "a.npy")
    assert read(tmp_path / "a.npy", time_axis=0).signals.shape == (48, 40)


def test_lists_with_null(signals):
    rows = signals.tolist()
    rows[1][7] = None
    record = read_array(rows, RecordOptions(sample_rate=50))
    assert np.argwhere(np.isnan(record.signals)).tolist() == [[1, 7]]


@pytest.mark.parametrize("intruder", ["1.5", True, {"a": 1}, [1.0]])
@pytest.mark.parametrize("nested", [True, False])
def test_lists_hold_only_numbers(signals, intruder, nested):
    row = [None, *signals[0].tolist(), intruder]
    with pytest.raises(InvalidRecord, match="signals"):
        read_array([row, row] if nested else row, RecordOptions())


def test_options_apply_to_arrays(signals):
    options = RecordOptions(
        sample_rate=100, channels=["a", "b", "temp"], conditions={"t": "temp"}, window=(1, 2)
    )
    record = read_array(signals, options)
    np.testing.assert_array_equal(record.signals, signals[:2, 100:])
    assert record.conditions == {"t": pytest.approx(signals[2, 100:].mean())}


def test_an_array_loads_no_heavy_library(tmp_path, signals):
    np.save(tmp_path / "a.npy", signals)
    script = (
        "import sys; from unbraid_core.formats import export, read; read(sys.argv[1]); "
        "sys.exit(sorted({'torch', 'polars', 'scipy', 'h5py'} & set(sys.modules)) or 0)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.npy"], check=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_missing_values(table, signals, dtype):
    signals[1, 7:9] = -999.9, 0
    options = {"missing_values": [-999.9, 0]}
    for record in (
        read(table(HEAD), **options),
        read_array(signals.astype(dtype), RecordOptions(**options)),
    ):
        assert np.argwhere(np.isnan(record.signals)).tolist() == [[1, 7], [1, 8]]


def test_a_record_says_what_was_read(table):
    path = table("time,a (g),b,c,temp\ns,,V,,\n", lambda n, v: f"{n / 100},{v},{n // 100}")
    origin = read(path, window=(0.5, 9), conditions={"t": "temp"}).origin
    assert (origin.name, origin.window, origin.units) == ("table.csv", (0.5, 2), ["g", "V", ""])
    assert origin.condition_series == {"t": [0] * 50 + [1] * 100}


def test_a_window_without_a_rate_is_in_samples(table):
    record = read(table("a,b,c\n", "{v}"), window=(50, 150))
    assert (record.samples, record.warnings[0].code) == (100, "window_in_samples")
