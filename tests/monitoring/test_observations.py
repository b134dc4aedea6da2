"""Frequencies from other tools: as JSON, and as tables the way that engineers save them."""

import numpy as np
import pytest

from tests.monitoring.planted import FREQUENCIES
from tests.monitoring.site import hour
from tests.service.records import refused
from unbraid_client import Refused
from unbraid_core.monitoring.baseline import InvalidBaseline
from unbraid_core.monitoring.table import read_rows


def rows(hours, shifts=0):
    rng = np.random.default_rng(hours[0])
    return [
        {
            "recorded_at": hour(at),
            "frequencies": FREQUENCIES * (1 + 1e-3 * (rng.normal(size=5) - at % 9) + shifts),
            "conditions": {"temperature": at % 9},
        }
        for at in hours
    ]


def test_a_baseline_of_observations_judges_observations_and_jobs(site):
    healthy, later = rows(range(30)), rows(range(30, 35), np.array([0, -0.02, 0, 0, 0]))
    healthy[3]["frequencies"][1] = later[-1]["frequencies"][0] = np.nan

    made = site.baselines.learn_from("tower", healthy, persistence=5)
    entries = site.baselines.observe("tower", later * 2)

    assert [mode["seen"] for mode in made["modes"]] == [30, 29, 30, 30, 30]
    assert all(entry["comparison"][1]["changed"] for entry in entries)
    assert entries[-1]["comparison"][0]["source"] is None
    assert site.baselines.history("tower") == entries[:5], "each is one record"
    assert (site.state(), site.standing().changed_modes) == ("changed", ["m2"])
    assert "5 records" in site.baselines.report("tower")
    jobs = [site.run("tower", at, {"temperature": 0}) for at in (40, 41, 42)]
    assert [mode.source for mode in jobs[0].comparison] == [0, 1, 2, 3, 4]
    assert site.state() == "ok"
    both = site.baselines.adopt("tower", hour(30), hour(42))
    assert (list(both["channels"]), len(both["modes"])) == (["a", "b", "c"], 5)


def test_a_place_stays_with_its_mode(site):
    healthy = [row | {"frequencies": [*row["frequencies"][::-1], None]} for row in rows(range(20))]
    site.baselines.learn_from("tower", healthy)
    site.baselines.drop("tower", "m2")

    (entry,) = site.baselines.observe("tower", healthy[:1])

    assert [mode["mode_id"] for mode in entry["comparison"]] == ["m5", "m4", "m3", "m1"]
    assert entry["verdict"] == "ok"
    with pytest.raises(Refused, match="has 5 frequencies, and needs one for each of m1, m2"):
        site.baselines.observe("tower", rows([21]))
    for bad in ({"frequencies": [-1]}, {"frequencies": [True]}, {"recorded_at": 2025}):
        body = {"observations": [{"recorded_at": "2025-01-01", "frequencies": [1]} | bad]}
        reply = site.http.post("/baselines/tower/observations", json=body)
        refused(reply, 422, "invalid_request", f"observations.0.{next(iter(bad))}")


def test_a_table_is_taken_as_a_body_and_as_a_file(site, tmp_path):
    lines = [f"{hour(n):%F %T},{2 + n % 3 / 500},{5 - n % 2 / 200},{n % 4}" for n in range(12)]
    text = "\n".join(["time,f1,f2,load", *lines, ""])
    (path := tmp_path / "new.csv").write_text("time,f1,f2,load\n2025-01-01 00:00:00,1.9,,2\n")
    send = {"content": text, "headers": {"Content-Type": "text/csv"}}

    refused(site.http.put("/baselines/tower", **send), 422, "invalid_baseline", "'load'")
    made = site.http.put("/baselines/tower?conditions=load", **send).raise_for_status().json()
    (entry,) = site.baselines.observe("tower", path)

    assert (len(made["records"]), list(made["conditions"])) == (12, ["load"])
    assert [(m["changed"], m["source"]) for m in entry["comparison"]] == [(True, 0), (False, None)]


TABLES = {
    "plain": "recorded_at,f1,f2,temperature\n2025-01-13T00:00:00Z,2.5,6.25,4.5\n"
    "2025-01-13T01:00:00Z,2.51,,-1\n2025-01-14T03:00:00Z,2.52,6.3,\n",
    "a German spreadsheet": "\ufeffDatum;Mode 1 (Hz);Mode 2 (Hz);Temp [°C]\r\n"
    "13.01.2025 00:00;2,5;6,25;4,5\r\n13.01.2025 01:00;2,51;0;-1\r\n14.01.2025 03:00;2,52;6,3;\r\n",
    "notes": "time\tfreq_1\tfreq_2\tair temp\tnote\n2025-01-13 00:00\t2.5\t6.25\t4.5\tok\n"
    "2025-01-13 01:00\t2.51\tNaN\t-1\tok\n2025-01-14 03:00\t2.52\t6.3\tNaN\tno sensor\n",
}


@pytest.mark.parametrize("text", TABLES.values(), ids=TABLES)
def test_tables_as_they_are_saved_give_the_same_rows(text, tmp_path):
    (path := tmp_path / "table").write_bytes(text.encode())

    found = list(read_rows("table.csv", path))

    assert [row.frequencies for row in found] == [[2.5, 6.25], [2.51, None], [2.52, 6.3]]
    assert [list(row.conditions.values()) for row in found] == [[4.5], [-1], []]
    assert found[2].recorded_at.isoformat() == "2025-01-14T03:00:00+00:00"


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("f1,f2\n2.5,6.1\n2.6,6.2\n", {}, "column of times"),
        ("time,sway\n2025-01-01 00:00,2.5\n", {}, "Name the frequencies.*'sway'"),
        ("time,f1,f1 sd\n2025-01-01 00:00,2.5,0.1\n", {}, "not clear.*'f1 sd'"),
        ("time,f1\n2025-01-01 00:00,2.5\n", {"frequencies": ["f2"]}, "no column 'f2'"),
    ],
)
def test_a_table_that_is_not_clear_is_refused_with_the_cause(text, options, words, tmp_path):
    (path := tmp_path / "table").write_text(text)

    with pytest.raises(InvalidBaseline, match=words):
        list(read_rows("table.csv", path, **options))
