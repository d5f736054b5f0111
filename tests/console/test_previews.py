"""A button applies to the rows that were shown, in the state shown, though the journal moves on."""

import asyncio
import threading

import pytest
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount
from support import eventually

from console.serving import (
    both_databases,
    confirm,
    fail,
    leave_uncertain,
    operator_actions,
    press,
    problem,
    states,
    working,
)
from journal import RetryPolicy, admin, console

pytestmark = pytest.mark.slow


@pytest.fixture
def mounted(page, shared_tab, journal):
    """A tab on a console below /ops, whose operator has a name."""
    application = console.app(journal, authorize=lambda request, access: "on-call")
    shared_tab.application = Starlette(routes=[Mount("/ops", application)])
    return page


def heading(page):
    return page.locator("dialog h2")


@both_databases
def test_resolve_all_leaves_what_became_uncertain_or_changed_since(mounted, journal, target):
    @journal.operation("charge", at_most_once=True)
    def charge(intent, _):
        raise TimeoutError("the bank did not answer")

    for number in range(6):  # The first three are older than any that the preview will show.
        charge.submit(None, key=f"order-{number}", delay=600 * (number < 3))
    journal.recover()
    mounted.goto("/ops/failures")
    press(mounted, "Resolve all")
    expect(mounted.locator("#preview li")).to_contain_text(["order-3", "order-4", "order-5"])
    for intent_id in 1, 2, 3:
        admin.retry(journal, intent_id, reason="now")
    admin.resolve(journal, 6, "retry", reason="a colleague ran it again")
    journal.recover()
    assert states(target) == ["uncertain"] * 6

    mounted.get_by_label("It happened").check()
    confirm(mounted, "the bank has these")
    expect(heading(mounted)).to_have_text("2 intents resolved")
    expect(mounted.locator("#skipped li")).to_contain_text(["#6"])
    assert states(target) == ["uncertain"] * 3 + ["done", "done", "uncertain"]
    assert operator_actions(journal, 4) == [
        ("operator resolve: done", "on-call: the bank has these")
    ]


def test_back_keeps_the_ticks_on_their_rows(page, journal, target):
    job = journal.operation("job")(lambda intent, _: None)
    for number in range(1, 5):
        job.submit(None, key=f"old-{number}")
    page.goto("/intents")
    for intent_id in 1, 3, 4:
        page.get_by_label(f"Select intent {intent_id}").check()
    page.locator("#row-3 a").click()
    expect(page.locator("h1")).to_contain_text("old-3")
    for _ in range(48):  # Enough to push the first off the page.
        job.submit(None)
    page.go_back()
    expect(page.locator("#picked header")).to_contain_text("3 selected, 1 of them no longer listed")
    press(page, "Cancel selected")
    expect(page.locator("#preview li")).to_contain_text(["old-1", "old-3", "old-4"])
    confirm(page, "duplicates")
    expect(heading(page)).to_have_text("3 intents cancelled")
    assert states(target) == ["cancelled", "pending", "cancelled", "cancelled"] + ["pending"] * 48
    with page.expect_navigation():
        page.keyboard.press("Escape")
    expect(page.locator("#liveness")).to_have_text("Live")
    expect(page.locator("[name=id]:checked")).to_have_count(0)


@both_databases
def test_an_answer_is_not_given_to_the_next_question(mounted, journal):
    @journal.operation("agent")
    def agent(intent, _):
        answers = []
        for question in "read the file?", "delete the file?", "email everyone?":
            intent.step(f"ask {len(answers)}", str, question)
            answers.append(intent.receive("approval"))
        return answers

    def colleague_answers():
        admin.answer(journal, 1, "theirs", reason="quicker")
        journal.recover()

    agent.submit(None)
    journal.recover()
    mounted.goto("/ops/intents/1")
    mounted.locator("#liveness").click()
    colleague_answers()
    press(mounted, "Answer")
    expect(mounted.locator("dialog")).to_contain_text("moved on since this page was drawn")

    mounted.reload()
    press(mounted, "Answer")
    expect(mounted.locator("#preview")).to_contain_text("delete the file?")
    mounted.get_by_label("Message").fill('"mine"')
    colleague_answers()
    confirm(mounted, "I have checked")
    expect(problem(mounted)).to_contain_text("the preview")
    journal.recover()
    assert journal.get(1).state == "pending"

    mounted.get_by_role("button", name="Preview again").click()
    expect(mounted.locator("#preview")).to_contain_text("email everyone?")
    mounted.locator("dialog [type=submit]").click()
    expect(mounted.locator("#history")).to_contain_text("on-call: I have checked")
    journal.recover()
    assert journal.result(1) == ["theirs", "theirs", "mine"]


def test_an_answer_of_the_wrong_type_is_refused_and_can_be_given_again(page, journal):
    journal.operation("order")(lambda intent, _: intent.receive("count", returns=int)).submit(None)
    journal.recover()
    page.goto("/intents/1")
    press(page, "Answer")
    page.get_by_label("Message").fill('"three"')
    confirm(page, "from the customer")
    expect(problem(page)).to_contain_text("not of the type")
    expect(page.get_by_label("Message")).to_have_value('"three"')
    page.get_by_label("Message").fill("3")
    page.locator("dialog [type=submit]").click()
    expect(page.locator("#history")).to_contain_text("from the customer")
    journal.recover()
    assert journal.result(1) == 3


@both_databases
def test_a_cancel_counts_the_children_that_go_with_their_parents(mounted, journal, target):
    child = journal.operation("child")(lambda intent, _: intent.receive("never"))
    parent = journal.operation("parent")(lambda intent, _: intent.map("all", child, range(4)))
    for _ in range(3):
        parent.submit(None)
    with working(journal):
        eventually(
            lambda: [e.reason[:11] for e in admin.list_intents(journal)] == ["waiting for"] * 15
        )
        eventually(lambda: states(target) == ["pending"] * 15)
        mounted.goto("/ops/intents?kind=parent")
        press(mounted, "Cancel all")
        expect(heading(mounted)).to_have_text("Cancel 15 intents")
        expect(mounted.locator("#preview li")).to_have_count(15)
        confirm(mounted, "withdrawn")
        expect(heading(mounted)).to_contain_text("15 intents cancelled")
        eventually(lambda: states(target) == ["cancelled"] * 15)


def test_a_tick_box_that_widens_a_cancel_widens_its_preview(page, journal, target):
    child = journal.operation("child")(lambda intent, _: None)

    @journal.operation("parent")
    def parent(intent, _):
        child.submit(None, key="follow-up", delay=600)
        intent.receive("never")

    parent.submit(None)
    journal.recover()
    page.goto("/intents/1")
    press(page, "Cancel")
    page.get_by_label("Reason").fill("withdrawn")
    expect(page.locator("#preview")).not_to_contain_text("follow-up")
    page.get_by_label("Cancel all below it").check()
    expect(page.locator("#preview")).to_contain_text("follow-up")
    page.locator("dialog [type=submit]").click()
    expect(page.locator("#state")).to_have_text("cancelled")
    assert states(target) == ["cancelled"] * 2


def test_cancel_children_stops_those_that_run_and_names_what_is_still_open(page, journal, target):
    release, effects = threading.Event(), []

    @journal.operation("agent")
    async def agent(intent, _):
        await asyncio.Event().wait()

    @journal.operation("plain")
    def plain(intent, _):
        intent.step("slow", lambda: release.wait(60))
        intent.step("pay", effects.append, "paid")

    journal.operation("parent")(lambda i, _: [op.submit(None).id for op in (agent, plain)]).run(0)
    with working(journal):
        eventually(lambda: states(target) == ["done", "running", "running"])
        page.goto("/intents/1")
        press(page, "Cancel children")
        confirm(page, "not wanted")
        expect(page.locator("#left-open").get_by_role("link", name="#3")).to_be_visible()
        eventually(lambda: states(target)[1] == "cancelled")
        release.set()
        eventually(lambda: states(target) == ["done", "cancelled", "cancelled"])
    assert effects == []


def test_a_parent_leads_to_its_uncertain_child_and_goes_on_once_that_is_resolved(page, journal):
    shipped = []

    @journal.operation("charge", at_most_once=True)
    def charge(intent, _):
        raise TimeoutError("the bank did not answer")

    @journal.operation("order")
    def order(intent, _):
        intent.step("ship", shipped.append, charge.run(None))

    order.submit(None)
    journal.recover()
    page.goto("/intents/1")
    page.locator("#why").get_by_role("link", name="intent 2").first.click()
    press(page, "Resolve")
    page.get_by_label("It happened").check()
    page.get_by_label("Result").fill('"ch-1"')
    confirm(page, "the bank has it")
    expect(page.locator("#state")).to_have_text("done")
    journal.recover()
    assert (shipped, journal.get(1).state) == (["ch-1"], "done")


def test_retry_is_offered_only_where_it_makes_something_run(page, journal, target):
    outage = [ConnectionError("the provider is down")]

    @journal.operation("mail", retry=RetryPolicy(attempts=1))
    def mail(intent, _):
        if outage:
            raise outage.pop()

    journal.operation("nap")(lambda intent, _: intent.sleep("long", 600)).submit(None)
    journal.operation("order", retry=RetryPolicy(attempts=1))(lambda i, _: mail.run(0)).submit(0)
    journal.recover()
    assert states(target) == ["pending", "failed", "failed"]
    page.goto("/intents/1")
    expect(page.get_by_role("button", name="Retry")).to_have_count(0)
    page.goto("/intents/2")
    press(page, "Retry")
    expect(page.locator("#preview li")).to_contain_text(["order", "mail"])
    confirm(page, "it is back")
    expect(page.locator("#state")).to_have_text("pending")
    journal.recover()
    assert states(target) == ["pending", "done", "done"]


def test_a_retry_of_a_row_that_has_failed_anew_is_refused(page, journal, target):
    fail(journal, "k")
    page.goto("/intents/1")
    press(page, "Retry")
    admin.retry(journal, 1, reason="a colleague")
    journal.recover()
    confirm(page, "it is back")
    expect(problem(page)).to_contain_text("the preview")
    expect(page.get_by_label("Reason")).to_have_value("it is back")
    assert states(target) == ["failed"]


def test_a_padded_or_misspelt_kind_does_not_pass_for_paused(page, journal, target):
    leave_uncertain(journal, "k", kind="invoice")
    journal.operation("email")(lambda intent, _: None).submit(None)
    page.goto("/limits")
    for kind in "email ", "invoce":
        press(page, "Pause a kind")
        page.get_by_label("Kind", exact=True).fill(kind)
        with page.expect_navigation():
            confirm(page, "an outage")
    expect(page.locator("#pauses .bad")).to_contain_text(["invoice"])
    journal.recover()
    assert states(target)[1] == "pending"

    press(page, "Resume")
    admin.resume(journal, "email")
    admin.pause(journal, "email", reason="another outage")
    page.locator("dialog [type=submit]").click()
    expect(problem(page)).to_contain_text("paused again since")
    assert len(admin.pauses(journal)) == 2
