"""The fleet and its structures, in a real browser."""

import csv
import io
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.console.records import as_csv, observe, observed, path, rows, table
from tests.running import eventually

DAMAGED = rows(range(20)) + rows(range(20, 26), shift=-0.03)
BAND = (181, 208, 242)


@pytest.fixture
def site(console):
    """Leaves the service with no structure that it did not have before."""

    def names():
        return {each["name"] for each in console.service.http.get("/baselines").json()["baselines"]}

    before = names()
    yield console.service
    for name in names() - before:
        console.service.http.delete(path(name))


def upload(field, name, text):
    field.set_input_files({"name": name, "mimeType": "text/plain", "buffer": text.encode()})


def test_the_fleet_puts_trouble_first_and_refreshes_itself(console, site):
    page = console.page
    observed(site, "pier-32", rows(range(3)), expected_every=1)
    for name in ("pier-10", "pier-2"):
        observed(site, name, rows(range(3)))
    eventually(lambda: site.http.get(path("pier-32")).json()["reason"] == "overdue")
    page.clock.install()

    console.open("baselines")

    page.get_by_label("Find a structure").fill("pier-")
    shown = page.locator("#fleet tbody tr:visible")
    expect(shown).to_contain_text([re.compile(r"pier-32\s+overdue"), "pier-2", "pier-10"])
    observe(site, "pier-10", DAMAGED[20:])
    page.clock.run_for(15_000)
    changed = re.compile(r"pier-10\s+changed\s+m2 is [23]\.\d+% lower")
    expect(shown).to_contain_text([changed, "pier-32", "pier-2"])
    console.fits("fleet")
    console.link("pier-10").click()
    expect(page.locator("h1")).to_have_text("pier-10")


def test_an_alarm_is_explained_traced_seen_and_adopted(console, site):
    page, name = console.page, "span <b> & 50%?"
    observed(site, name, DAMAGED)
    console.open("#/fleet")
    console.link(name).click()

    expect(console.lead).to_contain_text(re.compile(r"changed m2 is [23]\.\d+% lower"))
    expect(page.locator("header")).to_contain_text("Changed since 2025-01-21 12:00")
    latest = page.locator("#modes tr", has_text="m2").locator("[data-label='Latest (Hz)']")
    expect(latest).to_have_text(f"{DAMAGED[-1]['frequencies'][1]:.4f}")
    console.fits("changed")

    page.locator("#alarms [data-label='Raised by'] a").click()
    expect(page.locator("#history h2")).to_contain_text("1 record, 2025-01-23 12:00")
    console.field("From").fill("2025-01-19")
    console.field("To").fill("2025-01-22")
    console.press("Show")
    expect(page.locator("#history h2")).to_contain_text("4 records")
    saved = csv.DictReader(io.StringIO(console.download("History CSV").read_text()))
    assert [row["state"] for row in saved if row["mode_id"] == "m2"] == 2 * ["ok"] + 2 * ["changed"]
    console.link("Whole history").click()
    expect(page.locator("#history h2")).to_contain_text("26 records")

    console.press("Mark as seen")
    console.field("Note").fill("Inspection on Monday")
    console.press("Save the note")
    expect(page.locator("header")).to_contain_text("Inspection on Monday")
    assert site.http.get(path(name)).json()["state"] == "changed"

    console.press("Adopt as healthy")
    console.fits("adopt")
    console.press("Adopt these records")
    expect(page.locator(".notice[role=status]")).to_contain_text("The band of m2 went from")
    expect(page.locator("#alarms .tag")).to_have_text("cleared")
    expect(page.locator(".lead .tag")).to_have_text("ok")
    expect(page.locator("main .changed")).to_have_count(0)
    console.fits("adopted")


def test_a_year_with_an_outage_and_a_record_in_2099_can_be_read(console, site):
    page = console.page
    history = rows([*range(120), *range(200, 355), 27_100]) + rows(range(355, 365), shift=-0.01)
    observed(site, "tower", history)

    console.open("#/structures/tower")

    expect(page.locator("#history h2")).to_contain_text(
        "285 records, 2025-01-01 12:00 to 2025-12-31"
    )
    expect(page.locator("#history .notice")).to_contain_text("1 record dated 2099")
    console.fits("year")
    chart = page.locator(".live", has=page.get_by_label("Shift of m2 over time"))
    area = chart.locator(".u-over")
    pixels = np.array(Image.open(io.BytesIO(area.screenshot())).convert("RGB"), int)
    band = (pixels == BAND).all(2)
    alarms = pixels[..., 0] - pixels[..., 1] > 100
    columns = band.any(0)[np.rint(np.array([0.2, 0.44, 0.8]) * band.shape[1]).astype(int)]
    assert columns.tolist() == [True, False, True]
    assert np.flatnonzero(alarms.any(1)).min() > np.flatnonzero(band[:, alarms.any(0)].any(1)).max()
    assert band.any(1).mean() > 0.15

    area.hover(position={"x": 0.97 * band.shape[1], "y": 0.9 * band.shape[0]})
    expect(chart.locator("output")).to_have_text(
        re.compile(r"2025-12-\d\d 12:00: -[01]\.\d+ alarm")
    )
    console.drag_across(area, 0.1, 0.2)
    expect(page.locator("#history h2")).to_contain_text(re.compile(r"^3\d records, 2025-0[12]"))
    page.go_back()
    expect(page.locator("#history h2")).to_contain_text("285 records")


def test_a_baseline_from_a_table_is_fed_changed_exported_and_deleted(console, site):
    page = console.page
    console.open("#/baselines/new")
    console.field("Name").fill("deck")
    console.field("Made from").select_option("file")
    upload(
        page.locator("[type=file]"),
        "old.csv",
        as_csv(rows(range(-40, 0))).replace("temperature", "xi"),
    )
    console.press("Make the baseline")
    expect(console.alert).to_contain_text("with “Frequencies” and “Conditions”.")
    console.field("Conditions (their columns, or none)").fill("none")
    console.press("Make the baseline")
    expect(console.lead).to_contain_text("No record has been compared yet")

    console.press("Add records")
    upload(page.locator("[type=file]"), "new.csv", as_csv(DAMAGED[18:]))
    console.press("Compare these frequencies")
    expect(page.get_by_role("status")).to_contain_text("Compared 8 records, of which 6 had changed")
    expect(page.locator("header")).to_contain_text(
        "A condition was given that the baseline does not"
    )

    console.press("Settings")
    console.fits("settings")
    console.field("Webhook").fill("http://127.0.0.1:9/told")
    console.press("Save the settings")
    expect(console.alert).to_contain_text("UNBRAID_WEBHOOK_HOSTS")
    console.field("Webhook").fill("")
    console.field("A record every (min)").fill("90")
    page.get_by_label("m2 at").uncheck()
    console.press("Save the settings")
    expect(page.locator("#modes tr", has_text="m2")).to_contain_text("dropped")
    expect(page.locator("#history")).to_contain_text("m2, no longer followed")

    console.press("Export or delete")
    export = console.download("Export the baseline with its history").read_text()
    console.field("From (UTC)").fill("2025-01-25")
    console.field("To (UTC)").fill("2025-01-26")
    console.press("Forget these records")
    expect(page.locator("#history h2")).to_contain_text("6 records")
    console.press("Export or delete")
    console.press("Delete the structure")
    console.link("New baseline").click()
    console.field("Name").fill("deck again")
    console.field("Made from").select_option("file")
    upload(page.locator("[type=file]"), "deck.json", export)
    console.press("Make the baseline")
    expect(page.locator("#history h2")).to_contain_text("8 records")
    assert site.http.get(path("deck again")).json()["expected_every"] == 5400
    assert site.http.get(path("deck")).status_code == 404


@pytest.mark.parametrize("console", ["on_phone"], indirect=True)
def test_a_baseline_from_files_and_a_record_in_windows_against_it(console, site):
    page = console.page
    console.open()
    console.unfold("More options")
    console.field("Several files are").select_option("records")
    console.drop(table("monday.csv"), table("tuesday.csv", seed=2))
    for name in ("monday.csv", "tuesday.csv"):
        expect(page.locator("tr", has_text=name)).to_contain_text("2 modes")
    console.open("#/baselines/new")
    console.field("Name").fill("beam")
    for name in ("monday.csv", "tuesday.csv"):
        page.get_by_label(name).check()
    console.fits("new-baseline")
    console.press("Make the baseline")

    console.press("Add records")
    console.link("Compare a record").click()
    console.field("Fit every (s)").fill("37.5")
    console.field("Conditions").fill("wind=3")
    console.field("Recorded at (UTC)").fill("2025-02-03T04:05")
    console.drop(table("friday.csv", seed=3))

    expect(console.lead).to_contain_text("2 windows")
    expect(page.locator("#windows canvas").first).to_be_visible()
    console.fits("windows")
    job = console.job()
    assert job["conditions"] == {"wind": 3}
    console.link("Open beam").click()
    page.locator("#records").get_by_role("link", name="2025-02-03 04:05").first.click()
    assert console.job()["id"] == job["id"]


def test_webhook_failures_and_the_secret_are_shown(on_desktop):
    console = on_desktop
    console.open("#/webhooks")
    expect(console.lead).to_contain_text("UNBRAID_WEBHOOK_HOSTS")
    failure = {
        "type": "job.failed",
        "url": "https://a.test",
        "at": "2025-01-01T00:00:00Z",
        "error": "HTTP 500",
    }
    failing = console.service.http.get("/webhooks").json() | {
        "enabled": True,
        "failures": [failure],
    }
    console.page.route("**/webhooks", lambda route: route.fulfill(json=failing))
    console.page.reload()

    expect(console.page.locator("tbody")).to_contain_text("https://a.test: HTTP 500given up")
    console.press("Show the secret")
    secret = console.service.http.get("/webhooks/secret").json()["secret"]
    expect(console.page.locator("#secret")).to_have_text(secret)
