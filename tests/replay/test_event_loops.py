"""One lasting event loop runs the async code of every blocking caller in a process."""

import asyncio
import contextvars
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from replay import ways
from replay.replaying import PATIENCE_S
from support import in_child, run_python

from journal import Journal, RetryPolicy

ONCE = RetryPolicy(attempts=1)
BLOCKING_WAYS = (ways.run, ways.run_many, ways.recover, ways.work)


def test_all_blocking_callers_share_one_loop(tmp_path):
    loops = []

    async def note_the_loop(*_):
        loops.append(asyncio.get_running_loop())

    for name in "one.db", "another.db":
        with Journal(tmp_path / name) as journal:
            handler = journal.operation("handler")(note_the_loop)
            step = journal.operation("step")(lambda intent, _: intent.step("s", note_the_loop))
            for way in BLOCKING_WAYS:
                for operation in handler, step:
                    way(journal, operation, {way.__name__: None})
            with ThreadPoolExecutor(2) as pool:
                list(pool.map(handler.run, range(2)))
    assert (len(loops), len(set(loops))) == (20, 1)


def test_a_connection_that_one_attempt_opened_serves_the_next(journal):
    """HTTP clients keep their connections like this."""
    ours, theirs = socket.socketpair()
    streams = []

    @journal.operation("ask", retry=ONCE)
    async def ask(intent, question):
        if not streams:
            streams.extend(await asyncio.open_connection(sock=ours))
        reader, writer = streams
        asyncio.get_running_loop().call_soon(theirs.sendall, f"{question}\n".encode())
        answer = await asyncio.wait_for(reader.readline(), PATIENCE_S)
        if question == BLOCKING_WAYS[-1].__name__:
            writer.close()
            await writer.wait_closed()
        return answer.decode().strip()

    with theirs:
        for way in BLOCKING_WAYS:
            record = ways.outcome(way, journal, ask, way.__name__, key=way.__name__)
            assert (record.result, record.error) == (way.__name__, None)


def test_an_asyncio_caller_keeps_its_handlers_on_its_own_loop(journal):
    @journal.operation("job")
    async def job(intent, _):
        return id(asyncio.get_running_loop())

    async def main():
        return await job.arun(None) == id(asyncio.get_running_loop())

    job.run(None)
    assert asyncio.run(main())


def test_each_caller_brings_its_own_context_to_the_shared_loop(journal):
    tenant = contextvars.ContextVar("tenant", default=None)

    @journal.operation("job")
    async def job(intent, _):
        seen = tenant.get()
        tenant.set("left behind")
        return seen

    def as_tenant(name):
        tenant.set(name)
        return job.run(None)

    assert [contextvars.Context().run(as_tenant, name) for name in "ab"] == ["a", "b"]
    assert job.run(None) is None


def test_blocking_and_async_handlers_nest_in_turn(journal):
    @journal.operation("blocking")
    def blocking(intent, depth):
        return depth and 1 + asynchronous.run(depth - 1)

    @journal.operation("async")
    async def asynchronous(intent, depth):
        return depth and 1 + await blocking.arun(depth - 1)

    assert blocking.run(5, timeout=PATIENCE_S) == 5


def test_a_forked_child_gets_a_loop_of_its_own(journal):
    @journal.operation("job")
    async def job(intent, name):
        await asyncio.sleep(0)
        return name

    job.run("before")
    assert in_child(lambda: job.run("child", key="child", timeout=PATIENCE_S)) == 0
    assert (journal.get("job", "child").result, job.run("after")) == ("child", "after")


@pytest.mark.slow
@pytest.mark.parametrize("patched", ["", "patched"])
def test_greenlets_that_share_a_thread_each_run_their_own_operation(tmp_path, patched):
    pytest.importorskip("gevent")
    source = """
        import sys
        import gevent.monkey

        if sys.argv[2]:
            gevent.monkey.patch_all()
        import asyncio
        from journal import Journal, RetryPolicy, current_intent

        with Journal(sys.argv[1]) as journal:
            @journal.operation("async", retry=RetryPolicy(attempts=1))
            async def asynchronous(intent, number):
                await intent.astep("pause", asyncio.sleep, 0.01)
                return number

            @journal.operation("blocking", retry=RetryPolicy(attempts=1))
            def blocking(intent, number):
                intent.step("pause", gevent.sleep, 0.01)
                assert current_intent() is intent
                return asynchronous.run(number)

            for operation in asynchronous, blocking:
                callers = [gevent.spawn(operation.run, n, timeout=20) for n in range(4)]
                print([caller.get(timeout=30) for caller in callers])
    """
    ran = run_python(source, tmp_path / "journal.db", patched)
    assert (ran.stdout.splitlines(), ran.returncode) == (["[0, 1, 2, 3]"] * 2, 0), ran.stderr
