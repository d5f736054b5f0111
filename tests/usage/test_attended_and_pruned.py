"""No work gets out from under a budget or a hook: not by being attended, nor by a pruning."""

import asyncio
import contextlib
import time

import pytest
from support import eventually, sql

from journal import RetryPolicy, admin

ONCE = RetryPolicy(attempts=1)


def drain(journal):
    journal.work(until_idle=True, concurrency=1)


@pytest.fixture
def calls():
    return []


@pytest.fixture
def pay(calls):
    def pay(intent, name):
        intent.step(name, lambda: calls.append(name) or intent.spend(tokens=10))

    return pay


@pytest.fixture(params=["plain", "async"])
def graph(request, journal, pay):
    """It runs one node, which takes five steps. All intents run the same one."""

    @journal.operation("node", attended=True)
    def node(intent, _: int):
        for n in range(5):
            pay(intent, f"call {n}")

    def plain(intent, _: int):
        intent.step("mirror", node.run, 0, key="the node")

    async def awaited(intent, _: int):
        await intent.astep("mirror", asyncio.to_thread, node.run, 0, key="the node")

    return journal.operation("graph")(plain if request.param == "plain" else awaited)


def test_a_budget_stops_the_steps_of_an_attended_operation(journal, graph, calls):
    intent_id = graph.submit(0, budget={"tokens": 20}).id
    drain(journal)
    assert (journal.get(intent_id).state, len(calls)) == ("pending", 2)
    [entry] = admin.list_intents(journal, kind="graph")
    assert f"a higher budget for intent {intent_id}" in entry.reason
    journal.set_budget(intent_id, {"tokens": 50})
    drain(journal)
    assert (journal.get(intent_id).state, len(calls)) == ("done", 5)
    assert journal.usage(intent_id) == {"tokens": 50}


def test_whoever_runs_it_next_brings_their_own_budget(journal, graph, calls):
    first = graph.submit(0, budget={"tokens": 20}).id
    drain(journal)
    journal.cancel(first)
    second = graph.submit(0, budget={"tokens": 10}).id
    drain(journal)
    assert [journal.usage(each)["tokens"] for each in (first, second)] == [20, 10]
    journal.cancel(second)
    graph.run(0)
    assert calls == [f"call {n}" for n in range(5)]


@pytest.mark.parametrize("how", ["run", "map"])
def test_what_an_attended_operation_runs_is_in_its_callers_tree(journal, pay, calls, how):
    tool = journal.operation("tool")(lambda intent, n: pay(intent, f"tool {n}"))

    @journal.operation("node", attended=True)
    def node(intent, _: int):
        tool.run(0)
        tool.run(1) if how == "run" else intent.map("rest", tool, [1])

    @journal.operation("graph")
    def graph(intent, _: int):
        intent.step("mirror", node.run, 0, key="the node")

    intent_id = graph.submit(0, budget={"tokens": 10}).id
    drain(journal)
    assert (journal.get(intent_id).state, calls) == ("pending", ["tool 0"])
    journal.set_budget(intent_id, None)
    drain(journal)
    assert (journal.get(intent_id).state, journal.usage(intent_id)) == ("done", {"tokens": 20})


def test_an_attended_operation_outlasts_its_callers_attempt_timeout_as_a_step_does(local):
    runs = []

    @local.operation("node", attended=True)
    def node(intent, _: int):
        runs.append(intent.fence)
        assert len(runs) == 1
        time.sleep(0.1)
        intent.step("late", int)

    @local.operation("graph", attempt_timeout=0.1)
    def graph(intent, _: int):
        intent.step("mirror", node.run, 0, key="the node")

    graph.submit(0)
    assert eventually(lambda: local.recover() and runs) == [1]
    assert local.get("node", "the node").state == "done"


@pytest.fixture
def failed_child(journal, target, pay):
    """It has spent all of its root's budget, and ended long after that did."""

    @journal.operation("child", retry=ONCE)
    def child(intent, _: int):
        pay(intent, "first")
        if intent.fence == 1:
            raise OSError("once")
        pay(intent, "second")

    root = journal.operation("root")(lambda intent, _: child.submit(0).id)
    child_id = root.run(0, budget={"tokens": 10})
    drain(journal)
    sql(target, "UPDATE journal_intents SET settled_at = '2001-01-01' WHERE kind = 'root'")
    return journal.get(child_id)


def test_a_budget_stays_while_something_under_it_can_be_retried(journal, failed_child, calls):
    assert admin.prune(journal, 3600).intents == 0
    admin.retry(journal, failed_child.id, reason="mended")
    drain(journal)
    assert calls == ["first"]
    journal.cancel(failed_child.id)
    assert admin.prune(journal, 0).intents == 2


def test_a_retry_is_refused_if_its_budget_has_gone(journal, target, failed_child):
    sql(target, "DELETE FROM journal_intents WHERE kind = 'root'")  # As between two batches.
    with pytest.raises(admin.Refused, match="budget of an intent that has been pruned"):
        admin.retry(journal, failed_child.id, reason="mended")


def test_a_hook_stays_while_something_below_it_can_fail(journal):
    heard = []

    @journal.operation("page", retry=ONCE)
    def page(intent, waits: bool):
        if waits:
            intent.receive("go")
        raise OSError("the pager is down")

    relay = journal.operation("relay")(lambda intent, _: page.submit(True).id)

    @journal.on_failure
    def hook(intent, record):
        heard.append(record.id)
        relay.submit(0)

    with contextlib.suppress(Exception):
        page.run(False)
    drain(journal)
    assert admin.prune(journal, 0).intents == 1
    journal.messages.send("go", None)
    drain(journal)
    assert len(heard) == 1
    assert admin.prune(journal, 0).kept == 0
