"""What a worker runs, how much at once, and when it stops."""

import asyncio
import sys
import threading
import time
from collections import Counter

import pytest
from support import eventually, sql
from worker.tools import NEVER, count_calls, in_background, reaches, states, working

from journal import Closed, InvalidInput, Journal, RetryPolicy


def test_until_idle_runs_plain_and_async_handlers_and_what_they_submit(journal, target):
    @journal.operation("child")
    async def child(intent, n):
        return await intent.astep("double", lambda: n * 2)

    @journal.operation("parent")
    def parent(intent, n):
        child.submit(n, key=f"c{n}")

    for n in range(20):
        parent.submit(n)
    parent.submit(99, delay=86_400)
    journal.work(until_idle=True)
    assert states(target) == {"done": 40, "pending": 1}
    assert journal.get("child", "c7").result == 14


def test_until_idle_waits_for_retries(journal):
    @journal.operation("flaky", retry=RetryPolicy(3, delay=0.05))
    def flaky(intent, _):
        raise OSError(intent.attempt)

    flaky.submit(None, key="k")
    journal.work(until_idle=True, poll=NEVER)
    row = journal.get("flaky", "k")
    assert (row.state, row.attempt) == ("failed", 3)


def test_limits_are_reached_and_never_passed(journal, target):
    running, peak, lock, release = Counter(), Counter(), threading.Lock(), threading.Event()

    def handler(intent, kind):
        with lock:
            running.update([kind, "all"])
            for name in kind, "all":
                peak[name] = max(peak[name], running[name])
        release.wait(30)
        with lock:
            running.subtract([kind, "all"])

    for kind in "narrow", "paused", "wide":
        operation = journal.operation(kind)(handler)
        for _ in range(15):
            operation.submit(kind)
    with working(journal, concurrency=5, limits={"narrow": 2, "paused": 0}):
        eventually(lambda: running["all"] == 5)
        assert (running["narrow"], running["wide"]) == (2, 3)
        release.set()
        eventually(lambda: states(target) == {"done": 30, "pending": 15})
    assert (peak["all"], peak["narrow"], peak["paused"]) == (5, 2, 0)


def test_a_submit_in_this_process_and_a_due_time_wake_it_without_polling(journal):
    note = journal.operation("note")(lambda intent, _: None)
    with working(journal, poll=NEVER):
        for key, delay in ("a", 0), ("b", 0), ("c", 0.1):
            note.submit(None, key=key, delay=delay)
            reaches(journal, "note", key, "done")


def test_polling_finds_what_another_process_submits(journal, target):
    journal.operation("note")(lambda intent, _: None)
    with working(journal), Journal(target) as other:
        other.operation("note")(lambda intent, _: None).submit(None, key="k")
        reaches(journal, "note", "k", "done")


@pytest.mark.usefixtures("with_tables")
def test_two_workers_keep_each_subject_in_order(target):
    seen = {subject: [] for subject in "abc"}
    journals = [Journal(target), Journal(target)]
    for each in journals:
        note = each.operation("note")(lambda intent, job: seen[job[0]].append(job[1]))
    for n in range(25):
        for subject in seen:
            note.submit([subject, n], subject=subject)
    with working(journals[0]), working(journals[1]):
        eventually(lambda: states(target) == {"done": 75})
    assert seen == {subject: list(range(25)) for subject in "abc"}


def test_outcomes_and_claims_share_transactions(journal, monkeypatch):
    @journal.operation("note")
    async def note(intent, _):
        await together.wait()

    together = asyncio.Barrier(50)

    async def submit_all():
        await asyncio.gather(*(note.asubmit(n) for n in range(200)))

    asyncio.run(submit_all())
    writes = count_calls(monkeypatch, journal._engine.database, "write")
    journal.work(concurrency=50, until_idle=True)
    assert len(writes) < 100  # One each for the claim and the outcome would be 400.


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt, asyncio.CancelledError])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_handler_that_exits_fails_its_own_row_only(tmp_path, error, is_async):
    def plain(intent, _):
        raise error

    async def coroutine(intent, _):
        if error is asyncio.CancelledError:
            asyncio.current_task().cancel()
            await asyncio.sleep(1)
        raise error

    with Journal(tmp_path / "j.db") as journal:
        retry = RetryPolicy(2, delay=0)
        journal.operation("exit", retry=retry)(coroutine if is_async else plain).submit(0, key="k")
        journal.work(until_idle=True)
        row = journal.get("exit", "k")
    assert (row.state, row.attempt) == ("failed", 2)


def test_closing_lets_running_handlers_finish_and_starts_no_more(journal, target):
    started, release = threading.Event(), threading.Event()
    slow = journal.operation("slow")(lambda intent, _: (started.set(), release.wait(30))[1])
    slow.submit(1)
    slow.submit(2)
    with working(journal, concurrency=1):
        assert started.wait(30)
        closing = in_background(journal.close)
        eventually(lambda: journal._engine.owner.closing)
        release.set()
        assert closing.result(30).waiting == []
    rows = sql(target, "SELECT state, attempt FROM journal_intents ORDER BY id")
    assert rows == [("done", 1), ("pending", 0)]


def test_work_returns_when_close_gives_up_and_writes_nothing_later(journal, target):
    started, release = threading.Event(), threading.Event()
    journal.operation("slow")(lambda intent, _: (started.set(), release.wait(30))[1]).submit(1)
    with working(journal) as worker:
        assert started.wait(30)
        assert len(journal.close(0).waiting) == 1
        worker.result(30)
        release.set()
        eventually(lambda: not journal._engine.owner.calls)
    assert sql(target, "SELECT state, attempt FROM journal_intents") == [("running", 0)]


@pytest.mark.parametrize("turns", [0, 1, 2, 3, None])
def test_cancelling_awork_hands_its_rows_back_uncharged(journal, target, turns):
    started = []

    @journal.operation("slow", retry=RetryPolicy(1))
    async def slow(intent, n):
        started.append(n)
        await asyncio.sleep(NEVER)

    async def main():
        worker = asyncio.create_task(journal.awork())
        while turns is None and len(started) < 3:
            await asyncio.sleep(0.001)
        for _ in range(turns or 0):
            await asyncio.sleep(0)
            time.sleep(0.02)  # Lets claims arrive while the loop cannot start them.
        worker.cancel()
        with pytest.raises(asyncio.CancelledError):
            await worker

    for n in range(3):
        slow.submit(n)
    asyncio.run(main())
    eventually(lambda: not (journal._engine.owner.calls or journal._engine.owner.attempts))
    assert sql(target, "SELECT state, attempt FROM journal_intents") == [("pending", 0)] * 3


def test_awork_runs_async_handlers_on_the_callers_loop(journal):
    loops = []

    @journal.operation("note")
    async def note(intent, _):
        loops.append(asyncio.get_running_loop())

    async def main():
        await note.asubmit(None)
        await journal.awork(until_idle=True)
        assert loops == [asyncio.get_running_loop()]

    asyncio.run(main())


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"concurrency": 0}, "concurrency must be"),
        ({"concurrency": "4"}, "concurrency must be"),
        ({"limits": {"typo": 1}}, "unknown kind 'typo'.*note"),
        ({"limits": {"note": -1}}, "whole number"),
        ({"limits": ["note"]}, "takes a dict"),
        ({"poll": 0}, "poll must be"),
        ({"poll": float("nan")}, "poll must be"),
    ],
)
def test_bad_options_are_refused_before_anything_is_opened(tmp_path, options, complaint):
    journal = Journal(tmp_path / "j.db")
    journal.operation("note")(lambda intent, _: sys.exit())
    with pytest.raises(InvalidInput, match=complaint):
        journal.work(**options)
    assert list(tmp_path.iterdir()) == []


def test_a_closed_journal_refuses_to_work(journal):
    journal.close()
    with pytest.raises(Closed):
        journal.work()
