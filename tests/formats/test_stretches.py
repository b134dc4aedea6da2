"""A long file, read a part at a time, gives the samples that reading it whole gives."""

import tracemalloc

import numpy as np
import pytest

from benchmarks.files import WRITERS
from tests.formats.writers import lvm, waveform, write_mseed, write_tdms
from unbraid_core import limits
from unbraid_core.errors import InvalidRecord, TooLarge
from unbraid_core.formats import contents, read, read_stretches
from unbraid_core.types.read_options import RecordOptions

SIGNALS = np.random.default_rng(0).normal(size=(2, 12_000)).round(6)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(contents, "PART_VALUES", 6000)


def stretches(path, **options):
    return list(read_stretches(path.name, path, RecordOptions(**options)))


def starts(records):
    return [record.origin.window[0] for record in records]


@pytest.mark.parametrize("name", [n for n in WRITERS if not n.endswith((".xlsx", ".uff", ".mat"))])
def test_parts_make_the_whole(tmp_path, monkeypatch, refusal, name):
    path = tmp_path / name
    WRITERS[name](path, SIGNALS)
    whole = read(path, sample_rate=100)
    if not name.endswith(".npz"):
        monkeypatch.setattr(limits, "MOST_VALUES", 15_000)
        refusal(path, TooLarge)

    records = stretches(path, sample_rate=100)

    np.testing.assert_array_equal(np.hstack([each.signals for each in records]), whole.signals)
    expected = np.cumsum([0, *(each.samples / 100 for each in records[:-1])])
    np.testing.assert_allclose(starts(records), expected, atol=1e-6)
    assert len(records) > 2
    assert {each.channels for each in records} == {whole.channels}
    if whole.recorded_at:
        later = [(each.recorded_at - whole.recorded_at).total_seconds() for each in records]
        np.testing.assert_allclose(later, expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["text", "TDMS", "LVM", "miniSEED"])
def test_a_pause_of_a_week_lies_between_stretches(tmp_path, kind):
    path, counts = tmp_path / "a", np.int32(1000 * SIGNALS[0]).reshape(120, 100)
    blocks = [(second + 604_800 * (second >= 50), row) for second, row in enumerate(counts)]
    if kind == "text":
        lines = (f"{at + n / 100:.2f},{x},{-x}" for at, row in blocks for n, x in enumerate(row))
        path.write_text("Start: 2024-03-05 10:00:00\ntime,a,b\n" + "\n".join(lines) + " " * 99_999)
    elif kind == "TDMS":
        write_tdms(path, [("g", {"a": row}, waveform(at)) for at, row in blocks])
    elif kind == "LVM":
        path.write_text(lvm([(at, 0.01, {"a": row}) for at, row in blocks]))
    else:
        write_mseed(path, [("HNZ", at, 100, row) for at, row in blocks])

    records = stretches(path)

    np.testing.assert_array_equal(np.hstack([each.signals[0] for each in records]), counts.ravel())
    (resumed,) = (each for each in records if abs(each.origin.window[0] - 604_850) < 1e-3)
    assert resumed.recorded_at.isoformat() == "2024-03-12T10:00:50+00:00"


def test_window_and_silence(tmp_path):
    signals = SIGNALS.copy()
    signals[:, 3000:6000] = 0
    np.save(tmp_path / "a.npy", signals)
    records = stretches(tmp_path / "a.npy", sample_rate=100, window=(10, 100))
    assert [each.origin.window for each in records] == [(10, 30), (60, 90), (90, 100)]
    with pytest.raises(InvalidRecord, match="constant"):
        stretches(tmp_path / "a.npy", sample_rate=100, window=(35, 55))


@pytest.mark.parametrize("name", ["a.csv", "a.h5", "a.wav"])
def test_memory_does_not_grow_with_the_file(tmp_path, name):
    peaks = []
    for copies in (2, 2, 12):
        WRITERS[name](tmp_path / name, np.tile(SIGNALS, copies))
        tracemalloc.start()
        samples = sum(
            each.samples for each in read_stretches(name, tmp_path / name, RecordOptions())
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert samples == copies * SIGNALS.shape[1]
    assert peaks[2] < 1.5 * peaks[1]
