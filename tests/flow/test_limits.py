"""A limit is never exceeded, holds nothing while work waits, and binds every way to run."""

import asyncio
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from flow.tools import Gate, Log
from support import eventually, in_child, sql
from worker.tools import in_background, reaches, states, working

from journal import Defer, InvalidInput, Journal, RetryPolicy, Step, Unsettled, admin
from journal.model import crash_points
from journal.testing import FakeClock

LLM = Step("ask", limit="llm")


def under_worker(journal, op, payloads):
    ids = [op.submit(each).id for each in payloads]
    with working(journal):
        return [journal.result(each, timeout=60) for each in ids]


def under_threads(journal, op, payloads):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda each: op.run(each), payloads))


def under_tasks(journal, op, payloads):
    async def main():
        return await asyncio.gather(*map(op.arun, payloads))

    return asyncio.run(main())


def under_run_many(journal, op, payloads):
    return op.run_many(payloads)


def under_recovery(journal, op, payloads):
    ids = [op.submit(each).id for each in payloads]
    asyncio.run(journal.arecover())
    return [journal.result(each, timeout=0) for each in ids]


def under_a_map(journal, op, payloads):
    return journal.operation("all")(lambda intent, _: intent.map("m", op, payloads)).run(None)


WAYS = [under_worker, under_threads, under_tasks, under_run_many, under_recovery, under_a_map]
every_way = pytest.mark.parametrize("way", WAYS)


def permits(target):
    return sql(target, "SELECT count(*) FROM journal_limit_places")[0][0]


@every_way
@pytest.mark.parametrize("on", ["operation", "step"])
def test_a_concurrency_limit_binds_every_way_to_run(journal, target, way, on):
    log = Log()
    journal.limit("llm", concurrency=2)

    @journal.operation("ask", limit="llm" if on == "operation" else None, retry=RetryPolicy(2))
    def ask(intent, n):
        return log.work(n) if on == "operation" else intent.step(LLM, log.work, n)

    assert way(journal, ask, list(range(8))) == list(range(8))
    assert log.most_at_once() <= 2
    assert sorted(log.order) == list(range(8))
    assert permits(target) == 0


@pytest.mark.slow
@every_way
@pytest.mark.parametrize("on", ["operation", "step", "both"])
def test_a_rate_binds_every_way_to_run(journal, way, on):
    log = Log()
    journal.limit("llm", rate=2, per=0.2)

    @journal.operation("ask", limit=None if on == "step" else "llm")
    def ask(intent, n):
        return log.work(n, 0) if on == "operation" else intent.step(LLM, log.work, n, 0)

    if way is under_recovery:  # It never sleeps, so it takes a pass for each window.
        for n in range(5):
            ask.submit(n)
        eventually(lambda: journal.recover() and len(log.order) == 5)
    else:
        assert way(journal, ask, list(range(5))) == list(range(5))
    assert log.most_starts_in(0.2) <= 2


def test_parallel_steps_of_one_operation_share_the_limit(journal):
    log = Log()
    journal.limit("llm", concurrency=3)

    async def call(n):
        with log.working(n):
            await asyncio.sleep(0.01)

    @journal.operation("fan")
    async def fan(intent, _):
        await asyncio.gather(
            *(intent.astep(Step(f"s{n}", limit="llm"), call, n) for n in range(12))
        )

    fan.run(None)
    assert log.most_at_once() <= 3
    assert sorted(log.order) == list(range(12))


def test_a_row_that_is_held_back_says_why_and_spends_nothing(journal, target):
    gate = Gate()
    journal.limit("llm", concurrency=2)
    ask = journal.operation("ask", limit="llm")(lambda intent, n: gate(n))
    other = journal.operation("other")(lambda intent, _: "free")
    *_, third = (ask.submit(n, key=str(n)) for n in range(3))
    with working(journal, concurrency=3):
        eventually(lambda: len(gate.inside) == 2)
        assert journal.result(other.submit(None).id, timeout=30) == "free"
        why = admin.explain(journal, third.id).decision.reason
        assert why == "waiting: limit llm, 2 of 2 in use"
        assert journal.get("ask", "2").attempt == 0
        journal.limit("llm", concurrency=3)
        eventually(lambda: len(gate.inside) == 3)
        gate.open()
        eventually(lambda: states(target) == {"done": 4})


def test_an_operation_whose_step_waits_for_a_permit_gives_up_its_slot(journal):
    gate = Gate()
    journal.limit("llm", concurrency=1)
    ask = journal.operation("ask")(lambda intent, n: intent.step(LLM, gate, n))
    other = journal.operation("other")(lambda intent, _: "free")
    ask.submit(0)
    with working(journal, concurrency=2):
        eventually(lambda: gate.inside)
        second = ask.submit(1, key="second")
        assert journal.result(other.submit(None).id, timeout=30) == "free"
        eventually(lambda: "1 of 1 in use" in admin.explain(journal, second.id).decision.reason)
        gate.open()
        assert reaches(journal, "ask", "second", "done").attempt == 1


def test_a_step_that_has_a_permit_reserved_still_heeds_a_new_deferral(journal, target):
    gate, replay, started = Gate(), Gate(), []
    journal.limit("llm", concurrency=1)
    hold = journal.operation("hold", limit="llm")(lambda intent, _: gate())

    @journal.operation("ask")
    def ask(intent, _):
        if hold_is_over.is_set():
            replay()
        intent.step(LLM, started.append, "asked")

    @journal.operation("told")
    def told(intent, _):
        raise Defer(3600, limit="llm")

    def waits_because(reason):
        return reason in admin.explain(journal, asking.id).decision.reason

    hold_is_over = threading.Event()
    hold.submit(None)
    with working(journal, concurrency=2):
        eventually(lambda: gate.inside)
        asking = ask.submit(None)
        eventually(lambda: waits_because("1 of 1 in use"))
        hold_is_over.set()
        gate.open()
        eventually(lambda: replay.inside)
        told.submit(None)
        eventually(lambda: sql(target, "SELECT 1 FROM journal_limits WHERE deferred_until NOTNULL"))
        replay.open()
        eventually(lambda: waits_because("deferred for"))
    assert started == []


@pytest.mark.parametrize("way", [under_worker, under_threads, under_tasks])
@pytest.mark.parametrize("call", ["run", "run_many", "map", "in a step", "at most once"])
def test_a_parent_holds_no_permit_while_its_children_need_it(journal, target, way, call):
    log = Log()
    journal.limit("llm", concurrency=1)
    child = journal.operation("child", limit="llm")(lambda intent, n: log.work(n, 0.002))

    @journal.operation("parent", limit="llm", at_most_once=call == "at most once")
    def parent(intent, n):
        log.work("before", 0.002)
        if call == "map":
            [value] = intent.map("m", child, [n])
        elif call == "run_many":
            [value] = child.run_many([n])
        elif call == "in a step":
            value = intent.step(LLM, lambda: child.run(n))
        else:
            value = child.run(n)
        log.work("after", 0.002)
        return value

    assert way(journal, parent, [0, 1, 2]) == [0, 1, 2]
    assert log.most_at_once() == 1
    assert permits(target) == 0


def test_a_permit_is_free_while_a_child_with_no_limit_runs(journal):
    gate = Gate()
    journal.limit("llm", concurrency=1)
    child = journal.operation("child")(lambda intent, _: gate())
    parent = journal.operation("parent", limit="llm")(lambda intent, _: child.run(None))
    waiting = in_background(lambda: parent.run(None))
    eventually(lambda: gate.inside)
    assert journal.operation("ask", limit="llm")(lambda intent, _: 1).run(None, timeout=30) == 1
    gate.open()
    waiting.result(30)


def test_a_permit_is_free_during_a_wait_and_is_taken_again_after_it(journal):
    log, gate = Log(), Gate()
    journal.limit("llm", concurrency=1)

    @journal.operation("listen", limit="llm", at_most_once=True)
    def listen(intent, _):
        intent.step(Step("s", at_most_once=True), intent.receive, "go")  # It waits in place.
        log.work("resumed")

    @journal.operation("ask", limit="llm")
    def ask(intent, _):
        with log.working("ask"):
            gate()

    listener = in_background(lambda: listen.run(None, key="k"))
    reaches(journal, "listen", "k", "running")
    asker = in_background(lambda: ask.run(None))
    eventually(lambda: gate.inside)
    message = journal.messages.send("go", 1)
    journal.result(message.id, timeout=30)
    gate.open()
    asker.result(30), listener.result(30)
    assert (log.order, log.most_at_once()) == (["ask", "resumed"], 1)


def test_a_permit_is_kept_while_work_goes_on_beside_a_wait(journal):
    gate = Gate()
    journal.limit("llm", concurrency=1)

    @journal.operation("both", limit="llm")
    async def both(intent, _):
        await asyncio.gather(intent.astep("work", gate), intent.asleep("nap", 0.05))

    ask = journal.operation("ask", limit="llm")(lambda intent, _: 1)
    running = in_background(lambda: both.run(None))
    eventually(lambda: gate.inside)
    with pytest.raises(Unsettled, match="limit llm, 1 of 1 in use"):
        ask.run(None, timeout=0.2)
    gate.open()
    running.result(30)


def test_two_limits_taken_in_opposite_orders_do_not_deadlock(journal):
    journal.limit("a", concurrency=1)
    journal.limit("b", concurrency=1)
    both_began = threading.Barrier(2)

    def crossing(own, other):
        @journal.operation(own, limit=own, at_most_once=True)
        def handler(intent, _):
            both_began.wait(30)
            return intent.step(Step("s", limit=other), lambda: own)

        return in_background(lambda: handler.run(None))

    assert [each.result(30) for each in (crossing("a", "b"), crossing("b", "a"))] == ["a", "b"]


def test_a_thread_that_has_timed_out_keeps_its_permit_until_it_ends(journal, target):
    gate = Gate()
    journal.limit("llm", concurrency=1)
    timed_out = threading.Event()

    @journal.operation("slow")
    def slow(intent, _):
        try:
            intent.step(Step("hang", limit="llm", timeout=0.05), gate)
        except TimeoutError:
            timed_out.set()
            return intent.step(LLM, lambda: "fallback")

    running = in_background(lambda: slow.run(None))
    assert timed_out.wait(30)
    time.sleep(0.1)  # Time for the fallback to start, if it wrongly could.
    assert (running.done(), permits(target)) == (False, 1)
    gate.open()
    assert (running.result(30), permits(target)) == ("fallback", 0)


def test_a_cancelled_or_failed_step_returns_its_permit(journal, target):
    journal.limit("llm", concurrency=1)

    @journal.operation("op")
    async def op(intent, _):
        with pytest.raises(ZeroDivisionError):
            await intent.astep(Step("bad", limit="llm"), lambda: 1 / 0)
        for seconds in 0.0, 0.001, 0.1:
            with pytest.raises(TimeoutError):
                hang = intent.astep(Step(f"hang{seconds}", limit="llm"), asyncio.sleep, 60)
                await asyncio.wait_for(hang, seconds)
        return await intent.astep(LLM, lambda: "ok")

    assert (op.run(None, timeout=30), permits(target)) == ("ok", 0)


def test_one_group_cannot_take_more_than_its_share(journal, target):
    gate = Gate()
    journal.limit("llm", concurrency=4, per_group=2)
    ask = journal.operation("ask", limit="llm")(lambda intent, group: gate(group))
    *_, last = (ask.submit("big", group="big") for _ in range(5))
    with working(journal):
        eventually(lambda: len(gate.inside) == 2)
        ask.submit("small", group="small")
        eventually(lambda: len(gate.inside) == 3)
        assert sorted(gate.inside) == ["big", "big", "small"]
        assert "2 of 2 in use by group 'big'" in admin.explain(journal, last.id).decision.reason
        gate.open()
        eventually(lambda: states(target) == {"done": 6})


@pytest.mark.slow
@pytest.mark.parametrize("on", ["operation", "step"])
def test_the_permits_of_a_dead_owner_are_free_even_to_a_process_without_its_code(
    journal, target, on
):
    journal.limit("llm", concurrency=1)

    def die(intent, _):
        intent.step(Step("s", limit="llm" if on == "step" else None), os._exit, 9)

    def run():
        Journal(target).operation("die", limit="llm" if on == "operation" else None)(die).run(None)

    assert (in_child(run), permits(target)) == (9, 1)
    assert journal.operation("ask", limit="llm")(lambda intent, _: 1).run(None, timeout=30) == 1
    journal.operation("die")(lambda intent, _: None)
    assert journal.recover().ok
    assert permits(target) == 0


@pytest.mark.parametrize("raised_in", ["handler", "step", "step with retries"])
def test_a_retry_after_holds_back_everyone_under_the_limit(tmp_path, raised_in):
    path = tmp_path / "j.db"
    with FakeClock() as clock, Journal(path) as journal:
        journal.limit("llm")
        calls, began = [], clock.now

        def provider():
            calls.append((clock.now - began).total_seconds())
            if len(calls) == 1:
                raise Defer(60, limit="llm", why="429 from the provider")

        @journal.operation("ask", limit="llm" if raised_in == "handler" else None)
        def ask(intent, _):
            retry = RetryPolicy() if "retries" in raised_in else None
            step = Step("ask", limit="llm", retry=retry)
            provider() if raised_in == "handler" else intent.step(step, provider)

        for n in range(10):
            ask.submit(n)
        report = journal.recover()
        assert (calls, len(report.waiting)) == ([0], 10)
        assert "limit llm, deferred for 60 s (429 from the provider)" in report.waiting[5].reason
        assert sql(path, "SELECT detail FROM journal_history WHERE event = 'deferred'") == [
            ("for 60 s, with all under limit 'llm': 429 from the provider",)
        ]
        clock.advance(60.01)
        journal.recover()
        assert states(path) == {"done": 10}
        assert min(calls[1:]) >= 60


def test_the_reasons_for_deferring_are_bounded(journal, target):
    runs = []

    @journal.operation("poll")
    def poll(intent, _):
        runs.append(intent.attempt)
        if len(runs) <= 30:
            raise Defer(0, why=f"not ready {len(runs)} " + "x" * 10_000)

    poll.run(None)
    kept = sql(target, "SELECT detail FROM journal_history WHERE event = 'deferred' ORDER BY id")
    assert (len(kept), set(runs)) == (20, {1})
    assert kept[-1][0].startswith("for 0 s: not ready 30") and len(kept[-1][0]) <= 4000


@pytest.mark.parametrize("on", ["operation", "step", "child"])
def test_a_limit_that_was_never_defined_is_reported_and_nothing_is_lost(journal, on, caplog):
    limited = journal.operation("limited", limit="llm")(lambda intent, _: "ok")
    op = {
        "operation": limited,
        "step": journal.operation("step")(lambda intent, _: intent.step(LLM, lambda: "ok")),
        "child": journal.operation("map")(lambda intent, _: intent.map("m", limited, [0])[0]),
    }[on]
    with pytest.raises(Unsettled, match=r"limit 'llm' is not defined; .*journal\.limit"):
        op.run(None, key="k")
    assert "limit 'llm' is not defined" in journal.recover().stuck[0].reason
    journal.work(until_idle=True)
    assert "limit 'llm' is not defined" in caplog.text
    journal.limit("llm", concurrency=1)
    assert op.run(None, key="k") == "ok"


def test_a_deferral_under_a_limit_that_was_never_defined_is_reported(journal, caplog):
    @journal.operation("ask")
    def ask(intent, _):
        raise Defer(60, limit="lmm")

    ask.submit(None)
    journal.recover()
    assert "limit 'lmm' is not defined" in caplog.text


def test_a_clock_set_back_does_not_use_up_a_rate(tmp_path):
    with FakeClock() as clock, Journal(tmp_path / "j.db") as journal:
        journal.limit("llm", rate=1, per=10)
        ask = journal.operation("ask", limit="llm")(lambda intent, _: None)
        ask.run(None)
        clock.set(clock.now.replace(year=clock.now.year - 4))
        ask.submit(None)
        assert len(journal.recover().settled) == 1


def test_a_start_that_is_late_is_dated_anew(journal):
    """A handler that blocks the loop makes the others begin long after they were claimed."""
    log = Log()
    journal.limit("llm", rate=3, per=0.3)

    @journal.operation("block", priority=1)
    async def block(intent, _):
        time.sleep(0.25)

    @journal.operation("ask", limit="llm")
    async def ask(intent, n):
        log.work(n, 0)

    block.submit(None)
    for n in range(6):
        ask.submit(n)
    journal.work(until_idle=True)
    assert len(log.order) == 6
    assert log.most_starts_in(0.3) <= 3


@pytest.mark.parametrize("at_most_once", [False, True])
@pytest.mark.slow
def test_a_rate_holds_where_a_commit_takes_longer_than_the_lead(journal, monkeypatch, at_most_once):
    log, is_slow = Log(), [True]
    journal.limit("llm", rate=1, per=0.3)

    def slow_commit(at):
        if is_slow and at.startswith("before committing"):
            time.sleep(0.1)

    monkeypatch.setattr(crash_points, "watcher", slow_commit)

    @journal.operation("ask")
    def ask(intent, _):
        for n in range(2):
            step = Step(f"ask {n}", limit="llm", at_most_once=at_most_once)
            intent.step(step, lambda: is_slow.clear() or log.work(None, 0))

    ask.run(None)
    assert log.most_starts_in(0.3) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rate": 0}, "rate must be a whole number from 1, not 0; to stop work, use pause"),
        ({"rate": 0.5}, "for a slower one, raise per"),
        ({"concurrency": -1}, "concurrency must be a whole number from 1"),
        ({"concurrency": True}, "concurrency must be a whole number from 1"),
        ({"per_group": "2"}, "per_group must be a whole number from 1"),
        ({"rate": 1, "per": 0}, "per must be at least"),
        ({"rate": 1, "per": float("nan")}, "per must be a number of seconds"),
    ],
)
def test_a_wrong_limit_is_refused_when_it_is_declared(tmp_path, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        Journal(tmp_path / "j.db").limit("llm", **options)
    assert not (tmp_path / "j.db").exists()


@pytest.mark.parametrize("beside", ["ends", "sleeps"])
def test_a_step_gets_its_own_handlers_permit_once_the_task_beside_it_waits(tmp_path, beside):
    with Journal(tmp_path / "journal.db") as journal:
        journal.limit("llm", concurrency=1)
        asked = []

        @journal.operation("agent", limit="llm")
        async def agent(intent, _):
            async def prepare():
                await asyncio.sleep(0.05)
                if beside == "sleeps":
                    await intent.asleep("nap", 3600)

            await asyncio.gather(intent.astep(LLM, asked.append, "asked"), prepare())

        agent.submit(None)
        journal.recover()
        assert eventually(lambda: asked) == ["asked"]
