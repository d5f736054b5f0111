"""A page follows the journal, and a refresh takes nothing from the person who is using it."""

import re

import pytest
from playwright.sync_api import expect
from support import sql

from console.serving import anyone, fail, leave_uncertain
from journal import admin, console
from journal.console import progress

pytestmark = pytest.mark.slow


@pytest.fixture
def page(browse, journal):
    """Its clock can be moved, so that a test need not wait for the next refresh."""
    page = browse(console.app(journal, authorize=anyone))
    page.clock.install()
    return page


def refreshes_in(page, milliseconds):
    page.evaluate(
        "window.sent = 0; window.real ??= fetch; fetch = (...a) => (sent++, real(...a)); 0"
    )
    page.clock.run_for(milliseconds)
    return page.evaluate("sent")


def test_typed_text_and_the_focus_survive(page, journal):
    fail(journal, "a")
    page.goto("/intents")
    page.get_by_label("Kind").fill("half ty")
    leave_uncertain(journal, "b")
    expect(page.locator("#row-2")).to_be_visible()
    page.keyboard.type("ped")
    expect(page.get_by_label("Kind")).to_have_value("half typed")
    page.locator("#row-1 a").focus()
    fail(journal, "c", kind="sms")
    expect(page.locator("#row-3")).to_be_visible()
    expect(page.locator("#row-1 a")).to_be_focused()


def test_a_form_survives_even_the_end_of_its_intent(page, journal):
    leave_uncertain(journal, "k")
    page.goto("/intents/1")
    page.get_by_role("button", name="Resolve").click()
    page.get_by_label("Give it up").check()
    page.get_by_label("Reason").fill("a long explanation")
    admin.resolve(journal, 1, "done", reason="a colleague was quicker")
    expect(page.locator("#state")).to_have_text("done")
    page.keyboard.press("Enter")
    expect(page.locator("dialog").get_by_role("alert")).to_contain_text("is done now")
    expect(page.get_by_label("Reason")).to_have_value("a long explanation")
    expect(page.get_by_label("Give it up")).to_be_checked()


def test_a_button_that_a_refresh_has_changed_does_what_it_now_says(page, journal):
    leave_uncertain(journal, "k")
    page.goto("/intents/1")
    admin.resolve(journal, 1, "failed", reason="given up")
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("dialog h2")).to_have_text("Retry #1 charge k")


def test_what_was_folded_or_unfolded_stays_so(page, journal):
    fail(journal, "k")
    page.goto("/intents/1")
    page.get_by_text("Traceback", exact=True).click()
    page.locator("#family summary .track").click()
    admin.retry(journal, 1, reason="again")
    page.clock.run_for(3000)
    expect(page.locator("#state")).to_have_text("pending")
    expect(page.locator("#attempts pre")).to_be_hidden()
    expect(page.locator("#family .events")).to_be_visible()
    assert page.locator("#family summary .mark.operator").evaluate("mark => mark.style.left")


@pytest.mark.parametrize("cause", ["a ticked row", "marked text", "the pause button"])
def test_the_page_stands_still_for(page, journal, cause):
    fail(journal, "a")
    page.goto("/intents")
    box, liveness = page.get_by_label("Select intent 1"), page.locator("#liveness")
    hold, release = {
        "a ticked row": (box.check, box.uncheck),
        "marked text": (page.locator("#row-1 .line").select_text, page.locator("h1").click),
        "the pause button": (liveness.click, liveness.click),
    }[cause]
    hold()
    leave_uncertain(journal, "b")
    expect(liveness).to_contain_text("Paused")
    assert refreshes_in(page, 10_000) == 0
    expect(page.locator("#row-2")).to_have_count(0)
    release()
    assert refreshes_in(page, 10_000) > 0
    expect(page.locator("#row-2")).to_be_visible()
    expect(liveness).to_have_text("Live")


def test_a_costly_page_is_refreshed_less_often(page, journal):
    def as_if_slow(route):
        answer = route.fetch()
        route.fulfill(response=answer, headers=answer.headers | {"server-timing": "page;dur=60000"})

    fail(journal, "a")
    assert "page;dur=" in page.goto("/intents").headers["server-timing"]
    page.route(re.compile(r"/intents\??$"), as_if_slow)
    leave_uncertain(journal, "b")
    expect(page.locator("#row-2")).to_be_visible()
    assert refreshes_in(page, 100_000) == 0
    expect(page.locator("#liveness")).to_have_text("Not live")
    page.unroute_all()
    assert refreshes_in(page, 150_000) > 0


def test_a_refresh_that_fails_says_so_and_keeps_the_page(page, journal, target):
    fail(journal, "a")
    page.goto("/intents")
    sql(target, "ALTER TABLE journal_intents RENAME TO away")
    page.clock.run_for(2000)
    expect(page.locator("#trouble")).to_contain_text("may be out of date")
    expect(page.locator("#liveness")).to_have_text("Not live")
    expect(page.locator("#row-1")).to_be_visible()
    sql(target, "ALTER TABLE away RENAME TO journal_intents")
    expect(page.locator("#trouble")).to_be_empty()

    page.context.set_offline(True)
    page.clock.run_for(2000)
    expect(page.locator("#trouble")).to_contain_text("cannot be reached")
    page.close()
    assert all("Failed to fetch" in each for each in page.complaints)
    page.complaints.clear()


def test_a_server_that_hangs_is_not_live_wherever_the_page_is_scrolled(page, journal):
    for _ in range(40):
        journal.submit("job", None)
    page.goto("/intents")
    page.locator("#row-1").scroll_into_view_if_needed()
    unanswered = []
    page.route(re.compile(r"/intents\??$"), lambda route: unanswered.append(route))
    page.clock.run_for(8000)
    expect(page.locator("#liveness")).to_have_text("Not live")
    expect(page.locator("#liveness")).to_be_in_viewport()
    expect(page.locator("#trouble")).to_contain_text("not answering")
    page.unroute_all()
    expect(page.locator("#liveness")).to_have_text("Live")


def test_a_search_that_has_grown_slow_keeps_its_rows_and_is_not_live(page, journal, monkeypatch):
    for order in 1, 2:
        journal.submit("job", {"order": order})
    fail(journal, "k", payload={"order": 1})
    page.goto("/intents?payload=order%3D1")
    monkeypatch.setattr(progress, "_QUICK_S", 0)
    monkeypatch.setattr(progress, "_FEW_ROWS", 0)
    page.clock.run_for(2000)
    expect(page.locator("#trouble")).to_contain_text("takes too long")
    expect(page.locator("#liveness")).to_have_text("Not live")
    expect(page.locator("tbody tr")).to_have_count(2)
