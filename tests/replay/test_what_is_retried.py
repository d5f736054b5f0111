"""A retry forgets the errors that ended the attempt or that nothing was built on, and no other."""

import asyncio
import contextlib
import re

import pytest
from replay.replaying import PATIENCE_S
from replay.tools import AT_ONCE, Flaky
from support import sql

from journal import Defer, Failed, RetryPolicy, Step


def inside_except(card, invoice):
    try:
        return card()
    except Flaky:
        return invoice()


def after_except(card, invoice):
    try:
        paid_by = card()
    except Flaky:
        paid_by = None
    return paid_by or invoice()


def after_suppress(card, invoice):
    with contextlib.suppress(Flaky):
        return card()
    return invoice()


def in_the_next_turn_of_a_loop(card, invoice):
    for pay in card, invoice:
        try:
            return pay()
        except Flaky:
            continue


@pytest.mark.parametrize("ending", [OSError, Defer])
@pytest.mark.parametrize(
    "fall_back", [inside_except, after_except, after_suppress, in_the_next_turn_of_a_loop]
)
def test_a_fallback_is_never_joined_by_what_it_replaced(journal, effects, fall_back, ending):
    @journal.operation("pay", retry=AT_ONCE)
    def pay(intent, _):
        paid_by = fall_back(
            lambda: intent.step("card", effects.do, "card", 1),
            lambda: intent.step("invoice", effects.do, "invoice"),
        )
        if effects.do("end") and effects["end"] == 1:
            raise ending(0)
        return paid_by

    assert pay.run(None, timeout=PATIENCE_S) == "invoice"
    assert effects == {"card": 1, "invoice": 1, "end": 2}


def test_an_error_that_gather_returned_is_history_too(journal, effects):
    @journal.operation("pay", retry=AT_ONCE)
    async def pay(intent, _):
        card = intent.astep("card", effects.do, "card", 1)
        [paid_by] = await asyncio.gather(card, return_exceptions=True)
        if isinstance(paid_by, Flaky):
            paid_by = await intent.astep("invoice", effects.do, "invoice")
        effects.do("end", fails=1)
        return paid_by

    assert pay.run(None, timeout=PATIENCE_S) == "invoice"
    assert effects == {"card": 1, "invoice": 1, "end": 2}


def collecting(journal, effects, give_up, failing="b"):
    """An operation that tries every step, and then calls `give_up` with the errors."""

    @journal.operation("batch", retry=AT_ONCE)
    def batch(intent, _):
        errors = []
        for name in "abc":
            try:
                intent.step(name, effects.do, name, int(name in failing))
            except Flaky as error:
                errors.append(error)
        if errors:
            give_up(errors)

    return batch


def as_itself(errors):
    raise errors[0]


def as_a_group(errors):
    raise ExceptionGroup("some failed", errors)


def as_a_cause(errors):
    raise RuntimeError("some failed") from errors[0]


def as_a_group_that_is_a_cause(errors):
    raise RuntimeError("some failed") from ExceptionGroup("these", errors)


def as_what_a_defer_handles(errors):
    try:
        raise errors[0]
    except Flaky:
        raise Defer(0)  # noqa: B904 (Its context is enough.)


def as_a_count(errors):
    raise RuntimeError(f"{len(errors)} failed")


@pytest.mark.parametrize(
    "give_up",
    [as_itself, as_a_group, as_a_cause, as_a_group_that_is_a_cause, as_what_a_defer_handles],
)
def test_a_collected_error_that_is_raised_is_tried_again(journal, effects, give_up):
    collecting(journal, effects, give_up).run(None, timeout=PATIENCE_S)
    assert effects == {"a": 1, "b": 2, "c": 1}


def test_a_collected_error_that_is_not_raised_stays_and_the_row_says_what_to_do(journal, effects):
    with pytest.raises(Failed):
        collecting(journal, effects, as_a_count).run(None, key="batch", timeout=PATIENCE_S)
    assert effects == {"a": 1, "b": 1, "c": 1}
    error = journal.get("batch", "batch").error
    assert "1 failed" in error
    assert re.search("(?i)group", error) and re.search("cause|from", error)


def test_an_error_after_which_no_call_began_is_tried_again(journal, effects):
    collecting(journal, effects, as_a_count, failing="c").run(None, timeout=PATIENCE_S)
    assert effects == {"a": 1, "b": 1, "c": 2}


@pytest.mark.parametrize("limit", [None, "llm"])
@pytest.mark.parametrize("where", ["in the handler", "in a step"])
def test_one_defer_raised_three_times_is_recorded_three_times(
    journal, database, effects, where, limit
):
    journal.limit("llm", concurrency=1)
    busy = Defer(0.001, limit=limit, why="the provider is busy")

    def ask():
        if effects.do("ask") and effects["ask"] <= 3:
            raise busy

    @journal.operation("job")
    def job(intent, _):
        return intent.step(Step("ask", limit=limit), ask) if where == "in a step" else ask()

    job.run(None, key="job", timeout=PATIENCE_S)
    events = f"journal_history WHERE intent_id = {journal.get('job', 'job').id}"
    assert sql(database[0], f"SELECT count(*) FROM {events} AND event = 'deferred'") == [(3,)]


@pytest.mark.parametrize("handler", ["blocking", "async"])
def test_a_retry_repeats_no_emit_and_loses_none(journal, effects, handler):
    def blocking(intent, _):
        intent.emit("starting")
        try:
            intent.step("work", effects.do, "work", 1)
        except Flaky:
            intent.emit("trying again")
            raise
        intent.emit("finished")

    async def asynchronous(intent, _):
        await intent.aemit("starting")
        try:
            await intent.astep("work", effects.do, "work", 1)
        except Flaky:
            await intent.aemit("trying again")
            raise
        await intent.aemit("finished")

    job = journal.operation("job", retry=AT_ONCE)(asynchronous if handler == "async" else blocking)
    job.run(None, key="job", timeout=PATIENCE_S)
    values = [event.value for event in journal.follow(journal.get("job", "job").id)]
    assert values == ["starting", "trying again", "finished"]


def test_a_child_that_a_fallback_asks_for_again_is_no_new_progress(journal, effects):
    child = journal.operation("child")(lambda intent, _: effects.do("child"))

    @journal.operation("pay", retry=RetryPolicy(attempts=3, delay=0))
    def pay(intent, _):
        assert effects["card"] < 10, "it would go on for ever"
        try:
            intent.step("card", effects.do, "card", fails=99)
        except Flaky as error:
            child.run(None)
            raise RuntimeError("declined") from error

    with pytest.raises(Failed, match="declined"):
        pay.run(None)
    assert effects == {"card": 3, "child": 1}


def test_a_retry_does_not_wait_for_its_fallback_while_a_siblings_timeout_runs_out(journal, effects):
    @journal.operation("job", retry=AT_ONCE)
    async def job(intent, _):
        alerted = asyncio.Event()

        async def fetch():
            try:
                return await intent.astep("fetch", effects.do, "fetch", fails=1)
            except Flaky:
                await intent.astep("alert", effects.do, "alert")
                alerted.set()
                raise

        async def beside():
            async with asyncio.timeout(None if intent.attempt == 1 else 0.9):
                return await intent.astep("beside", alerted.wait)

        tasks = [asyncio.create_task(each()) for each in (fetch, beside)]
        await asyncio.wait(tasks)
        return [task.result() for task in tasks]

    assert job.run(None, timeout=PATIENCE_S) == ["fetch", True]
    assert effects == {"fetch": 2, "alert": 1}
