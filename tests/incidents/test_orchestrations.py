"""The operator's commands on trees, waits, timeouts and steps with rules of their own."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import make_dataclass

import pytest
from incidents.outages import ONCE, post, shop
from incidents.tools import states
from operating import scenes
from support import eventually, sql

from journal import Cancelled, Happened, Journal, RetryPolicy, Step, admin
from journal.admin import Filter

WHY = "--reason=not wanted"


def test_show_prints_results_errors_and_what_is_waited_for(cli, journal, target):
    @journal.operation("order")
    def order(intent, _):
        intent.step("quote", lambda: {"cents": 1200})
        try:
            intent.step("card", int, "declined")
        except ValueError:
            intent.receive("approval", timeout=3600)

    order.submit(None)
    journal.recover()
    lines = [" ".join(line.split()) for line in cli("show", target, 1).out.splitlines()]
    assert "waiting_on a message to 'approval'" in lines
    for start, part in [
        ("quote step done", '{"cents": 1200}'),
        ("card step caught", "ValueError: invalid literal"),
        ("receive approval#1 timeout alarm", "until 2"),
    ]:
        assert any(line.startswith(start) and part in line for line in lines), lines


@pytest.mark.slow
def test_show_is_bounded_whatever_an_intent_has(cli, journal, target):
    wait = journal.operation("wait")(lambda intent, _: intent.sleep("long", 3600))
    journal.operation("fan")(lambda i, _: i.map("all", wait, range(120), concurrency=2)).submit(0)
    journal.recover()
    assert admin.show(journal, 1).timeline[-1].event == "map started"
    sql(
        target,
        "INSERT INTO journal_history (intent_id, at, event, attempt, detail)"
        " SELECT 1, a.created_at, 'noted', 1, '' FROM journal_intents a, journal_intents b"
        " WHERE b.id <= 10",
    )
    details = admin.show(journal, 1)
    assert details.reason == "waiting for the 120 children of map 'all'"
    assert [each.id for each in details.children] == list(range(2, 102))
    assert details.child_counts == {"pending": 120}
    assert (len(details.timeline), details.event_count) == (1000, 1212)
    assert "120 children, 2 to 121" in cli("show", target, 1).out
    assert admin.status(journal).ok
    with pytest.raises(admin.Refused, match="its turn in map 'all'"):
        admin.retry(journal, 50, reason="hurry")


def tree(journal):
    """A root that submits one child and waits for two, each of which waits for a message."""
    leaf = journal.operation("leaf")(lambda intent, _: intent.receive("never"))

    @journal.operation("root")
    def root(intent, waits):
        leaf.submit("submitted")
        return intent.map("all", leaf, [1, 2], return_exceptions=True) if waits else None

    return root


def test_cancel_reaches_what_is_awaited_and_with_children_what_was_submitted(cli, journal, target):
    tree(journal).submit(True)
    journal.recover()
    assert cli("cancel", target, 1, WHY).code == 0
    assert states(journal) == ["cancelled", "pending", "cancelled", "cancelled"]
    assert "already cancelled" in cli("cancel", target, 1, WHY).err
    assert cli("cancel", target, 1, "--children", WHY).code == 0
    assert set(states(journal)) == {"cancelled"}
    assert cli("cancel", target, 1, "--children", WHY).code == 2
    assert sql(target, "SELECT * FROM journal_waits") == []


def test_a_bulk_cancel_never_lets_a_parent_go_on_from_its_childrens_end(journal, monkeypatch):
    monkeypatch.setattr("journal.admin.bulk._ROWS_A_TRANSACTION", 1)
    tree(journal).submit(True)
    journal.recover()
    done = admin.cancel_all(
        journal, Filter(state="open"), reason="stop", progress=lambda *_: journal.recover()
    )
    assert (done.ids, done.ok, set(states(journal))) == ([1, 2, 3, 4], True, {"cancelled"})


def test_interrupt_ends_an_async_handler_that_hangs(cli, journal, target):
    started = threading.Event()

    @journal.operation("hang")
    async def hang(intent, _):
        started.set()
        await asyncio.sleep(120)

    with ThreadPoolExecutor() as pool:
        running = pool.submit(hang.run, None)
        assert started.wait(60)
        refused = cli("cancel", target, 1, WHY)
        ran = cli("cancel", target, 1, "--interrupt", WHY)
        assert isinstance(running.exception(60), Cancelled)
    assert (refused.code, "--interrupt" in refused.err) == (2, True)
    assert (ran.code, "not cancelled yet" in ran.out) == (1, True)


@pytest.mark.slow
@pytest.mark.parametrize(("was_paid", "state"), [(True, "done"), (False, "cancelled")])
@pytest.mark.parametrize("at_most_once", [True, False])
@pytest.mark.usefixtures("with_tables")
def test_cancel_without_the_app_leaves_it_to_the_probe(cli, target, at_most_once, was_paid, state):
    def payments():
        journal = Journal(target)
        pay = journal.operation("pay", at_most_once=at_most_once)(scenes.die)
        pay.probe(lambda intent, _: was_paid and Happened("ch_1"))
        return journal, pay

    scenes.killed_in(lambda: payments()[1].run(5))
    ran = cli("cancel", target, 1, WHY)
    assert (ran.code, "asks its probe" in ran.out) == (1, True)
    assert "ask the probe" in cli("explain", target, 1).out
    with payments()[0] as journal:
        journal.recover()
        assert states(journal) == [state]


@pytest.mark.usefixtures("with_tables")
def test_a_takeover_by_an_operator_is_the_engines_own(cli, target):
    scenes.killed_in(lambda: scenes.operations(Journal(target)).job.run("die"))
    assert cli("retry", target, 1, WHY).code == 0
    assert [each.error_type for each in admin.show(Journal(target), 1).failures] == ["crash"]


@pytest.mark.slow
def test_an_overdue_attempt_in_a_thread_is_stuck_and_says_why(cli, journal, target):
    release = threading.Event()
    hang = journal.operation("hang", attempt_timeout=0.05)(lambda intent, _: release.wait(120))
    with ThreadPoolExecutor() as pool:
        pool.submit(hang.run, None)
        try:
            [entry] = eventually(lambda: admin.status(journal).stuck)
            assert entry.trouble == "timed out"
            assert cli("status", target).code == 1
            for command in ["status"], ["list"], ["show", 1], ["explain", 1]:
                assert "cannot be interrupted" in cli(command[0], target, *command[1:]).out
        finally:
            release.set()


@pytest.mark.slow
def test_after_a_rollback_unknown_kinds_and_versions_are_stuck(cli, journal, target, caplog):
    journal.submit("charge", 1, version=2)
    journal.submit("refund", 1, version=4)
    with Journal(target) as old:
        old.operation("charge")(lambda intent, _: None)
        old.work(until_idle=True)
    reasons = [
        "no worker knows version 2 of charge; the workers have version 1",
        "no worker knows version 4 of refund",
    ]
    assert [entry.reason for entry in admin.status(journal).stuck] == reasons
    assert [entry.reason for entry in admin.list_intents(journal)] == reasons[::-1]
    assert all(reason in caplog.text for reason in reasons)
    for command in "show", "explain":
        assert reasons[0] in cli(command, target, 1).out
    assert cli("health", target).code == 1
    assert cli("cancel", target, "--kind=refund", WHY, "--yes").code == 0
    with Journal(target) as new:
        new.operation("charge", version=2)(lambda intent, _: None)
        new.work(until_idle=True)
    assert (states(journal), cli("status", target).code) == (["done", "cancelled"], 0)


@pytest.mark.slow
def test_a_payload_that_the_workers_cannot_read_is_stuck_until_one_can(cli, journal, target):
    def work(declared):
        with Journal(target) as worker:

            @worker.operation("charge")
            def charge(intent, order: declared):
                intent.receive("approval")

            worker.work(until_idle=True)

    journal.submit("charge", {"cents": 5, "currency": "JPY"})
    work(make_dataclass("Order", [("cents", int)]))
    [entry] = admin.status(journal).stuck
    assert (entry.trouble, "currency" in entry.reason) == ("unreadable", True), entry
    assert "cannot be read" in cli("list", target).out
    work(make_dataclass("Order", [("cents", int), ("currency", str)]))
    assert admin.status(journal).ok


def test_retry_gives_a_step_its_own_tries_again(journal):
    provider, step = shop(journal), Step("post", retry=RetryPolicy(attempts=2, delay=0))
    send = journal.operation("send")(lambda intent, _: intent.step(step, post, provider))
    send.submit(None)
    eventually(lambda: journal.recover() and states(journal) == ["failed"])
    provider.down = False
    admin.retry(journal, 1, reason="it is back")
    journal.recover()
    assert states(journal) == ["done"]


@pytest.mark.slow
@pytest.mark.parametrize("how", ["raises", "dies"])
@pytest.mark.usefixtures("with_tables")
def test_resolving_as_retry_runs_a_step_that_may_run_only_once(target, how):
    def payments(effect):
        journal, step = Journal(target), Step("pay", at_most_once=True)
        return journal, journal.operation("order")(lambda intent, _: intent.step(step, effect))

    def first_run():
        scenes.attempt(payments(scenes.die if how == "dies" else lambda: 1 / 0)[1], None)
        scenes.die()

    scenes.killed_in(first_run)
    with payments(lambda: "paid")[0] as journal:
        journal.recover()
        assert states(journal) == ["uncertain"]
        admin.resolve(journal, 1, "retry", reason="the bank saw nothing")
        journal.recover()
        assert journal.result(1, timeout=0) == "paid"


def test_a_fan_out_that_an_outage_failed_is_retried_whole_and_pays_nothing_twice(journal):
    provider = shop(journal)
    fan = journal.operation("fan", retry=ONCE)(
        lambda intent, _: intent.map("all", provider.charge, range(5), concurrency=2)
    )
    fan.submit(None)
    eventually(lambda: journal.recover() and states(journal) == ["failed"] * 6)
    provider.down = False
    assert admin.retry_all(journal, Filter(state="failed"), reason="it is back").ok
    eventually(lambda: journal.recover() and not admin.list_intents(journal, state="open"))
    assert journal.result(1) == ["sent"] * 5
    assert sorted(provider.paid) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("ending", ["deadline", "cancel", "interrupt"])
def test_a_retry_reopens_the_children_that_ended_with_their_parent(journal, target, ending):
    paid = []
    leaf = journal.operation("leaf")(lambda intent, n: paid.append(n) or n)
    mid = journal.operation("mid")(lambda intent, n: leaf.run(n, subject="desk"))
    root = journal.operation("root")(lambda intent, _: intent.map("m", mid, [1, 2], concurrency=1))
    journal.pause(leaf)
    root.submit(None, subject="desk", deadline=3600)
    eventually(lambda: journal.recover() and len(states(journal)) == 4)
    if ending == "deadline":
        past = "'2020-01-01 00:00:00.000'"
        sql(target, f"UPDATE journal_intents SET deadline_at = {past} WHERE id = 1")
    else:
        journal.cancel(1, interrupt=ending == "interrupt")
    eventually(lambda: journal.recover() and states(journal)[1:] == ["cancelled"] * 3)
    journal.resume(leaf)
    admin.retry(journal, 1, reason="it is back")
    eventually(lambda: journal.recover() and states(journal) == ["done"] * 5)
    assert (journal.result(1), sorted(paid)) == ([1, 2], [1, 2])


def test_a_retry_leaves_a_child_that_was_cancelled_by_itself(journal, target):
    ask = journal.operation("ask")(lambda intent, n: intent.receive(f"ok {n}"))
    root = journal.operation("root")(lambda intent, _: intent.map("m", ask, [1, 2]))
    root.submit(None)
    eventually(lambda: journal.recover() and len(states(journal)) == 3)
    journal.cancel(2)
    sql(target, "UPDATE journal_history SET at = '2020-01-01 00:00:00.000'")
    journal.cancel(1)
    admin.retry(journal, 1, reason="go on")
    assert states(journal) == ["pending", "cancelled", "pending"]


@pytest.mark.parametrize("how", ["map", "run"])
def test_resolving_many_as_done_spares_a_parent_that_has_more_to_do(journal, how):
    charge = journal.operation("charge", at_most_once=True)(lambda intent, _: 1 / 0)

    @journal.operation("order")
    def order(intent, _):
        receipt = intent.map("m", charge, [1])[0] if how == "map" else charge.run(1)
        return f"shipped with {receipt}"

    order.submit(None)
    eventually(lambda: journal.recover() and states(journal) == ["uncertain"] * 2)
    with pytest.raises(admin.Refused, match="stopped half-way") as refused:
        admin.resolve(journal, 1, "done", reason="seen")
    assert (refused.value.instead, refused.value.instead_id) == ("resolve", 2)
    for dry_run in True, False:
        everything, options = Filter(state="uncertain"), {"reason": "seen", "dry_run": dry_run}
        resolved = admin.resolve_all(journal, everything, "done", result="r1", **options)
        assert (resolved.ids, resolved.descendants, resolved.refused) == ([2], [1], [])
    journal.recover()
    assert journal.result(1, timeout=60) == "shipped with r1"
