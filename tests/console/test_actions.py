"""Each action, from its button to the reason in the timeline."""

import asyncio

import pytest
from playwright.sync_api import expect
from support import eventually

from console.serving import (
    HOSTILE,
    both_databases,
    confirm,
    fail,
    leave_uncertain,
    operator_actions,
    press,
    states,
    working,
)
from journal import Step, Uncertain

pytestmark = pytest.mark.slow


def test_retry_by_keyboard(page, journal):
    fail(journal, "k")
    page.goto("/intents/1")
    page.get_by_role("button", name="Retry").press("Enter")
    expect(page.get_by_label("Reason")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Retry")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_label("Reason")).to_be_focused()
    page.keyboard.type("it is back, über alles & more\n")
    expect(page.locator("#history")).to_contain_text("operator retry")
    assert operator_actions(journal, 1) == [("operator retry", "it is back, über alles & more")]
    assert journal.get("mail", "k").state == "pending"


def test_cancel(page, journal):
    journal.operation("job")(lambda intent, _: None).submit(None, key="k")
    page.goto("/intents/1")
    press(page, "Cancel")
    confirm(page, "not wanted")
    expect(page.locator("#state")).to_have_text("cancelled")
    assert operator_actions(journal, 1) == [("operator cancel", "not wanted")]


def test_a_running_intent_is_stopped_alone_or_among_many(page, journal, target):
    @journal.operation("agent")
    async def agent(intent, _):
        await asyncio.Event().wait()

    for _ in range(2):
        agent.submit(None)
    with working(journal):
        eventually(lambda: states(target) == ["running"] * 2)
        page.goto("/intents/1")
        press(page, "Cancel")
        confirm(page, "it is looping")
        expect(page.locator("#left-open")).to_contain_text("#1")
        expect(page.locator("#state")).to_have_text("cancelled")

        page.goto("/intents?kind=agent")
        press(page, "Cancel all")
        expect(page.locator("#refused")).to_contain_text("is held by")
        page.get_by_role("button", name="Also stop any that are running").click()
        expect(page.locator("dialog h2")).to_have_text("Cancel 1 intent")
        confirm(page, "so is this one")
        eventually(lambda: states(target) == ["cancelled"] * 2)


def test_what_a_finished_intent_submitted_can_be_cancelled(page, journal, target):
    child = journal.operation("child")(lambda intent, _: None)
    journal.operation("parent")(lambda intent, _: child.submit(None, delay=600).id).run(None)
    page.goto("/intents/1")
    press(page, "Cancel children")
    confirm(page, "not wanted")
    expect(page.locator("#family")).to_contain_text("1 cancelled")
    assert states(target) == ["done", "cancelled"]


def test_resolve_offers_the_step_in_doubt_so_that_the_rest_runs(page, journal):
    @journal.operation("order")
    def order(intent, _):
        return f"shipped for {intent.step(Step('pay', at_most_once=True), int, 'no answer')}"

    with pytest.raises(Uncertain):
        order.run(None)
    page.goto("/")
    press(page, "Resolve")
    page.get_by_label("It happened").check()
    page.get_by_label("Result").fill("81")
    confirm(page, "the bank has it")
    expect(page.locator("#state")).to_have_text("pending")
    journal.recover()
    assert journal.get(1).result == "shipped for 81"


def test_resolve_keeps_the_form_when_the_result_is_not_json(page, journal):
    leave_uncertain(journal, "k")
    page.goto("/")
    press(page, "Resolve")
    page.get_by_label("It happened").check()
    page.get_by_label("Result").fill("ch-1")
    confirm(page, "the bank has it")
    expect(page.locator("dialog").get_by_role("alert")).to_contain_text("must be JSON")
    page.get_by_label("Result").fill('"ch-1"')
    page.locator("dialog [type=submit]").click()
    expect(page.locator("#state")).to_have_text("done")
    assert journal.get("charge", "k").result == "ch-1"
    assert operator_actions(journal, 1) == [("operator resolve: done", "the bank has it")]


def test_an_answer_reaches_the_receive_that_waits_for_it(page, journal):
    journal.operation("refund")(lambda intent, _: intent.receive(HOSTILE)).submit(None)
    with working(journal):
        page.goto("/intents/1")
        press(page, "Answer")
        expect(page.get_by_label("Message")).to_be_focused()
        page.keyboard.type('{"approved": true}')
        confirm(page, "within the policy")
        assert journal.result(1, timeout=60) == {"approved": True}
        expect(page.locator("#state")).to_have_text("done")
        expect(page.locator("#history")).to_contain_text("within the policy")
        expect(page.get_by_role("button", name="Answer")).to_have_count(0)


@both_databases
def test_a_fork_runs_again_from_the_chosen_step(page, journal):
    ran = []

    @journal.operation("essay")
    def essay(intent, _):
        for name in "plan", HOSTILE, "polish":
            intent.step(name, ran.append, name)

    essay.run(None)
    page.goto("/intents/1")
    press(page, "Fork")
    page.get_by_label("Run again from").select_option(index=2)
    page.get_by_label("Key of the new").fill("second draft")
    confirm(page, "a better prompt")
    expect(page.locator("h1")).to_have_text("#2 essay second draft")
    expect(page.locator("#history")).to_contain_text("a better prompt")
    journal.recover()
    assert ran == ["plan", HOSTILE, "polish", HOSTILE, "polish"]


def test_a_kind_is_paused_and_resumed(page, journal, target):
    journal.operation(HOSTILE)(lambda intent, _: None).submit(None)
    page.goto("/limits")
    press(page, "Pause a kind")
    page.get_by_label("Kind", exact=True).fill(HOSTILE)
    confirm(page, "the provider is down")
    expect(page.locator("#pauses")).to_contain_text("the provider is down")
    journal.recover()
    assert states(target) == ["pending"]

    page.goto("/")
    expect(page.locator("#paused")).to_contain_text("1 waiting")
    page.get_by_role("link", name="See why").click()
    press(page, "Resume")
    page.locator("dialog [type=submit]").click()
    expect(page.locator("#pauses")).to_contain_text("Nothing is paused")
    journal.recover()
    assert states(target) == ["done"]


@both_databases
def test_retry_all_touches_only_the_group_that_it_previewed(page, journal, target):
    mail = fail(journal, "a", "b", "c")
    fail(journal, "d", kind="sms")
    page.goto("/failures")
    press(page, "Retry all")
    expect(page.locator("dialog h2")).to_have_text("Retry 3 intents")
    expect(page.get_by_label("Reason")).to_be_focused()
    assert states(target) == ["failed"] * 4
    mail.submit(None, key="later")
    journal.recover()
    page.get_by_label("Spread over").fill("10m")
    confirm(page, "the provider is back")
    expect(page.locator("dialog h2")).to_have_text("3 intents retried")
    assert states(target) == ["pending"] * 3 + ["failed"] * 2
    assert operator_actions(journal, 2) == [("operator retry", "the provider is back")]
    assert operator_actions(journal, 5) == []
    due = [journal.get("mail", key).next_attempt_at for key in "abc"]
    assert 300 < (max(due) - min(due)).total_seconds() <= 600
    page.get_by_role("button", name="Close").click()
    expect(page.locator("main")).to_contain_text("3 still retrying")


def test_ticked_rows_are_cancelled_and_a_refusal_is_explained(page, journal, target):
    job = journal.operation("job")(lambda intent, _: None)
    job.run(None)
    for _ in range(3):
        job.submit(None)
    page.goto("/intents")
    expect(page.get_by_role("button", name="Cancel all")).to_have_count(0)
    page.get_by_label("Select all").check()
    page.get_by_label("Select intent 3").uncheck()
    expect(page.locator("#picked header")).to_contain_text("3 selected")
    press(page, "Cancel selected")
    expect(page.locator("#refused")).to_contain_text("already done")
    confirm(page, "duplicates")
    expect(page.locator("dialog h2")).to_have_text("2 intents cancelled")
    assert states(target) == ["done", "cancelled", "pending", "cancelled"]


def test_all_that_a_filter_matches_are_resolved(page, journal, target):
    leave_uncertain(journal, "order-1", "order-2", "other")
    page.goto("/intents?key_like=order-*")
    press(page, "Retry all")
    expect(page.locator("dialog h2")).to_have_text("Nothing can be retried")
    page.keyboard.press("Escape")
    press(page, "Resolve all")
    page.get_by_label("Give it up").check()
    confirm(page, "refunded by hand")
    expect(page.locator("dialog h2")).to_have_text("2 intents resolved")
    assert states(target) == ["failed", "failed", "uncertain"]
