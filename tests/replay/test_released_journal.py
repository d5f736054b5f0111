"""A journal that a release left open upgrades, and finishes without repeating finished work."""

import contextlib
import sqlite3
from collections import Counter
from pathlib import Path

import pytest
from operating import scenes
from replay import ways
from replay.stored import stories, stories_0009
from support import sql

from journal import Journal

pytestmark = pytest.mark.slow


def whole(name, era):
    return [f"{era} {name}.1", f"{era} {name}.2"]


def halved(name):
    return [f"old {name}.1", f"new {name}.2"]


RESULTS = {
    "nested steps": [["old a", "old b"], ["old c", "new d"]],
    "children in order": [whole("p", "old"), whole("p", "old"), halved("q!"), whole("r", "new")],
    "children inside steps": [
        whole("s", "old"),
        [whole("t", "old"), halved("u!")],
        whole("v", "new"),
    ],
    "children in gather": [*(whole(name, "old") for name in "ghh"), whole("after g", "new")],
    "children in another order": [*(whole(name, "old") for name in "ijk"), whole("after i", "new")],
    "half of a gather": [whole("l", "old"), halved("m!")],
    "sends": None,
    "threads": ["old e", "old f"],
    "waiting child": ["old before the child", "yes"],
    "undone": None,
    "waits": [None, "first answer", "old between", "second answer"],
    "wait inside a step": ["first vote", "old count", "second vote"],
    "sleep": ["old evening", "new morning"],
}
STILL_TO_DO = ["d", "q!.2", "r.1", "r.2", "u!.2", "v.1", "v.2", "m!.2", "release", "morning"]
STILL_TO_DO += ["after g.1", "after g.2", "after i.1", "after i.2"]
SENT = ["first", "x", "y", "y", "after the gather", "in a step", "last in a step"]

LATER_RESULTS = {
    "half of a map": [whole("A", "old"), halved("B!"), whole("C", "new")],
    "parked map": [whole("D", "old"), ["old E?.1", "e"], ["old F?.1", "f"], whole("G", "new")],
    "map with a failure": ["old good H", "Failed", "old note the failure", "new after the map"],
    "fallback": [["old card", "old invoice"], "new ship"],
    "fallback after the except block": ["old small", "new cite"],
    "caught child": halved("K!"),
    "caught before a wait": ["old page", "on my way"],
    "error to try again": ["old before the error", "new flaky"],
    "parallel steps": [["old inside", "new slow"], ["old left", "old right"], "new joined"],
    "receive in time": ["old offer", 100],
    "receive too late": [None, "new remind"],
    "receives in gather": [["old ask buyer", "signed early"], ["old ask seller", "signed late"]],
    "result": ["old L?.1", "l"],
    "result in time": ["old M?.1", "m"],
    "limited steps": ["old first call", "new second call"],
}
LATER_TO_DO = ["B!.2", "C.1", "C.2", "G.1", "G.2", "after the map", "ship", "cite", "K!.2"]
LATER_TO_DO += ["flaky", "slow", "joined", "remind", "second call"]
ANSWERS = {"answers": "second answer", "votes": "second vote", "to the child": "yes"}
LATER_ANSWERS = {"E?": "e", "F?": "f", "L?": "l", "M?": "m"}
LATER_ANSWERS |= {"human": "on my way", "bid": 100, "seller": "signed late"}


class Upgraded:
    is_upgraded = True

    def __init__(self):
        self.effects, self._ended = Counter(), set()

    def do(self, name):
        self.effects[name] += 1
        return f"new {name}"

    def fail(self, name):
        raise ConnectionError(self.do(name))

    def stop(self):
        pass

    stop_soon = stop

    def end(self, intent, result):
        """Fail once, so that a replay meets the release's records and today's together."""
        if intent.id not in self._ended:
            self._ended.add(intent.id)
            raise ConnectionError("once more")
        return result


def load(target, written):
    stored = Path(stories.__file__).parent
    if scenes.is_postgres(target):
        scenes.shell(target, (stored / f"{written}.postgresql.sql").read_text())
    else:
        with contextlib.closing(sqlite3.connect(target)) as connection:
            connection.executescript((stored / f"{written}.sqlite.sql").read_text())
            connection.execute("PRAGMA journal_mode=WAL")


@pytest.mark.parametrize("taken", [ways.run, ways.arun, ways.recover, ways.work, ways.awork])
@pytest.mark.parametrize("written", ["0005", "0009"])
def test_open_rows_of_a_release_finish_and_repeat_nothing(
    target, written, taken, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)  # Where an upgrade puts PostgreSQL's backup.
    load(target, written)
    results, to_do, answers = RESULTS, STILL_TO_DO, ANSWERS
    if written == "0009":
        results, to_do, answers = (
            results | LATER_RESULTS,
            to_do + LATER_TO_DO,
            answers | LATER_ANSWERS,
        )
    open_kinds = sql(
        target, "SELECT kind FROM journal_intents WHERE key = 'open' AND settled_at IS NULL"
    )
    assert {kind for (kind,) in open_kinds} == results.keys()
    world = Upgraded()

    with Journal(target) as journal:
        operations = stories.register(journal, world)
        if written == "0009":
            operations |= stories_0009.register(journal, world)
        for to, body in answers.items():
            journal.messages.send(to, body)
        records = {
            name: ways.outcome(taken, journal, operation, key="open")
            for name, operation in operations.items()
        }
        sent = [message.body for message in journal.messages.undelivered("outbox")]
        unread = [message.body for message in journal.messages.undelivered("late")]

    unfinished = {name: (r.state, r.error) for name, r in records.items() if r.state != "done"}
    assert unfinished == {"undone": ("rejected", "declined")}
    assert {name: record.result for name, record in records.items()} == results
    assert world.effects == Counter(to_do)
    assert (sorted(sent), unread) == (sorted(SENT), ["too late"])
    assert sql(target, "SELECT count(*) FROM journal_intents WHERE kind = 'child'") == [(19,)]
    mapped = "SELECT count(*) FROM journal_intents WHERE kind IN ('member', 'doomed')"
    assert sql(target, mapped) == [(13 if written == "0009" else 0,)]
