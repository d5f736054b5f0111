"""A long search or bulk action shows its progress, stops when told to, and can be run again."""

import threading

import pytest
from playwright.sync_api import expect
from support import eventually, sql

from console.serving import fail, problem, states
from journal.console import progress

pytestmark = pytest.mark.slow


@pytest.fixture
def stopped(monkeypatch):
    """Any work counts as long, and rests after its first batch until it is stopped, once."""
    was_stopped, report = threading.Event(), progress.Progress.__call__

    def rest(meter, done, total):
        report(meter, done, total)
        if 0 < done < total and not was_stopped.is_set():
            eventually(lambda: meter.is_stopped)
            was_stopped.set()
            report(meter, done, total)

    monkeypatch.setattr(progress, "_QUICK_S", 0)
    monkeypatch.setattr(progress.Progress, "__call__", rest)
    return was_stopped


def add_rows(target, count, state):
    sql(
        target,
        f"""
        WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
        INSERT INTO journal_intents (domain, kind, state, created_at, settled_at, payload)
        SELECT 'default', 'mail', '{state}', datetime(), datetime(), '{{"order":' || i || '}}'
        FROM n
        """,
    )


def test_a_payload_search(page, journal, target, stopped):
    fail(journal, "k")
    add_rows(target, 25_000, "done")
    page.goto("/intents?state=done&payload=order%3D7")
    expect(page.locator("#search output")).to_contain_text("%")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#search").get_by_role("alert")).to_contain_text("Stopped")
    assert stopped.wait(30)
    page.reload()
    expect(page.locator("#picked tbody a.name")).to_have_text(["#8 mail"])
    expect(page.locator("#liveness")).to_have_text("Not live")


@pytest.mark.parametrize("end", ["Esc", "a stop that reaches another process", "a lost server"])
def test_a_bulk_retry_that_ends_early_says_how_far_it_got(page, journal, target, stopped, end):
    def retry_all(count):
        page.goto("/intents?state=failed")
        page.get_by_role("button", name="Retry all").click()
        expect(page.locator("dialog h2")).to_have_text(f"Retry {count} intents")
        page.get_by_label("Reason").fill("it is back")

    fail(journal, "k")
    add_rows(target, 149, "failed")
    stopped.set()  # The preview may run to its end.
    retry_all(150)
    stopped.clear()
    page.keyboard.press("Enter")
    expect(page.locator("dialog output")).to_have_text("100 of 150")
    if end == "Esc":
        page.keyboard.press("Escape")
        expect(page.locator("dialog h2")).to_have_text("100 intents retried")
        expect(page.locator("dialog")).to_contain_text("50 were not reached")
    elif end == "a lost server":
        page.evaluate("stop()")  # The browser drops its connections.
        expect(problem(page)).to_contain_text("connection was lost. At least 100 of 150")
        page.complaints[:] = [each for each in page.complaints if "htmx:error" not in each]
    else:
        page.route("**/bulk/stop", lambda route: route.fulfill(status=404))
        page.get_by_role("button", name="Stop").click()
        expect(problem(page)).to_contain_text("Stopped. At least 100 of 150")
    assert stopped.wait(30)
    assert states(target) == ["pending"] * 100 + ["failed"] * 50

    retry_all(50)
    page.keyboard.press("Enter")
    expect(page.locator("dialog h2")).to_have_text("50 intents retried")
    assert states(target) == ["pending"] * 150
