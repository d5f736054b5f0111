"""`JournalSaver`, under LangGraph's conformance suite and under real graphs."""

import asyncio
import dataclasses
import enum
import pickle
import sys
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple, TypedDict

import ormsgpack
import pydantic
import pytest
from frameworks.helpers import Log
from langchain_core.messages import AIMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.conformance.capabilities import Capability
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from support import sql

from journal import Closed, InvalidInput, Journal, StorageError
from journal.integrations.langgraph import JournalSaver

THREAD = {"configurable": {"thread_id": "1"}}


class Holder(TypedDict):
    held: Any


def asking(saver):
    builder = StateGraph(Log)
    builder.add_node("greet", lambda state: {"log": ["hello"]})
    builder.add_node("ask", lambda state: {"log": [interrupt("name?"), interrupt("age?")]})
    return builder.add_edge(START, "greet").add_edge("greet", "ask").compile(saver)


def holding(saver):
    return StateGraph(Holder).add_node("keep", lambda _: {}).add_edge(START, "keep").compile(saver)


@pytest.mark.parametrize("capability", [each.value for each in Capability])
def test_the_conformance_suite_passes(journal, capability):
    @checkpointer_test(name="JournalSaver")
    async def saver():
        yield JournalSaver(journal)

    result = asyncio.run(validate(saver, capabilities={capability})).results[capability]
    assert (result.failures, result.tests_skipped) == ([], 0)
    assert result.passed and result.tests_passed >= 5


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_thread_has_the_history_that_it_has_in_memory(target, durability):
    def history(new_saver):
        for given in {"log": []}, Command(resume="Ada"), Command(resume=36):
            graph = asking(new_saver())
            graph.invoke(given, THREAD, durability=durability)
        states = graph.get_state_history(THREAD)
        return [(each.values, each.next, each.metadata["step"]) for each in states]

    memory = InMemorySaver()
    with Journal(target) as first, Journal(target) as second:
        journals = iter([first, second, first])
        found = history(lambda: JournalSaver(next(journals)))
    assert found == history(lambda: memory)
    assert found[0][0] == {"log": ["hello", "Ada", 36]}


def test_domains_do_not_see_each_others_threads(target):
    with Journal(target, "a") as a, Journal(target, "b") as b:
        asking(JournalSaver(a)).invoke({"log": ["a"]}, THREAD)
        other = JournalSaver(b)
        assert (other.get_tuple(THREAD), list(other.list(None))) == (None, [])
        other.delete_thread("1")
        assert asking(JournalSaver(a)).get_state(THREAD).values == {"log": ["a", "hello"]}


def test_blocking_calls_copy_list_and_delete(journal):
    saver, copy = JournalSaver(journal), {"configurable": {"thread_id": "'; --%s"}}
    graph = asking(saver)
    graph.invoke({"log": []}, THREAD | {"metadata": {"run_id": "first"}})
    saver.copy_thread("1", "'; --%s")
    graph.invoke(Command(resume="Ada"), copy)
    assert graph.invoke(Command(resume=36), copy) == {"log": ["hello", "Ada", 36]}
    assert graph.get_state(THREAD).interrupts[0].value == "name?"
    loops = saver.list(copy, filter={"source": "loop"}, limit=2)
    assert [each.metadata["step"] for each in loops] == [2, 1]
    saver.delete_for_runs(["first"])
    assert [each.metadata["step"] for each in saver.list(None)] == [2]


@pytest.mark.parametrize(("snapshot_every", "kept"), [(1000, 15), (4, 4), (5, 2)])
def test_pruning_keeps_what_a_delta_channel_is_rebuilt_from(journal, snapshot_every, kept):
    def extend(log, updates):
        return [*log, *(item for update in updates for item in update)]

    class State(TypedDict):
        log: Annotated[list, DeltaChannel(extend, snapshot_frequency=snapshot_every)]

    saver = JournalSaver(journal)
    builder = StateGraph(State).add_node("echo", lambda state: {"log": [len(state["log"])]})
    graph = builder.add_edge(START, "echo").compile(saver)
    for turn in "abcde":
        before = graph.invoke({"log": [turn]}, THREAD)
    saver.prune(["1"])
    assert graph.get_state(THREAD).values == before
    assert len(list(saver.list(THREAD))) <= kept


class Colour(enum.Enum):
    RED = "red"


class Point(NamedTuple):
    x: int


class Line(pydantic.BaseModel):
    colour: Colour


class Order(pydantic.BaseModel):
    lines: list[Line]


@dataclasses.dataclass
class Parcel:
    order: Order
    at: Point


def test_the_applications_data_classes_come_back_as_themselves(journal, caplog):
    held = [
        Parcel(Order(lines=[Line(colour=Colour.RED)]), Point(1)),
        {1: datetime(2030, 1, 1, tzinfo=UTC), "set": {b"\0"}},
        AIMessage("hi\0", id="1"),
        pydantic.SecretStr("key"),
    ]
    graph = holding(JournalSaver(journal))
    graph.invoke({"held": held}, THREAD)
    assert graph.get_state(THREAD).values == {"held": held}
    assert caplog.messages == []


def call_of(module, name, argument):
    return ormsgpack.packb(ormsgpack.Ext(0, ormsgpack.packb([module, name, argument])))


class MakesDirectory:
    def __reduce__(self):
        import os

        return os.mkdir, ("made",)


@pytest.mark.parametrize(
    ("encoding", "value", "complaint"),
    [
        ("msgpack", call_of("os", "mkdir", "made"), "os.mkdir"),
        ("msgpack", call_of("logging", "FileHandler", "made"), "logging.FileHandler"),
        ("msgpack", call_of("never_imported", "Thing", 1), "import that first"),
        ("pickle", pickle.dumps(MakesDirectory()), "unpickles nothing"),
        ("json", b"{}", "serde="),
        ("msgpack", b"\xc1", "cannot be read"),
    ],
    ids=["function", "class", "module", "pickle", "json", "damaged"],
)
def test_stored_data_is_never_run(tmp_path, monkeypatch, encoding, value, complaint):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "never_imported.py").write_text("open('made', 'w')")
    with Journal("j.db") as journal:
        graph = holding(JournalSaver(journal))
        graph.invoke({"held": 1}, THREAD)
        change = f"SET value_type = '{encoding}', value = x'{value.hex()}'"
        sql("j.db", f"UPDATE journal_checkpoints {change}")
        with pytest.raises(StorageError, match=complaint):
            graph.get_state(THREAD)
    assert not (tmp_path / "made").exists()
    assert "never_imported" not in sys.modules


@pytest.mark.parametrize(
    ("serde", "complaint"),
    [(None, "keep only data"), (JsonPlusSerializer(pickle_fallback=True), "unpickles nothing")],
)
def test_state_that_is_not_data_is_refused(tmp_path, serde, complaint):
    with Journal(tmp_path / "j.db") as journal, pytest.raises(InvalidInput, match=complaint):
        holding(JournalSaver(journal, serde=serde)).invoke({"held": object()}, THREAD)


def test_bad_arguments_are_refused(tmp_path):
    with pytest.raises(InvalidInput, match="takes a Journal"):
        JournalSaver("j.db")
    with Journal(tmp_path / "j.db") as journal:
        saver = JournalSaver(journal)
        with pytest.raises(InvalidInput, match="thread_id"):
            saver.get_tuple({"configurable": {}})
        with pytest.raises(InvalidInput, match="NUL"):
            saver.delete_thread("a\0")
        with pytest.raises(InvalidInput, match="list of thread_ids"):
            saver.prune("12", strategy="delete")
        with pytest.raises(InvalidInput, match="keep_latest"):
            saver.prune(["1"], strategy="all")
    with pytest.raises(Closed):
        saver.delete_thread("1")


class Swapped(pydantic.BaseModel):
    """Each alias is the other field's name."""

    left: int = pydantic.Field(alias="right")
    right: int = pydantic.Field(alias="left")


def test_a_models_fields_come_back_under_their_names_whatever_their_aliases(local):
    graph, value = holding(JournalSaver(local)), Swapped(left=1, right=2)
    graph.invoke({"held": value}, THREAD)
    assert graph.get_state(THREAD).values == {"held": value}
