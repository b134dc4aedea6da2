"""Running jobs and reading their reports, in a real browser."""

import io
import json
import re

import numpy as np
import pypdf
from playwright.sync_api import expect

from tests.console.records import table
from tests.report.made import mast
from tests.service.stored_formats import beam

AGAIN = "Change the settings, or the file"
LONG = "Bridge_North/Span_3/Girder_B/Accelerometer_Vertical_"


def new_job(console):
    console.open()
    console.field("Method").select_option("pca")


def test_from_a_drop_to_the_report_its_downloads_and_back(console):
    page, hostile = console.page, "<img src=x onerror=alert(1)>.csv"
    new_job(console)
    console.unfold("More options")
    console.fits("new-job")

    console.drop(table(hostile, [f"{LONG}1", f"{LONG}2"]))

    expect(console.lead).to_contain_text("2 components in 2 channels, 1,500 samples at 20 Hz")
    expect(page.locator("h1")).to_have_text(hostile)
    expect(page.locator("#shapes")).to_contain_text(f"{LONG}2")
    console.fits("components")
    job, address = console.job(), page.url
    with np.load(console.download("npz")) as result:
        assert result["means"].shape == (2, 1500)
    saved = console.download("Report").read_text()
    assert "1,500 samples" in saved
    assert "data-chart" not in saved

    console.link("Jobs").click()
    expect(page.locator("tbody tr").first).to_contain_text(f"{hostile}succeeded2 sources")
    console.fits("jobs")
    page.go_back()
    expect(page).to_have_url(address)
    console.open(f"#job={job['id']}")
    console.press("Delete")
    expect(page.locator("h1")).to_have_text("Jobs")
    page.go_back()
    expect(console.alert).to_contain_text("See past jobs")


def test_a_file_without_a_rate_is_asked_for_one_which_no_other_file_gets(console):
    new_job(console)

    console.drop(table(rate=None))

    expect(console.alert).to_contain_text("Give its “Sample rate”")
    expect(console.field("Sample rate (Hz)")).to_be_focused()
    console.fits("asked")
    console.field("Sample rate (Hz)").fill("40")
    console.unfold("More options")
    console.field("Window (s)").fill("0, 10")
    console.page.keyboard.press("Enter")
    expect(console.lead).to_contain_text("400 samples at 40 Hz")

    console.drop(table("b.csv"), on="#channels td")

    expect(console.page.locator("h1")).to_have_text("b.csv")
    expect(console.lead).to_contain_text("1,500 samples at 20 Hz")
    console.link("Fleet").click()
    expect(console.link("New baseline")).to_be_visible()
    console.drop(table("c.csv", rate=None))
    console.press("It has none: count in samples")
    expect(console.page.locator("#sources")).to_contain_text("cycles/sample")


def test_after_a_reload_new_settings_ask_for_the_file_and_then_hold(console):
    new_job(console)
    console.field("Sample rate (Hz)").fill("50")
    console.drop(table(rate=None))
    first = console.job()
    console.page.reload()
    console.unfold(AGAIN)
    console.field("Sources").fill("1")

    console.press("Separate")

    expect(console.alert).to_contain_text("Choose the file again")
    console.drop(table(rate=None))
    expect(console.lead).to_contain_text("1 component in 2 channels, 1,500 samples at 50 Hz")
    assert console.job()["id"] != first["id"]


def test_columns_are_typed_by_name_or_ticked(console):
    def separates(*channels):
        expect(console.page.locator("#channels tbody th")).to_have_text(list(channels))
        console.unfold(AGAIN)

    new_job(console)
    console.field("Columns").fill("101, 103")
    console.drop(table(columns=["101", "1", "103"]))
    separates("101", "103")
    console.fits("columns")

    console.page.get_by_label("101", exact=True).uncheck()
    console.page.get_by_label("1", exact=True).check()
    console.press("Separate")
    separates("1", "103")

    for typed, channels in (("all", ["101", "1", "103"]), ("1", ["1"])):
        console.field("Columns").fill(typed)
        console.press("Separate")
        separates(*channels)


def test_a_refusal_names_the_field_that_settles_it(on_desktop, tmp_path):
    console, signals = on_desktop, beam(1).signals
    np.savez(tmp_path / "two.npz", north=signals, south=signals[[0, 1, 0], :900] ** [[1], [1], [2]])
    new_job(console)
    console.field("Sample rate (Hz)").fill("12.5")

    console.page.locator("#files").set_input_files(tmp_path / "two.npz")

    expect(console.alert).to_contain_text(re.compile("south.*“Dataset”"))
    expect(console.field("Dataset")).to_be_focused()
    console.field("Dataset").fill("south")
    console.field("Columns").fill("0, 2")
    console.field("Window (s)").fill("10")
    console.press("Separate")
    expect(console.alert).to_contain_text("“Window”: Give two numbers")
    console.field("Window (s)").fill("")
    console.press("Separate")
    expect(console.lead).to_contain_text("2 channels, 900 samples at 12.5 Hz")


def test_modes_are_zoomed_printed_and_refitted(console):
    def with_candidate(route):
        job = route.fetch().json()
        if job["summary"] and not job["model"].get("frequencies"):
            job["summary"]["candidates"] = [{"frequency": 8.5, "confidence": 0.3}]
        route.fulfill(json=job)

    page = console.page
    page.route(re.compile(r"(?<!console)/jobs/\w+$"), with_candidate)
    console.open()
    console.drop(table())
    expect(console.lead).to_contain_text("2 modes")
    expect(page.locator("#auto-mac td").last).to_have_text("1.00")
    console.fits("modes")

    spectrum = page.locator("#singular-values .live")
    console.drag_across(spectrum.locator(".u-over"), 0.5, 0.7)
    spectrum.locator(".u-over").hover()
    expect(spectrum.locator("output")).to_have_text(re.compile(r"^(5\.9|6)[\d.]* Hz: "))
    console.press("Zoom out")

    console.unfold(AGAIN)
    printed = [sheet.extract_text() for sheet in pypdf.PdfReader(io.BytesIO(page.pdf())).pages]
    assert printed[0].startswith("Unbraid\na.csv")
    for heading in page.locator("h2").all_inner_texts():
        assert heading in "".join(printed)
    assert not re.search("Separate|Refit|New job|Print", "".join(printed))

    page.locator("#refit").get_by_label(re.compile(r"^\s*(1\.9|2\.0)")).uncheck()
    page.get_by_label("8.500 Hz, a candidate").check()
    console.press("Refit with these")
    expect(page.locator("#settings")).to_contain_text("frequencies")
    np.testing.assert_allclose(console.job()["model"]["frequencies"], [6, 8.5], atol=0.1)


def test_sound_can_be_played(on_desktop):
    new_job(on_desktop)
    on_desktop.drop(table(rate=8000))

    player = on_desktop.page.get_by_label("Source 1", exact=True)
    expect(player).to_have_js_property("duration", 1500 / 8000)


def test_set_ups_on_a_geometry_whose_shapes_turn(on_desktop, tmp_path):
    console, page = on_desktop, on_desktop.page
    references = [{"frequency": 2.1, "shape": {"roof": 1, "east": 1.4, "west": 1.4}}]
    (tmp_path / "mast.json").write_text(mast(["east", "west", "roof"]).model_dump_json())
    (tmp_path / "model.json").write_text(json.dumps(references))
    console.open()
    console.unfold("More options")
    console.field("Geometry").set_input_files(tmp_path / "mast.json")
    console.field("Reference modes").set_input_files(tmp_path / "model.json")

    console.drop(table("1.csv", ["roof", "east"]), table("2.csv", ["roof", "west"], seed=2))

    expect(console.field("Several files are")).to_be_focused()
    console.field("Several files are").select_option("setups")
    console.press("Separate")
    expect(console.lead).to_contain_text("2 modes in 2 set-ups, 3 channels")
    expect(page.locator("#pairing")).to_contain_text("paired")
    shape = page.locator("#geometry .on-screen svg").first
    swing = shape.locator(".edges.still").get_attribute("d")
    moving = shape.locator(".edges.moving")
    first = moving.evaluate("path => path.getBBox().width")
    page.wait_for_function(
        "([path, first]) => path.getBBox().width !== first", arg=[moving.element_handle(), first]
    )
    console.fits("campaign")
    assert swing == page.locator("#geometry .in-print .edges.still").first.get_attribute("d")
    console.drag_across(shape, 0.3, 0.5)
    expect(shape.locator(".edges.still")).not_to_have_attribute("d", swing)

    page.evaluate("sessionStorage.clear()")  # as from a bookmark
    page.reload()
    console.unfold(AGAIN)
    console.field("Sources").fill("2")
    first = console.job()
    console.drop(table("1.csv", ["roof", "east"]), table("2.csv", ["roof", "west"], seed=2))
    expect(page).not_to_have_url(re.compile(first["id"]))
    kept = ("setups", "geometry", "reference_modes")
    assert [console.job()[name] for name in kept] == [first[name] for name in kept]


def test_a_job_is_followed_through_an_outage_and_cancelled(console):
    console.open()
    console.field("Method").select_option("pcl")
    console.unfold("More options")
    console.field("Steps").fill("1000000")
    console.drop(table())
    expect(console.page.get_by_role("status")).to_contain_text("Separating")

    console.page.context.set_offline(True)
    expect(console.alert).to_contain_text("The service cannot be reached")
    console.page.context.set_offline(False)
    console.press("Cancel")

    expect(console.alert).to_have_text("Cancelled.")
    assert console.job()["status"] == "cancelled"
