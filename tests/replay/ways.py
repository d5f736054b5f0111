"""Every way to run a handler. Each takes `{key: payload}`, and returns once all have ended."""

import asyncio
import contextlib
import time

from journal import Cancelled, Failed, Rejected, Uncertain

ENDINGS = (Cancelled, Failed, Rejected, Uncertain)
POLL_S = 0.005
_PATIENCE_S = 60


def run(journal, operation, jobs):
    for key, payload in jobs.items():
        with contextlib.suppress(*ENDINGS):
            operation.run(payload, key=key)


def arun(journal, operation, jobs):
    async def main():
        for key, payload in jobs.items():
            with contextlib.suppress(*ENDINGS):
                await operation.arun(payload, key=key)

    asyncio.run(main())


def run_many(journal, operation, jobs):
    with contextlib.suppress(*ENDINGS):
        operation.run_many(jobs.values(), keys=jobs)


def arun_many(journal, operation, jobs):
    with contextlib.suppress(*ENDINGS):
        asyncio.run(operation.arun_many(jobs.values(), keys=jobs))


def recover(journal, operation, jobs):
    for pause in _until_ended(journal, operation, jobs):
        time.sleep(pause)
        journal.recover()


def arecover(journal, operation, jobs):
    async def main(pauses):
        for pause in pauses:
            await asyncio.sleep(pause)
            await journal.arecover()

    asyncio.run(main(_until_ended(journal, operation, jobs)))


def work(journal, operation, jobs):
    """A worker with one slot, in which a parent that kept its slot would starve its children."""
    for pause in _until_ended(journal, operation, jobs):
        time.sleep(pause)
        journal.work(concurrency=1, until_idle=True, poll=POLL_S)


def awork(journal, operation, jobs):
    async def main(pauses):
        worker = asyncio.create_task(journal.awork(poll=POLL_S))
        try:
            for _ in pauses:
                if (await asyncio.wait([worker], timeout=POLL_S))[0]:
                    raise AssertionError("the worker stopped") from worker.exception()
        finally:
            worker.cancel()
            await asyncio.wait([worker])

    asyncio.run(main(_until_ended(journal, operation, jobs)))


def _until_ended(journal, operation, jobs):
    """Submit the jobs, and give the seconds to pause before each further look at them."""
    for key, payload in jobs.items():
        operation.submit(payload, key=key)

    def pauses():
        began = time.monotonic()
        yield 0
        for key in jobs:
            while (record := journal.get(operation.kind, key)).state in ("pending", "running"):
                waited = time.monotonic() - began
                assert waited < _PATIENCE_S, f"it never ended: {record}"
                yield max(POLL_S / 2, min(waited / 20, 0.02))

    return pauses()


CALLERS = (run, arun, run_many, arun_many)
WAYS = (*CALLERS, recover, arecover, work, awork)


def outcome(way, journal, operation, payload=None, key="job"):
    """The `Record` of one job, once `way` has brought it to its end."""
    way(journal, operation, {key: payload})
    return journal.get(operation.kind, key)
