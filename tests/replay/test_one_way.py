"""Faults that a single way of running a handler once had."""

import asyncio
import signal
import sqlite3
import subprocess
import sys
import textwrap
import threading

import pytest
from replay.tools import AT_ONCE, states, until
from support import die, eventually, in_child, sql
from worker.tools import NEVER, working

from journal import Happened, Journal


def command(*arguments, **options):
    line = [sys.executable, "-m", "journal", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=120, **options)


@pytest.mark.slow
def test_under_the_worker_command_a_pool_that_is_left_early_ends(tmp_path):
    source = """
        import multiprocessing, time
        from journal import Journal

        journal = Journal("journal.db")

        def hang(started):
            open(started, "w").close()
            time.sleep(3600)

        @journal.operation("pool")
        def pool(intent, _):
            import os
            with multiprocessing.get_context("fork").Pool(1) as workers:
                workers.apply_async(hang, ["started"])
                while not os.path.exists("started"):
                    time.sleep(0.01)

        pool.submit(None, key="pool")
    """
    (tmp_path / "app.py").write_text(textwrap.dedent(source))
    ran = command("worker", "journal.db", "--app", "app:journal", "--until-idle", cwd=tmp_path)
    assert ran.returncode == 0, ran.stderr
    assert sql(tmp_path / "journal.db", "SELECT state FROM journal_intents") == [("done",)]


def test_arecover_overlaps_open_rows(journal, database, effects):
    @journal.operation("meets")
    async def meets(intent, _):
        effects.do("arrived")
        await until(lambda: effects["arrived"] >= 5)

    for number in range(20):
        meets.submit(number)
    assert len(asyncio.run(journal.arecover()).settled) == 20
    assert effects == {"arrived": 20}


@pytest.mark.slow
def test_a_row_that_crashed_twice_leaves_the_other_slots_working(database):
    def register(journal, act):
        return journal.operation("suspect", retry=AT_ONCE)(lambda intent, _: act())

    for _ in range(2):
        crashed = in_child(lambda: register(Journal(*database), die).run(None, key="suspect"))
        assert crashed == -signal.SIGKILL

    journal, began, all_eight = Journal(*database), threading.Event(), threading.Barrier(8)
    register(journal, lambda: began.set() or all_eight.wait(30))
    other = journal.operation("other")(lambda intent, _: all_eight.wait(30))
    with working(journal, concurrency=8):
        assert began.wait(30)
        for number in range(7):
            other.submit(number)
        eventually(lambda: states(database, "other") == {"done": 7}, 20)


@pytest.mark.slow
@pytest.mark.parametrize(("was_paid", "state"), [(True, "done"), (False, "cancelled")])
def test_cancelling_without_the_code_leaves_the_verdict_to_the_probe(
    target, effects, was_paid, state
):
    def register(journal, act):
        pay = journal.operation("pay", retry=AT_ONCE)(lambda intent, _: act())
        pay.probe(lambda intent, _: was_paid and Happened("receipt"))
        return pay

    assert in_child(lambda: register(Journal(target), die).run(None, key="pay")) == -signal.SIGKILL
    assert command("cancel", target, 1, "--reason", "withdrawn").returncode == 1
    with Journal(target) as journal:
        assert journal.get("pay", "pay").state != "cancelled"
        register(journal, lambda: effects.do("pay"))
        journal.recover()
        assert (journal.get("pay", "pay").state, effects) == (state, {})


@pytest.mark.slow
def test_rows_of_a_newer_version_do_not_slow_a_workers_own(tmp_path, monkeypatch):
    """The cost is counted in instructions of SQLite's virtual machine."""
    ticks, connect = [], sqlite3.dbapi2.connect

    def counting(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_progress_handler(lambda: ticks.append(None), 100)
        return connection

    for module in sqlite3, sqlite3.dbapi2:
        monkeypatch.setattr(module, "connect", counting)

    def cost(newer, own):
        path = tmp_path / f"{newer} {own}.db"
        with Journal(path) as journal:
            journal.operation("job", version=2)(lambda intent, _: None).submit(None)
        copied = "domain, kind, state, next_attempt_at, created_at, version, payload"
        sql(
            path,
            f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {newer})"
            f" INSERT INTO journal_intents ({copied}) SELECT {copied} FROM journal_intents, n",
        )
        with Journal(path) as journal:
            job = journal.operation("job")(lambda intent, _: None)
            for number in range(own):
                job.submit(number)
            ticks.clear()
            journal.work(concurrency=1, until_idle=True, poll=NEVER)
            spent = len(ticks)
        assert states((path, "default"), "job") == {"done": own, "pending": newer + 1}
        return spent

    alone, among_newer = (cost(newer, 400) - cost(newer, 100) for newer in (1, 10_000))
    assert 0 < among_newer < 3 * alone
