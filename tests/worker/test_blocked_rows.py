"""Rows that cannot run must neither hold up the rest nor keep the worker busy."""

import os
import signal
import threading
import time

import pytest
from support import die, eventually, in_child, run_python, sql
from worker.tools import NEVER, count_calls, reaches, states, working

from journal import Happened, Journal, RetryPolicy, Uncertain
from journal.store.queries import partitions
from journal.testing import FakeClock


def nothing(intent, payload):
    return None


def copy_first_row(target, times):
    columns = "domain, kind, state, next_attempt_at, created_at, payload, version, machine"
    sql(
        target,
        f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {times}) "
        f"INSERT INTO journal_intents ({columns}) SELECT {columns} FROM journal_intents, n "
        "WHERE id = 1",
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "obstacle", ["unknown kind", "newer version", "gate", "subject", "message"]
)
def test_rows_that_must_wait_neither_starve_others_nor_cause_spinning(
    journal, target, obstacle, monkeypatch
):
    release = threading.Event()
    blocked = journal.operation("blocked")(lambda intent, _: release.wait(60))
    if obstacle == "subject":
        for _ in range(150):
            blocked.submit(None, subject="s")
    else:
        if obstacle == "message":
            journal.messages.send("no one", "hello")
        else:
            blocked.submit(None)
        if obstacle == "unknown kind":
            sql(target, "UPDATE journal_intents SET kind = 'other'")
        elif obstacle == "newer version":
            sql(target, "UPDATE journal_intents SET version = 2")
        elif obstacle == "gate":
            journal._engine.kinds["blocked"].gate = lambda tx, row: "it is shut"
        copy_first_row(target, 1500)
    free = journal.operation("free")(nothing)
    free.submit(None, key="before")
    with working(journal, concurrency=2, poll=NEVER):
        reaches(journal, "free", "before", "done")
        free.submit(None, key="after")
        reaches(journal, "free", "after", "done")
        searches = count_calls(monkeypatch, partitions, "heads")
        writes = count_calls(monkeypatch, journal._engine.database, "write")
        time.sleep(0.3)  # The span in which it must be idle.
        assert len(searches) < 15
        assert len(writes) <= 1
        release.set()
        if obstacle == "subject":
            eventually(lambda: states(target) == {"done": 152}, 120)


def test_a_parked_row_runs_once_its_gate_opens(journal):
    is_open, asked = threading.Event(), threading.Event()
    gated = journal.operation("gated")(nothing)
    gate = lambda tx, row: None if is_open.is_set() else (asked.set(), "shut")[1]  # noqa: E731
    journal._engine.kinds["gated"].gate = gate
    gated.submit(None, key="k")
    with working(journal):
        assert asked.wait(30)
        is_open.set()
        assert reaches(journal, "gated", "k", "done").attempt == 1


def test_an_idle_worker_writes_nothing(journal, monkeypatch):
    journal.operation("note")(nothing).submit(None, delay=86_400)
    writes = count_calls(monkeypatch, journal._engine.database, "write")
    reads = count_calls(monkeypatch, journal._engine.database, "read")
    with working(journal):
        eventually(lambda: len(reads) > 20)
        written = [what for _, what, *_ in writes if what != "a lease"]
        assert written == ["the list of a worker's handlers"]


@pytest.mark.parametrize("hook", ["gate", "on_claim", "on_settle"])
def test_a_row_that_breaks_its_transaction_is_set_aside(journal, target, hook, caplog):
    def breaks(tx, row):
        if row.key == "bad" and not fixed:
            raise RuntimeError("broken hook")

    fixed = False
    note = journal.operation("note")(nothing)
    setattr(journal._engine.kinds["note"], hook, breaks)
    for key in "a", "bad", "b", "c":
        note.submit(None, key=key)
    with working(journal):
        eventually(lambda: states(target).get("done") == 3 and "broken hook" in caplog.text)
        fixed = True
        assert reaches(journal, "note", "bad", "done").attempt == 1


def test_a_deadline_ends_a_row_that_waits_in_a_queue_while_every_slot_is_taken(journal):
    release = threading.Event()
    slow = journal.operation("slow")(lambda intent, _: release.wait(60))
    slow.submit(None, subject="s")
    slow.submit(None, subject="s", key="late", deadline=0.2)
    with working(journal, concurrency=1):
        assert "deadline" in reaches(journal, "slow", "late", "failed").error
        release.set()


def test_a_retry_is_not_put_off_by_a_clock_set_back(tmp_path):
    with FakeClock() as clock, Journal(tmp_path / "j.db") as journal:

        @journal.operation("flaky", retry=RetryPolicy(delay=60))
        def flaky(intent, _):
            assert intent.attempt > 1

        flaky.submit(None, key="k")
        with working(journal):
            eventually(lambda: journal.get("flaky", "k").backoff_s)
            clock.set(clock.now.replace(year=clock.now.year - 4))
            assert reaches(journal, "flaky", "k", "done").attempt == 2


@pytest.mark.slow
def test_it_takes_over_from_an_owner_that_dies_later(journal, target):
    repairs = []
    journal._engine.repairs.append(repairs.append)
    journal.operation("job")(nothing)
    with working(journal):
        eventually(lambda: repairs)
        crash = Journal(target).operation("job")(lambda intent, _: os._exit(9))
        assert in_child(lambda: crash.run(0, key="k")) == 9
        assert reaches(journal, "job", "k", "done").attempt == 2
        before = len(repairs)
        eventually(lambda: len(repairs) > before)


@pytest.mark.slow
def test_rows_that_crashed_together_take_their_last_attempt_alone(tmp_path):
    def job(intent, name):
        if name == "poison":
            die()
        threading.Event().wait(0.2)

    def work(*names):
        journal = Journal(path)
        operation = journal.operation("job", retry=RetryPolicy(2, delay=0))(job)
        for name in names:
            operation.submit(name, key=name)
        journal.work(until_idle=True)

    path = tmp_path / "j.db"
    codes = [in_child(lambda: work("a", "poison", "b")), in_child(work), in_child(work)]
    assert codes == [-signal.SIGKILL, -signal.SIGKILL, 0]
    rows = dict(sql(path, "SELECT key, state FROM journal_intents"))
    assert rows == {"a": "done", "poison": "failed", "b": "done"}


@pytest.mark.slow
def test_it_asks_the_probe_of_an_uncertain_row_again(journal):
    @journal.operation("pay", at_most_once=True)
    def pay(intent, _):
        raise TimeoutError

    pay.probe(lambda intent, _: 1 / 0)
    with pytest.raises(Uncertain):
        pay.run(None, key="k")
    pay.probe(lambda intent, _: Happened("paid"))
    journal.work(until_idle=True)
    assert journal.get("pay", "k").result == "paid"


@pytest.mark.slow
@pytest.mark.usefixtures("with_tables")
def test_a_child_forked_beside_a_worker_loses_nothing(target):
    forked = run_python(
        """
        import asyncio, os, sys, threading
        from journal import Journal

        journal = Journal(sys.argv[1])
        note = journal.operation("note")(lambda intent, n: n)
        asyncio.run(note.arun("before"))
        worker = threading.Thread(target=journal.work)
        worker.start()
        children = []
        for _ in range(3):
            note.submit("parent")
            if not (pid := os.fork()):
                asyncio.run(note.arun("child"))
                for _ in range(10):
                    note.submit("child")
                journal.work(until_idle=True)
                journal.close()
                os._exit(0)
            children.append(pid)
        assert [os.waitpid(pid, 0)[1] for pid in children] == [0, 0, 0]
        note.run("after")
        journal.close()
        worker.join()
        """,
        target,
    )
    assert (forked.returncode, forked.stderr) == (0, "")
    with Journal(target) as journal:
        journal.operation("note")(nothing)
        journal.recover()
    assert sql(target, "SELECT state, attempt, count(*) FROM journal_intents GROUP BY 1, 2") == [
        ("done", 1, 38)
    ]
