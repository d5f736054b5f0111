"""`erase` takes the checkpoints of the LangGraph threads that an intent ran."""

from typing import TypedDict

import pytest
from langgraph.graph import START, StateGraph
from operating import scenes

from journal import admin
from journal.integrations.langgraph import JournalSaver, durable


class State(TypedDict):
    email: str


def chat_of(journal):
    builder = StateGraph(State).add_node("note", lambda state: state).add_edge(START, "note")
    graph = durable(builder.compile(JournalSaver(journal)))

    @journal.operation("chat")
    def chat(intent, turn: dict) -> None:
        with intent.scope("agent"):
            graph.invoke({"email": turn["email"]}, {"configurable": {"thread_id": turn["thread"]}})
        if turn.get("waits"):
            intent.receive("go")

    return chat


@pytest.mark.parametrize(("thread", "other"), [(7, 70), ("zoë@x.org > #1", "zoë_x.org _ _1")])
def test_the_thread_goes_and_no_other(journal, target, thread, other):
    chat = chat_of(journal)
    chat.run({"thread": thread, "email": "ann@example.org"})
    chat.run({"thread": other, "email": "bob@example.org"})
    assert admin.erase(journal, admin.Filter(ids=[1]), reason="asked").ids == [1]
    tables = scenes.contents(target)
    assert "ann@" not in repr(tables)
    for name in "journal_checkpoints", "journal_checkpoint_writes":
        assert {row[1] for row in tables[name]} == {str(other)}


def test_a_thread_that_an_open_intent_runs_is_kept(journal):
    chat = chat_of(journal)
    chat.run({"thread": "t", "email": "ann@example.org"})
    second = chat.submit({"thread": "t", "email": "ann@example.org", "waits": True})
    journal.recover()
    [refusal] = admin.erase(journal, admin.Filter(ids=[1]), reason="asked").refused
    assert "(chat), which runs the same LangGraph thread and is pending" in refusal.why
    journal.cancel(second.id)
    journal.recover()
    assert admin.erase(journal, admin.Filter(kind="chat"), reason="asked").ids == [1, second.id]
