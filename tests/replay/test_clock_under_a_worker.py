"""Under the test clock, a worker that has nothing else to run jumps to the next due time."""

import asyncio
import threading
from datetime import timedelta

import pytest
from replay.replaying import PATIENCE_S, working

from journal import Journal, RetryPolicy
from journal.testing import FakeClock

HOUR = 3600


@pytest.fixture
def clock():
    with FakeClock() as fake:
        yield fake


@pytest.fixture
def journal(clock, tmp_path):
    with Journal(tmp_path / "journal.db") as opened:
        yield opened


def in_a_thread(journal, operation):
    with working(journal):
        return journal.result(operation.submit(None).id, timeout=PATIENCE_S / 2)


def on_the_callers_loop(journal, operation):
    async def main():
        worker = asyncio.create_task(journal.awork())
        try:
            return await journal.aresult((await operation.asubmit(None)).id, timeout=PATIENCE_S / 2)
        finally:
            await journal.aclose()
            await worker

    return asyncio.run(main())


@pytest.mark.parametrize("under_a_worker", [in_a_thread, on_the_callers_loop])
@pytest.mark.parametrize("wait", ["backoff", "sleep", "receive"])
def test_a_wait_passes_at_once(journal, clock, effects, wait, under_a_worker):
    @journal.operation("job", retry=RetryPolicy(delay=HOUR, max_delay=HOUR, jitter=False))
    async def job(intent, _):
        if wait == "backoff":
            effects.do("job", fails=1)
        elif wait == "sleep":
            await intent.asleep("an hour", HOUR)
        else:
            await intent.areceive("never", timeout=HOUR)
        return "finished"

    began = clock.now
    assert under_a_worker(journal, job) == "finished"
    assert timedelta(seconds=HOUR) <= clock.now - began < timedelta(seconds=HOUR + 1)


def test_the_clock_stands_still_while_other_work_runs(journal, clock):
    listening = threading.Event()

    @journal.operation("answer")
    def answer(intent, _):
        listening.wait(PATIENCE_S)
        threading.Event().wait(0.2)  # Time for a worker that would jump to do so.
        journal.messages.send("answer", "yes")

    @journal.operation("ask")
    def ask(intent, _):
        listening.set()
        return intent.receive("answer", timeout=HOUR)

    began = clock.now
    answer.submit(None)
    assert (in_a_thread(journal, ask), clock.now) == ("yes", began)
