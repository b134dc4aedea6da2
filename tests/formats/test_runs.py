"""Separate runs in one file or in several: data sets to choose from, or set-ups."""

import zipfile

import numpy as np
import pytest

from tests.formats.writers import codes, lvm, uff_set, waveform, write_mseed, write_tdms
from unbraid_core.errors import InvalidRecord
from unbraid_core.formats import read, read_setups
from unbraid_core.types.read_options import RecordOptions

VALUES = np.random.default_rng(0).normal(size=(4, 2, 100)).round(4)
EARLY, LATE = "05-Mar-24 10:00:00", "05-Mar-24 11:00:00"


def setups(*paths, **options):
    return read_setups([(path.name, path) for path in paths], RecordOptions(**options))


@pytest.fixture(params=["TDMS", "LVM", "LVM with times"])
def segmented(request, tmp_path):
    """Write segments of 100 samples, each given by its start and its step."""

    def write(*timings):
        path = tmp_path / "segments"
        parts = [
            (*t, dict(zip("ab", v, strict=True))) for t, v in zip(timings, VALUES, strict=False)
        ]
        if request.param == "TDMS":
            return write_tdms(path, [("g", own, waveform(at, step)) for at, step, own in parts])
        path.write_text(lvm(parts, x_column=request.param != "LVM"), newline="")
        return path

    return write


@pytest.mark.parametrize("starts", [(0, 1, 2, 3), (0, 0, 0, 0), (0, 0.98, 2.01, 2.99)])
def test_segments_that_follow_each_other(segmented, starts):
    record = read(segmented(*((start, 0.01) for start in starts)))
    np.testing.assert_array_equal(record.signals, np.hstack(VALUES))
    assert (record.sample_rate, record.recorded_at.second, record.warnings) == (100, 0, ())


def test_short_pauses_between_segments_are_gaps(segmented):
    record = read(segmented(*((1.25 * index, 0.01) for index in range(4))))
    padded = np.pad(VALUES, ((0, 0), (0, 0), (0, 25)), constant_values=np.nan)
    np.testing.assert_array_equal(record.signals, np.hstack(padded)[:, :-25])
    assert (record.sample_rate, codes(record)) == (100, {"missing_rows"})


@pytest.mark.parametrize(("start", "step"), [(7200, 0.01), (2, 0.02), (-3600, 0.01)])
def test_segments_far_apart_or_at_another_rate(segmented, refusal, start, step):
    path = segmented((0, 0.01), (1, 0.01), (start, step), (start + 100 * step, step))

    assert all(word in refusal(path) for word in ("'run 2'", "dataset", "setups"))
    second = read(path, dataset="run 2")
    np.testing.assert_array_equal(second.signals, np.hstack(VALUES[2:]))
    assert (second.sample_rate, second.origin.dataset) == (1 / step, "run 2")
    first, again = setups(path)
    assert (again.recorded_at - first.recorded_at).total_seconds() == start
    np.testing.assert_array_equal(first.signals, np.hstack(VALUES[:2]))


@pytest.mark.parametrize("later", [waveform(3600), {"wf_increment": 0.01}])
@pytest.mark.parametrize("columns", [None, ["a"]])
def test_tdms_groups_that_are_runs(tmp_path, refusal, later, columns):
    first = waveform() if "wf_start_time" in later else later
    segments = [("one", {"a": VALUES[0, 0]}, first), ("two", {"a": VALUES[1, 0]}, later)]
    path = write_tdms(tmp_path / "a", segments)
    assert "dataset" in refusal(path, columns=columns)
    np.testing.assert_array_equal(read(path, dataset="two").signals, VALUES[1, :1])
    assert [record.origin.dataset for record in setups(path)] == ["one", "two"]


def test_tdms_groups_that_started_together(tmp_path):
    segments = [(name, {"x": VALUES[i, 0]}, waveform()) for i, name in enumerate(("one", "two"))]
    assert read(write_tdms(tmp_path / "a", segments)).channels == ("one/x", "two/x")


@pytest.mark.parametrize(
    ("nodes", "dates", "titles", "runs"),
    [
        ([1, 2, 1, 2], [EARLY] * 2 + [LATE] * 2, None, [[0, 1], [2, 3]]),
        ([1, 2, 3, 4], [EARLY] * 2 + [LATE] * 2, None, [[0, 1], [2, 3]]),
        ([1, 2, 1, 2], None, "abcd", [[0, 1], [2, 3]]),
        ([1, 1, 2, 2], None, None, [[0, 2], [1, 3]]),
        ([2, 1, 3, 1], [EARLY] * 4, None, [[0, 1], [2, 3]]),
        ([1, 2, 3, 4], [EARLY[:-1] + digit for digit in "0123"], None, [[0, 1, 2, 3]]),
        ([1, 1, 1, 1], None, "abcd", [[0, 1, 2, 3]]),
        ([1, 2, 3, 1], None, "abcd", [[0, 1, 2, 3]]),
        ([0, 0, 0, 0], None, None, [[0, 1, 2, 3]]),
    ],
)
def test_runs_among_uff_sets(tmp_path, refusal, nodes, dates, titles, runs):
    sets = zip(VALUES[:, 0], nodes, dates or ["NONE"] * 4, titles or ["NONE"] * 4, strict=True)
    path = tmp_path / "a.uff"
    path.write_text("".join(uff_set(x, node, date=d, title=title) for x, node, d, title in sets))

    records = setups(path)

    np.testing.assert_array_equal([each.signals for each in records], VALUES[runs, 0])
    if len(runs) > 1:
        assert "dataset" in refusal(path)
        assert [each.channels for each in records] == [
            tuple(f"{nodes[index]}+Z" for index in run) for run in runs
        ]


def test_miniseed_events_weeks_apart(tmp_path, refusal):
    counts, weeks = np.int32(1000 * VALUES), 3 * 7 * 86400
    records = [
        (channel, weeks * event, 100, counts[event, index])
        for event in range(3)
        for index, channel in enumerate(("HNZ", "HNE"))
    ]
    path = write_mseed(tmp_path / "a", records)

    assert f"[0, 1], [{weeks}, {weeks + 1}]" in refusal(path)
    record = read(path, window=(weeks, weeks + 1))
    np.testing.assert_array_equal(record.signals, counts[1])
    assert (record.recorded_at.day, record.origin.window) == (26, (weeks, weeks + 1))


def test_miniseed_housekeeping_that_is_not_asked_for(tmp_path, refusal):
    counts = np.int32(1000 * VALUES[0])
    sparse = [("VEA", 86400 * day, 0.1 * (1 + day % 2), [day]) for day in range(40)]
    path = write_mseed(tmp_path / "a", [*sparse, ("HNZ", 0, 100, counts[0])])
    for columns in (["HNZ"], [1]):
        record = read(path, columns=columns)
        np.testing.assert_array_equal(record.signals, counts[:1])
        assert record.warnings == ()


def test_miniseed_records_late_twice_and_overlapping(tmp_path):
    counts = np.random.default_rng(0).integers(-999, 999, 350)
    records = [
        ("HNZ", first / 100, 100, counts[first : first + 100]) for first in (100, 0, 0, 200, 250)
    ]
    np.testing.assert_array_equal(read(write_mseed(tmp_path / "a", records)).signals, [counts])


@pytest.fixture
def roving(table):
    def write(shift=0):
        return [
            table(
                f"time,ref,{own}\n", lambda n, v, at=at: f"{at + n / 100},{v}", name=f"{own[0]}.csv"
            )
            for at, own in ((0, "a,b"), (shift, "c,d"))
        ]

    return write


@pytest.mark.parametrize("shift", [1.9, 5])
def test_files_that_hardly_overlap(roving, refusal, shift):
    assert "set setups" in refusal(roving(shift))


def test_files_that_each_count_from_zero(roving):
    assert "set setups" in read(roving()).warnings[0].message


def test_files_and_members_as_setups(roving, tmp_path):
    paths = roving()
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("notes.txt", "Windy.")
        for path in paths:
            archive.write(path, path.name)
    for records in (setups(*paths), setups(tmp_path / "all.zip")):
        assert [each.channels for each in records] == [("ref", "a", "b"), ("ref", "c", "d")]
        assert [each.origin.name for each in records] == ["a.csv", "c.csv"]
    picked = setups(*paths, columns=["ref", "b", "c"], channels=["r", "1", "r", "2"])
    assert [each.channels for each in picked] == [("r", "1"), ("r", "2")]
    with pytest.raises(InvalidRecord, match="'z', which is not in the file"):
        setups(*paths, columns=["ref", "z"])
