"""Units, dates, rates and markers that a file states about itself."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import h5py
import numpy as np
import pytest
from scipy.io import netcdf_file, savemat

from tests.formats.writers import codes, lvm, uff_set, waveform, write_mseed, write_tdms
from unbraid_core.errors import InvalidRecord
from unbraid_core.formats import read

START = datetime(2024, 3, 5, 10, tzinfo=UTC)


def write_hdf5(path, **arrays):
    """Each array is (values, attributes)."""
    with h5py.File(path, "w") as file:
        for name, (values, attributes) in arrays.items():
            file.create_dataset(name, data=values).attrs.update(attributes)
    return path


def write_netcdf(path, **arrays):
    with netcdf_file(path, "w") as file:
        file.createDimension("time", 200)
        for name, (values, attributes) in arrays.items():
            variable = file.createVariable(name, values.dtype, ("time",))
            variable[:] = values
            for key, value in attributes.items():
                setattr(variable, key, value)
    return path


def write_text(path, text):
    path.write_text(text)
    return path


def rows(signal, step=None):
    return "\n".join(f"{n * step},{v}" if step else str(v) for n, v in enumerate(signal))


def with_matlab(path, **arrays):
    savemat(path, arrays, appendmat=False)
    return path


# Each writes one signal with a step and that step's unit.
STEPS = {
    "TDMS": lambda path, x, step, unit: write_tdms(
        path, [("g", {"a": x}, waveform(0, float(step), wf_xunit_string=unit))]
    ),
    "HDF5 step": lambda path, x, step, unit: write_hdf5(
        path, a=(x, {}), dt=(step, {"units": unit})
    ),
    "HDF5 attributes": lambda path, x, step, unit: write_hdf5(
        path, a=(x, {"dt": step, "dt_unit": unit, "units": "g"})
    ),
    "HDF5 group": lambda path, x, step, unit: write_hdf5(path, a=(x, {"dt": step, "xunits": unit})),
    "HDF5 times": lambda path, x, step, unit: write_hdf5(
        path, a=(x, {}), time=(step * np.arange(200.0), {"units": unit})
    ),
    "MATLAB": lambda path, x, step, unit: with_matlab(path, a=x, dt=step, time_unit=unit),
    "UFF": lambda path, x, step, unit: write_text(path, uff_set(x, 1, step=step, unit=f"[{unit}]")),
    "LVM": lambda path, x, step, unit: write_text(
        path, lvm([(0, step, {"a": x})], axis=f"X_Unit_Label\t{unit}")
    ),
    "heading": lambda path, x, step, unit: write_text(path, f"time ({unit}),a\n{rows(x, step)}"),
    "preamble": lambda path, x, step, unit: write_text(path, f"# dt = {step} {unit}\na\n{rows(x)}"),
}


@pytest.mark.parametrize("way", STEPS)
def test_units_of_time(tmp_path, signals, refusal, way):
    def saved(step, unit):
        return STEPS[way](tmp_path / unit.replace("µ", "u"), signals[0], step, unit)

    for step, unit, rate in ((10, "ms", 100), (250, "µs", 4000), (0.5, "min", 1 / 30)):
        assert read(saved(step, unit)).sample_rate == pytest.approx(rate)
    unknown = saved(0.5, "jiffies")
    assert "jiffies" in refusal(unknown, InvalidRecord)
    assert read(unknown, sample_rate=40).sample_rate == 40
    assert "rpm" in refusal(saved(0.5, "rpm"), InvalidRecord)
    if way != "preamble":  # There, "interval: 100 Hz" is how some loggers state a rate.
        assert "Hz" in refusal(saved(0.5, "Hz"), InvalidRecord, sample_rate=40)


@pytest.mark.parametrize(
    ("value", "unit", "rate"), [(2, "kHz", 2000), (0.1, "ms-1", 100), (600, "samples/min", 10)]
)
def test_units_of_rate(tmp_path, signals, value, unit, rate):
    path = write_hdf5(tmp_path / "a", a=(signals, {}), fs=(value, {"units": unit}))
    assert read(path).sample_rate == pytest.approx(rate)


def test_a_spectrum_is_no_record(tmp_path, signals, table, refusal):
    path = table("# sample rate: 400 Hz\nFrequency (Hz),a,b,c\n")
    assert "spectrum" in refusal(path)
    assert read(path, columns=["a"]).sample_rate == 400
    beside = write_hdf5(tmp_path / "b", a=(signals, {}), x=(np.arange(200) / 4, {"units": "Hz"}))
    assert "spectrum" in refusal(beside)
    assert "rpm" in refusal(
        write_text(tmp_path / "c", uff_set(signals[0], 1, axis=19, unit="NONE"))
    )


BERLIN, CHICAGO = ZoneInfo("Europe/Berlin"), ZoneInfo("America/Chicago")
# A minute before the clocks change.
SPRING, AUTUMN = (datetime(2024, *day, 0, 59, tzinfo=UTC) for day in ((3, 31), (10, 27)))


@pytest.mark.parametrize(
    ("start", "zone", "head", "form"),
    [
        (SPRING, BERLIN, "time", "%F %T %Z"),
        (AUTUMN, BERLIN, "time", "%d.%m.%Y %T %Z"),
        (AUTUMN, BERLIN, "time", "%a %b %d %T %Z %Y"),
        (AUTUMN, BERLIN, "time", "%FT%T%z[Europe/Berlin]"),
        (AUTUMN, BERLIN, "time", "%F %T Europe/Berlin"),
        (AUTUMN, BERLIN, "# Time zone: Europe/Berlin\ntime", "%F %T"),
        (datetime(2024, 3, 10, 7, 59, tzinfo=UTC), CHICAGO, "time", "%F %T %Z"),
        (START, ZoneInfo("America/New_York"), "time", "%F %I:%M:%S %p %Z"),
        (START, ZoneInfo("Africa/Cairo"), "time", "%F %T UTC+2"),
        (START, ZoneInfo("Asia/Kolkata"), "time", "%F %T GMT+5:30"),
        (START, CHICAGO, "time", "%a %b %d %Y %T GMT%z (Central Standard Time)"),
        (START, CHICAGO, '"Date Time, GMT-06:00"', "%F %T"),
        (START, BERLIN, "Time (CET)", "%F %T"),
    ],
)
def test_time_zones(table, signals, start, zone, head, form):
    def row(index, values):
        return f"{(start + timedelta(seconds=index)).astimezone(zone):{form}},{values}"

    record = read(table(f"{head},a,b,c\n", row))

    np.testing.assert_array_equal(record.signals, signals)
    assert (record.sample_rate, record.recorded_at, record.warnings) == (1, start, ())


@pytest.mark.parametrize("zone", ["IST", "CST", "XYZT"])
def test_a_zone_that_could_be_several_gives_no_date(table, zone):
    record = read(table("time,a,b,c\n", lambda n, v: f"2024-03-19 10:00:{n / 10:04.1f} {zone},{v}"))
    assert (record.sample_rate, record.recorded_at) == (10, None)
    assert zone in record.warnings[0].message


@pytest.mark.parametrize("stated", ["2024-03-05 05:00:00 EST", "2024-03-05 12:00 UTC+2"])
def test_a_start_in_another_zone(table, stated):
    assert read(table(f"Start: {stated}\ntime,a,b,c\n")).recorded_at == START


SINCE_1990 = (START - datetime(1990, 1, 1, tzinfo=UTC)).total_seconds()
GPS = (START - datetime(1980, 1, 6, tzinfo=UTC)).total_seconds() + 18


@pytest.mark.parametrize(
    ("name", "unit", "first", "step"),
    [
        ("time", "seconds since 1990-01-01 00:00:00", SINCE_1990, 0.5),
        ("obs", "seconds since 1990", SINCE_1990, 0.5),
        ("time", "hours since 1990-1-1 2:0:0 +2:00", SINCE_1990 / 3600, 0.5 / 3600),
        ("time", "milliseconds since 2024-03-05T09:59:00Z", 60_000, 500),
        ("gps_time", "s", GPS, 0.5),
        ("time", "GPS seconds", GPS, 0.5),
        ("gps_time", "s", START.timestamp() + 0, 0.5),
    ],
)
def test_counts_from_an_epoch(tmp_path, signals, table, name, unit, first, step):
    times = first + step * np.arange(200.0)
    arrays = {name: (times, {"units": unit}), "a": (signals[0], {})}
    text = table(f'"{name} ({unit})",a,b,c\n', lambda n, v: f"{times[n]},{v}")
    for path in (
        write_hdf5(tmp_path / "a", **arrays),
        write_netcdf(tmp_path / "b", **arrays),
        text,
    ):
        record = read(path)
        assert record.sample_rate == 2
        assert abs(record.recorded_at - START) < timedelta(milliseconds=1)


def test_a_waveform_has_its_own_start(tmp_path, signals):
    made = np.datetime64("2024-03-01T08:00:00")
    segment = ("g", {"a": signals[0]}, {"DateTime": made} | waveform(-2, wf_start_offset=2.0))
    assert read(write_tdms(tmp_path / "a", [segment], DateTime=made)).recorded_at == START


@pytest.mark.parametrize("rate", [100, 300, 1024, 2048, 2560, 3000, 12800, 25600, 51200 / 31])
@pytest.mark.parametrize("x_column", [False, True])
def test_a_rounded_step(tmp_path, signals, table, rate, x_column):
    text = lvm([(0, f"{1 / rate:.6f}", {"a": signals[0]})]).split("\r\n")
    for index in range(200 * x_column):
        text[index - 201] = f"{index / rate:.6f}{text[index - 201]}"
    for path in (
        write_text(tmp_path / "a", "\n".join(text)),
        table(f"dt: {1 / rate:.6f}\na,b,c\n", "{v}"),
    ):
        record = read(path)
        assert (record.sample_rate, record.warnings) == (pytest.approx(rate), ())


@pytest.mark.parametrize("step", ["0.003000", "0.012", "0.000700"])
def test_an_exact_step_stays(table, step):
    assert read(table(f"dt: {step}\na,b,c\n", "{v}")).sample_rate == pytest.approx(1 / float(step))


def test_a_step_too_coarse_to_tell(tmp_path, signals):
    record = read(write_text(tmp_path / "a", lvm([(0, "0.000020", {"a": signals[0]})])))
    assert record.sample_rate == 50_000
    assert "51200" in record.warnings[0].message


@pytest.mark.parametrize("pace", [1, 1.004, 0.99, 1.0002])
@pytest.mark.parametrize(("length", "version"), [(100, 2), (1000, 3)])
def test_a_clock_that_drifts(tmp_path, pace, length, version):
    counts = np.random.default_rng(0).integers(-999, 999, (12, length))
    records = [
        (channel, (first + part) * pace / 100, 100, counts[block, part : part + 100])
        for channel in ("HNZ", "HNE")
        for block, first in enumerate(range(0, 12 * length, length))
        for part in range(0, length, 100)
        if block != 7
    ]
    record = read(write_mseed(tmp_path / "a", records, version))

    expected = np.where(np.arange(12)[:, None] == 7, np.nan, counts).ravel()
    np.testing.assert_array_equal(record.signals, [expected] * 2)
    assert record.sample_rate == pytest.approx(100 / pace, rel=3e-5)
    assert ("sample_rate_differs" in codes(record)) == (pace != 1)


@pytest.mark.parametrize("write", [write_hdf5, write_netcdf])
def test_missing_and_packed_values(tmp_path, signals, write):
    floats, counts = signals[0].astype(np.float32), np.int16(1000 * signals[1])
    floats[[3, 4]], counts[[5, 6, 7]] = (-999.9, 9.96921e36), (-32768, -32767, 30000)
    packing = {"scale_factor": 0.001, "add_offset": 5.0, "valid_max": 20000}
    path = write(
        tmp_path / "a",
        a=(floats, {"missing_value": -999.9, "units": "g"}),
        b=(counts, {"missing_value": np.int16([-32768, -32767])} | packing),
    )
    record = read(path)

    assert np.argwhere(np.isnan(record.signals))[:, 1].tolist() == [3, 4, 5, 6, 7]
    np.testing.assert_allclose(record.signals[1, 8:], 5 + signals[1, 8:], atol=1.1e-3)
    assert record.origin.units == ["g", ""]
