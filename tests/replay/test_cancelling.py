"""Cancelling a tree of work."""

import asyncio
import contextlib
import itertools
import multiprocessing
import os
import signal
import threading

import pytest
from replay import ways
from replay.tools import AT_ONCE, from_outside, rows, states
from support import die, eventually, in_child

from journal import Cancelled, Journal, Step
from journal.model import crash_points

CALLS = {
    "step": lambda intent, child: intent.step("next", child.__wrapped__, intent, None),
    "transact": lambda intent, child: intent.transact("next", child.__wrapped__, None),
    "run": lambda intent, child: child.run(None),
    "submit": lambda intent, child: child.submit(None),
    "map": lambda intent, child: intent.map("next", child, [None]),
    "send": lambda intent, child: intent.journal.messages.send("outbox", None),
    "sleep": lambda intent, child: intent.sleep("next", 3600),
    "receive": lambda intent, child: intent.receive("inbox"),
    "result": lambda intent, child: intent.result(intent.journal.get("other", "other").id),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_cancelled_operation_starts_no_new_call(journal, database, effects, call):
    child = journal.operation("child")(lambda intent, _: effects.do("child"))

    @journal.operation("parent")
    def parent(intent, _):
        intent.step("first", lambda: from_outside(journal.cancel, intent.id).state)
        assert intent.cancelled
        CALLS[call](intent, child)

    journal.messages.send("inbox", "letter")
    journal.submit("other", None, key="other")
    record = ways.outcome(ways.run, journal, parent)
    assert (record.state, effects, rows(database, "child")) == ("cancelled", {}, [])
    assert [(step.name, step.result) for step in journal.steps(record.id)] == [("first", "running")]
    assert [len(journal.messages.undelivered(name)) for name in ("inbox", "outbox")] == [1, 0]


def test_a_steps_own_policy_stops_at_a_cancellation(journal, finish, effects):
    @journal.operation("job")
    def job(intent, _):
        def call():
            from_outside(journal.cancel, intent.id)
            effects.do("call", fails=9)

        intent.step(Step("call", retry=AT_ONCE), call)

    assert (finish(job).state, effects) == ("cancelled", {"call": 1})


@pytest.mark.parametrize(("children", "left"), [(False, "pending"), (True, "cancelled")])
def test_submitted_descendants_are_cancelled_only_on_request(journal, database, children, left):
    @journal.operation("awaited")
    def awaited(intent, _):
        journal.submit("submitted", None)
        intent.receive("never")

    parent = journal.operation("parent")(lambda intent, _: awaited.run(None))
    record = parent.submit(None)
    journal.recover()
    assert asyncio.run(journal.acancel(record.id, children=children)).state == "cancelled"
    assert rows(database, "awaited") + rows(database, "submitted") == [("cancelled",), (left,)]


def test_a_child_that_another_parent_awaits_goes_on(journal):
    child = journal.operation("child")(lambda intent, _: intent.receive("go"))
    parent = journal.operation("parent")(lambda intent, _: child.run(None, key="shared"))
    first, second = parent.submit(1), parent.submit(2)
    journal.recover()
    journal.cancel(first.id)
    journal.messages.send("go", "yes")
    journal.recover()
    assert journal.result(second.id, timeout=0) == "yes"


def test_a_parent_may_catch_the_cancellation_of_its_child(journal):
    child = journal.operation("child")(lambda intent, _: intent.receive("never"))

    @journal.operation("parent")
    def parent(intent, _):
        with contextlib.suppress(Cancelled):
            return child.run(None, key="child")
        return "fallback"

    record = parent.submit(None)
    journal.recover()
    journal.cancel(journal.get("child", "child").id)
    journal.recover()
    assert journal.result(record.id, timeout=0) == "fallback"


def test_cancelling_what_has_ended_changes_nothing(journal):
    record = ways.outcome(ways.run, journal, journal.operation("job")(lambda intent, _: 1))
    assert journal.cancel(record.id, children=True, interrupt=True) == record


class Tree:
    """A root, four branches and sixteen leaves, of which two workers hold two each mid-step."""

    def __init__(self, database, directory):
        self.database, self._directory = database, directory
        directory.mkdir()

    def began(self):
        """The process that began each step."""
        return {path.name: path.read_text() for path in self._directory.glob("leaf *")}

    def release(self):
        (self._directory / "released").touch()

    def work(self):
        journal = Journal(*self.database)

        def effect(name):
            (self._directory / f"leaf {name}").write_text(str(os.getpid()))
            eventually((self._directory / "released").exists, 100)

        @journal.operation("leaf")
        def leaf(intent, name):
            for part in "ab":
                intent.step(part, effect, name + part)

        @journal.operation("branch")
        def branch(intent, name):
            intent.map("leaves", leaf, [name + each for each in "1234"], concurrency=3)

        @journal.operation("root")
        def root(intent, _):
            intent.map("branches", branch, "wxyz", concurrency=3)

        journal.work(concurrency=2, poll=0.02)

    @contextlib.contextmanager
    def at_work(self):
        workers = [multiprocessing.get_context("fork").Process(target=self.work) for _ in range(2)]
        try:
            for worker in workers:
                worker.start()
            eventually(lambda: sum(map(bool, self.began().values())) == 4)
            yield
        finally:
            for worker in workers:
                worker.kill()
                worker.join()

    def states(self):
        return sum(
            (states(self.database, k) for k in ("branch", "leaf")), states(self.database, "root")
        )

    def cancel(self, root_id, cut):
        turns = itertools.count(1)
        crash_points.watcher = lambda label: next(turns) == cut and die()
        with Journal(*self.database) as journal:
            journal.cancel(root_id)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_cancelling_a_tree_over_two_processes_is_all_or_nothing(database, tmp_path):
    """The canceller is killed at each of its cuts in turn, and at last left alone."""
    took_effect = []
    for cut in itertools.count(1):
        tree = Tree((database[0], f"{database[1]} {cut}"), tmp_path / str(cut))
        with Journal(*tree.database) as journal:
            root_id = journal.submit("root", None).id
        with tree.at_work():
            began, before = tree.began(), tree.states()
            assert len(set(began.values())) == 2
            code = in_child(lambda: tree.cancel(root_id, cut))  # noqa: B023
            assert code in (0, -signal.SIGKILL)
            took_effect.append(tree.states() != before)
            tree.release()
            eventually(lambda: tree.states().keys() <= {"done", "cancelled"})  # noqa: B023
        if took_effect[-1]:
            assert (tree.began(), tree.states()) == (began, {"cancelled": before.total()})
        else:
            assert (len(tree.began()), tree.states()) == (32, {"done": 21})
        if code == 0:
            break
    assert took_effect == sorted(took_effect)
    assert (took_effect[0], took_effect[-2]) == (False, True)


def test_an_interruption_reaches_the_children_that_are_awaited(journal, database, finish, effects):
    @journal.operation("child")
    async def child(intent, parent_id):
        threading.Thread(
            target=journal.cancel, args=[parent_id], kwargs={"interrupt": True}
        ).start()
        await intent.astep("model", effects.slowly, "model", 3600)

    @journal.operation("parent")
    async def parent(intent, _):
        await intent.amap("children", child, [intent.id] * 3, concurrency=1)

    assert finish(parent).state == "cancelled"
    eventually(lambda: journal.recover() and states(database, "child") == {"cancelled": 3})
    assert effects["model"] <= 1
