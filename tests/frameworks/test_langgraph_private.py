"""The names that the adapter uses and LangGraph does not document still mean what they did."""

import asyncio
import dataclasses
import operator
import re
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import current_thread

import pytest
from frameworks.test_langgraph_nodes import EMPTY, THREAD, Log, chain
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import task
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, RetryPolicy, interrupt

from journal.integrations.langgraph import private


def test_no_other_file_uses_a_private_name():
    not_langgraphs = r"_|replace|asdict|fields|engine"
    pattern = rf"__pregel|langgraph[\w.]*\._\w|(?<!self)\._(?!{not_langgraphs})\w"
    for path in Path(private.__file__).parent.glob("*.py"):
        assert path.name == "private.py" or not re.findall(pattern, path.read_text()), path


def test_a_task_tells_how_it_is_run():
    seen, saver = [], InMemorySaver()

    def node(state, config):
        assert private.is_task(config) and private.checkpointer(config) is saver
        assert private.reducer(private.channels(config)["log"]) is operator.add
        seen.append((private.saves_only_at_exit(config), private.is_time_travel(config)))

    graph = chain(saver, node)
    graph.invoke(EMPTY, THREAD)
    graph.invoke(None, list(graph.get_state_history(THREAD))[1].config)
    graph.invoke(EMPTY, THREAD, durability="exit")
    assert seen == [(False, False), (False, True), (True, False)]
    assert not private.is_task(THREAD)
    assert private.reducer(DeltaChannel(operator.concat)) is operator.concat


def test_a_task_has_one_handle_through_its_retries():
    handles = []

    def node(state, config):
        handles.append(private.task_handle(config))
        if len(handles) == 1:
            raise ConnectionError

    chain(None, node, node, retry_policy=RetryPolicy(initial_interval=0, jitter=False)).invoke(
        EMPTY
    )
    assert handles[0] is handles[1] is not handles[2] and weakref.ref(handles[0])


def test_counters_can_be_watched_and_rewound():
    done, checks, saver = [], [], InMemorySaver()
    inner, pay = chain(None, lambda _: done.append("inner")), task(lambda: done.append("task"))

    def node(state, config):
        counters, answers = private.Counters(config, lambda: checks.append(1)), []
        for _ in range(2):
            answers.append(interrupt("which?"))
            inner.invoke(EMPTY), pay().result()
            counters.rewind()
        return {"log": [*answers, interrupt("which?"), interrupt("and?")]}

    graph = chain(saver, node)
    graph.invoke(EMPTY, THREAD)
    [question] = graph.invoke(Command(resume="a"), THREAD)["__interrupt__"]
    assert (question.value, done, len(checks)) == ("and?", ["inner", "task"], 5)
    saved = [each[1:] for each in saver.get_tuple(THREAD).pending_writes]
    assert (private.RESUME, ["a"]) in saved
    assert [list(value) for name, value in saved if name == private.INTERRUPT] == [[question]]


def test_a_tasks_function_can_be_wrapped():
    def node(state, config):
        private.wrap_tasks(config, lambda function: lambda: f"wrapped {function()}")
        return {"log": [task(lambda: "task")().result()]}

    assert chain(None, node).invoke(EMPTY) == {"log": ["wrapped task"]}


@pytest.mark.parametrize("is_async", [False, True])
def test_a_task_can_run_unseen_outside_the_graphs_executor(is_async):
    def node(state, config):
        with ThreadPoolExecutor(1, "own") as pool:
            future = private.start_task(config, lambda: current_thread().name, (), pool)
            return {"log": [future.result()]}

    async def awaited(state, config):
        return {"log": [await private.start_task(config, asyncio.sleep, (0, "own_0"), None)]}

    graph, options = chain(None, awaited if is_async else node), {"stream_mode": "updates"}
    found = (
        asyncio.run(graph.ainvoke(EMPTY, **options)) if is_async else graph.invoke(EMPTY, **options)
    )
    assert found == [{"node0": {"log": ["own_0"]}}]


def test_an_edges_function_can_be_wrapped():
    def stay(state):
        return END

    builder = StateGraph(Log).add_node("go", lambda _: {"log": ["went"]})
    graph, wrapped = builder.add_conditional_edges(START, stay).compile(), []

    def wrap(path):
        wrapped.append(private.functions_of(path)[0])
        return RunnableLambda(lambda _: "go")

    start = graph.nodes[START]
    graph.nodes[START] = start.copy(
        {"writers": [private.with_router(w, wrap) for w in start.writers]}
    )
    assert (graph.invoke(EMPTY), wrapped) == ({"log": ["went"]}, [stay])


def test_a_tool_node_runs_one_call_alone():
    tools = ToolNode([tool("echo", description="Echo.")(lambda what: what)], messages_key="said")
    call = {"name": "echo", "args": {"what": "hi"}, "id": "1", "type": "tool_call"}

    def node(state):
        output = tools.invoke(private.one_call(call, state))
        return {"log": [output[private.messages_key(tools)][0].content]}

    assert chain(None, node).invoke(EMPTY) == {"log": ["hi"]}
    assert private.call_in(private.one_call(call, {})) == call


def test_any_update_can_be_read_as_writes():
    state = dataclasses.make_dataclass("State", [("log", list)])
    assert private.writes(state([1])) == private.writes({"log": [1]}) == [("log", [1])]
