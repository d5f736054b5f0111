"""A graph's state and answers are not readable in a journal with keys."""

import operator
from typing import Annotated, TypedDict

from encryption.tools import LARGE, NEW, OLD, SECRET, places_with
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from journal import Journal, admin, current_intent
from journal.integrations.langgraph import JournalSaver, durable

THREAD = {"configurable": {"thread_id": "order-17"}, "metadata": {"who": SECRET}}


class Order(TypedDict):
    notes: Annotated[list[str], operator.add]


def graph_on(journal, charged):
    def check_out(order: Order) -> Order:
        current_intent().step("charge", lambda: charged.append(1) or SECRET)
        return {"notes": [interrupt(SECRET)]}

    builder = StateGraph(Order).add_node(check_out).add_edge(START, "check_out")
    return durable(builder.compile(JournalSaver(journal)))


def test_checkpoints_are_encrypted_and_outlast_a_rotation(target, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Journal(target, encryption_keys=[OLD]) as journal:
        graph_on(journal, charged := []).invoke({"notes": [SECRET, LARGE]}, THREAD)
        assert places_with(target, SECRET) == []
    admin.encrypt(Journal(target, encryption_keys=[NEW, OLD]))
    with Journal(target, encryption_keys=[NEW]) as journal:
        ended = graph_on(journal, charged).invoke(Command(resume=SECRET), THREAD)
    assert (ended, charged) == ({"notes": [SECRET, LARGE, SECRET]}, [1])
