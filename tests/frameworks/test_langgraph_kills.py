"""An agent that is killed gives the same answer, and repeats no call that was recorded.

The graph is killed after each call of a model or a tool, by itself and inside an
operation. JOURNAL_EVERY_CUT=1 kills at every cut point, for minutes.
"""

import asyncio
import json
from collections import Counter

import pytest
import ready_made
from frameworks.langgraph_agent import QUESTION, travel_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from support import EVERY_CUT, sql

from journal import Journal, current_intent
from journal.integrations.langgraph import JournalSaver, durable
from journal.testing import cut_point

THREAD = {"configurable": {"thread_id": "1"}}


def without_the_journal():
    calls = []
    graph = travel_agent(lambda graph: graph, InMemorySaver(), calls.append)
    graph.invoke(QUESTION, THREAD)
    return graph.invoke(Command(resume="yes"), THREAD)["messages"][-1].content, calls


def noting(directory):
    def note(call):
        intent = current_intent()
        with open(directory / "calls", "a") as calls:
            calls.write(json.dumps([call, intent.id, intent.path]) + "\n")
        cut_point(f"after the call {call}")

    return note


def calls_in(directory):
    log = directory / "calls"
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def outside_an_operation(journal, note):
    graph = travel_agent(durable, JournalSaver(journal), note)
    state = graph.get_state(THREAD)
    output = graph.invoke(None if state.created_at else QUESTION, THREAD)
    while "__interrupt__" in output:
        output = graph.invoke(Command(resume="yes"), THREAD)
    return output["messages"][-1].content


def in_an_async_operation(journal, note):
    graph = travel_agent(durable, JournalSaver(journal), note)

    @journal.operation("trip")
    async def trip(intent, _):
        [question] = (await graph.ainvoke(QUESTION, THREAD))["__interrupt__"]
        assert question.value == "book the hotel?"
        await journal.messages.asend("approval", "yes")
        answer = Command(resume=await intent.areceive("approval"))
        return (await graph.ainvoke(answer, THREAD))["messages"][-1].content

    return asyncio.run(trip.arun(None, key="1"))


def in_an_operation_with_no_checkpointer(journal, note):
    graph = travel_agent(durable, None, note, lambda _: current_intent().receive("approval"))

    @journal.operation("trip")
    def trip(intent, _):
        journal.messages.send("approval", "yes")
        return graph.invoke(QUESTION)["messages"][-1].content

    return trip.run(None, key="1")


@pytest.mark.parametrize(
    "program", [outside_an_operation, in_an_async_operation, in_an_operation_with_no_checkpointer]
)
def test_a_killed_agent_repeats_no_finished_call(crash_test, program, tmp_path):
    answer, calls = without_the_journal()
    assert answer == "[[ROME], RAIN, [OSLO], [LIMA], hotel: yes]"

    def scenario(directory):
        with Journal(ready_made.copy_to(directory / "j.db")) as journal:
            (directory / "answer").write_text(program(journal, noting(directory)))

    def recover(directory):
        if (before := calls_in(directory)) and not (directory / "unfinished").exists():
            finished = sql(
                directory / "j.db",
                "SELECT id, '' FROM journal_intents WHERE state = 'done'"
                " UNION SELECT intent_id, name FROM journal_steps WHERE state = 'done'",
            )
            unfinished = [call for call, *step in before if tuple(step) not in finished]
            (directory / "unfinished").write_text(json.dumps(unfinished))
        scenario(directory)

    def check(directory):
        unfinished = directory / "unfinished"
        again = json.loads(unfinished.read_text()) if unfinished.exists() else []
        assert (directory / "answer").read_text() == answer
        assert Counter(call for call, *_ in calls_in(directory)) == Counter(calls + again)

    scenario(tmp_path)  # Or each of the forks would import and compile the same again.
    where = None if EVERY_CUT else lambda label: label.startswith("after the call")
    cuts = crash_test(scenario, recover, check, where=where)
    print(len(cuts), "cuts")
    assert len(cuts) >= len(calls) == 14
