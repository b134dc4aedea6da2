"""Signing in and out, wrong addresses, and the API's reference, in a real browser."""

import httpx
from playwright.sync_api import expect

from tests.console.driving import KEYS
from tests.console.records import observed
from tests.service.records import QUICK, mixed


def test_one_sign_in_serves_links_and_tabs_and_leaves_nothing_behind(signed_out):
    console, page = signed_out, signed_out.page
    observed(console.service, "north's own")
    job = console.service.separate(mixed(), model=QUICK)
    console.open(f"jobs/{job['id']}/report")
    console.link("Sign in and go on").click()
    console.sign_in("a guess")
    expect(console.alert).to_have_text("This service does not know that key.")
    console.fits("sign-in")

    console.sign_in(KEYS["north"])

    expect(page.locator("#channels")).to_be_visible()
    expect(page).to_have_url(f"{console.url}/jobs/{job['id']}/report")
    [cookie] = page.context.cookies()
    assert cookie["httpOnly"]
    assert cookie["path"] == httpx.URL(console.url).path
    assert KEYS["north"] not in cookie["value"]
    other = page.context.new_page()
    for tab in (other, page):
        tab.goto(f"{console.url}/#/fleet")
        expect(tab.locator("#owner")).to_have_text("north")
        expect(tab.locator("#fleet")).to_contain_text("north's own")

    console.press("Sign out")
    console.sign_in(KEYS["south"])

    for tab in (other, page):
        expect(tab.locator("#owner")).to_have_text("south")
        expect(tab.locator(".lead")).to_contain_text("no structure yet")
    copied = {"Cookie": f"{cookie['name']}={cookie['value']}"}
    assert httpx.get(f"{console.url}/jobs", headers=copied, trust_env=False).status_code == 401


def test_a_page_on_another_port_cannot_use_the_session(on_phone, service):
    """The nearest that another site can get: the browser sends it the same cookies."""
    console = on_phone
    job = console.service.separate(mixed(), model=QUICK)
    stranger = console.page.context.new_page()
    stranger.goto(f"{service.url}/healthz")
    target = f"{console.url}/jobs/{job['id']}/cancel"

    with stranger.expect_response(target) as answer:
        stranger.evaluate(
            """action => document.body.appendChild(
                Object.assign(document.createElement("form"), { action, method: "POST" })
            ).submit()""",
            target,
        )

    assert answer.value.status == 403


def test_a_wrong_address_or_a_lost_connection_gives_words_and_a_way_on(console):
    page = console.page
    for address, words in (
        ("jobz/1/", "There is no page at this address"),
        (f"jobs/{'0' * 32}/report", "no job"),
        ("#/flet", "There is no page at this address"),
    ):
        console.open(address)
        expect(page.locator("main")).to_contain_text(words)
        console.link("the fleet").click()
        expect(console.link("New baseline")).to_be_visible()
    console.open("#/structures/100%")
    expect(console.alert).to_contain_text("100%")

    page.context.set_offline(True)
    console.link("Jobs").click()
    expect(console.alert).to_contain_text("cannot be reached. Check your connection. Trying again")
    page.context.set_offline(False)
    expect(console.alert).to_be_hidden()


def test_the_reference_names_the_service_and_can_call_it(console):
    page = console.page
    console.open("docs")

    expect(page.locator("#examples")).to_contain_text(f"file=@record.csv {console.url}/separate")
    route = page.locator(".opblock", has=page.locator("[data-path='/methods']"))
    route.locator(".opblock-summary-control").click()
    console.press("Try it out")
    console.press("Execute")
    expect(route.locator(".request-url")).to_contain_text(f"{console.url}/methods")
    expect(route.locator(".live-responses-table")).to_contain_text("half-avae")
