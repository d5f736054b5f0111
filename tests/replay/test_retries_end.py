"""A replayed error costs no attempt, yet calls that go on failing do use the attempts up."""

import asyncio
import contextlib

import pytest
from replay.tools import Flaky

from journal import Failed, Rejected, RetryPolicy, Step

THRICE = RetryPolicy(attempts=3, delay=0)


async def in_a_group(call, visit):
    if visit == 1:  # As when the second fails too late for the group to report it.
        with contextlib.suppress(Flaky, Failed):
            await call("b")
        await call("a")
    async with asyncio.TaskGroup() as group:
        for name in "ab":
            group.create_task(call(name))


async def raising_the_earliest(call, visit):
    errors = []

    async def collect(name):
        try:
            await call(name)
        except (Flaky, Failed) as error:
            errors.append(error)

    await asyncio.gather(collect("a"), collect("b"))
    if errors:
        raise errors[0]


@pytest.mark.parametrize("retried", ["operation", "step"])
@pytest.mark.parametrize("calls", ["steps", "children"])
@pytest.mark.parametrize("shape", [in_a_group, raising_the_earliest])
def test_two_calls_that_fail_in_turn_are_not_tried_for_ever(
    journal, finish, effects, shape, calls, retried
):
    @journal.operation("child", retry=RetryPolicy(attempts=1))
    async def fail(intent, name):
        effects.do(name, fails=1000)

    @journal.operation("pair", retry=THRICE)
    async def pair(intent, _):
        def call(name):
            if calls == "steps":
                return intent.astep(name, down, name)
            return fail.arun(name, key=name)

        async def down(name):
            effects.do(name, fails=1000)

        async def body():
            if effects[effects.do("visit")] > 20:
                raise Rejected("it would go on for ever")
            await shape(call, effects["visit"])

        await (intent.astep(Step("both", retry=THRICE), body) if retried == "step" else body())

    assert finish(pair).state == "failed"
    assert max(effects["a"], effects["b"]) <= (3 if calls == "steps" else 1)
