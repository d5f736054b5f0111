"""A thread's checkpoints share their chunks."""

from frameworks.helpers import Log
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from support import sql
from values.large import assert_no_chunks, diagnosis, noise, stored_bytes

from journal import RetryPolicy, admin
from journal.integrations.langgraph import JournalSaver, durable

TEXT = noise(100_000)
THREAD, COPY = ({"configurable": {"thread_id": name}} for name in ("1", "copy" * 100))


def graph_of(saver, node):
    return StateGraph(Log).add_node("node", node).add_edge(START, "node").compile(saver)


def test_a_thread_grows_with_its_text_and_its_chunks_go_with_its_checkpoints(journal, target):
    graph = graph_of(saver := JournalSaver(journal), lambda state: {"log": [len(state["log"])]})
    for said in TEXT, "more", "again":
        graph.invoke({"log": [said]}, THREAD)
    logs = [each.values["log"] for each in graph.get_state_history(THREAD)]
    assert logs[0] == [TEXT, 1, "more", 3, "again", 5]
    assert all(log == logs[0][: len(log)] for log in logs)
    assert stored_bytes(target) < 1.2 * len(TEXT) < sum(len(str(log)) for log in logs) / 6

    saver.copy_thread("1", COPY["configurable"]["thread_id"])
    saver.prune(["1"])
    assert graph.get_state(THREAD).values["log"] == logs[0]
    saver.delete_thread("1")
    assert [each.values["log"] for each in graph.get_state_history(COPY)] == logs
    saver.prune([COPY["configurable"]["thread_id"]])
    assert diagnosis(journal).detail == "all 1 can be read"
    saver.delete_thread(COPY["configurable"]["thread_id"])
    assert_no_chunks(target)


def test_the_first_write_stands_and_the_latest_interrupt(journal, target):
    graph = graph_of(saver := JournalSaver(journal), lambda _: {"log": [interrupt(TEXT)]})
    graph.invoke({"log": []}, THREAD)
    waiting = graph.get_state(THREAD)
    assert waiting.interrupts[0].value == TEXT
    for text in TEXT[::-1], TEXT.upper(), "small":
        saver.put_writes(waiting.config, [("log", [text]), ("__error__", text)], "other")
    writes = saver.get_tuple(THREAD).pending_writes
    assert [each[2] for each in writes if each[0] == "other"] == ["small", [TEXT[::-1]]]
    assert diagnosis(journal).detail == "all 2 can be read"
    assert graph.invoke(Command(resume="yes"), THREAD) == {"log": ["yes"]}
    saver.delete_thread("1")
    assert_no_chunks(target)


def test_a_damaged_checkpoint_holds_the_operation_that_needs_it(journal, target):
    graph = durable(graph_of(JournalSaver(journal), lambda _: {"log": ["reply"]}))

    @journal.operation("turn", retry=RetryPolicy(attempts=1))
    def turn(intent, said):
        try:
            return len(graph.invoke({"log": [said]}, THREAD)["log"])
        except Exception:
            return 0

    assert turn.run(TEXT) == 2
    sql(target, "CREATE TABLE saved AS SELECT * FROM journal_chunk_data")
    sql(target, "DELETE FROM journal_chunk_data")
    intent_id = turn.submit("more").id
    journal.recover()
    record = journal.get(intent_id)
    assert record.state == "pending"
    assert "a large value is damaged" in record.error
    sql(target, "INSERT INTO journal_chunk_data SELECT * FROM saved")
    admin.retry(journal, intent_id, reason="restored")
    journal.recover()
    assert journal.get(intent_id).result == 4
