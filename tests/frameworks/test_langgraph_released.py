"""Graphs that the release of format 0009 left halfway finish, and repeat nothing.

`stored/langgraph_0009.sql` is what this file prints when that release runs it as a program.
"""

import asyncio
import contextlib
import datetime
import re
import sqlite3
import tempfile
from pathlib import Path

from frameworks.helpers import Log
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph

from journal import Journal, RetryPolicy, current_intent
from journal.integrations.langgraph import JournalSaver, durable


def register(journal, paid, finish):
    """Each operation pays for all that it needs, and then calls `finish` in its last node."""

    def first(state):
        paid.append("first")
        return {"log": ["first"]}

    def route(state):
        return "last" if "thread" in state["log"] else current_intent().step("route", pay, "last")

    def pay(what):
        paid.append(what)
        return what

    def last(state):
        current_intent().step("pay", pay, "receipt")
        return {"log": [finish()]}

    def graph(checkpointer=None):
        builder = StateGraph(Log).add_node(first).add_node(last).add_edge(START, "first")
        return durable(builder.add_conditional_edges("first", route).compile(checkpointer))

    async def side_by_side(intent, _):
        runs = (graph().ainvoke({"log": [each]}) for each in "xy")
        outputs = await asyncio.gather(*runs, return_exceptions=True)
        if errors := [each for each in outputs if isinstance(each, Exception)]:
            raise ExceptionGroup("the runs", errors)
        return [each["log"] for each in outputs]

    thread, pay_task = {"configurable": {"thread_id": "1"}}, task(durable(pay))
    flow = durable(entrypoint()(lambda what: [pay_task(what).result(), finish()]))
    handlers = {
        "thread": lambda *_: graph(JournalSaver(journal)).invoke({"log": ["thread"]}, thread),
        "invoke": lambda *_: graph().invoke({"log": ["in"]}),
        "stream": lambda *_: list(graph().stream({"log": ["in"]}, stream_mode="values"))[-1],
        "side by side": side_by_side,
        "entrypoint": lambda *_: flow.invoke("task"),
    }
    retry = RetryPolicy(delay=30)
    return {name: journal.operation(name, retry=retry)(each) for name, each in handlers.items()}


def test_open_rows_finish_with_nothing_paid_twice(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "j.db")) as connection:
        connection.executescript((Path(__file__).parent / "stored/langgraph_0009.sql").read_text())
        connection.execute("PRAGMA journal_mode=WAL")
    with Journal(tmp_path / "j.db") as journal:
        operations = register(journal, paid := [], lambda: "last")
        results = {name: each.run(None, key="open") for name, each in operations.items()}
    assert paid == []
    assert results == {
        "thread": {"log": ["thread", "first", "last"]},
        "invoke": {"log": ["in", "first", "last"]},
        "stream": {"log": ["in", "first", "last"]},
        "side by side": [["x", "first", "last"], ["y", "first", "last"]],
        "entrypoint": ["task", "last"],
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        with Journal(f"{directory}/j.db") as release:
            for operation in register(release, [], lambda: 1 / 0).values():
                operation.submit(None, key="open")
            release.recover()
        with contextlib.closing(sqlite3.connect(f"{directory}/j.db")) as database:
            database.executescript("DELETE FROM journal_receipts")
            database.execute(
                "UPDATE journal_owners SET machine = 'host', pid = 100, boot = 'boot',"
                " namespace = 'namespace', start_ticks = '1', token = 'owner' || id"
            )
            dump = "\n".join(database.iterdump())
    dump = dump.replace(f"{datetime.datetime.now(datetime.UTC).date()} ", "2020-01-01 ")
    print(re.sub(r'(?<=File ")[^"]*/', "", dump))
