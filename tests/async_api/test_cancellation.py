"""A caller is cancelled at each of its awaits in turn. The same process must finish the row."""

import asyncio
import itertools
import time
import types

import pytest
from support import eventually, sql

from journal import RetryPolicy, Uncertain


async def cancelled_at(number, coroutine, *, late):
    """Whether the coroutine got as far as its `number`th suspension, and was cancelled there.

    `late` first lets the other threads finish what it waits for, so that both sides of that race
    are tried.
    """

    @types.coroutine
    def counted():
        resume, argument = coroutine.send, None
        for count in itertools.count():
            try:
                waited_for = resume(argument)
            except StopIteration:
                return
            if count == number:
                time.sleep(0.02 if late else 0)
                asyncio.current_task().cancel()
            try:
                resume, argument = coroutine.send, (yield waited_for)
            except BaseException as error:
                resume, argument = coroutine.throw, error

    async def run():
        await counted()

    task = asyncio.create_task(run())
    await asyncio.wait([task])
    return task.cancelled() or task.result()


def at_every_await(call, afterwards):
    async def main():
        for late in False, True:
            for number in itertools.count():
                key = f"{late} {number}"
                was_cancelled = await cancelled_at(number, call(key), late=late)
                await asyncio.wait_for(afterwards(key), 60)
                if not was_cancelled:
                    assert number > 1
                    break

    asyncio.run(main())


def unfinished(target):
    return sql(target, "SELECT key, state, error FROM journal_intents WHERE state <> 'done'")


@pytest.mark.slow
@pytest.mark.parametrize("subject", [None, "s"])
def test_arun_with_steps_and_a_nested_call(journal, target, subject):
    effects = []
    inner = journal.operation("inner")(lambda intent, key: effects.append(key))

    @journal.operation("outer", retry=RetryPolicy(1))
    async def outer(intent, key):
        await intent.astep("async", asyncio.sleep, 0)
        await intent.astep("plain", len, key)
        await inner.arun(key, subject=subject)
        return key

    async def again(key):
        assert await outer.arun(key, key=key, subject=subject) == key
        assert effects.count(key) == 1

    at_every_await(lambda key: outer.arun(key, key=key, subject=subject), again)
    assert unfinished(target) == []


@pytest.mark.parametrize("is_async", [False, True])
def test_at_most_once_is_uncertain_only_if_its_effect_began(journal, is_async):
    began, interrupted = [], set()

    async def coroutine(intent, key):
        began.append(key)
        interrupted.add(key)
        await asyncio.sleep(0)
        interrupted.remove(key)

    handler = coroutine if is_async else lambda intent, key: began.append(key)
    pay = journal.operation("pay", at_most_once=True)(handler)

    async def again(key):
        if key in interrupted:
            with pytest.raises(Uncertain):
                await pay.arun(key, key=key)
        else:
            await pay.arun(key, key=key)
        assert began.count(key) == 1

    at_every_await(lambda key: pay.arun(key, key=key), again)


@pytest.mark.parametrize("call", ["arun_many", "arecover"])
@pytest.mark.parametrize("attempts", [1, 3])
def test_a_batch(journal, target, call, attempts):
    @journal.operation("echo", retry=RetryPolicy(attempts, delay=0))
    async def echo(intent, key):
        await asyncio.sleep(0)
        return key

    def many(key):
        return echo.arun_many([key, key], keys=[f"{key} a", f"{key} b"])

    def recovery(key):
        echo.submit(key, key=f"{key} a")
        echo.submit(key, key=f"{key} b")
        return journal.arecover()

    async def again(key):
        assert await many(key) == [key, key]

    at_every_await(many if call == "arun_many" else recovery, again)
    assert unfinished(target) == []
    assert sql(target, "SELECT max(crashes), max(attempt) FROM journal_intents") == [(0, 1)]


def test_a_dropped_row_is_released_with_no_further_call(journal):
    @journal.operation("slow")
    async def slow(intent, _):
        started.set()
        await asyncio.sleep(3600)

    async def main():
        caller = asyncio.create_task(slow.arun(None, key="k"))
        await started.wait()
        assert not caller.done()  # Leaving `main` cancels it, and closes the loop.

    started = asyncio.Event()
    asyncio.run(main())
    eventually(lambda: journal.get("slow", "k").state == "pending")
    assert journal.get("slow", "k").attempt == 0
