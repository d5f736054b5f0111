"""What the tests of two agent frameworks share: a bill, a person who approves, and a sweep."""

import json
import re
from collections import Counter

from support import once_for_each_commit

from journal import Journal
from journal.testing import crash_test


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


def kill_at_every_cut(build, approve, plain, directory):
    """Kill `build`'s operation at each commit, and compare its end with a run with no journal.

    `approve(journal, asked)` answers what the agent wrote to the file `asked`.
    """
    (directory / "plain").mkdir()
    answer, calls = plain(directory / "plain"), bill(directory / "plain")
    assert set(calls.values()) == {1}

    def run(directory):
        with Journal(directory / "journal.db") as journal:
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
