"""A budget stops new work in a tree, until it is raised."""

import asyncio
import contextlib
import math
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import eventually, running_python, sql

from journal import InvalidInput, RetryPolicy, Step, Unsettled, admin
from journal.cli import main


@pytest.fixture
def calls():
    return []


@pytest.fixture
def pay(calls):
    def pay(intent, name="call", tokens=10):
        def call():
            calls.append(intent.id)
            intent.spend(tokens=tokens)

        intent.step(name, call)

    return pay


@pytest.fixture
def agent(journal, pay):
    @journal.operation("agent", retry=RetryPolicy(attempts=1))
    def agent(intent, turns: int) -> str:
        for n in range(turns):
            pay(intent, f"turn {n}")
        return "finished"

    return agent


def drain(journal):
    journal.work(until_idle=True, concurrency=1)


def test_a_row_over_its_budget_is_parked_until_it_is_raised(journal, agent, calls):
    over = agent.submit(5, budget={"usd": 1, "tokens": 25}).id
    other = agent.submit(1).id
    drain(journal)
    record = journal.get(over)
    assert (record.state, record.attempt, journal.get(other).state) == ("pending", 0, "done")
    assert journal.usage(over) == {"tokens": 30}
    [entry] = admin.list_intents(journal, state="open")
    assert f"a higher budget for intent {over}, which has spent its 25 tokens" in entry.reason

    journal.set_budget(over, {"tokens": 30})
    drain(journal)
    assert calls.count(over) == 3
    asyncio.run(journal.aset_budget(over, {"tokens": 40}))
    drain(journal)
    assert calls.count(over) == 4
    journal.set_budget(over, None)
    drain(journal)
    assert (journal.get(over).state, calls.count(over)) == ("done", 5)


def test_a_tree_that_needs_no_further_step_ends(journal, agent):
    @journal.operation("root")
    def root(intent, _: int):
        return intent.step("outer", lambda: intent.map("agents", agent, [2]))

    intent_id = root.submit(0, budget={"tokens": 15}).id
    drain(journal)
    assert journal.result(intent_id, timeout=0) == ["finished"]


@pytest.mark.parametrize("way", ["map", "submit", "run_many"])
def test_children_with_no_steps_are_bound_too(journal, calls, way):
    @journal.operation("leaf")
    def leaf(intent, _: int):
        calls.append(intent.id)
        intent.spend(tokens=10)

    @journal.operation("root")
    def root(intent, count: int):
        if way == "map":
            intent.map("leaves", leaf, range(count), concurrency=1)
        elif way == "submit":
            [leaf.submit(n, subject="in turn") for n in range(count)]
        else:
            leaf.run_many(range(count))

    intent_id = root.submit(6, budget={"tokens": 20}).id
    drain(journal)
    assert len(calls) == 2
    journal.set_budget(intent_id, {"tokens": 1000})
    drain(journal)
    assert journal.usage(intent_id) == {"tokens": 60}


def test_nested_budgets_all_bind_and_a_replay_resets_none(journal, agent):
    @journal.operation("root")
    def root(intent, _: int):
        return agent.run(9, key="inner", budget={"tokens": 20})

    outer = root.submit(0, budget={"tokens": 40}).id
    drain(journal)
    inner = journal.get("agent", "inner").id
    assert [(each.id, each.is_spent, each.waiting) for each in admin.budgets(journal)] == [
        (inner, True, 1),
        (outer, False, 0),
    ]
    admin.set_budget(journal, inner, {"tokens": 1000}, reason="go on")
    drain(journal)
    assert journal.usage(outer) == {"tokens": 40}
    journal.set_budget(outer, {"tokens": 1000})
    drain(journal)
    assert journal.usage(outer) == {"tokens": 90}
    assert admin.budgets(journal, inner)[0].budget == {"tokens": 1000}


def test_a_budget_given_to_a_running_tree_binds_it(journal, pay, calls):
    @journal.operation("child")
    def child(intent, root_id: int):
        intent.step("operator", journal.set_budget, root_id, {"tokens": 20})
        for n in range(5):
            pay(intent, f"turn {n}")

    @journal.operation("root")
    def root(intent, _: int):
        pay(intent)
        child.run(intent.id)

    intent_id = root.submit(0).id
    drain(journal)
    assert journal.usage(intent_id) == {"tokens": 20}


def test_a_step_that_keeps_failing_is_stopped(journal):
    @journal.operation("job")
    def job(intent, _: int):
        def call():
            intent.spend(tokens=10)
            raise OSError

        intent.step(Step("call", retry=RetryPolicy(attempts=None, delay=0)), call)

    intent_id = job.submit(0, budget={"tokens": 30}).id
    drain(journal)
    assert journal.usage(intent_id) == {"tokens": 30}


def test_steps_in_flight_finish(journal):
    @journal.operation("job")
    async def job(intent, _: int):
        barrier = asyncio.Barrier(3)

        async def call():
            await barrier.wait()
            intent.spend(tokens=10)

        await asyncio.gather(*(intent.astep(f"call {n}", call) for n in range(3)))
        await intent.astep("one more", lambda: intent.spend(tokens=1))

    intent_id = job.submit(0, budget={"tokens": 1}).id
    drain(journal)
    assert journal.usage(intent_id) == {"tokens": 30}


def test_an_undo_and_its_children_are_not_bound(journal, agent, pay):
    @journal.operation("job")
    def job(intent, _: int):
        pay(intent, "first")
        pay(intent, "second")

    @job.undo
    def undo(intent, _: int):
        pay(intent, tokens=100)
        agent.run(2)

    intent_id = job.submit(0, budget={"tokens": 1}).id
    drain(journal)
    journal.cancel(intent_id)
    drain(journal)
    assert (journal.get(intent_id).state, journal.usage(intent_id)) == (
        "cancelled",
        {"tokens": 130},
    )
    assert admin.budgets(journal)[0].waiting == 0


def test_a_caller_waits_and_is_told_why(journal, agent):
    with pytest.raises(Unsettled, match="a higher budget for intent 1"):
        agent.run(3, key="k", budget={"tokens": 0}, timeout=0.05)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(agent.run, 3, key="k", budget={"tokens": 1000})
        journal.set_budget(1, {"tokens": 10})
        eventually(lambda: journal.usage(1) and admin.budgets(journal)[0].waiting)
        journal.set_budget(1, {"tokens": 30})
        assert running.result(30) == "finished"


def test_a_handler_that_may_not_be_replayed_waits_in_place_without_its_slot(journal, agent, pay):
    entered = []

    @journal.operation("once", at_most_once=True)
    def once(intent, _: int):
        entered.append(None)
        pay(intent, "first")
        pay(intent, "second")

    intent_id = once.submit(0, budget={"tokens": 1}).id
    threading.Thread(target=journal.work, kwargs={"concurrency": 1}).start()
    eventually(lambda: admin.budgets(journal)[0].waiting)
    assert journal.result(agent.submit(1).id, timeout=30) == "finished"
    journal.set_budget(intent_id, {"tokens": 100})
    journal.result(intent_id, timeout=30)
    assert (len(entered), admin.budgets(journal)[0].waiting) == (1, 0)


def test_a_waiting_step_holds_no_permit(journal, pay):
    journal.limit("llm", concurrency=1)

    @journal.operation("job")
    def job(intent, _: int):
        for name in "ab":
            pay(intent, Step(name, limit="llm", at_most_once=True))

    over, other = job.submit(0, budget={"tokens": 1}).id, job.submit(0).id
    drain(journal)
    assert (journal.usage(over), journal.get(other).state) == ({"tokens": 10}, "done")
    journal.set_budget(over, None)
    drain(journal)
    assert journal.get(over).state == "done"


def test_a_bad_budget_is_refused(journal, agent):
    intent_id = agent.submit(1).id
    for budget in ({}, 100, {"": 1}, {5: 1}, {"usd": -1}, {"usd": math.nan}, {"usd": "1"}):
        with pytest.raises(InvalidInput):
            agent.submit(1, budget=budget)
        with pytest.raises(InvalidInput):
            journal.set_budget(intent_id, budget)
    for call in (journal.usage, lambda id: journal.set_budget(id, {"usd": 1})):
        with pytest.raises(InvalidInput, match="no intent 2"):
            call(2)


def test_a_fork_has_the_same_budget_and_has_spent_none_of_it(journal, agent):
    original = agent.submit(9, budget={"tokens": 20}).id
    drain(journal)
    fork = journal.fork(original, from_step="turn 1").id
    drain(journal)
    assert [len(journal.steps(each)) for each in (original, fork)] == [2, 3]


def test_a_failure_in_a_tree_that_is_over_its_budget_is_still_told_of(journal, pay):
    @journal.on_failure
    def alert(intent, record):
        pay(intent, tokens=1)

    @journal.operation("job", retry=RetryPolicy(attempts=1))
    def job(intent, _: int):
        pay(intent)
        raise OSError

    journal.pause(alert)
    bound_at_once, bound_later = job.submit(0, budget={"tokens": 1}).id, job.submit(0).id
    drain(journal)
    journal.set_budget(bound_later, {"tokens": 1})
    journal.resume(alert)
    drain(journal)
    assert journal.usage(bound_at_once) == journal.usage(bound_later) == {"tokens": 11}


def test_prune_keeps_a_budget_while_it_binds_and_the_totals_for_good(journal, agent, target):
    @journal.operation("root")
    def root(intent, _: int):
        agent.submit(3)

    intent_id = root.submit(0, budget={"tokens": 10}).id
    drain(journal)
    assert admin.prune(journal, 0).intents == 0
    journal.set_budget(intent_id, {"tokens": 100})
    drain(journal)
    assert admin.prune(journal, 0).intents == 2
    assert [(each.kind, each.amount) for each in admin.usage(journal)] == [("agent", 30)]
    for table in ("budgets", "usage_recent", "usage_steps", "usage_trees"):
        assert sql(target, f"SELECT * FROM journal_{table}") == []


def test_an_operator_sees_what_waits_and_raises_the_budget(journal, agent, target, capsys):
    def command(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([arguments[0], target, *map(str, arguments[1:])])
        return ended.value.code, " ".join("".join(capsys.readouterr()).split())

    journal.limit("unrelated", concurrency=1)
    intent_id = agent.submit(3, group="acme", budget={"tokens": 10, "usd": 0.5}).id
    drain(journal)
    _, status = command("status")
    assert status.count("agent 1 waiting") == 1
    assert "agent 1 waiting for a higher budget for intent 1, which has spent its 10" in status
    assert command("budget") == (
        1,
        "ID KIND KEY STATE UNIT USED BUDGET WAITING "
        "1 agent - pending tokens 10 10 1 1 agent - pending usd 0 0.5 1",
    )
    for typed in ("tokens", "tokens=-1", "tokens=nan", "usd=0,5", "=1"):
        assert command("budget", intent_id, "--set", typed)[0] == 2
    assert command("budget", intent_id, "--set", "tokens=1,000", "--reason", "a long job")[0] == 0
    assert admin.budgets(journal)[0].budget == {"tokens": 1000, "usd": 0.5}
    assert admin.show(journal, intent_id).timeline[-1].detail == "1,000 tokens, 0.5 usd; a long job"
    drain(journal)
    assert command("usage", "--by", "kind,group") == (
        0,
        "KIND GROUP UNIT AMOUNT agent acme tokens 30",
    )
    assert command("usage", "--by", "colour")[0] == 2
    assert command("budget", intent_id, "--remove")[0] == 0
    assert command("budget") == (0, "no budgets")


WORKER = """
    import os, sys, time
    from journal import Journal

    journal, log = Journal(sys.argv[1]), os.open(sys.argv[2], os.O_WRONLY | os.O_APPEND)

    @journal.operation("agent")
    def agent(intent, _: int):
        def call():
            os.write(log, b".")
            time.sleep(0.002)
            intent.spend(tokens=1)

        for n in range(40):
            intent.step(f"turn {n}", call)

    @journal.operation("root")
    def root(intent, count: int):
        intent.map("agents", agent, range(count))

    print("ready", flush=True)
    journal.work(concurrency=2, poll=0.05)
"""


@pytest.mark.slow
def test_four_processes_overshoot_by_no_more_than_the_steps_in_flight(journal, target, tmp_path):
    (log := tmp_path / "calls").touch()
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(running_python(WORKER, target, log)) for _ in range(4)]
        assert [each.stdout.readline() for each in workers] == ["ready\n"] * 4
        intent_id = journal.submit("root", 12, budget={"tokens": 0}).id
        for allowed in (50, 200, 300):
            journal.set_budget(intent_id, {"tokens": allowed})
            is_idle = "SELECT count(*) = 0 FROM journal_intents WHERE state = 'running'"
            eventually(lambda: log.stat().st_size >= allowed and sql(target, is_idle)[0][0], 90)  # noqa: B023
            assert journal.usage(intent_id)["tokens"] == log.stat().st_size < allowed + 4 * 2
        journal.set_budget(intent_id, None)
        journal.result(intent_id, timeout=90)
    assert journal.usage(intent_id)["tokens"] == log.stat().st_size == 12 * 40
