"""A real browser on two real services, which between them differ in all that the console meets."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.driving import KEYS, PATIENCE_MS, Console
from tests.console.proxy import behind_prefix
from tests.running import Service

DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True}


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture(scope="package")
def keyed(tmp_path_factory):
    """A service with two owners, and its address behind a proxy's prefix."""
    keys = ",".join(f"{owner}:{key}" for owner, key in KEYS.items())
    with (
        Service(tmp_path_factory.mktemp("keyed"), key=KEYS["north"], api_keys=keys) as service,
        behind_prefix(service.url) as url,
    ):
        yield service, url


def _visit(window, service, url):
    """No script may fail or be blocked by the page's policy, and nothing comes from elsewhere."""
    page, faults = window.new_page(), []
    page.set_default_timeout(PATIENCE_MS)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda sent: sent.url.startswith((url, "data:")) or faults.append(sent.url))
    page.on("dialog", lambda question: question.accept())
    yield Console(page, service, url)
    window.close()
    assert faults == []


@pytest.fixture
def on_desktop(browser, service):
    yield from _visit(browser.new_context(**DESKTOP), service, service.url)


@pytest.fixture
def signed_out(browser, keyed):
    yield from _visit(browser.new_context(**PHONE), *keyed)


@pytest.fixture
def on_phone(signed_out):
    headers = {"Authorization": f"Bearer {KEYS['north']}"}
    expect(signed_out.page.request.post(f"{signed_out.url}/session", headers=headers)).to_be_ok()
    return signed_out


@pytest.fixture(params=["on_desktop", "on_phone"])
def console(request):
    """On a desktop without keys, then on a phone with keys and behind a prefix."""
    return request.getfixturevalue(request.param)
