"""The loop never waits for the database, and its callers share their commits."""

import asyncio
import contextlib
import contextvars
import sqlite3
import threading

import pytest
from support import run_python, sql
from worker.tools import states

from journal import Failed, Journal, KeyConflict, RetryPolicy
from journal.model import crash_points


@contextlib.contextmanager
def write_lock(target):
    if target.startswith("postgresql"):
        import psycopg

        connection, statement = psycopg.connect(target), "LOCK journal_intents IN EXCLUSIVE MODE"
    else:
        connection, statement = sqlite3.connect(target, isolation_level=None), "BEGIN IMMEDIATE"
    with contextlib.closing(connection):
        connection.execute(statement)
        yield


async def echo(intent, value):
    return value


def test_no_database_call_or_flush_happens_on_the_loops_thread(target, tmp_path, monkeypatch):
    journal, threads = Journal(target), set()
    database = journal._engine.database

    def watch(owner, name):
        original = getattr(owner, name)

        def watched(*args, **kwargs):
            threads.add(threading.current_thread())
            return original(*args, **kwargs)

        monkeypatch.setattr(owner, name, watched)

    for name in "read", "write", "revision", "prepare", "migrating", "close":
        watch(database, name)
    monkeypatch.setattr(crash_points, "watcher", lambda label: "commit" in label and note_thread())
    note_thread = lambda: threads.add(threading.current_thread())  # noqa: E731

    @journal.operation("steps", retry=RetryPolicy(delay=0))
    async def steps(intent, n):
        await intent.astep("plain", int, n)
        await intent.asleep("nap", 0)
        await intent.areceive("nobody", timeout=0)
        assert intent.attempt > 1
        return await plain.arun(n)

    plain = journal.operation("plain")(lambda intent, n: n)

    async def main():
        async with journal:
            assert await steps.arun(1, key="k", subject="s") == 1
            assert await plain.arun_many([1, 2]) == [1, 2]
            await steps.asubmit(2)
            await journal.arecover()
            await journal.acancel((await plain.asubmit(3)).id)
            await steps.asubmit(4)
            await journal.awork(until_idle=True)
            await journal.files.awrite({tmp_path / "a": "text"})
            assert await journal.files.aread([tmp_path / "a"]) == {tmp_path / "a": b"text"}
            assert (await journal.aget("steps", "k")).result == 1

    asyncio.run(main())
    assert threads
    assert threading.current_thread() not in threads


def test_the_loop_turns_and_a_caller_can_leave_while_the_write_lock_is_held(journal, target):
    operation = journal.operation("echo")(echo)

    async def main():
        await operation.arun(0)
        with write_lock(target):
            staying = asyncio.create_task(operation.arun(1))
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(operation.arun(2), 0.1)
            assert not staying.done()
        assert await staying == 1

    asyncio.run(main())
    journal.close()
    assert sql(target, "SELECT payload FROM journal_intents ORDER BY id") == [("0",), ("1",)]


def test_concurrent_callers_share_commits(journal, target, monkeypatch):
    operation, commits = journal.operation("echo")(echo), []
    operation.run(0)
    monkeypatch.setattr(crash_points, "watcher", commits.append)

    async def main():
        with write_lock(target):  # So that all are waiting, however slowly they were started.
            calls = asyncio.gather(*(operation.asubmit(n) for n in range(256)))
            await asyncio.sleep(0)
        await calls

    asyncio.run(main())
    assert states(target) == {"done": 1, "pending": 256}
    assert sum(label.startswith("after committing") for label in commits) <= 128


def test_one_callers_error_is_not_its_neighbours(journal, target):
    operation = journal.operation("echo")(echo)

    async def main():
        await operation.arun("first", key="7")
        calls = (operation.arun(n, key=str(n), subject=str(n % 5)) for n in range(40))
        return await asyncio.gather(*calls, return_exceptions=True)

    results = asyncio.run(main())
    assert isinstance(results.pop(7), KeyConflict)
    assert results == [n for n in range(40) if n != 7]
    assert states(target) == {"done": 40}


def test_more_plain_handlers_than_any_default_pool_can_wait_for_each_other(tmp_path):
    everyone, request = threading.Barrier(100), contextvars.ContextVar("request")

    async def main():
        async with Journal(tmp_path / "j.db") as journal:
            meet = journal.operation("meet")(
                lambda intent, _: (everyone.wait(60), request.get())[1]
            )
            request.set("kept")
            return await asyncio.gather(*(meet.arun(None) for _ in range(100)))

    assert asyncio.run(main()) == ["kept"] * 100


def test_stop_iteration_from_a_plain_step_fails_instead_of_hanging(tmp_path):
    with Journal(tmp_path / "j.db") as journal:

        @journal.operation("next", retry=RetryPolicy(1))
        async def first(intent, _):
            await intent.astep("next", lambda: next(iter([])))

        with pytest.raises(Failed, match="StopIteration"):
            asyncio.run(first.arun(None))


def test_run_of_an_async_handler_leaves_the_threads_loop_alone(tmp_path):
    with Journal(tmp_path / "j.db") as journal, asyncio.Runner() as runner:
        operation, loop = journal.operation("echo")(echo), runner.get_loop()

        async def from_a_running_loop():
            return operation.run(2)

        assert operation.run(1) == 1
        assert asyncio.get_event_loop() is loop
        assert runner.run(from_a_running_loop()) == 2


@pytest.mark.slow
def test_a_stuck_handler_does_not_keep_the_process_from_exiting(tmp_path):
    ended = run_python(
        """
        import asyncio, sys, threading
        from journal import Journal

        journal, started = Journal(sys.argv[1]), threading.Event()
        stuck = journal.operation("stuck")(lambda *_: (started.set(), threading.Event().wait()))

        async def main():
            caller = asyncio.create_task(stuck.arun(None))
            await asyncio.to_thread(started.wait)
            print(len((await journal.aclose(0)).waiting))

        asyncio.run(main())
        """,
        tmp_path / "j.db",
    )
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "1\n", "")
