"""A budget reaches the steps inside a checkpointed LangGraph node."""

from typing import TypedDict

import pytest

from journal import current_intent

pytest.importorskip("langgraph")
from langgraph.graph import START, StateGraph

from journal.integrations.langgraph import JournalSaver, durable

pytestmark = pytest.mark.slow


class State(TypedDict):
    topic: str


@pytest.mark.parametrize("is_async", [False, True], ids=["plain", "async"])
def test_parallel_nodes_stop_between_their_steps_and_pay_for_none_twice(local, is_async):
    calls, config = [], {"configurable": {"thread_id": "1"}}

    def pay(name):
        calls.append(name)
        current_intent().spend(tokens=10)

    def node_named(name):
        def plain(state):
            for n in range(5):
                current_intent().step(f"call {n}", pay, f"{name} {n}")

        async def awaited(state):
            for n in range(5):
                await current_intent().astep(f"call {n}", pay, f"{name} {n}")

        return awaited if is_async else plain

    builder = StateGraph(State)
    for name in "ab":
        builder.add_node(name, node_named(name)).add_edge(START, name)
    graph = durable(builder.compile(JournalSaver(local)))

    def plain(intent, _):
        graph.invoke({"topic": "x"}, config)

    async def awaited(intent, _):
        await graph.ainvoke({"topic": "x"}, config)

    talk = local.operation("talk")(awaited if is_async else plain)
    intent_id = talk.submit(None, budget={"tokens": 30}).id
    local.work(until_idle=True)
    assert len(calls) in (3, 4)  # One may have been in flight.
    local.set_budget(intent_id, {"tokens": 1000})
    local.work(until_idle=True)
    assert sorted(calls) == [f"{name} {n}" for name in "ab" for n in range(5)]
    assert (local.get(intent_id).state, local.usage(intent_id)) == ("done", {"tokens": 100})
