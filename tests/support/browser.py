"""Debian's Chromium, which can reach nothing but loopback."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from fleetlog.actors.operations.access.browsers import issue_code
from tests.support.clients import address
from tests.support.programs import program

DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 780}, "is_mobile": True, "has_touch": True}
expect.set_options(timeout=60_000)


@contextmanager
def chromium():
    path, closed = program("chromium"), "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[closed, "--disable-gpu", "--disable-quic"])


def sign_in_link(fleetlog):
    with fleetlog.caller() as caller:
        return f"{address(fleetlog)}/#code={issue_code(caller)}"


@contextmanager
def tab(browser, link, **device):
    """A new browser's page, whose `errors` gathers those of the console."""
    with browser.new_context(**device) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.errors = []
        page.on("console", lambda line: line.type in ("error", "warning") and page.errors.append(line.text))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.goto(link)
        yield page


def visit(page, place):
    page.evaluate("place => location.hash = place", f"#/{place}")
    page.wait_for_selector(f"[data-loaded={place.partition('/')[0].partition('?')[0]}]")
