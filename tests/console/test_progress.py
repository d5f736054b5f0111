"""What an intent is doing, as the console shows it."""

import threading

import pytest
from playwright.sync_api import expect

from console.serving import HOSTILE, confirm, press, working

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1) "


def test_a_page_follows_the_status_the_log_and_the_steps_in_flight(page, journal):
    finish = threading.Event()

    @journal.operation("turn")
    def turn(intent, _) -> None:
        intent.set_status(HOSTILE)
        intent.log.warning("%s", HOSTILE)
        intent.step(MARKUP, finish.wait, 60)
        intent.set_status({"asked": True})
        intent.state.set(HOSTILE, intent.ask("refund", HOSTILE, returns=str))

    record = turn.submit(None, group=HOSTILE, subject="chat:1")
    turn.submit(None, group="another", delay=3600, subject="chat:2")
    with working(journal):
        try:
            page.goto("/intents")
            page.locator(f"#row-{record.id} .chip").click()
            expect(page.locator("#picked tbody tr")).to_have_count(1)
            expect(page.locator(".doing code")).to_have_text(MARKUP)
            page.goto(f"/intents/{record.id}")
            expect(page.locator("#in-flight")).to_contain_text(MARKUP)
            for part in "#status", "#log":
                expect(page.locator(part)).to_contain_text(HOSTILE)
        finally:
            finish.set()
        expect(page.locator("#questions")).to_contain_text(HOSTILE)
        expect(page.locator("#status")).to_have_text('{"asked": true}')
        expect(page.locator("#in-flight")).to_have_count(0)
        journal.answer(journal.questions()[0].token, "granted")
        expect(page.locator("#subject-state")).to_contain_text('"granted"')
        expect(page.locator("#questions")).to_have_count(0)


def test_an_intent_shows_its_costs_and_its_budget_is_raised_there(page, journal):
    @journal.operation("agent")
    def agent(intent, _) -> None:
        for name in "first", "second":
            intent.step(name, intent.spend, tokens=1200)

    record = agent.submit(None, budget={"tokens": 1000})
    journal.recover()
    page.goto(f"/intents/{record.id}")
    expect(page.locator("#steps .usage")).to_have_text(["1,200 tokens"])
    expect(page.locator("#budgets")).to_contain_text("1,200 of 1,000 tokens")
    press(page, "Raise")
    page.locator("dialog [name=amount]").fill("5000")
    confirm(page, "it is worth it")
    expect(page.locator("h1")).to_have_text("Usage")
    journal.recover()
    page.goto("/intents")
    expect(page.locator("#picked .usage")).to_have_text(["2,400 tokens"])
