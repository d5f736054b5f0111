"""What runs side by side: siblings finish, groups are seen through, and races are recorded."""

import asyncio
import contextlib
import contextvars
import threading
import time

import pytest
from replay.tools import AT_ONCE, Flaky, from_outside, until

import journal as api
from journal import Cancelled, Defer, Rejected, Uncertain
from journal.testing import FakeClock


def test_slow_steps_beside_a_failing_one_run_once(journal, finish, effects):
    @journal.operation("fan", retry=AT_ONCE)
    async def fan(intent, _):
        async def flaky():
            await until(lambda: all(effects[name] for name in "abc"))
            return effects.do("flaky", fails=2)

        slow = [intent.astep(name, effects.slowly, name) for name in "abc"]
        return await asyncio.gather(*slow, intent.astep("flaky", flaky))

    assert finish(fan).result == ["a", "b", "c", "flaky"]
    assert effects == {"a": 1, "b": 1, "c": 1, "flaky": 3}


@pytest.mark.parametrize("ending", ["raises", "returns"])
def test_an_attempt_outlasts_a_step_in_a_thread_that_it_left_behind(
    journal, finish, effects, ending
):
    began, order = threading.Event(), []

    def slow():
        effects.do("slow")
        began.set()
        time.sleep(0.05)
        order.append("slow ended")

    @journal.operation("leaves", retry=AT_ONCE)
    def leaves(intent, _):
        order.append("visit")
        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=[intent.step, "slow", slow]).start()
        began.wait()
        effects.do("end", fails=ending == "raises")

    record = finish(leaves)
    assert order[:2] == ["visit", "slow ended"]
    assert (effects["slow"], [step.name for step in journal.steps(record.id)]) == (1, ["slow"])


def test_no_new_call_starts_once_the_handler_has_raised(journal, finish, effects):
    @journal.operation("child")
    async def child(intent, _):
        effects.do("child")

    @journal.operation("stops")
    async def stops(intent, _):
        async def after_a_slow_step(name, call):
            await intent.astep(name, until, lambda: effects.do(name) and effects["raised"])
            await asyncio.sleep(0.02)
            await call()

        async def refuse():
            await until(lambda: all(effects[name] for name in "abc"))
            raise Rejected("no")

        try:
            await asyncio.gather(
                intent.astep("long", effects.slowly, "long", 0.15),
                after_a_slow_step("a", lambda: intent.astep("next", effects.do, "next")),
                after_a_slow_step("b", lambda: child.arun(None)),
                after_a_slow_step("c", lambda: journal.messages.asend("outbox", 1)),
                refuse(),
            )
        finally:
            effects.do("raised")

    assert finish(stops).state == "rejected"
    assert (effects["next"], effects["child"], journal.messages.undelivered("outbox")) == (0, 0, [])


def test_a_wait_does_not_unwind_a_step_that_runs_beside_it(journal, finish, effects):
    @journal.operation("charge", at_most_once=True)
    async def charge(intent, _):
        return await asyncio.gather(
            intent.astep("charge", effects.slowly, "charge", 0.1),
            intent.areceive("ok", timeout=0.02),
        )

    assert finish(charge).result == ["charge", None]
    assert effects == {"charge": 1}


def test_a_long_wait_in_a_task_group_lets_its_sibling_finish(journal, effects):
    @journal.operation("both")
    async def both(intent, _):
        async with asyncio.TaskGroup() as group:
            answer = group.create_task(intent.areceive("ok"))
            charged = group.create_task(intent.astep("charge", effects.slowly, "charge"))
        return [answer.result(), charged.result()]

    waiting = both.submit(None, key="both")
    journal.recover()
    assert "charge" in [step.name for step in journal.steps(waiting.id)]
    journal.messages.send("ok", "yes")
    journal.recover()
    assert (journal.get("both", "both").result, effects) == (["yes", "charge"], {"charge": 1})


@pytest.mark.parametrize(
    ("error", "state"), [(Uncertain, "uncertain"), (Rejected, "rejected"), (Cancelled, "cancelled")]
)
def test_an_ending_inside_groups_means_what_it_means_alone(journal, finish, effects, error, state):
    def act():
        raise error(effects.do("the reason"))

    @journal.operation("grouped", retry=AT_ONCE)
    async def grouped(intent, _):
        async with asyncio.TaskGroup(), asyncio.TaskGroup() as inner:
            inner.create_task(intent.astep("act", act))

    record = finish(grouped)
    assert (record.state, record.error, effects) == (state, "the reason", {"the reason": 1})


@pytest.mark.parametrize(("other", "state"), [(Flaky, "uncertain"), (Rejected, "uncertain")])
def test_doubt_outweighs_what_else_a_group_holds(journal, effects, other, state):
    @journal.operation("mixed", retry=AT_ONCE)
    def mixed(intent, _):
        raise ExceptionGroup(effects.do("visit"), [other("no"), Uncertain("who knows")])

    mixed.submit(None, key="mixed")
    journal.recover()
    assert (journal.get("mixed", "mixed").state, effects) == (state, {"visit": 1})


@pytest.mark.parametrize("pause", ["sleep", "defer"])
def test_a_pause_inside_a_group_spends_no_attempt(journal, finish, effects, pause):
    @journal.operation("pauses", retry=api.RetryPolicy(attempts=1))
    async def pauses(intent, _):
        async def wait():
            if pause == "sleep":
                await intent.asleep("nap", 0.02)
            elif effects.do("defer") and effects["defer"] < 3:
                raise Defer(0)

        async with asyncio.TaskGroup() as group:
            group.create_task(wait())

    assert finish(pauses).state == "done"


@pytest.mark.parametrize("by", ["gather", "except"])
def test_a_wait_that_the_handler_swallows_is_no_success(journal, effects, by):
    @journal.operation("swallows")
    async def swallows(intent, _):
        answer = None
        if by == "gather":
            [answer] = await asyncio.gather(intent.areceive("ok"), return_exceptions=True)
        else:
            with contextlib.suppress(BaseException):
                answer = await intent.areceive("ok")
        return await intent.astep("publish", effects.do, str(answer))

    swallows.submit(None, key="swallows")
    with FakeClock():  # Under a test's clock, the wait of a spawned task is parked at once.
        journal.work(until_idle=True)
    assert (journal.get("swallows", "swallows").state, effects) == ("pending", {})
    journal.messages.send("ok", "yes")
    journal.recover()
    assert (journal.get("swallows", "swallows").result, effects) == ("yes", {"yes": 1})


def test_the_handlers_own_cancellation_interrupts_a_step(journal, finish, effects):
    @journal.operation("impatient")
    async def impatient(intent, _):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0.05):
                await intent.astep("hangs", effects.slowly, "hangs", 3600)
        return intent.id

    assert journal.steps(finish(impatient).result) == []


def test_a_race_inside_a_step_has_one_winner(journal, finish, effects):
    @journal.operation("race", retry=AT_ONCE)
    async def race(intent, _):
        async def first_of_two():
            delays = {"a": 0, "b": 3600} if not effects["end"] else {"a": 3600, "b": 0}
            tasks = [
                asyncio.create_task(intent.astep(name, effects.slowly, name, seconds))
                for name, seconds in delays.items()
            ]
            [winner], [loser] = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            loser.cancel()
            return winner.result()

        winner = await intent.astep("race", first_of_two)
        effects.do("end", fails=1)
        return winner

    assert (finish(race).result, effects["a"]) == ("a", 1)


def test_a_step_may_answer_the_wait_beside_it(journal, finish):
    @journal.operation("asks")
    async def asks(intent, _):
        def ask():
            from_outside(journal.messages.send, "answer", "yes")

        return await asyncio.gather(intent.areceive("answer"), intent.astep("ask", ask))

    assert finish(asks).result == ["yes", None]
