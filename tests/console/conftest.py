"""One real browser for all these tests. A script error or a policy violation fails any of them."""

import contextlib
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from console.serving import anyone, serving
from journal import console

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-first-run",
    "--no-proxy-server",
]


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
    return str(tmp_path / "journal.db")


@pytest.fixture
def browse(browser):
    """A function from an ASGI application to a tab whose `goto` takes its paths."""
    complaints = []

    def complain(message):
        # A refusal's status is logged as an error too.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            complaints.append(message.text)

    with contextlib.ExitStack() as stack:

        def open_tab(application):
            address = stack.enter_context(serving(application))
            context = stack.enter_context(browser.new_context(base_url=address))
            tab = context.new_page()
            tab.on("console", complain)
            tab.on("pageerror", complaints.append)
            tab.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
            tab.address, tab.complaints = address, complaints
            return tab

        yield open_tab
    assert complaints == []


@pytest.fixture
def page(browse, journal):
    """A tab that may act."""
    return browse(console.app(journal, authorize=anyone))
