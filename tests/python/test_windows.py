"""`every`: the modes of each window of a long recording."""

import multiprocessing
import os
import signal
import weakref
from concurrent.futures.process import BrokenProcessPool
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from unbraid_core import Spec, UnbraidError, make_record, separate
from unbraid_core.errors import Cancelled
from unbraid_core.pipeline import parallel
from unbraid_core.pipeline.cutting import cut
from unbraid_core.pipeline.windows import separate_windows
from unbraid_core.simulation import vibrate
from unbraid_core.types.record import Origin

NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)


def ringing(hertz, seed):
    return vibrate([hertz], 0.01, np.array([[1.0], [0.6]]), seed=seed, samples=3000).signals


def ramp(first, samples, **options):
    """At 1 Hz, each value is its own time."""
    began = NOON + timedelta(seconds=first)
    return make_record(first + np.arange(samples), 1, **{"recorded_at": began} | options)


def spans(records, every):
    stretches = list(cut(records, every))
    assert all((np.diff(each.record.signals) == 1).all() for each in stretches)
    return [(each.start, each.record.samples) for each in stretches]


def test_each_window_has_its_own_modes_time_and_conditions():
    signals = np.hstack([ringing(5, 0), np.full((2, 3000), np.nan), ringing(4.5, 1)])
    origin = Origin(condition_series={"air": [1, 3, None, None, 10, 12]})
    conditions = {"air": 6.5, "load": 2}
    record = make_record(signals, 50, recorded_at=NOON, conditions=conditions, origin=origin)
    seen = []
    result = separate(record, progress=seen.append, every=60)
    first, lost, last = result.summary.windows
    assert (result.means, result.model, result.summary.sources) == (None, None, [])
    found = [window.sources[0].frequency for window in (first, last)]
    assert found == pytest.approx([5, 4.5], rel=0.01)
    assert (last.start, last.recorded_at) == (120, NOON + timedelta(minutes=2))
    assert (first.conditions, last.conditions) == ({"air": 2, "load": 2}, {"air": 11, "load": 2})
    assert (lost.sources, lost.warnings[0].code) == ([], "invalid_record")
    assert any(
        "In 1 of 3 windows, first at 60 s" in each.message for each in result.summary.warnings
    )
    assert result.summary.of_window(last).sources == last.sources
    assert seen == sorted(seen)


def test_a_short_remainder_joins_the_last_window():
    assert spans([ramp(0, 240)], 100) == [(0, 100), (100, 140)]
    assert spans([ramp(0, 260)], 100) == [(0, 100), (100, 100), (200, 60)]
    assert spans([ramp(0, 40)], 100) == [(0, 40)]


def test_windows_span_files_that_follow_each_other_and_no_others():
    following = [ramp(first, 40) for first in range(0, 200, 40)]
    assert spans([*following, ramp(500, 100)], 100) == [(0, 100), (100, 100), (500, 100)]
    untimed = [ramp(0, 70, recorded_at=None) for _ in range(2)]
    assert spans(untimed, 100) == [(0, 70), (70, 70)]


@pytest.fixture
def processes(monkeypatch):
    return lambda count: monkeypatch.setattr(parallel, "most_processes", lambda: count)


def test_several_processes_give_the_windows_of_one(processes):
    parts = [ringing(4 + seed / 4, seed) for seed in range(6)]
    parts[2] = np.full((2, 3000), np.nan)
    found, children = [], []
    for count in (1, 3):
        processes(count)
        seen = []

        def progress(done, seen=seen):
            seen.append((done, len(multiprocessing.active_children())))

        found.append(separate(np.hstack(parts), None, progress, sample_rate=50, every=60).summary)
        assert [done for done, _ in seen] == sorted(done for done, _ in seen)
        children.append(max(alive for _, alive in seen))
    assert children == [0, 3]
    assert found[0].warnings == found[1].warnings
    alone, together = ([s.frequency for w in each.windows for s in w.sources] for each in found)
    assert alone == pytest.approx([4, 4.25, 4.75, 5, 5.25], rel=0.01)
    assert together == pytest.approx(alone, rel=1e-4)


def cancel(_):
    raise Cancelled("Stop.")


def kill_a_child(_):
    for child in multiprocessing.active_children()[:1]:
        os.kill(child.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("progress", "error"), [(cancel, Cancelled), (kill_a_child, BrokenProcessPool)]
)
def test_a_run_that_is_cut_short_ends_and_leaves_no_process(processes, progress, error):
    processes(2)
    with pytest.raises(error):
        separate(np.tile(ringing(5, 0), 30), None, progress, sample_rate=50, every=60)
    assert not multiprocessing.active_children()


@pytest.mark.parametrize(("count", "most_alive"), [(1, 4), (2, 7)])
def test_files_are_let_go_as_they_are_done(processes, count, most_alive):
    processes(count)
    alive, most = [], []

    def files():
        for seed in range(12):
            alive.append(weakref.ref(signals := ringing(5, seed)))
            most.append(sum(each() is not None for each in alive))
            yield make_record(signals, 50)

    assert len(separate_windows(files(), Spec(), 60).summary.windows) == 12
    assert max(most) <= most_alive


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"every": 60}, "needs a sample_rate"),
        ({"every": 0.1, "sample_rate": 50}, "windows of 5 samples"),
        ({"every": 60, "sample_rate": 50, "method": "pca"}, "does not look for"),
    ],
)
def test_windows_that_cannot_be_fitted_are_refused(options, cause):
    with pytest.raises(UnbraidError, match=cause):
        separate(ringing(5, 0), **options)


def test_files_with_other_channels_are_refused():
    with pytest.raises(UnbraidError, match="other channels"):
        list(cut([ramp(0, 100), ramp(100, 100, channels=["other"])], 100))
