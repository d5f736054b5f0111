"""One real browser for all these tests. A script error or a policy violation fails any of them."""

import contextlib
import shutil

import pytest
import ready_made
from playwright.sync_api import Error, expect, sync_playwright
from starlette.responses import HTMLResponse
from support import eventually

from console.serving import anyone, serving
from journal import console

_FEATURES_OFF = [
    # Chromium draws these parts of its window with a process for each, even when headless.
    *("InitialWebUI", "PreloadTopChromeWebUI", "WebUIOmniboxAimPopup", "WebUIOmniboxPopup"),
    # Our flag replaces Playwright's, which turns off these: they disturb navigation, or go online.
    *("AvoidUnnecessaryBeforeUnloadCheckSync", "DestroyProfileOnBrowserClose", "PaintHolding"),
    *("AimEnabled", "HttpsFirstBalancedModeAutoEnable", "HttpsUpgrades", "LensOverlay"),
    *("MediaRouter", "NetworkTimeServiceQuerying", "OptimizationHints", "PreconnectToSearch"),
]
_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    f"--disable-features={','.join(_FEATURES_OFF)}",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-first-run",
    "--no-proxy-server",
]
# With the console's opener policy, so that the tab keeps its process. about:blank would not.
_BLANK = HTMLResponse("", headers={"Cross-Origin-Opener-Policy": "same-origin"})


@pytest.fixture(scope="package")
def browser():
    if (path := shutil.which("chromium")) is None:
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_QUIET)


@pytest.fixture
def target(request, tmp_path):
    """SQLite, unless the test is parametrized indirectly with "postgres"."""
    if getattr(request, "param", None) == "postgres":
        return request.getfixturevalue("postgres_url")
    return str(ready_made.copy_to(tmp_path / "journal.db"))


class Tab:
    """A browser's tab, with a server of its own that passes requests to `application`."""

    def __init__(self, browser, stack):
        self.application, self._requests = None, 0
        address, complaints = stack.enter_context(serving(self)), []
        self.page = page = stack.enter_context(browser.new_context(base_url=address)).new_page()
        page.address, page.complaints = address, complaints

        def complain(message):
            # A refusal's status is logged as an error too.
            if message.type == "error" and not message.text.startswith("Failed to load resource"):
                complaints.append(message.text)

        page.on("console", complain)
        page.on("pageerror", complaints.append)
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))

    async def __call__(self, scope, receive, send):
        self._requests += 1
        try:
            await self.application(scope, receive, send)
        finally:
            self._requests -= 1

    def clear(self):
        """Leave nothing running for the next test, and return the complaints that came so far."""
        self.page.wait_for_timeout(0)  # Delivers the events that are on their way.
        complaints = [*self.page.complaints]
        self.page.unroute_all()
        self.application = _BLANK
        eventually(self._is_blank)
        eventually(lambda: not self._requests)
        self.page.complaints.clear()
        return complaints

    def _is_blank(self):
        with contextlib.suppress(Error):  # A navigation that the test began may interrupt this one.
            return self.page.goto("/")


@pytest.fixture
def browse(browser):
    """A function from an ASGI application to a new tab, whose `goto` takes its paths."""
    tabs = []
    with contextlib.ExitStack() as stack:

        def open_tab(application):
            tabs.append(tab := Tab(browser, stack))
            tab.application = application
            return tab.page

        yield open_tab
    assert [each for tab in tabs for each in tab.page.complaints] == []


@pytest.fixture(scope="package")
def shared_tab(browser):
    """Opening a tab starts a process, which costs more than most tests do."""
    with contextlib.ExitStack() as stack:
        yield Tab(browser, stack)


@pytest.fixture
def page(shared_tab, journal):
    """A tab that may act. To change its clock, its size or its cookies, use `browse` instead."""
    shared_tab.application = console.app(journal, authorize=anyone)
    yield shared_tab.page
    assert shared_tab.clear() == []
