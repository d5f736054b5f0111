"""Retry, resolve, cancel, fork and answer agree with what the handler's replay will do."""

import asyncio
import contextlib
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

import pytest
from incidents.outages import ONCE
from incidents.tools import states
from pydantic import BaseModel
from support import eventually
from worker.tools import in_background

from journal import Failed, InvalidInput, Journal, Rejected, RetryPolicy, Step, Uncertain, admin
from journal.admin import Filter, Refused


def work(journal):
    journal.work(concurrency=16, until_idle=True, poll=0.01)
    return states(journal)


def offered(journal, intent_id):
    return {name for name, refusal in admin.possible(journal, intent_id).items() if not refusal}


def refusal(action, *arguments, match, **options):
    with pytest.raises(Refused, match=match) as refused:
        action(*arguments, reason="x", **options)
    return refused.value.instead, refused.value.instead_id


class Bank:
    def __init__(self):
        self.error, self.paid, self.busy, self.most = None, [], 0, 0

    async def charge(self, intent, number):
        if self.error:
            raise self.error
        self.busy += 1
        self.most = max(self.most, self.busy)
        await asyncio.sleep(0.02)
        self.busy -= 1
        self.paid.append(number)
        return number


@pytest.fixture
def bank():
    return Bank()


@pytest.mark.parametrize("how", ["cancel", "failures", "bulk", "doubt"])
@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.slow
def test_reopened_children_keep_to_their_maps_concurrency(journal, bank, how, is_nested):
    charge = journal.operation("charge", retry=ONCE)(bank.charge)
    mid = journal.operation("mid", retry=ONCE)(lambda intent, number: charge.run(number))
    child = mid if is_nested else charge
    fan = journal.operation("fan", retry=ONCE)(
        lambda i, _: i.map("m", child, range(5), concurrency=2)
    )
    fan.submit(None)
    if how == "cancel":
        journal.pause(charge), work(journal), journal.cancel(1), journal.resume(charge)
    else:
        bank.error = Uncertain("no reply") if how == "doubt" else OSError()
        work(journal)
    bank.error = None
    if how == "doubt":
        admin.resolve_all(journal, Filter(state="uncertain"), "retry", reason="x")
    elif how == "bulk":
        admin.retry_all(journal, Filter(state="failed"), reason="x")
    else:
        admin.retry(journal, 1, reason="x")
    assert set(work(journal)) == {"done"}
    assert (sorted(bank.paid), bank.most <= 2) == (list(range(5)), True)


@pytest.mark.parametrize("call", ["run", "keyed", "step", "many"])
@pytest.mark.parametrize("error", [OSError(), Rejected("declined")])
def test_a_retry_reopens_the_child_that_ended_its_parent_and_no_other(journal, bank, call, error):
    charge = journal.operation("charge", retry=ONCE)(bank.charge)

    @journal.operation("order", retry=ONCE)
    def order(intent, _):
        with contextlib.suppress(Failed, Rejected):
            charge.run("caught")
        intent.step("fallback", str)
        if call == "many":
            return charge.run_many(["needed"])
        if call == "step":
            return intent.step("pay", lambda: charge.run("needed"))
        return charge.run("needed", key="a > b" if call == "keyed" else None)

    bank.error = error
    order.submit(None), work(journal)
    bank.error = None
    assert admin.preview(journal, 1, "retry").descendants == [3]
    admin.retry(journal, 1, reason="x")
    assert (work(journal)[::2], bank.paid) == (["done", "done"], ["needed"])


def test_a_retry_leaves_a_child_that_the_handler_had_given_up(journal):
    paid, started = [], asyncio.Event()

    @journal.operation("card")
    async def card(intent, _):
        if started.is_set():
            return paid.append("card")
        started.set()
        await asyncio.Event().wait()

    @journal.operation("pay")
    async def pay(intent, _):
        async def race():
            task = asyncio.create_task(card.arun(None))
            await started.wait()
            task.cancel()
            await asyncio.wait([task])
            paid.append("invoice")

        await intent.astep("race", race)
        await intent.areceive("approval")

    pay.submit(None), work(journal), journal.cancel(1)
    admin.retry(journal, 1, reason="x")
    assert (work(journal), paid) == (["pending", "cancelled"], ["invoice"])


@pytest.mark.parametrize("fate", ["cancelled", "given up", "once", "undone", "another's"])
def test_a_retry_that_would_end_the_same_way_is_refused(journal, fate):
    runs = []

    @journal.operation("child", at_most_once=fate == "once", retry=ONCE)
    def child(intent, _):
        runs.append(None)
        if fate == "cancelled":
            intent.receive("never")
        raise Uncertain("no reply") if fate == "given up" else Rejected("no")

    if fate == "undone":
        child.undo(lambda intent, _: None)

    @journal.operation("parent", retry=ONCE)
    def parent(intent, _):
        return intent.result(child.submit(None).id) if fate == "another's" else child.run(None)

    parent.submit(None), work(journal)
    if fate == "cancelled":
        journal.cancel(2)
    if fate == "given up":
        admin.resolve(journal, 2, "failed", reason="x")
    before, ran = work(journal), len(runs)
    way_out = refusal(admin.retry, journal, 1, match="would stop at the same place")
    assert way_out == ((None, None) if fate == "undone" else ("retry", 2))
    assert "retry" not in offered(journal, 1)
    admin.retry(journal, 1, reason="the handler now catches it", children=False)
    assert (work(journal), len(runs)) == (before, ran)


def test_only_what_can_change_something_is_offered(cli, journal, target):
    journal.operation("sleep")(lambda intent, _: intent.sleep("long", 3600)).submit(None)
    journal.operation("ask")(lambda intent, _: intent.receive("inbox")).submit(None)
    journal.operation("done")(lambda intent, _: None).submit(None)
    journal.recover(), journal.submit("due", None)
    cancels = {"cancel", "interrupt", "cancel children", "interrupt children", "fork"}
    assert [offered(journal, n) for n in (1, 2, 3, 4)] == [
        *(cancels, {*cancels, "answer"}, {"fork"}, cancels)
    ]
    assert refusal(admin.retry, journal, 1, match="the end of sleep 'long'") == ("cancel", 1)
    assert cli("retry", target, 2, "--reason=x").err.endswith("(journal answer DB 2 BODY)\n")


def test_a_retry_ends_a_steps_own_backoff(journal):
    tries, slowly = [], Step("post", retry=RetryPolicy(delay=3600, max_delay=3600))
    journal.operation("send")(lambda i, _: i.step(slowly, lambda: tries.append(1) or tries[1]))
    journal.submit("send", None), journal.recover()
    admin.retry(journal, 1, reason="it is back")
    journal.recover()
    assert states(journal) == ["done"]


def test_the_commands_say_what_went_along_and_what_is_still_open(cli, journal, target):
    book = journal.operation("book")(lambda intent, _: intent.receive("paid"))
    book.undo(lambda intent, _: None)
    journal.operation("trip")(lambda intent, _: book.run(None)).submit(None), journal.recover()
    ran = cli("cancel", target, 1, "--no-undo", "--reason=x")
    assert (ran.code, ran.err) == (0, "1 intent changed with it: 2\n")
    assert cli("retry", target, 1, "--reason=x").err == "1 intent changed with it: 2\n"
    ran = cli("cancel", target, 1, "--reason=x")
    assert (ran.code, "1 intent below it still open, such as 2" in ran.err) == (1, True)


def test_cancelling_running_children_again_is_refused_with_the_way_that_stops_them(journal):
    running, finished = threading.Semaphore(0), []

    @journal.operation("child")
    async def child(intent, number):
        running.release()
        await asyncio.sleep(60)
        finished.append(number)

    journal.operation("parent")(lambda intent, _: intent.map("m", child, [1, 2])).submit(None)
    worker = in_background(lambda: work(journal))
    assert running.acquire(timeout=60) and running.acquire(timeout=60)
    eventually(lambda: states(journal)[0] == "pending")
    assert admin.cancel_all(journal, Filter(ids=[1]), reason="x").left_open == [2, 3]
    way_out = refusal(admin.cancel, journal, 1, children=True, match="asked to stop already")
    assert way_out == ("interrupt children", 1)
    refusal(admin.retry, journal, 1, match="still being cancelled")
    admin.cancel(journal, 1, reason="x", children=True, interrupt=True)
    assert (worker.result(60), finished) == (["cancelled"] * 3, [])


@pytest.mark.parametrize(
    ("outcome", "result"), [("done", "seen"), ("retry", 1), ("failed", "by invoice")]
)
def test_a_resolved_child_lets_all_that_stopped_at_it_go_on(journal, bank, outcome, result):
    charge = journal.operation("charge")(bank.charge)

    @journal.operation("pay")
    def pay(intent, _):
        with contextlib.suppress(Failed):
            return intent.step("tool", lambda: charge.run(1))
        return "by invoice"

    journal.operation("order")(lambda intent, _: [pay.run(None), "shipped"]).submit(None)
    journal.operation("watch")(lambda intent, _: intent.result(1)).submit(None)
    bank.error = Uncertain("no reply")
    assert work(journal) == ["uncertain"] * 4
    bank.error = None
    assert admin.preview(journal, 4, "resolve").descendants == [1, 2, 3]
    admin.resolve(journal, 4, outcome, reason="x", result=result if outcome == "done" else None)
    work(journal)
    assert journal.result(1, timeout=0) == journal.result(2, timeout=0) == [result, "shipped"]


@pytest.mark.parametrize("once", ["operation", "step around", "step beside"])
def test_a_parent_with_a_doubt_of_its_own_stays_uncertain(journal, bank, once):
    charge, paid = journal.operation("charge")(bank.charge), []

    async def pay_and(then):
        paid.append(None)
        await then()

    async def time_out():
        raise TimeoutError

    @journal.operation("order", at_most_once=once == "operation")
    async def order(intent, _):
        step = Step("pay", at_most_once=once != "operation")
        if once != "step beside":
            return await intent.astep(step, pay_and, lambda: charge.arun(1))
        calls = charge.arun(1), intent.astep(step, pay_and, time_out)
        raise ExceptionGroup("both", await asyncio.gather(*calls, return_exceptions=True))

    bank.error = Uncertain("no reply")
    order.submit(None), work(journal)
    admin.resolve(journal, 2, "done", reason="x")
    assert (work(journal), len(paid)) == (["uncertain", "done"], 1)


def test_a_child_that_is_resolved_while_its_parent_unwinds_lets_it_go_on(journal, bank):
    charge = journal.operation("charge")(bank.charge)

    @journal.operation("order")
    def order(intent, _):
        try:
            return charge.run(1)
        except Uncertain:
            admin.resolve(journal, 2, "done", result="seen", reason="x")
            raise

    bank.error = Uncertain("no reply")
    order.submit(None), work(journal)
    assert journal.result(1, timeout=0) == "seen"


@dataclass
class Verdict:
    approved: bool
    by: Literal["legal", "finance"] = "legal"


class Model(BaseModel):
    approved: bool


@pytest.mark.parametrize("declared", [Verdict, Model])
def test_an_answer_of_the_wrong_type_is_refused_and_can_be_given_again(journal, target, declared):
    ask = journal.operation("ask")(lambda i, _: i.receive("inbox", returns=declared).approved)
    ask.submit(None), journal.recover()
    with Journal(target) as operator:
        for body, hint in [(True, "JSON object"), ({}, "lacks"), ({"approved": []}, "boolean")]:
            refusal(admin.answer, operator, 1, body, match=hint)
        wrong = operator.messages.send("inbox", "sent by a program")
        assert work(journal) == ["pending", "rejected"]
        assert f"intent {wrong.id} does not fit" in admin.show(operator, 1).timeline[-1].detail
        admin.answer(operator, 1, {"approved": True}, reason="x")
    journal.recover()
    assert journal.result(1, timeout=0) is True


def booking(journal, log, broken):
    def act(name):
        if name in broken:
            raise Rejected("no")
        log.append(name)

    @journal.operation("book")
    def book(intent, waits):
        intent.step("hold", act, "hold"), intent.step("charge", act, "charge")
        return waits and intent.receive("never")

    book.undo(lambda intent, _: intent.step("release", act, "release"))
    return book


def test_a_fork_keeps_no_steps_that_an_undo_took_back_or_yet_may(journal):
    log, broken = [], {"charge"}
    book = booking(journal, log, broken)
    book.submit(False), work(journal), broken.clear(), book.submit(True), work(journal)
    for original, why in (1, "was undone"), (2, "may yet take back"):
        with pytest.raises(InvalidInput, match=why):
            journal.fork(original, from_step="charge")
    log.clear(), journal.fork(1)
    assert (work(journal)[2], log) == ("done", ["hold", "charge"])


@pytest.mark.parametrize(("outcome", "undone"), [("failed", []), ("retry", ["release"])])
def test_a_forks_undo_waits_for_a_person_if_it_would_undo_the_original(journal, outcome, undone):
    log, broken = [], set()
    booking(journal, log, broken).run(False)
    log.clear(), broken.add("charge"), journal.fork(1, from_step="charge")
    assert (work(journal), log) == (["done", "uncertain"], [])
    assert "shares with intent 1" in admin.show(journal, 2).intent.error
    admin.resolve(journal, 2, outcome, reason="x")
    assert (work(journal)[1] in ("failed", "rejected"), log) == (True, undone)


def test_a_fork_finds_kept_calls_that_were_named_after_the_original(journal):
    effects = Counter()
    mail = journal.operation("mail")(lambda intent, _: effects.update(["mail"]))

    @journal.operation("refund")
    def refund(intent, _):
        journal.messages.send(f"approvers of {intent.id}", f"answer to refund-{intent.id}")
        mail.run(intent.token, key=f"notice-{intent.id}"), intent.map("m", mail, [intent.id])
        with ThreadPoolExecutor(1) as pool:
            pool.submit(mail.run, {"refund": intent.id}).result()
        intent.step(f"look up {intent.id}", effects.update, ["look up"])
        answer = intent.receive(f"refund-{intent.id}", timeout=3600)
        return intent.step("pay", lambda: effects.update(["pay"]) or [answer, intent.id])

    last = refund.submit(None).id
    work(journal), journal.messages.send("refund-1", "yes"), work(journal)
    for _ in "a fork", "and a fork of that":
        last = journal.fork(last, from_step="pay").id
        work(journal)
        assert journal.result(last, timeout=0) == ["yes", last]
    assert effects == {"mail": 3, "look up": 1, "pay": 3}
    assert len(admin.list_intents(journal, kind="messages.deliver")) == 2


@pytest.mark.parametrize("answered", [0, 1])
def test_a_fork_shares_no_open_child_and_repeats_no_finished_one(journal, answered):
    approve = journal.operation("approve")(lambda intent, _: intent.receive("go"))

    @journal.operation("job")
    async def job(intent, _):
        calls = intent.amap("approvals", approve, [1, 2]), intent.astep("draft", str)
        approvals, draft = await asyncio.gather(*calls)
        return [draft, *approvals]

    job.submit(None), journal.recover()
    if answered:
        journal.messages.send("go", "yes"), journal.recover()
        with pytest.raises(InvalidInput, match=r"would run intent \d .* a second time"):
            journal.fork(1, from_step="draft")
        return
    journal.fork(1, from_step="draft", key="fork")
    journal.recover(), journal.cancel(1)
    journal.messages.send("go", "yes"), journal.messages.send("go", "yes")
    assert job.run(None, key="fork", timeout=60) == ["", "yes", "yes"]


def test_a_forks_key_must_be_its_own(journal):
    job = journal.operation("job")(lambda intent, _: intent.step("only", str))
    job.run(None, key="original"), journal.fork(1, key="fork")
    for key, step in ("original", None), ("fork", "only"):
        with pytest.raises(InvalidInput, match="already has that key"):
            journal.fork(1, key=key, from_step=step)
    assert len(states(journal)) == 2


@pytest.mark.parametrize("by_operator", [False, True])
def test_a_pause_is_trimmed_doubted_and_bounded(journal, by_operator):
    def pause(kind, why=""):
        return (
            admin.pause(journal, kind, reason=why) if by_operator else journal.pause(kind, why=why)
        )

    journal.operation("email")(lambda intent, _: None).submit(None)
    for kind, why in ("email", "x" * 20 * 2**20), (" ", ""):
        with pytest.raises(InvalidInput):
            pause(kind, why)
    assert admin.pauses(journal) == []
    pause("email "), pause("emial")
    assert work(journal) == ["pending"]
    right, wrong = admin.pauses(journal)
    assert (right.warning, "did you mean 'email'?" in wrong.warning) == (None, True)
    assert admin.resume(journal, " email")
    assert work(journal) == ["done"]
