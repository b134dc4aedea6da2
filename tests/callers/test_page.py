"""The page in a real browser, against the real service."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.service.first_release import beam, beam_job

PATIENCE_MS = 60_000
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")
expect.set_options(timeout=PATIENCE_MS)

DROP = """files => {
    const dataTransfer = new DataTransfer();
    for (const [name, text] of files) dataTransfer.items.add(new File([text], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""
OVERFLOW = "root => [root.scrollWidth - root.clientWidth, root.scrollHeight - root.clientHeight]"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def page(browser):
    """A phone's window, in which no script may fail and the page's policy must block nothing."""
    page, faults = browser.new_page(viewport={"width": 390, "height": 800}), []
    page.set_default_timeout(PATIENCE_MS)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    yield page
    page.close()
    assert faults == []


def test_drop_files_read_the_report_and_download_the_result(page, service, files, signals):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(service.url)
    page.get_by_label("Method").select_option("pca")
    page.get_by_label("Sources").fill("2")
    hostile = "<img src=x onerror=alert(1)>.csv"

    page.evaluate(DROP, [[hostile, files[0].read_text()], ["b.csv", files[1].read_text()]])

    report = page.frame_locator("#report")
    expect(report.locator(".lead")).to_be_visible()
    expect(report.locator(".lead")).to_contain_text("2 components in 3 channels, 400 samples")
    assert hostile in report.locator("h1").inner_text()
    assert hostile in page.locator("#chosen").inner_text()
    assert report.locator("html").evaluate(OVERFLOW) == [0, 0]
    assert page.locator("html").evaluate(OVERFLOW)[0] == 0

    page.reload()
    with page.expect_download() as download:
        page.get_by_role("button", name="npz").click()
    with np.load(download.value.path()) as result:
        explained = result["mixing"] @ result["means"] + result["offsets"][:, None]
    np.testing.assert_allclose(explained, signals, atol=1e-3)
    assert all(url.startswith(service.url) for url in asked)


def test_a_refusal_points_to_the_field_that_settles_it(page, service, tmp_path, signals):
    np.savez(tmp_path / "two.npz", north=signals[:2], south=signals[:, :300])
    page.goto(service.url)
    page.get_by_label("Method").select_option("pca")

    page.locator("#files").set_input_files(tmp_path / "two.npz")

    expect(page.get_by_role("alert")).to_contain_text("south")
    expect(page.get_by_label("Dataset")).to_be_focused()
    page.get_by_label("Dataset").fill("south")
    page.get_by_label("Columns").fill("0, 2")
    page.get_by_label("Sample rate").fill("12.5")
    page.keyboard.press("Enter")
    lead = page.frame_locator("#report").locator(".lead")
    expect(lead).to_contain_text("2 channels, 300 samples at 12.5 Hz")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_compare_with_a_baseline_and_follow_the_fleet_to_its_report(page, service, tmp_path):
    jobs = [beam_job(service, day)["id"] for day in (1, 2)]
    service.http.put("/baselines/pier%201", json={"jobs": jobs}).raise_for_status()
    table = np.vstack([np.arange(1500) / 20, beam(3, stiffness=0.6).signals, np.full(1500, 1.5)]).T
    path, header = tmp_path / "pier.csv", "time,middle,quarter,air"
    np.savetxt(path, table, delimiter=",", header=header, comments="")
    page.goto(service.url)
    page.get_by_text("More options").click()
    page.get_by_label("Baseline").fill("pier 1")
    expect(page.locator("#names option[value='pier 1']")).to_be_attached()
    page.get_by_label("Conditions").fill("temperature=air, wind=3")
    page.get_by_label("Recorded at").fill("2025-02-03T04:05")

    page.locator("#files").set_input_files(path)

    frame = page.frame_locator("#report")
    expect(frame.locator("#comparison")).to_contain_text("2 changed")
    job = service.job({"id": page.url.partition("#job=")[2]})
    assert job["conditions"] == {"temperature": 1.5, "wind": 3}
    page.get_by_role("button", name="Show my structures").click()
    frame.get_by_role("link", name="pier 1").click()
    expect(frame.locator(".lead")).to_contain_text("Last record 2025-02-03 04:05")
    assert frame.locator("html").evaluate(OVERFLOW) == [0, 0]


def test_asks_for_a_key_shows_progress_outlasts_an_outage_and_cancels(page, idle_service, files):
    page.goto(idle_service.url)
    page.locator("#files").set_input_files(files[0])
    expect(page.get_by_label("API key")).to_be_focused()
    page.get_by_label("API key").fill(idle_service.key)
    page.get_by_role("button", name="Separate").click()
    expect(page.get_by_role("status")).to_contain_text("Waiting for a worker")
    job = {"id": page.url.partition("#job=")[2]}

    held = []
    page.route("**/jobs/*", lambda route: held.append(route))
    for answer, stage in [
        ({"json": {"status": "running", "progress": 0.425}}, "Separating: 42%"),
        ({"status": 503}, "Trying again"),
    ]:
        while not held:
            page.wait_for_timeout(50)
        held.pop().fulfill(**answer)
        expect(page.get_by_role("status")).to_contain_text(stage)
    page.unroute("**/jobs/*")
    page.get_by_role("button", name="Cancel").click()

    expect(page.get_by_role("alert")).to_have_text("Cancelled.")
    assert idle_service.job(job)["status"] == "cancelled"
