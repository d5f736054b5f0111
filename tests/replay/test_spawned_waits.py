"""A wait in a spawned task may have a busy sibling, so its handler stays in memory for a while."""

import asyncio
import concurrent.futures
import contextlib
import socket
import threading
import time
from datetime import UTC, datetime

import anyio
import pytest
from replay.replaying import PATIENCE_S, working
from replay.tools import states
from support import eventually, run_python

from journal import Journal, Step, admin

pytestmark = pytest.mark.timeout(60)


class Sibling:
    """Work between steps, which goes on until the test ends it. It makes no durable call."""

    def __init__(self):
        self._future = concurrent.futures.Future()
        self._ours, self._theirs = socket.socketpair()
        self.began = threading.Event()

    async def on_a_future(self):
        self.began.set()
        await asyncio.shield(asyncio.wrap_future(self._future))

    async def on_a_socket(self):
        """As httpx waits, and with it every model client."""
        self.began.set()
        await anyio.wait_readable(self._ours)

    def in_a_thread(self):
        self.began.set()
        self._future.result(PATIENCE_S)

    def end(self):
        if not self._future.done():
            self._future.set_result(None)
            self._theirs.send(b"!")

    def close(self):
        self.end()
        self._ours.close()
        self._theirs.close()


@pytest.fixture
def sibling(journal):
    with contextlib.closing(Sibling()) as work:
        yield work


def approval(journal, effects, look_up, **options):
    """An operation that listens for the answer while it prepares the question."""

    @journal.operation("approve", **options)
    async def approve(intent, _):
        async def ask():
            await look_up()
            await intent.astep("ask", effects.do, "ask")

        return (await asyncio.gather(intent.areceive("answer"), ask()))[0]

    return approve


@pytest.mark.parametrize("waits", ["on_a_future", "on_a_socket"])
def test_recover_returns_and_a_busy_sibling_is_not_cut_off(journal, effects, sibling, waits):
    approval(journal, effects, getattr(sibling, waits)).submit(None, key="job")
    assert journal.recover().ok
    assert journal.get("approve", "job").state == "running"
    sibling.end()
    eventually(lambda: effects["ask"], PATIENCE_S)
    journal.messages.send("answer", "yes")
    journal.recover()
    assert (journal.get("approve", "job").result, effects) == ("yes", {"ask": 1})


@pytest.mark.slow
def test_a_wait_in_a_thread_does_not_cut_off_the_handler(journal, effects, sibling):
    @journal.operation("approve")
    def approve(intent, _):
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            answer = pool.submit(intent.receive, "answer")
            sibling.in_a_thread()
            intent.step("ask", effects.do, "ask")
            return answer.result()

    record = approve.submit(None)
    with working(journal):
        assert sibling.began.wait(PATIENCE_S)
        time.sleep(0.5)  # Longer than a wait in the handler's own thread stays in place.
        sibling.end()
        eventually(lambda: effects["ask"], PATIENCE_S)
        journal.messages.send("answer", "yes")
        assert (journal.result(record.id, timeout=PATIENCE_S), effects) == ("yes", {"ask": 1})


def test_a_handler_that_stays_in_memory_holds_no_worker_slot(journal, effects, sibling):
    other = journal.operation("other")(lambda intent, _: journal.get("approve", "job").state)
    approval(journal, effects, sibling.on_a_future).submit(None, key="job")
    with working(journal, concurrency=1):
        assert sibling.began.wait(PATIENCE_S)
        assert journal.result(other.submit(None).id, timeout=PATIENCE_S) == "running"


def test_closing_leaves_such_a_row_due_and_not_parked(journal, database, effects, sibling):
    approval(journal, effects, sibling.on_a_future).submit(None, key="job")
    journal.recover()
    journal.close()
    sibling.end()
    with Journal(*database) as reopened:
        approval(reopened, effects, sibling.on_a_future)
        left = reopened.get("approve", "job")
        assert (left.state, left.attempt, effects) == ("pending", 0, {})
        assert left.next_attempt_at <= datetime.now(UTC)
        reopened.recover()
        assert eventually(lambda: effects["ask"], PATIENCE_S) == 1


RECOVER_AND_EXIT = """
import asyncio, sys
from journal import Journal, RetryPolicy

journal = Journal(sys.argv[1])

@journal.operation("both", retry=RetryPolicy(attempts=1))
async def both(intent, _):
    return await asyncio.gather(intent.areceive("left"), intent.areceive("right"))

both.submit(None, key="job")
journal.recover()
"""


@pytest.mark.slow
def test_a_program_that_recovers_and_exits_spends_no_attempt_of_a_waiting_handler(tmp_path):
    path = tmp_path / "journal.db"
    for _ in range(3):
        ran = run_python(RECOVER_AND_EXIT, path)
        assert (ran.returncode, ran.stderr) == (0, "")
    with Journal(path) as journal:
        journal.messages.send("left", 1)
        journal.messages.send("right", 2)
        run_python(RECOVER_AND_EXIT, path)
        assert journal.get("both", "job").result == [1, 2]


@pytest.mark.slow
def test_a_handler_that_has_gone_quiet_is_parked_and_an_idle_worker_waits_for_that(
    tmp_path, effects
):
    with Journal(tmp_path / "journal.db") as journal:
        record = approval(journal, effects, lambda: asyncio.sleep(0.1)).submit(None, key="job")
        journal.work(until_idle=True)
        parked = journal.get("approve", "job")
        assert (parked.state, parked.next_attempt_at, effects) == ("pending", None, {"ask": 1})
        journal.messages.send("answer", "yes")
        journal.recover()
        assert (journal.result(record.id, timeout=PATIENCE_S), effects) == ("yes", {"ask": 1})


@pytest.mark.parametrize("wait", ["receive", "child"])
def test_a_parked_row_that_no_time_makes_due_has_no_date_and_says_why(journal, wait):
    listen = journal.operation("listen")(lambda intent, _: intent.receive("approval"))
    parent = journal.operation("parent")(lambda intent, _: listen.run(None))
    record = (listen if wait == "receive" else parent).submit(None, key="job")
    journal.recover()
    parked = journal.get(record.kind, "job")
    assert (parked.state, parked.next_attempt_at) == ("pending", None)
    waiting_on = admin.show(journal, record.id).waiting_on
    assert ("approval" if wait == "receive" else "listen") in waiting_on


def test_a_heartbeat_task_does_not_hold_up_recover(journal, effects):
    @journal.operation("job")
    async def job(intent, _):
        async def beat():
            while True:
                effects.do("beat")
                await asyncio.sleep(0.01)

        heartbeat = asyncio.create_task(beat())
        try:
            return await intent.areceive("approval")
        finally:
            heartbeat.cancel()

    job.submit(None, key="job")
    journal.recover()
    assert effects["beat"] < 300  # A slow machine only makes for fewer.
    # It is parked once the timer that it had has fired, though the task sets ever new ones.
    eventually(lambda: journal.get("job", "job").state == "pending")
    assert effects["beat"] < 300


def test_a_permit_is_kept_while_a_spawned_task_may_be_working(journal, effects, sibling):
    journal.limit("llm", concurrency=1)
    other = journal.operation("other", limit="llm")(lambda intent, _: effects.do("other"))
    first = approval(journal, effects, sibling.on_a_future, limit="llm").submit(None)
    journal.recover()
    second = other.submit(None)
    journal.recover()
    assert effects == {}
    sibling.end()
    journal.messages.send("answer", "yes")
    with working(journal):
        results = [journal.result(each.id, timeout=PATIENCE_S) for each in (first, second)]
    assert results == ["yes", "other"]


@pytest.mark.slow
@pytest.mark.parametrize("call", ["step", "child"])
def test_spawned_calls_get_the_only_permit_from_their_own_handler(journal, database, effects, call):
    journal.limit("llm", concurrency=1)

    @journal.operation("child", limit="llm")
    async def child(intent, _):
        return await effects.slowly("ask", 0.01)

    @journal.operation("parent", limit="llm")
    async def parent(intent, count):
        def ask(number):
            if call == "child":
                return child.arun(number)
            return intent.astep(Step(f"ask {number}", limit="llm"), effects.slowly, "ask", 0.01)

        await asyncio.gather(*map(ask, range(count)))

    parent.run(3, timeout=PATIENCE_S)
    assert (effects, effects.most_at_once) == ({"ask": 3}, {"ask": 1})
    assert states(database, "parent") == {"done": 1}


@pytest.mark.slow
def test_a_sibling_does_not_park_a_step_that_waits_for_the_permit_around_it(journal, effects):
    journal.limit("one", concurrency=1)

    @journal.operation("job")
    def job(intent, _):
        async def outer():
            effects.do("outer")
            await asyncio.create_task(intent.astep(Step("inner", limit="one"), effects.do, "inner"))

        async def beside():
            while not effects["outer"]:
                await asyncio.sleep(0.001)
            await intent.astep(Step("beside", limit="one"), effects.do, "beside")

        async def both():
            await asyncio.gather(intent.astep(Step("outer", limit="one"), outer), beside())

        asyncio.run(both())

    record = job.submit(None)
    journal.recover()
    assert journal.get(record.id).state == "done"
    assert effects == {"outer": 1, "inner": 1, "beside": 1}
