"""A console on a port of its own, and journals with something to show."""

import contextlib
import socket
import threading

import pytest
import uvicorn
from playwright.sync_api import expect
from support import eventually, sql
from worker import tools

from journal import Failed, RetryPolicy, Uncertain, admin

TOKEN = "a-token-for-the-tests"
HOSTILE = "</td></pre>\"'><script>alert(1)</script><img src=x onerror=alert(1)>&amp;<hx-partial>"

both_databases = pytest.mark.parametrize("target", ["sqlite", "postgres"], indirect=True)


def anyone(request, access):
    return True


@contextlib.contextmanager
def serving(application):
    """Yields the address of an ASGI application."""
    server = uvicorn.Server(uvicorn.Config(application, log_config=None, lifespan="off"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@contextlib.contextmanager
def working(journal):
    """A worker that the console already lists."""
    with tools.working(journal, concurrency=3, poll=0.5):
        eventually(lambda: admin.workers(journal))
        yield


def fail(journal, *keys, kind="mail", error="the provider is down", payload=None):
    """Returns the operation."""

    @journal.operation(kind, retry=RetryPolicy(attempts=1))
    def send(intent, _):
        raise ConnectionError(error)

    for key in keys:
        with pytest.raises(Failed):
            send.run(payload, key=key)
    return send


def leave_uncertain(journal, *keys, kind="charge"):
    @journal.operation(kind, at_most_once=True)
    def charge(intent, _):
        raise TimeoutError("the bank did not answer")

    for key in keys:
        with pytest.raises(Uncertain):
            charge.run(None, key=key)


def states(target):
    return [state for (state,) in sql(target, "SELECT state FROM journal_intents ORDER BY id")]


def operator_actions(journal, intent_id):
    timeline = admin.show(journal, intent_id).timeline
    return [(each.event, each.detail) for each in timeline if each.event.startswith("operator")]


def press(page, name):
    page.locator("main").get_by_role("button", name=name, exact=True).first.click()
    expect(page.locator("dialog")).to_be_visible()


def confirm(page, reason):
    page.get_by_label("Reason").fill(reason)
    page.locator("dialog [type=submit]").click()


def problem(page):
    return page.locator("dialog .actions").get_by_role("alert")
