"""A call that the handler cancelled is an outcome like any other, and a replay sees it again."""

import asyncio
import contextlib
import re
import signal
import threading

import pytest
from replay.replaying import CAUSES, PATIENCE_S, first_and_replayed, forever
from replay.tools import AT_ONCE, Flaky, until
from support import die, in_child, sql

from journal import Journal, RetryPolicy, Unsettled, admin

BRIEFLY_S = 0.05


async def by_timeout(call):
    async with asyncio.timeout(BRIEFLY_S):
        await call


async def by_wait_for(call):
    await asyncio.wait_for(call, BRIEFLY_S)


async def by_cancelling_its_task(call):
    task = asyncio.ensure_future(call)
    if not (await asyncio.wait([task], timeout=BRIEFLY_S))[0]:
        task.cancel()
        await asyncio.wait([task])
        raise TimeoutError


async def by_a_task_group(call):
    with contextlib.suppress(ExceptionGroup):
        async with asyncio.TaskGroup() as group:
            task = group.create_task(call)
            if (await asyncio.wait([task], timeout=BRIEFLY_S))[0]:
                return
            raise Flaky("a sibling failed")
    raise TimeoutError


INTERRUPTERS = (by_timeout, by_wait_for, by_cancelling_its_task, by_a_task_group)


def card_or_invoice(effects, interrupt):
    """A body whose card payment hangs until the invoice is out, and would succeed after that."""

    async def card():
        if not effects["invoice"]:
            await forever()
        effects.do("card")

    async def body(intent):
        try:
            await interrupt(intent.astep("card", card))
        except TimeoutError:
            return await intent.astep("invoice", effects.do, "invoice")
        return "card"

    return body


@pytest.mark.parametrize("cause", CAUSES)
@pytest.mark.parametrize("interrupt", INTERRUPTERS)
def test_an_interrupted_step_does_not_join_its_fallback(journal, effects, interrupt, cause):
    seen = first_and_replayed(journal, card_or_invoice(effects, interrupt), cause)
    assert (seen, effects) == (["invoice"] * 2, {"invoice": 1})


def test_an_interruption_is_replayed_under_uvloop(journal, effects):
    run_loop = pytest.importorskip("uvloop").run
    seen = first_and_replayed(journal, card_or_invoice(effects, by_timeout), run_loop=run_loop)
    assert (seen, effects) == (["invoice"] * 2, {"invoice": 1})


def test_the_loser_of_a_race_does_not_run_on_a_replay(journal, effects):
    async def primary():
        if effects.do("primary") and effects["primary"] == 1:
            await forever()
        return "primary"

    async def hedge():
        await until(lambda: effects["primary"])
        return effects.do("hedge")

    async def body(intent):
        tasks = [asyncio.create_task(intent.astep(f.__name__, f)) for f in (primary, hedge)]
        [winner], [loser] = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        loser.cancel()
        await asyncio.wait([loser])
        return winner.result()

    assert first_and_replayed(journal, body) == ["hedge"] * 2
    assert effects == {"primary": 1, "hedge": 1}


def test_an_interruption_is_on_disk_before_the_next_effect_starts(database, effects):
    def run(card, invoice):
        with Journal(*database) as journal:

            @journal.operation("pay", retry=AT_ONCE)
            async def pay(intent, _):
                try:
                    await by_timeout(intent.astep("card", card))
                except TimeoutError:
                    await intent.astep("invoice", invoice)

            pay.run(None, key="pay", timeout=PATIENCE_S)

    assert in_child(lambda: run(forever, die)) == -signal.SIGKILL
    run(lambda: effects.do("card"), lambda: effects.do("invoice"))
    assert effects == {"invoice": 1}


def test_an_interruption_that_nothing_was_built_on_is_tried_again(journal, effects):
    async def card():
        if effects.do("card") and effects["card"] == 1:
            await forever()
        return "paid"

    @journal.operation("pay", retry=AT_ONCE)
    async def pay(intent, _):
        task = asyncio.create_task(intent.astep("card", card))
        if not effects["card"]:
            await until(lambda: effects["card"])
            task.cancel()
            await asyncio.wait([task])
            raise Flaky("gave up on the card")
        return await task

    assert (pay.run(None, timeout=PATIENCE_S), effects) == ("paid", {"card": 2})


@pytest.mark.slow
def test_an_interrupted_step_runs_once_the_cause_is_gone(journal, effects):
    limits = [BRIEFLY_S]

    async def look_up():
        await (forever() if limits[-1] else asyncio.sleep(0))
        return effects.do("look up")

    @journal.operation("job")
    async def job(intent, _):
        found = None
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(limits[-1]):
                found = await intent.astep("look up", look_up)
        await intent.astep("next", effects.do, "next")
        await intent.areceive("go on")
        return found

    job.submit(None, key="job")
    journal.recover()
    limits.append(None)  # A deploy removes the timeout.
    journal.messages.send("go on", None)
    assert job.run(None, key="job", timeout=PATIENCE_S) == "look up"
    assert effects == {"look up": 1, "next": 1}


@pytest.mark.parametrize("function", ["blocking", "async"])
def test_a_result_that_arrives_during_a_cancellation_is_not_paid_for_again(
    journal, effects, function
):
    cancelled = threading.Event()

    def blocking():
        effects.do("model")
        cancelled.wait(PATIENCE_S)
        return "answer"

    async def asynchronous():
        effects.do("model")
        with contextlib.suppress(asyncio.CancelledError):
            await until(lambda: effects["model"] > 1)
        return "answer"

    @journal.operation("ask", retry=AT_ONCE)
    async def ask(intent, _):
        model = blocking if function == "blocking" else asynchronous
        task = asyncio.create_task(intent.astep("model", model))
        if not cancelled.is_set():
            await until(lambda: effects["model"])
            task.cancel()
            cancelled.set()
            await asyncio.wait([task])
            raise Flaky("too slow")
        return await task

    assert (ask.run(None, timeout=PATIENCE_S), effects) == ("answer", {"model": 1})


def test_a_late_result_does_not_replace_the_fallback_that_was_taken(journal, effects):
    gave_up = threading.Event()

    def model():
        effects.do("model")
        gave_up.wait(PATIENCE_S)
        return "late answer"

    async def body(intent):
        task = asyncio.create_task(intent.astep("model", model))
        await until(lambda: effects["model"])
        if (await asyncio.wait([task], timeout=BRIEFLY_S))[0]:
            return task.result()
        task.cancel()
        gave_up.set()
        await asyncio.wait([task])
        return await intent.astep("fallback", effects.do, "fallback")

    assert first_and_replayed(journal, body) == ["fallback"] * 2
    assert effects == {"model": 1, "fallback": 1}


async def card_beside_a_timer(intent, effects, *, start_after, timer, timeout):
    """The card's outcome follows a call that the handler makes on a timer of its own.

    No replay can hand that outcome over before the timer has run, however fast it is otherwise.
    """
    paying = asyncio.Event()

    async def on_the_timer():
        await asyncio.sleep(timer)
        await paying.wait()
        await intent.astep("tick", effects.do, "tick")

    async def card():
        await until(lambda: effects["tick"])
        return effects.do("card")

    async def pay():
        await intent.astep("prepare", asyncio.sleep, start_after)
        paying.set()
        try:
            async with asyncio.timeout(timeout):
                return await intent.astep("card", card)
        except TimeoutError:
            return await intent.astep("invoice", effects.do, "invoice")

    return (await asyncio.gather(pay(), on_the_timer()))[0]


@pytest.mark.slow
def test_a_replay_that_is_too_fast_for_the_handlers_timers_takes_the_first_runs_pace(
    tmp_path, effects
):
    def body(intent):
        # The timeout first ran from 1.1 s to 2 s. At full speed it would end before the timer.
        return card_beside_a_timer(intent, effects, start_after=1.1, timer=1.2, timeout=0.9)

    with Journal(tmp_path / "journal.db") as journal:
        assert first_and_replayed(journal, body) == ["card"] * 2
    assert effects == {"tick": 1, "card": 1}


@pytest.mark.slow
@pytest.mark.parametrize("way_out", ["a rollback", "an operator's retry"])
def test_a_replay_that_cannot_be_faithful_is_held_and_starts_no_effect(database, effects, way_out):
    timeouts = [PATIENCE_S]

    def register(journal):
        @journal.operation("pay", retry=RetryPolicy(attempts=1))
        async def pay(intent, _):
            paid_by = await card_beside_a_timer(
                intent, effects, start_after=0, timer=0.5, timeout=timeouts[-1]
            )
            await intent.areceive("shipped")
            return paid_by

        return pay

    with Journal(*database) as journal:
        register(journal).submit(None, key="pay")
        journal.work(until_idle=True, poll=0.01)
        parked = journal.get("pay", "pay")

    timeouts.append(BRIEFLY_S)  # A deploy shortens the timeout.
    with Journal(*database) as journal:
        pay = register(journal)
        journal.messages.send("shipped", None)
        journal.recover()
        held = journal.get("pay", "pay")
        assert (held.state, held.attempt) == ("pending", parked.attempt)
        assert "card" in held.error
        assert re.search("(?i)roll.*back|retry", held.error)
        events = f"SELECT detail FROM journal_history WHERE intent_id = {held.id}"
        assert sql(database[0], f"{events} AND event = 'diverged'") == [(held.error,)]
        assert [each.id for each in journal.recover().stuck] == [held.id]
        assert [each.id for each in admin.status(journal).stuck] == [held.id]
        with pytest.raises(Unsettled, match="card"):
            pay.run(None, key="pay", timeout=PATIENCE_S)
        assert journal.get("pay", "pay").fence == held.fence, "it was not left alone"

        timeouts.pop()
        if way_out == "an operator's retry":
            admin.retry(journal, held.id, reason="the timeout is as it was")
            assert pay.run(None, key="pay", timeout=PATIENCE_S) == "card"

    with Journal(*database) as journal:
        assert register(journal).run(None, key="pay", timeout=PATIENCE_S) == "card"
    assert effects == {"tick": 1, "card": 1}
