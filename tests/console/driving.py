"""What a person does with the console, and sees there."""

import os
from pathlib import Path

from playwright.sync_api import expect

KEYS = {"north": "north-key-0123456789", "south": "south-key-0123456789"}
# Only a failing test waits this long, so it can be ample for a loaded machine.
PATIENCE_MS = 90_000
expect.set_options(timeout=PATIENCE_MS)

DROP = """(target, files) => {
    const dataTransfer = new DataTransfer();
    for (const [name, text] of files) dataTransfer.items.add(new File([text], name));
    const drop = new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true });
    return target.dispatchEvent(drop);
}"""
# What is wider than the window, or hides some of its content sideways.
CUT_OFF = """() => [...document.querySelectorAll("html, main *")]
    .filter((each) => each instanceof HTMLElement && each.checkVisibility())
    .filter((each) => !each.closest(".uplot"))
    .filter((each) => each.getBoundingClientRect().right > innerWidth + 1
        || (!each.matches("input, select") && getComputedStyle(each).overflowX !== "visible"
            && each.scrollWidth > each.clientWidth + 1))
    .map((each) => each.outerHTML.slice(0, 80))"""


class Console:
    """A browser's page on the console of `service`, which it reaches at `url`."""

    def __init__(self, page, service, url):
        self.page, self.service, self.url = page, service, url
        self.alert, self.lead = page.get_by_role("alert"), page.locator(".lead")

    def open(self, link=""):
        self.page.goto(f"{self.url}/{link}")

    def sign_in(self, key):
        self.page.get_by_label("API key").fill(key)
        self.press("Sign in")

    def field(self, name):
        return (
            self.page.locator(".field")
            .filter(has=self.page.get_by_text(name, exact=True))
            .locator("input, select")
        )

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def unfold(self, summary):
        self.page.get_by_text(summary).click()

    def drop(self, *files, on="body"):
        """Each file is (name, text). The browser itself must be left nothing to do with them."""
        assert not self.page.locator(on).first.evaluate(DROP, [list(file) for file in files])

    def download(self, name):
        with self.page.expect_download() as download:
            self.link(name).click()
        return Path(download.value.path())

    def job(self):
        """The job whose address is shown."""
        self.page.wait_for_url("**/#/jobs/*")
        return self.service.wait({"id": self.page.url.rpartition("/")[2]})

    def fits(self, name):
        """Nothing is cut off. With SCREENSHOTS set to a folder, also saves a picture there."""
        if folder := os.environ.get("SCREENSHOTS"):
            path = Path(folder, f"{name}-{self.page.viewport_size['width']}.png")
            self.page.screenshot(path=path, full_page=True)
        assert self.page.evaluate(CUT_OFF) == []

    def drag_across(self, target, start, end):
        """From one share of its width to another."""
        target.scroll_into_view_if_needed()
        box = target.bounding_box()
        height = box["y"] + box["height"] / 2
        self.page.mouse.move(box["x"] + start * box["width"], height)
        self.page.mouse.down()
        self.page.mouse.move(box["x"] + end * box["width"], height, steps=3)
        self.page.mouse.up()
