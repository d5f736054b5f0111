"""Lost replies, dropped connections and restarts lose no row and repeat no effect."""

import asyncio
import itertools

import pytest
from postgres.proxy import Proxy
from postgres_server import PostgresServer
from support import eventually, sql
from worker.tools import NEVER, in_background, reaches, states, working

from journal import Journal, StorageError, Unsettled

QUIET = 3600  # A lease whose renewals never come between a test's commits.
WAITING = (
    "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
)


@pytest.fixture
def proxy(journal_url):
    with Proxy(journal_url) as relay:
        yield relay


def payment(journal):
    """An operation that must not be repeated, and the list of its effects."""
    effects = []

    @journal.operation("pay", at_most_once=True)
    def pay(intent, name):
        intent.step("charge", effects.append, name)
        return name

    pay.run("warm-up")
    effects.clear()
    return pay, effects


@pytest.mark.parametrize("call", ["run", "arun"])
def test_each_commit_survives_losing_its_request_or_its_reply(proxy, journal_url, call):
    cases = list(itertools.product(["request", "reply"], range(3)))
    with Journal(proxy.url, lease=QUIET) as journal:
        pay, effects = payment(journal)
        for fault, commit in cases:
            proxy.faults += [None] * commit + [fault]
            name = f"{fault} {commit}"
            assert (pay.run(name) if call == "run" else asyncio.run(pay.arun(name))) == name
            assert not proxy.faults
    assert effects == [f"{fault} {commit}" for fault, commit in cases]
    assert sql(journal_url, "SELECT state, fence FROM journal_intents") == [("done", 1)] * 7


def test_a_shared_commit_that_is_lost_records_each_intent_once(proxy, journal_url):
    async def submit_all():
        return await asyncio.gather(*(pay.asubmit(n) for n in range(100)))

    with Journal(proxy.url, lease=QUIET) as journal:
        pay, _ = payment(journal)
        proxy.faults += ["reply", "request"] * 3
        records = asyncio.run(submit_all())
    stored = sql(journal_url, "SELECT id, payload FROM journal_intents WHERE state = 'pending'")
    assert sorted(stored) == sorted((record.id, str(n)) for n, record in enumerate(records))


def test_a_commit_still_on_its_way_is_waited_for_not_repeated(proxy, journal_url):
    with Journal(proxy.url, lease=QUIET) as journal:
        pay, effects = payment(journal)
        proxy.faults.append("late")
        call = in_background(lambda: pay.run("x"))
        eventually(lambda: sql(journal_url, WAITING))
        proxy.release.set()
        assert call.result(30) == "x"
    assert (effects, states(journal_url)) == (["x"], {"done": 2})


def test_a_commit_that_cannot_be_looked_up_says_so_and_starts_no_effect(proxy, journal_url):
    with Journal(proxy.url, lease=QUIET, busy_timeout=0.2) as journal:
        pay, effects = payment(journal)
        proxy.goes_down_on_fault = True
        proxy.faults.append("reply")
        with pytest.raises(Unsettled, match="Cannot tell whether this was recorded"):
            pay.run("x", key="k")
        with pytest.raises(StorageError, match="Not recorded"):
            proxy.drop_all()
            pay.run("y")
        proxy.is_down = False
        assert reaches(journal, "pay", "k", "pending").attempt == 0
    assert effects == []


def test_a_worker_settles_each_row_once_through_lost_commits_and_drops(proxy, journal_url):
    with Journal(proxy.url) as journal:
        pay, effects = payment(journal)
        for n in range(60):
            pay.submit(n)
        proxy.faults += ["reply", None, "request", None, None] * 6
        with working(journal):
            for done in 10, 20, 30:
                eventually(lambda done=done: len(effects) >= done)
                proxy.drop_all()
            eventually(lambda: states(journal_url) == {"done": 61})
    assert sorted(effects) == list(range(60))


def test_a_worker_hears_of_other_processes_work_again_after_a_drop(proxy, journal_url):
    with Journal(proxy.url) as journal, Journal(journal_url) as other:
        journal.operation("note")(lambda intent, _: None)
        note = other.operation("note")(lambda intent, _: None)
        with working(journal, poll=NEVER):
            for key in "abcdef":  # In quick succession, some are not announced by themselves.
                note.submit(None, key=key)
                reaches(other, "note", key, "done")
                if key == "c":
                    proxy.drop_all()


def test_callers_and_workers_ride_out_restarts(postgres_binaries):
    with PostgresServer(postgres_binaries) as server:
        url = server.url()
        with Journal(url, busy_timeout=120) as journal, Journal(url, busy_timeout=0.1) as brief:
            pay, effects = payment(journal)
            brief.operation("note")(lambda intent, _: None)
            note = journal.operation("note")(lambda intent, _: None)
            note.submit(None, key="before")
            with working(brief):
                reaches(journal, "note", "before", "done")
                restarts = in_background(lambda: [server.restart(m) for m in ("immediate", "fast")])
                calls = 0
                while not restarts.done():
                    assert pay.run(calls) == calls
                    calls += 1
                restarts.result()
                note.submit(None, key="after")
                reaches(journal, "note", "after", "done")
        assert effects == list(range(calls))
        assert states(url) == {"done": calls + 3}
