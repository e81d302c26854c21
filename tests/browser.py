"""Open a page in a real Chromium: the one named by SOFTSENSOR_BROWSER, or one on PATH.

    with visit(path.as_uri()) as seen:
        assert seen.page.title() == "..."
    assert not seen.outside and not seen.problems

Without a browser the test is skipped, or fails if SOFTSENSOR_REQUIRE_TOOLS=1.
"""

import os
import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from playwright.sync_api import Page, sync_playwright

from tests.tools import require


@dataclass
class Visit:
    page: Page
    requests: list = field(default_factory=list)  # every address asked for, the page's own first
    outside: list = field(default_factory=list)  # those of another origin, which were not sent
    problems: list = field(default_factory=list)  # script errors, console errors and dialogs


def find_browser():
    chosen = os.environ.get("SOFTSENSOR_BROWSER")
    names = [chosen] if chosen else ["chromium", "chromium-browser"]
    return require(next(filter(None, map(shutil.which, names)), None), names[0])


@contextmanager
def visit(url, width=1200, height=900, **page_options):
    """A browser for each visit: Playwright's event loop must not outlive the test, or it would
    break later tests that run their own."""
    executable = find_browser()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable)
        try:
            viewport = {"width": width, "height": height}
            seen = Visit(browser.new_page(viewport=viewport, **page_options))
            _watch(seen, urlsplit(url)[:2])
            seen.page.goto(url)
            yield seen
        finally:
            browser.close()


def _watch(seen, origin):
    def on_request(route):
        seen.requests.append(route.request.url)
        if urlsplit(route.request.url)[:2] == origin:
            route.continue_()
        else:
            seen.outside.append(route.request.url)
            route.abort()

    def on_dialog(dialog):
        seen.problems.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    def on_console(message):
        if message.type == "error":
            seen.problems.append(message.text)

    seen.page.route("**/*", on_request)
    seen.page.on("dialog", on_dialog)
    seen.page.on("console", on_console)
    seen.page.on("pageerror", lambda error: seen.problems.append(str(error)))
