"""A thread or a pool belongs to the handler that uses it, and to no one afterwards."""

import asyncio
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from replay.replaying import PATIENCE_S
from replay.tools import AT_ONCE, rows, states
from support import python_command

from journal import Journal, RetryPolicy, current_intent


@pytest.fixture
def pool():
    with ThreadPoolExecutor(1) as executor:
        yield executor


def in_a_new_pool(pool, function, items):
    with ThreadPoolExecutor() as own:
        list(own.map(function, items))


def in_a_pool_that_was_running(pool, function, items):
    list(pool.map(function, items))


def in_threads(pool, function, items):
    threads = [threading.Thread(target=function, args=[item]) for item in items]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def in_a_subclass_of_thread(pool, function, items):
    class Helper(threading.Thread):
        def run(self):
            for item in items:
                function(item)

    (helper := Helper()).start()
    helper.join()


def in_a_pool_inside_a_thread(pool, function, items):
    in_threads(pool, lambda item: pool.submit(function, item).result(), items)


SPAWNERS = (
    in_a_new_pool,
    in_a_pool_that_was_running,
    in_threads,
    in_a_subclass_of_thread,
    in_a_pool_inside_a_thread,
)


@pytest.mark.parametrize("spawn", SPAWNERS)
def test_a_run_in_a_thread_is_a_child_that_a_replay_does_not_repeat(
    journal, database, effects, pool, spawn
):
    pool.submit(int).result()
    charge = journal.operation("charge")(lambda intent, who: effects.do(who))

    @journal.operation("bill", retry=AT_ONCE)
    def bill(intent, people):
        spawn(pool, charge.run, people)
        effects.do("end", fails=1)
        return intent.id

    parent = bill.run(["ann", "bob"], timeout=PATIENCE_S)
    assert effects == {"ann": 1, "bob": 1, "end": 2}
    assert rows(database, "charge", "parent_id") == [(parent,)] * 2


def test_an_async_handlers_executor_belongs_to_it(journal, effects, pool):
    charge = journal.operation("charge")(lambda intent, who: effects.do(who))

    @journal.operation("bill", retry=AT_ONCE)
    async def bill(intent, _):
        loop = asyncio.get_running_loop()
        await loop.run_in_executor(None, charge.run, "ann")
        await loop.run_in_executor(pool, charge.run, "bob")
        effects.do("end", fails=1)

    bill.run(None, timeout=PATIENCE_S)
    assert effects == {"ann": 1, "bob": 1, "end": 2}


def test_a_step_in_a_thread_is_inside_the_step_that_started_the_thread(journal, pool):
    @journal.operation("job")
    def job(intent, _):
        for name in "ab":
            intent.step(name, lambda: pool.submit(intent.step, "inner", lambda: 1).result())
        return intent.id

    names = [step.name for step in journal.steps(job.run(None, timeout=PATIENCE_S))]
    assert names == ["a", "a > inner", "b", "b > inner"]


def test_a_pools_thread_serves_each_handler_in_turn_and_then_no_one(journal, database, pool):
    @journal.operation("job")
    def job(intent, _):
        return pool.submit(lambda: current_intent() is intent).result()

    other = journal.operation("other")(lambda intent, _: None)
    assert [job.run(None), job.run(None)] == [True, True]  # The first starts the pool's thread.
    assert pool.submit(current_intent).result() is None
    pool.submit(other.run, None).result()
    assert rows(database, "other", "state, parent_id") == [("done", None)]


@pytest.mark.slow
def test_a_pools_thread_belongs_to_no_one_where_threads_inherit_context(tmp_path):
    """That is the default of free-threaded Python, and an option of any other since 3.14."""
    source = """
        import sys
        from concurrent.futures import ThreadPoolExecutor
        from journal import Journal, current_intent

        with Journal(sys.argv[1]) as journal, ThreadPoolExecutor(1) as pool:
            @journal.operation("job")
            def job(intent, _):
                return pool.submit(lambda: current_intent() is intent).result()

            print(job.run(None), job.run(None), pool.submit(current_intent).result())
    """
    ran = subprocess.run(
        python_command(source, tmp_path / "journal.db"),
        env=os.environ | {"PYTHON_THREAD_INHERIT_CONTEXT": "1"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert ran.stdout.split() == ["True", "True", "None"], ran.stderr


@pytest.mark.slow
def test_a_worker_has_a_thread_for_every_slot(tmp_path):
    count, path = 4200, tmp_path / "journal.db"
    all_running = threading.Barrier(count, timeout=30)
    with Journal(path) as journal:

        @journal.operation("job", retry=RetryPolicy(attempts=1))
        def job(intent, _):
            all_running.wait()

        async def submit_all():
            await asyncio.gather(*map(job.asubmit, range(count)))

        asyncio.run(submit_all())
        journal.work(concurrency=count, until_idle=True)
    assert states((path, "default"), "job") == {"done": count}
