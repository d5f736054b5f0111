"""Owners on other machines: leases, fencing, and intents that belong to one machine."""

import contextlib
import os
import signal
import threading

import pytest
from support import eventually, run_python, running_python, sql
from worker.tools import in_background, reaches, states, working

from journal import Journal

OWNER = """
    import sys
    from journal import Journal, JournalError

    url, machine, at_most_once = sys.argv[1:]
    journal = Journal(url, machine=machine, lease=0.3)

    @journal.operation("job", at_most_once=at_most_once == "True")
    def job(intent, _):
        print("started", flush=True)
        sys.stdin.readline()
        return "first"

    try:
        print(job.run(None, key="k"))
    except JournalError as error:
        print(type(error).__name__)
"""
LEASE_IS_OVER = "SELECT 1 FROM journal_owners WHERE lease_until < now()"


@contextlib.contextmanager
def paused_owner(url, machine, at_most_once=False):
    with running_python(OWNER, url, machine, at_most_once) as owner:
        assert owner.stdout.readline() == "started\n"
        owner.send_signal(signal.SIGSTOP)
        yield owner


def resume(owner):
    owner.send_signal(signal.SIGCONT)
    return owner.communicate("go\n", timeout=60)[0].strip()


def test_an_owner_that_lost_its_lease_cannot_settle(journal_url):
    with paused_owner(journal_url, "far") as owner, Journal(journal_url) as journal:
        journal.operation("job")(lambda intent, _: "second")
        with working(journal):
            reaches(journal, "job", "k", "done")
            assert resume(owner) == "second"
            assert journal.get("job", "k").result == "second"


def test_at_most_once_is_not_repeated_when_a_lease_runs_out(journal_url):
    repeats = []
    with paused_owner(journal_url, "far", True) as owner, Journal(journal_url) as journal:
        journal.operation("job", at_most_once=True)(lambda intent, _: repeats.append(1))
        with working(journal):
            reaches(journal, "job", "k", "uncertain")
            assert resume(owner) == "Uncertain"
    assert repeats == []


def test_on_one_machine_a_paused_owner_outlives_its_lease(journal_url):
    with paused_owner(journal_url, "m") as owner, Journal(journal_url, machine="m") as journal:
        journal.operation("job")(lambda intent, _: "second")
        eventually(lambda: sql(journal_url, LEASE_IS_OVER))
        journal.work(until_idle=True)
        assert resume(owner) == "first"


def test_a_live_owner_renews_its_lease_while_others_wait_for_locks(journal_url):
    import psycopg

    def lease():
        return sql(journal_url, "SELECT lease_until FROM journal_owners")

    with Journal(journal_url, lease=0.2) as journal, psycopg.connect(journal_url) as other:
        note = journal.operation("note")(lambda intent, _: None)
        note.run(None)
        other.execute("LOCK journal_lines")
        callers = [in_background(lambda: note.run(None, subject="s")) for _ in range(12)]
        for _ in range(5):
            before = lease()
            eventually(lambda before=before: lease() > before)
        assert not any(caller.done() for caller in callers)
        other.rollback()
        assert [caller.result(60) for caller in callers] == [None] * 12


def test_a_lease_is_timed_by_the_server_not_by_a_machine(journal_url, monkeypatch):
    started, release = threading.Event(), threading.Event()
    with Journal(journal_url, machine="a") as first, Journal(journal_url, machine="b") as second:
        job = first.operation("job")(lambda intent, _: (started.set(), release.wait(30))[1])
        second.operation("job")(lambda intent, _: "robbed")
        call = in_background(lambda: job.run(None))
        assert started.wait(30)
        monkeypatch.setattr("time.time", lambda: 4e9)
        second.work(until_idle=True)
        monkeypatch.undo()
        release.set()
        assert call.result(30) is True


def test_a_file_write_is_replayed_only_on_its_own_machine(journal_url, tmp_path):
    crashed = run_python(
        """
        import os, sys
        from journal import Journal

        journal = Journal(sys.argv[1], machine="a", lease=0.1)
        with journal:
            os.replace = os.rename = lambda *_, **__: os._exit(9)
            journal.files.write({sys.argv[2]: "text"})
        """,
        journal_url,
        tmp_path / "file",
    )
    assert crashed.returncode == 9
    eventually(lambda: sql(journal_url, LEASE_IS_OVER))
    with Journal(journal_url, machine="b") as elsewhere:
        elsewhere.work(until_idle=True)
        assert "only machine 'a'" in str(elsewhere.recover())
    assert not (tmp_path / "file").exists()
    with Journal(journal_url, machine="a") as home:
        home.work(until_idle=True)
    assert os.listdir(tmp_path) == ["file"]


@pytest.mark.parametrize("concurrency", [1, 16])
def test_workers_skip_a_locked_row_and_share_the_rest(journal_url, concurrency):
    import psycopg

    ran = []
    journals = [Journal(journal_url, machine=name) for name in "ab"]
    for each in journals:
        note = each.operation("note")(lambda intent, n: ran.append(n))
    for n in range(50):
        note.submit(n)
    with psycopg.connect(journal_url) as other:
        other.execute("SELECT 1 FROM journal_intents WHERE payload = '0' FOR UPDATE")
        with working(journals[0], concurrency=concurrency), working(journals[1]):
            eventually(lambda: states(journal_url) == {"done": 49, "pending": 1})
            other.rollback()
            eventually(lambda: states(journal_url) == {"done": 50})
    assert sorted(ran) == list(range(50))
