"""Ways to make a handler replay, and to keep a worker running beside a test."""

import asyncio
import contextlib
import threading

from replay.tools import AT_ONCE, Flaky

PATIENCE_S = 20
CAUSES = ("an error", "a wait")


def first_and_replayed(journal, body, cause="an error", run_loop=None):
    """What the async `body(intent)` returned in its first run, and what in a replay.

    `cause` brings the replay about. `run_loop`, such as `asyncio.run`, supplies the event loop.
    """
    ends = []

    @journal.operation("job", retry=AT_ONCE)
    async def job(intent, _):
        seen = await body(intent)
        first = await intent.astep("remember", lambda: seen)
        ends.append(None)
        if cause == "a wait":
            await intent.areceive("go on")
        elif len(ends) == 1:
            raise Flaky("after the body")
        return [first, seen]

    if cause == "a wait":
        job.submit(None, key="job")
        journal.work(until_idle=True, poll=0.01)
        journal.messages.send("go on", None)
    if run_loop is None:
        result = job.run(None, key="job", timeout=PATIENCE_S)
    else:
        result = run_loop(job.arun(None, key="job", timeout=PATIENCE_S))
    assert len(ends) > 1, "the handler was never replayed"
    return result


async def forever():
    await asyncio.Event().wait()


@contextlib.contextmanager
def working(journal, **options):
    """A worker in a thread. The journal is closed when the block ends."""
    worker = threading.Thread(target=journal.work, kwargs={"poll": 0.01} | options, daemon=True)
    worker.start()
    try:
        yield
    finally:
        journal.close(timeout=5)
        worker.join(PATIENCE_S)
