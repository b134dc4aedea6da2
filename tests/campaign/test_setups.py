from dataclasses import replace

import numpy as np
import pytest

from tests.campaign.bridge import FIXED, FREQUENCIES, NAMES, RATE, macs, setup, setups
from unbraid_core import Spec, UnbraidError, make_record, separate
from unbraid_core.campaign.setups import separate_setups
from unbraid_core.campaign.turns import find_turns
from unbraid_core.pipeline import parallel
from unbraid_core.pipeline.run import run
from unbraid_core.pipeline.validation import check_request
from unbraid_core.progress import unwatched
from unbraid_core.types.request import RunOptions


def merged(records):
    return run(records, RunOptions(setups=True), device="cpu").summary


def codes(summary):
    return {notice.code for notice in summary.warnings}


def test_a_chain_with_other_loads_lengths_rates_and_frequencies():
    records = [
        setup(0, [0, 1, 2, 3], (1, 4, 0.5), drift=0.99),
        setup(1, [4, 6, 7], (5, 1, 1), samples=2500, rate=64),
        setup(2, [1, 3, 4, 5, 6], (0.3, 0.3, 2), drift=1.015, samples=6000),
    ]

    summary = merged(records)

    assert macs(summary).min() > 0.99
    assert sorted(summary.diagnostics.channels) == NAMES
    np.testing.assert_allclose(summary.setups[2].frequencies, 1.015 * FREQUENCIES, rtol=0.008)
    for mode in summary.sources:
        assert 0 < min(mode.shape_sd) <= max(mode.shape_sd) < 0.2 * max(mode.shape)


def test_a_mode_that_one_set_up_lacks_is_kept_and_its_shape_is_marked_there():
    records = setups()
    records[1] = setup(1, FIXED[1], (1, 0, 1))

    summary = merged(records)

    second = summary.sources[1]
    assert second.frequency == pytest.approx(FREQUENCIES[1], rel=0.01)
    assert codes(summary) & {"mode_not_in_setup", "weak_references"}
    sds = dict(zip(summary.diagnostics.channels, second.shape_sd, strict=True))
    assert sds["p3"] > 5 * sds["p2"]


def test_a_dead_reference_is_passed_over_and_a_turned_one_is_named():
    dead, turned = setups(), setups()
    dead[1].signals[0] = 0
    turned[2].signals[0] *= -1

    assert macs(merged(dead)).min() > 0.99
    summary = merged(turned)
    assert len(summary.sources) == 3
    assert "references_disagree" in codes(summary)


def test_a_mode_that_a_search_misses_is_fitted_there_at_the_agreed_frequency():
    records, asked = setups(), []

    def fit(some, spec, progress, keep):
        for record in some:
            result = separate(record, spec, device="cpu", keep=keep)
            asked.append(spec.frequencies)
            if record is records[2] and spec.frequencies is None:
                del result.summary.sources[1]
            yield result

    summary = separate_setups(records, Spec(), fit, unwatched).summary

    assert asked[:3] == [None] * 3
    assert asked[3:] == [pytest.approx(FREQUENCIES, rel=0.01)]
    assert macs(summary).min() > 0.99


@pytest.mark.parametrize("processes", [1, 2])
def test_set_ups_merge_in_any_number_of_processes_and_a_bad_one_is_named(monkeypatch, processes):
    monkeypatch.setattr(parallel, "most_processes", lambda: processes)
    records = [*setups(), setup(3, FIXED[0], (2, 1, 1))]
    assert macs(merged(records)).min() > 0.99

    records[2].signals[:] = np.nan
    records[2].signals[:, :40] = np.sin(
        np.arange(40) * np.arange(1, 1 + len(records[2].signals))[:, None]
    )
    records[2].signals[:, :20] = -9999  # which leaves too few readings
    with pytest.raises(UnbraidError, match=r"set-up 3.*No channel"):
        merged(records)


def in_one_table(records):
    table = np.full((len(NAMES), sum(record.samples for record in records)), np.nan)
    start = 0
    for record in records:
        rows = [NAMES.index(name) for name in record.channels]
        table[rows, start : (start := start + record.samples)] = record.signals
    return table


def test_channels_that_take_turns_give_each_mode_once_with_its_response():
    table = in_one_table(setups())

    result = run([make_record(table, RATE, channels=NAMES)], RunOptions(), device="cpu")

    assert macs(result.summary).min() > 0.99
    assert "channels_take_turns" in codes(result.summary)
    left = table - np.array(result.summary.mixing) @ result.means
    assert (np.nanstd(left, 1) < 0.2 * np.nanstd(table, 1)).all()


def test_turns_are_found_through_overlaps_and_dropouts():
    table = in_one_table(setups())
    table[0, 4000:4200] = table[3, 3900:4000] = 1.0
    table[1, 5000:5600] = table[2, ::7] = np.nan

    turns = find_turns(table)

    assert [own for _, own in turns] == list(map(sorted, FIXED))
    assert [span.start for span, _ in turns] == pytest.approx([0, 4000, 8000], abs=100)


def test_gaps_in_channels_that_also_run_together_are_no_turns():
    table = np.random.default_rng(0).normal(size=(3, 10_000))
    table[0, :3000] = table[1, 7000:] = table[2, 1000:2000] = np.nan

    assert find_turns(table) == []


FIRST, SECOND = setup(0, [0, 1], samples=500), setup(1, [1, 2], samples=500)


@pytest.mark.parametrize(
    ("records", "fields", "cause"),
    [
        ([FIRST], {}, "two set-ups or more"),
        ([FIRST, setup(1, [2, 3], samples=500)], {}, "no working channel in common"),
        ([FIRST, replace(SECOND, signals=SECOND.signals * [[0], [1]])], {}, "no working channel"),
        ([FIRST, replace(SECOND, sample_rate=None)], {}, "sample_rate"),
        ([make_record(FIRST.signals, RATE)] * 2, {}, "have no names"),
        ([FIRST, SECOND], {"model": {"method": "fastica"}}, "does not look for"),
        ([FIRST, SECOND], {"reference_modes": [{"frequency": 2, "shape": {"p9": 1}}]}, "'p9'"),
    ],
)
def test_what_cannot_be_merged_is_refused_with_its_cause(records, fields, cause):
    with pytest.raises(UnbraidError, match=cause):
        check_request(records, RunOptions(setups=True, **fields))
