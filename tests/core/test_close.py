"""Rows that a live process lets go of, and the end of a journal's life."""

import asyncio
import contextlib
import functools
import gc
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from support import eventually, sql

from journal import Closed, Defer, InvalidInput, Journal, RetryPolicy, Unsettled, system
from journal.model import crash_points
from journal.store.sqlite import file
from journal.tasks import Tasks


def test_ctrl_c_spends_no_attempt_and_frees_the_row_for_others(journal, target):
    once = RetryPolicy(attempts=1)

    @journal.operation("op", retry=once)
    def interrupted(intent, payload):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted.run(None, key="k")
    with Journal(target) as other:
        same = other.operation("op", retry=once)(lambda intent, payload: intent.attempt)
        assert same.run(None, key="k", timeout=30) == 1


def test_a_settlement_that_meets_a_held_lock_is_made_later_by_the_same_process(tmp_path):
    path, calls = tmp_path / "journal.db", []
    with Journal(path, busy_timeout=0.05) as journal:
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as other:

            @journal.operation("op", at_most_once=True)
            def effect(intent, payload):
                calls.append(other.execute("BEGIN IMMEDIATE"))
                return "result"

            with pytest.raises(Unsettled, match=r"left open.*write lock") as error:
                effect.run(None, key="k")
            assert error.value.intent_id == 1
            assert [entry.id for entry in journal.recover().stuck] == [1]
        eventually(lambda: journal.get("op", "k").state == "done")
        assert effect.run(None, key="k") == "result"
    assert len(calls) == 1


def test_one_failed_write_in_recovery_loses_no_result(use, journal, monkeypatch):
    calls, failures = [], [OSError("disk hiccup")]

    def fail_once(label):
        if label.startswith("before committing the outcome") and failures:
            raise failures.pop()

    job = use.operation()(lambda intent, payload: calls.append(payload))
    for key in "abc":
        job.submit(key, key=key)
    monkeypatch.setattr(crash_points, "watcher", fail_once)
    report = use.recover()
    assert not failures
    assert sorted(entry.key for entry in report.settled + report.stuck) == ["a", "b", "c"]
    eventually(lambda: all(journal.get("op", key).state == "done" for key in "abc"))
    assert calls == ["a", "b", "c"]


def test_a_commit_whose_reply_is_lost_is_read_back(tmp_path, monkeypatch):
    losses = []

    class LosesReplies(file.Connection):
        def execute(self, statement, *arguments):
            cursor = super().execute(statement, *arguments)
            if statement == "COMMIT" and losses and losses.pop():
                raise sqlite3.OperationalError("disk I/O error")
            return cursor

    monkeypatch.setattr(file, "connect", functools.partial(file.connect, factory=LosesReplies))
    with Journal(tmp_path / "journal.db") as journal:
        count = journal.operation("op")(lambda intent, payload: intent.attempt)
        count.run(None)
        losses += [False, True, False, True]
        assert count.run(None, subject="more than one statement") == 1
    assert not losses
    assert sql(tmp_path / "journal.db", "SELECT state FROM journal_intents") == [("done",)] * 2


def test_close_waits_for_running_work_and_admits_only_its_nested_calls(use, journal):
    started, release = threading.Event(), threading.Event()
    inner = use.operation("inner")(lambda intent, payload: "nested")

    @use.operation()
    def outer(intent, payload):
        started.set()
        assert release.wait(30)
        return inner.run(None)

    def is_refusing():
        try:
            journal.get("op", "k")
        except Closed:
            return True

    with ThreadPoolExecutor(2) as pool:
        running = pool.submit(use.run, outer)
        assert started.wait(30)
        closing = pool.submit(journal.close)
        eventually(is_refusing)
        with pytest.raises(Closed):
            use.run(inner)
        release.set()
        assert running.result() == "nested"
        assert not closing.result().waiting


def test_nothing_is_written_after_close_and_the_late_row_stays_recoverable(use, journal, target):
    started, release = threading.Event(), threading.Event()

    @use.operation(retry=RetryPolicy(attempts=1))
    def slow(intent, payload):
        started.set()
        assert release.wait(30)

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(use.run, slow, key="k")
        assert started.wait(30)
        assert [entry.key for entry in journal.close(timeout=0.01).waiting] == ["k"]
        with Journal(target) as successor:
            successor.operation("op")(lambda intent, payload: "replayed")
            assert len(successor.recover().waiting) == 1  # Its effect is still running.
        before = sql(target, "SELECT * FROM journal_intents")
        release.set()
        assert isinstance(running.exception(), Unsettled)
    assert sql(target, "SELECT * FROM journal_intents") == before
    if str(target).startswith("postgresql"):
        sql(target, "UPDATE journal_owners SET lease_until = now()")
    with Journal(target) as successor:
        successor.operation("op")(lambda intent, payload: "replayed")
        assert [entry.state for entry in successor.recover().settled] == ["done"]


def test_close_ends_a_callers_wait_for_a_retry(use, journal):
    @use.operation()
    def later(intent, payload):
        raise Defer(3600)

    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(use.run, later, key="k")
        eventually(lambda: (record := journal.get("op", "k")) and record.state == "pending")
        journal.close(timeout=None)
        assert isinstance(waiting.exception(), Unsettled)


def test_a_journal_does_no_io_until_it_is_used(tmp_path):
    journal = Journal(tmp_path / "state" / "journal.db")
    journal.operation("op")(lambda intent, payload: None)
    assert journal.close().ok and journal.close().ok
    assert list(tmp_path.iterdir()) == []


@pytest.mark.usefixtures("with_tables")
def test_a_journal_dropped_without_a_close_leaves_nothing_for_good(target, tmp_path):
    def use_and_drop(name):
        journal = Journal(target)
        job = journal.operation("op")(lambda intent, payload: intent.step("s", lambda: payload))
        job.run(1)
        asyncio.run(job.arun(2))
        journal.files.write({tmp_path / name: "text"})
        journal.messages.send("inbox", 3)
        Tasks(journal, tmp_path / "tasks").create(name)

    def descriptors():
        gc.collect()
        this = psutil.Process()
        if psutil.POSIX:
            return this.num_fds()
        locks = [system.lock_holder(each) for each in tmp_path.glob("*-owners/*")]
        return locks.count("alive")  # Wine counts no handles.

    before = descriptors()
    for name in "abc":
        use_and_drop(name)
    eventually(lambda: descriptors() <= before)
    with Journal(target) as journal:
        journal.recover()
    assert list(tmp_path.glob("*-owners/*")) == []


def test_a_journal_that_is_deleted_in_use_reports_no_more_successes(tmp_path):
    with Journal(tmp_path / "journal.db") as journal:
        calls = []
        job = journal.operation("op")(lambda intent, payload: calls.append(payload))
        job.run("before")
        for each in tmp_path.glob("journal.db*"):
            if each.is_file():
                each.unlink()
        with pytest.raises(Unsettled, match="deleted or moved"):
            job.run("after")
    assert calls == ["before"]


def test_a_signal_handler_that_lands_in_a_commit_gets_an_error_not_a_deadlock(
    tmp_path, monkeypatch
):
    with Journal(tmp_path / "journal.db") as journal:
        job = journal.operation("op")(lambda intent, payload: None)
        job.run(None)
        with monkeypatch.context() as patch, pytest.raises(InvalidInput, match="signal handler"):
            patch.setattr(crash_points, "watcher", lambda label: job.submit(None))
            job.run(None)
