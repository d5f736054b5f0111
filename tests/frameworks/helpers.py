"""What the tests of the agent frameworks share: a replay, a bill, and a sweep of kills."""

import json
import operator
import re
from collections import Counter
from typing import Annotated, TypedDict

import pytest
import ready_made
from support import once_for_each_commit

from journal import Journal, RetryPolicy, Uncertain, admin
from journal.testing import crash_test

RESOLVED = ["receipt 7", None, {"kind": "model_retry", "data": 1, "result": 2}, [1]]
"""What an operator may say that a tool returned. One looks like an adapter's own record."""


class Log(TypedDict):
    """A graph's state."""

    log: Annotated[list, operator.add]


def twice(journal, run):
    """Await `run(intent)` in an attempt that then fails, and again in its replay."""
    seen = []

    @journal.operation("twice", retry=RetryPolicy(attempts=2, delay=0))
    async def operation(intent, _):
        seen.append(await run(intent))
        if len(seen) == 1:
            raise ConnectionError("once more")

    operation.run(None, key="it")
    return seen


def resolved_with(journal, operation, result):
    """Run it until a call is in doubt, give that call's result, and return the last record."""
    with pytest.raises(Uncertain):
        operation.run("go", key="in doubt")
    id = journal.get(operation.kind, "in doubt").id
    [path] = [step.name for step in journal.steps(id) if step.error]
    admin.resolve(journal, id, "done", step=path, result=result, reason="the bank says so")
    journal.recover()
    return journal.get(id)


def pay(directory, call):
    """Put a call on a bill that outlives a kill, and return a mark for the call's result."""
    with open(directory / "bill", "a") as bill:
        print(call, file=bill)
    return f"<{call}>"


def bill(directory):
    path = directory / "bill"
    return Counter(path.read_text().splitlines() if path.exists() else [])


def texts(journal, id):
    """What a reader of the stream ends with, for each step."""
    found = {}
    for event in journal.follow(id):
        found[event.step] = "" if event.reset else found.get(event.step, "") + event.value
    return found


def kill_at_every_commit(build, approve, plain, directory):
    """Kill `build`'s operation at each commit, and compare its end with a run with no journal.

    `approve(journal, asked)` answers what the agent wrote to the file `asked`.
    """
    (directory / "plain").mkdir()
    answer, calls = plain(directory / "plain"), bill(directory / "plain")
    assert set(calls.values()) == {1}

    def run(directory):
        with Journal(ready_made.copy_to(directory / "journal.db")) as journal:
            go_on(journal, directory)

    def go_on(journal, directory):
        record = build(journal, directory).submit("go", key="one")
        if not (directory / "finished").exists():
            results = json.dumps([step.result for step in journal.steps(record.id)])
            if (directory / "started").exists():
                (directory / "finished").write_text(json.dumps(re.findall("<(.*?)>", results)))
        (directory / "started").touch()
        journal.recover()
        if (directory / "asked").exists():
            approve(journal, (directory / "asked").read_text())
        journal.recover()

    def check(directory):
        with Journal(directory / "journal.db") as journal:
            record = journal.get("agent", "one")
        assert (record.state, record.result) == ("done", answer)
        paid = bill(directory)
        assert paid.keys() == calls.keys() and max(paid.values()) <= 2
        finished = directory / "finished"
        recorded = set(json.loads(finished.read_text())) if finished.exists() else set()
        assert {call for call in recorded if paid[call] != 1} == set()
        seen.update(recorded)

    seen = set()
    (directory / "warm").mkdir()
    run(directory / "warm")  # Or each of the forks would import and compile the same again.
    cuts = crash_test(run, run, check, where=once_for_each_commit, directory=directory)
    assert seen == calls.keys(), "some call was never found recorded, so the check was blind to it"
    return cuts
