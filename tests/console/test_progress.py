"""What an intent is doing, as the console shows it."""

import threading

from playwright.sync_api import expect

from console.serving import HOSTILE, working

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
