"""The usage page, and raising a budget on it."""

import pytest
from playwright.sync_api import expect

from console.serving import HOSTILE, confirm, press, problem
from journal import admin, console

pytestmark = pytest.mark.slow


def spend(journal):
    @journal.operation("agent")
    def agent(intent, turns: int):
        for n in range(turns):
            intent.step(f"turn {n}", lambda: intent.spend(HOSTILE, tokens=1000, **{HOSTILE: 0.1}))

    for n in range(7):
        agent.run(n + 1, group=f"tenant {n}")
    held = agent.submit(5, budget={"tokens": 2000, HOSTILE: 9}).id
    journal.recover()
    return held


def test_it_shows_what_was_spent_and_raises_a_budget(page, journal):
    held = spend(journal)
    page.goto("/")
    page.locator("#over-budget").get_by_role("link").click()
    expect(page.locator("#units [aria-current]")).to_have_text("tokens30,000")
    expect(page.locator("#by-group tbody tr").first).to_contain_text("tenant 6 7,000 23%")
    expect(page.locator("#by-group tbody tr").last).to_contain_text("all others 5,000")
    expect(page.locator("#by-label tbody")).to_contain_text(HOSTILE[:80])
    assert page.locator("#by-kind rect").count() >= 1
    expect(page.locator(f"#budget-{held}")).to_contain_text("2,000 of 2,000 tokens")

    press(page, "Raise")
    page.get_by_role("textbox", name="tokens").fill("lots")
    confirm(page, "a long job")
    expect(problem(page)).to_contain_text("a number such as")
    page.get_by_role("textbox", name="tokens").fill("10,000")
    confirm(page, "a long job")
    expect(page.locator(f"#budget-{held}")).to_contain_text("2,000 of 10,000 tokens")
    assert admin.budgets(journal, held)[0].budget == {"tokens": 10_000, HOSTILE: 9}
    journal.recover()
    assert journal.get(held).state == "done"


def test_a_viewer_cannot_change_a_budget(browse, journal):
    held = spend(journal)
    page = browse(console.app(journal, authorize=lambda _, access: access == "look"))
    page.goto(f"/usage?intent={held}&days=7")
    expect(page.locator(f"#budget-{held}")).to_contain_text("1 intent waiting")
    expect(page.locator("main button")).to_have_count(0)
    sent = page.request.post(f"/usage/budgets/{held}", form={"remove": "on", "reason": "mine"})
    assert (sent.status, admin.budgets(journal, held)[0].waiting) == (403, 1)
