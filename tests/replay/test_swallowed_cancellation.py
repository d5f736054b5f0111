"""A handler that has been told of its cancellation cannot turn it into a partial success."""

import asyncio
import contextlib

import pytest
from replay import ways
from replay.tools import AT_ONCE, Flaky, from_outside


def ending_of(journal, handler):
    record = ways.outcome(ways.run, journal, journal.operation("job", retry=AT_ONCE)(handler))
    return record.state, record.result


@pytest.mark.parametrize("caught", [Exception, BaseException])
def test_catching_the_refusal_of_a_step_changes_nothing(journal, effects, caught):
    def handler(intent, _):
        for name in "abc":
            with contextlib.suppress(caught):
                intent.step(name, effects.do, name)
            from_outside(journal.cancel, intent.id)
        return "partial"

    assert (ending_of(journal, handler), effects) == (("cancelled", None), {"a": 1})


def test_gathering_the_refusals_of_children_changes_nothing(journal, effects):
    read = journal.operation("read")(lambda intent, name: effects.do(name))

    async def handler(intent, _):
        await asyncio.to_thread(from_outside, journal.cancel, intent.id)
        await asyncio.gather(*map(read.arun, "abc"), return_exceptions=True)
        return "partial"

    assert (ending_of(journal, handler), effects) == (("cancelled", None), {})


def test_raising_another_error_in_its_place_changes_nothing(journal, effects):
    def handler(intent, _):
        from_outside(journal.cancel, intent.id)
        with contextlib.suppress(Exception):
            intent.step("a", effects.do, "a")
        raise Flaky(effects.do("end"))

    assert (ending_of(journal, handler), effects) == (("cancelled", None), {"end": 1})


@pytest.mark.parametrize("asks", ["cancelled", "acancelled"])
def test_stopping_early_because_it_was_cancelled_is_no_success(journal, asks):
    def blocking(intent, _):
        from_outside(journal.cancel, intent.id)
        return "partial" if intent.cancelled else "whole"

    async def asynchronous(intent, _):
        await asyncio.to_thread(from_outside, journal.cancel, intent.id)
        return "partial" if await intent.acancelled() else "whole"

    handler = blocking if asks == "cancelled" else asynchronous
    assert ending_of(journal, handler) == ("cancelled", None)


def test_catching_an_interruption_changes_nothing(journal):
    async def handler(intent, _):
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.to_thread(from_outside, journal.cancel, intent.id, interrupt=True)
            await asyncio.sleep(20)
        return "partial"

    assert ending_of(journal, handler) == ("cancelled", None)


def test_a_handler_that_finishes_without_being_told_is_done(journal):
    def handler(intent, _):
        from_outside(journal.cancel, intent.id)
        return "whole"

    assert ending_of(journal, handler) == ("done", "whole")
