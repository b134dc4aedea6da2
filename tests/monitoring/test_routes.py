"""What the routes refuse, what they show, and to whom."""

import csv
import io
import re
from html import escape

import pytest
import schemathesis
from prometheus_client.parser import text_string_to_metric_families

from tests.monitoring.site import OTHER_KEY, RECORD, SIGNALS, hour
from tests.service.records import QUICK, refused
from tests.service.test_openapi import CHECKS
from unbraid_client import Client

TEXT = '=<b>"Brücke" \\ 7:history?#%41'


def test_what_cannot_be_compared_is_refused_at_submission(site):
    job = site.learn()["records"][0]["job"]
    jobs = len(list(site.client.jobs()))

    for fields, code, *words in [
        ({"baseline": "towre"}, "invalid_baseline", "'towre'"),
        ({"baseline": "a/b"}, "invalid_request", "slash"),
        ({"channels": ["x", "y", "z"]}, "invalid_baseline", "'x', 'y', 'z'", "'a', 'b', 'c'"),
        ({"sample_rate": None}, "invalid_baseline", "sample_rate"),
        ({"model": QUICK}, "invalid_spec", "no modes"),
        ({"model": {"prior": "matern"}}, "invalid_spec", "no modes"),
        ({"model": {"from_job": job}}, "invalid_spec", "never show a change"),
        ({"recorded_at": "0001-01-01T00:00:00+02:00"}, "invalid_record", "1700"),
    ]:
        reply = site.service.submit(SIGNALS, **RECORD | {"baseline": "tower"} | fields)
        refused(reply, 422, code, *words)
    assert len(list(site.client.jobs())) == jobs


def test_a_bad_put_changes_nothing(site):
    good = site.learn()
    mode, waiting = good["modes"][0], site.submit().id

    for body, code, *words in [
        ({"jobs": ["f" * 32]}, "invalid_baseline", "f" * 32),
        ({"jobs": [waiting]}, "invalid_baseline", "queued"),
        ({"jobs": []}, "invalid_request", "jobs"),
        ({"job": [waiting]}, "invalid_request", "'job' is not a field"),
        ({"false_alarm_rate": 5}, "invalid_request", "false_alarm_rate"),
        ([], "invalid_request", "object"),
        (good | {"format": 3}, "invalid_request", "Upgrade"),
        (good | {"modes": [mode]}, "invalid_request", "mode_id"),
        (good | {"channels": {"a": 1}}, "invalid_request", "each channel"),
        (good | {"persistence": 9, "history": [{}]}, "invalid_request", "history.0"),
        (good | {"jobs": [waiting]}, "invalid_baseline", "not both"),
        ({"expected_every": True}, "invalid_request", "expected_every"),
        ({"webhook_url": "http://127.0.0.1:9/"}, "invalid_request", "UNBRAID_WEBHOOK_HOSTS"),
    ]:
        refused(site.http.put("/baselines/tower", json=body), 422, code, *words)
    refused(site.http.put("/baselines/new", json={}), 422, "invalid_baseline", "jobs")
    refused(site.http.put("/baselines/tower", data={"a": 1}), 415, "unsupported_media_type")
    seen, json = "/baselines/tower/acknowledge", {"Content-Type": "application/json"}
    refused(site.http.post(seen, content="{", headers=json), 400, "malformed_request")
    refused(site.http.post(seen, json={"note": "x" * 10**6}), 413, "too_large")
    refused(site.http.post(seen, json={"notes": ""}), 422, "invalid_request", "notes")
    refused(site.http.post(seen, data={"note": ""}), 415, "unsupported_media_type")
    refused(site.http.delete("/baselines/tower/history"), 422, "invalid_request", "from")
    refused(site.http.delete("/baselines/tower/history?till=2020"), 422, "invalid_request", "till")
    refused(site.http.get("/baselines/tower?histroy=true"), 422, "invalid_request", "history")
    assert site.baselines.get("tower") == good


@pytest.mark.parametrize("time", ["20250301", "2025", "2025-03-01T00:00:00 01:00"])
def test_a_time_that_is_not_written_out_is_refused(site, time):
    site.learn(count=2)
    site.run("tower", 0)

    for reply in [
        site.http.delete("/baselines/tower/history", params={"from": time}),
        site.http.post("/baselines/tower/healthy", json={"from": time, "to": "2030-01-01"}),
        site.http.get("/jobs", params={"finished_after": time}),
        site.service.submit(SIGNALS, **RECORD, baseline="tower", recorded_at=time),
    ]:
        refused(reply, 422, "invalid_request", "RFC 3339", "%2B")
    assert site.verdicts() == ["ok"]


def test_another_owner_sees_nothing(site):
    job = site.learn()["records"][0]["job"]
    site.run("tower", 0)
    other = {"Authorization": f"Bearer {OTHER_KEY}"}
    between = {"from": "2020-01-01T00:00:00", "to": "2030-01-01T00:00:00"}

    for call in ("GET ", "GET /history", "GET /report", "DELETE ", "POST /healthy"):
        method, part = call.split(" ")
        reply = site.http.request(method, f"/baselines/tower{part}", headers=other, json=between)
        refused(reply, 404, "baseline_not_found", "'tower'")
    reply = site.http.put("/baselines/tower", json={"jobs": [job]}, headers=other)
    refused(reply, 422, "invalid_baseline", "no job")
    reply = site.service.submit(SIGNALS, other, baseline="tower", **RECORD)
    refused(reply, 422, "invalid_baseline", "no baseline")
    assert "tower" not in site.http.get("/metrics", headers=other).text
    with Client(site.service.url, OTHER_KEY) as client:
        assert client.baselines.list() == list(client.jobs(baseline="tower")) == []
    assert site.verdicts() == ["ok"]


def test_history_as_csv_and_as_a_page(site):
    site.learn(persistence=1)
    assert "No record has been compared" in site.baselines.report("tower")
    site.run("tower", 0, without=[1], extra=[(20, (1, 0, 0))])
    found = site.run("tower", 1, {"wind": -3}, shifts=[-0.05, 0, 0, 0, 0])

    rows = list(csv.DictReader(io.StringIO(site.baselines.history_csv("tower").decode())))

    assert [row["state"] for row in rows[:7]] == ["ok", "not seen", *["ok"] * 3, "new", "changed"]
    alarm = rows[6]
    assert float(alarm["frequency"]) == pytest.approx(found.modes[0].frequency)
    assert float(alarm["frequency"]) < float(alarm["low"]) < 1.75 < float(alarm["high"])
    assert (alarm["mode_id"], alarm["job"], alarm["condition wind"]) == ("m1", found.job_id, "-3.0")

    assert "1 record," in site.baselines.report("tower", end=hour(0))
    fleet = site.http.get("/baselines", headers={"Accept": "text/html,*/*"}).text
    assert "1 changed" in fleet
    assert "m1 is" in site.baselines.fleet_report()


def test_names_stay_text(site):
    exported = site.learn(conditions=lambda n: {TEXT: n})
    exported["modes"][0]["mode_id"] = TEXT
    exported["channels"] = dict.fromkeys(["a", "b", TEXT], 1)
    exported["columns"][0] = TEXT
    for record in exported["records"]:
        record["modes"][TEXT] = record["modes"].pop("m1")
    site.baselines.restore(TEXT, exported)
    site.baselines.restore(TEXT.partition(":")[0], exported)

    job = site.run(TEXT, 0, {TEXT: 1}, shifts=-0.05).job_id

    assert [each.records_compared for each in site.baselines.list()] == [0, 1, 0]
    assert [each.id for each in site.client.jobs(baseline=TEXT)] == [job]
    for page in (site.baselines.report(TEXT), site.baselines.fleet_report()):
        assert "<b>" not in page
        assert escape("=<b>") in page
    link = re.findall(r'href="(baselines.*?)"', site.baselines.fleet_report())[-1]
    assert "1 record," in site.http.get(link).text
    cells = [
        c
        for row in csv.reader(io.StringIO(site.baselines.history_csv(TEXT).decode("utf-8-sig")))
        for c in row
    ]
    assert f"'{TEXT}" in cells
    assert not any(cell.startswith("=") for cell in cells)
    families = text_string_to_metric_families(site.http.get("/metrics").text)
    gauge = next(family for family in families if family.name == "unbraid_baseline_changed")
    assert TEXT in [sample.labels["baseline"] for sample in gauge.samples]


def test_answers_match_the_openapi_document(site):
    site.learn()
    site.run("tower", 0, without=[0])
    schema = schemathesis.openapi.from_dict(site.http.get("/openapi.json").json())

    for path, query in [("", {}), ("/{name}", {"history": True}), ("/{name}/history", {})]:
        case = schema[f"/baselines{path}"]["GET"].Case(
            path_parameters={"name": "tower"}, query=query
        )
        reply = case.call_and_validate(
            site.service.url, headers=dict(site.http.headers), checks=CHECKS, proxies={"http": ""}
        )
        assert reply.status_code == 200
