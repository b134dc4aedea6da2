import io
import random
import tracemalloc
import zipfile
from datetime import UTC, datetime

import h5py
import numpy as np
import openpyxl
import polars as pl
import pymseed
import pytest
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat

from benchmarks.files import WRITERS
from unbraid_core import UnbraidError
from unbraid_core.errors import InvalidRecord, TooLarge, UnsupportedFormat
from unbraid_core.formats import contents, read, read_files
from unbraid_core.types.read_options import RecordOptions

TIMES = np.arange(200) / 100


@pytest.fixture
def saved(tmp_path, signals):
    def write(name):
        WRITERS[name](tmp_path / name, signals)
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_is_known_by_its_content(saved, signals, tmp_path, name):
    upload = saved(name).rename(tmp_path / "upload[1]")
    record = read_files([("record", upload)], RecordOptions())
    np.testing.assert_allclose(record.signals, signals, atol=1e-6)
    assert record.sample_rate == (None if name.endswith(".npy") else 100)


READ_IN_PART = (".csv", ".txt", ".wav", ".tdms", ".mseed", ".bdf")


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith(READ_IN_PART)])
def test_a_truncated_file_is_refused(saved, refusal, name):
    path = saved(name)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * 0.8) | 1])
    message = refusal(path, InvalidRecord)
    assert "cut short" in message
    assert str(path.parent) not in message


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith(".mat")])
def test_damage_gives_only_our_errors(saved, name):
    path, rng = saved(name), random.Random(0)
    whole, messages = path.read_bytes(), []
    for length in (1, 9, 130, len(whole) // 2):
        path.write_bytes(whole[:length] + rng.randbytes(20))
        try:
            read(path)
        except UnbraidError as error:
            messages.append(str(error))
    assert 0 < max(map(len, messages)) < 1000


@pytest.mark.parametrize(
    "data",
    [b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9, b'{"signals": [\n1,\n2\n]}', b"%PDF-1.7\n1 0"],
)
def test_other_formats(tmp_path, refusal, data):
    (tmp_path / "a.csv").write_bytes(data)
    assert "miniSEED" in refusal(tmp_path / "a.csv", UnsupportedFormat)


def test_npy_is_read_once_and_stays_float32(tmp_path):
    array = np.random.default_rng(0).normal(size=(200_000, 4)).astype(np.float32)
    np.save(tmp_path / "a.npy", array)
    read(tmp_path / "a.npy")

    tracemalloc.start()
    record = read(tmp_path / "a.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    np.testing.assert_array_equal(record.signals, array.T, strict=True)
    assert peak < 1.2 * array.nbytes


def test_a_pickle_is_never_loaded(tmp_path, refusal):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    np.save(tmp_path / "a.npy", np.array([Trap()] * 50))
    np.savez(tmp_path / "a.npz", signals=np.array([Trap()] * 50))
    assert all("pickles" in refusal(tmp_path / name) for name in ("a.npy", "a.npz"))
    assert not (tmp_path / "sprung").exists()


def save_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


CONTAINERS = {
    "a.npz": lambda path, arrays: np.savez(path, **arrays),
    "a.mat": savemat,
    "a.h5": save_hdf5,
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_choosing_among_arrays(tmp_path, signals, refusal, name):
    path, (x, y, z) = tmp_path / name, signals

    CONTAINERS[name](path, {"t": TIMES, "x": x, "y": y, "z": z, "spectrum": x[:101], "gain": 2})
    np.testing.assert_array_equal(read(path).signals, signals)
    record = read(path, columns=["z", "x"], conditions={"gain": "gain"})
    assert (record.channels, record.sample_rate) == (("z", "x"), 100)
    assert record.conditions == {"gain": 2}

    CONTAINERS[name](path, {"before": signals, "after": -signals.T, "dt": 0.02})
    assert all(word in refusal(path) for word in ("'before'", "'after'", "dataset"))
    record = read(path, dataset="after", columns=[1])
    np.testing.assert_array_equal(record.signals, [-y])
    assert record.sample_rate == 50
    assert "'before' (3 x 200)" in refusal(path, dataset="during")

    CONTAINERS[name](path, {"data": np.c_[TIMES, signals.T]})
    np.testing.assert_array_equal(read(path).signals, signals)


@pytest.mark.parametrize("name", ["timestamps", "axis1"])
def test_hdf5_with_dates(tmp_path, signals, name):
    stamps = np.datetime64("2024-03-19T10:00", "ns") + np.arange(200) * 10**7
    clock = stamps.astype("S") if name == "timestamps" else stamps.astype(np.int64)
    save_hdf5(tmp_path / "a.h5", {name: clock, "values": signals.T})
    record = read(tmp_path / "a.h5")
    assert (record.signals.shape, record.sample_rate, record.recorded_at.hour) == (
        (3, 200),
        100,
        10,
    )


def test_matlab_structs_and_cells(tmp_path, signals):
    names = np.array(["a", "bb", "c"], dtype=object)
    savemat(tmp_path / "a.mat", {"run": {"acc": signals.T, "Fs": 64, "channel_names": names}})
    record = read(tmp_path / "a.mat")
    np.testing.assert_array_equal(record.signals, signals)
    assert (record.channels, record.sample_rate) == (("a", "bb", "c"), 64)


def test_hdf5_attributes_and_tables(tmp_path, signals):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["run/table"] = np.rec.fromarrays(signals, names="x,y,z")
        file["run"].attrs.update({"sampleRateHz": 200, "start_time": "2024-03-19T10:11:12Z"})
    record = read(tmp_path / "a.h5")
    np.testing.assert_array_equal(record.signals, signals)
    assert record.sample_rate == 200
    assert record.recorded_at == datetime(2024, 3, 19, 10, 11, 12, tzinfo=UTC)


def test_hdf5_groups_with_their_own_times(tmp_path, signals):
    x = signals[0]
    arrays = {"a/acc": x[:150], "a/time": TIMES[:150], "b/acc": x[20:170], "b/time": TIMES[20:170]}
    save_hdf5(tmp_path / "a.h5", arrays)
    np.testing.assert_array_equal(read(tmp_path / "a.h5").signals, [x[20:150]] * 2)


@pytest.mark.parametrize("way", ["link", "soft link", "virtual", "storage"])
def test_hdf5_never_reads_another_file(tmp_path, signals, refusal, way):
    other = tmp_path / "other.h5"
    save_hdf5(other, {"data": signals})
    with h5py.File(tmp_path / "a.h5", "w") as file:
        if way == "link":
            file["data"] = h5py.ExternalLink(other, "data")
        elif way == "soft link":
            file["there"], file["data"] = (
                h5py.ExternalLink(other, "/"),
                h5py.SoftLink("/there/data"),
            )
        elif way == "virtual":
            layout = h5py.VirtualLayout(signals.shape, "f8")
            layout[:] = h5py.VirtualSource(other, "data", signals.shape)
            file.create_virtual_dataset("data", layout)
        else:
            file.create_dataset("data", (3, 200), "u1", external=[(other, 0, 600)])
    for options in ({}, {"dataset": "data"}):
        assert "another file" in refusal(tmp_path / "a.h5", **options)


def test_excel_sheets_and_dates(tmp_path, signals, refusal):
    start, book = np.datetime64("2024-03-19T10:11:12"), openpyxl.Workbook()
    book.active.append(["Notes on the test"])
    for name in ("north", "south"):
        sheet = book.create_sheet(name)
        for row in (["Bridge 12"], [], [None, "time", "a\n(g)", "b", "c"]):
            sheet.append(row)
        for index, values in enumerate(signals.T):
            sheet.append([None, (start + np.timedelta64(50 * index, "ms")).item(), *values])
        book.save(tmp_path / f"{name}.xlsx")

    assert "'north' (203 samples), 'south'" in refusal(tmp_path / "south.xlsx")
    for record in (read(tmp_path / "north.xlsx"), read(tmp_path / "south.xlsx", dataset="south")):
        np.testing.assert_array_equal(record.signals, signals)
        assert (record.sample_rate, record.channels) == (20, ("a (g)", "b", "c"))


def test_parquet_with_zoned_times(tmp_path, signals):
    stamps = np.datetime64("2024-03-19T10:00", "ms") + 10 * np.arange(200)
    when = pl.Series(stamps).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo")
    pl.DataFrame({"a": signals[0], "site": "north", "at": when}).write_parquet(tmp_path / "a.pq")
    record = read(tmp_path / "a.pq")
    assert (record.channels, record.sample_rate) == (("a",), 100)
    assert record.recorded_at == datetime(2024, 3, 19, 10, tzinfo=UTC)


def test_tdms_with_mixed_rates(tmp_path, signals, refusal):
    with TdmsWriter(tmp_path / "a.tdms") as file:
        for name, values, step in zip("abc", signals, (0.01, 0.01, 0.5), strict=True):
            file.write_segment([ChannelObject("run", name, values, {"wf_increment": step})])
    assert "'a', 'b' at 100 Hz, 'c' at 2 Hz. Set columns" in refusal(tmp_path / "a.tdms")
    assert read(tmp_path / "a.tdms", columns=["a", "b"]).sample_rate == 100


def test_miniseed_with_a_gap(tmp_path):
    counts, traces = np.random.default_rng(0).integers(-999, 999, 300), pymseed.MS3TraceList()
    for second, part in ((0, counts[:100]), (2, counts[200:])):
        start = f"2024-03-19T10:00:0{second}Z"
        traces.add_data("FDSN:XX_A__H_N_Z", part.tolist(), "i", 100.0, starttime_str=start)
    traces.to_file(tmp_path / "a.ms", format_version=2, max_record_length=512)

    record = read(tmp_path / "a.ms")

    np.testing.assert_array_equal(
        record.signals[0], np.r_[counts[:100], [np.nan] * 100, counts[200:]]
    )
    assert (record.channels, record.recorded_at.hour) == (("HNZ",), 10)


@pytest.mark.parametrize(("shape", "said"), [((10**8, 4), "values"), ((10**4, 999), "channels")])
def test_sizes_are_refused_from_headers(tmp_path, refusal, shape, said):
    header = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    (tmp_path / "a.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("signals.npy", header.getvalue())
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("signals", shape, "f4", chunks=True)
    for name in ("a.npy", "a.npz", "a.h5"):
        assert said in refusal(tmp_path / name, TooLarge)


def test_a_sheet_is_refused_by_its_corners(tmp_path, refusal):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["ZZ900000"] = 1
    book.save(tmp_path / "a.xlsx")
    assert "values" in refusal(tmp_path / "a.xlsx", TooLarge)


@pytest.mark.parametrize("name", ["a.csv.gz", "a.npz", "a.xlsx", "a.mat", "a.h5"])
def test_the_unpacked_size_is_limited(saved, refusal, monkeypatch, name):
    monkeypatch.setattr(contents, "MOST_UPLOAD_BYTES", 3000)
    assert "unpacks" in refusal(saved(name), TooLarge)
