"""A message that a handler took reaches it once, or stays undelivered."""

import asyncio

import pytest
from replay.replaying import PATIENCE_S
from replay.tools import AT_ONCE

# From before a receive has begun, through the commit that takes the message, to after its end.
MOMENTS = [("turns", count) for count in range(5)] + [("s", 0.0002 * 2**n) for n in range(7)]


async def cancelled_receive(intent, name, moment):
    """The bodies that a receive gave, which is none if the cancellation came first."""
    task, (unit, amount) = asyncio.create_task(intent.areceive(name)), moment
    for _ in range(amount if unit == "turns" else 1):
        await asyncio.sleep(0 if unit == "turns" else amount)
    task.cancel()
    await asyncio.wait([task])
    return [] if task.cancelled() else [task.result()]


def bodies(journal, name):
    return [message.body for message in journal.messages.undelivered(name)]


@pytest.mark.parametrize("where", ["in the handler", "in a step"])
def test_what_a_cancelled_receive_took_goes_to_the_next_receive(journal, where):
    @journal.operation("chat")
    async def chat(intent, number):
        name, moment = f"inbox {number}", MOMENTS[number]
        if where == "in a step":
            got = await intent.astep("turn", cancelled_receive, intent, name, moment)
        else:
            got = await cancelled_receive(intent, name, moment)
        while len(got) < 2:
            got = [*got, await intent.areceive(name, timeout=0)]
        return got

    for number, moment in enumerate(MOMENTS):
        for body in "first", "second":
            journal.messages.send(f"inbox {number}", body)
        assert chat.run(number, timeout=PATIENCE_S) == ["first", "second"], moment
        assert bodies(journal, f"inbox {number}") == [], moment


def test_what_a_cancelled_receive_took_stays_undelivered_if_no_receive_follows(journal):
    @journal.operation("chat")
    async def chat(intent, number):
        return await cancelled_receive(intent, f"inbox {number}", MOMENTS[number])

    for number, moment in enumerate(MOMENTS):
        journal.messages.send(name := f"inbox {number}", "stop")
        assert chat.run(number, timeout=PATIENCE_S) + bodies(journal, name) == ["stop"], moment


def test_a_receive_that_timed_out_takes_no_later_message_on_a_replay(journal, effects):
    @journal.operation("chat", retry=AT_ONCE)
    async def chat(intent, _):
        try:
            early = await asyncio.wait_for(intent.areceive("inbox"), 0.05)
        except TimeoutError:
            early = None
        await journal.messages.asend("inbox", "late")
        effects.do("end", fails=1)
        return [early, await intent.areceive("inbox", timeout=0)]

    assert chat.run(None, timeout=PATIENCE_S) == [None, "late"]


@pytest.mark.parametrize("handler", ["blocking", "async"])
def test_a_claim_inside_an_operation_gets_the_same_message_on_a_replay(journal, effects, handler):
    def blocking(intent, _):
        with journal.messages.claim("mailer", timeout=0) as message:
            intent.step("send", effects.do, message.body)
        effects.do("end", fails=1)
        return message.body

    async def asynchronous(intent, _):
        async with journal.messages.aclaim("mailer", timeout=0) as message:
            await intent.astep("send", effects.do, message.body)
        effects.do("end", fails=1)
        return message.body

    drain = journal.operation("drain", retry=AT_ONCE)(
        asynchronous if handler == "async" else blocking
    )
    for body in "ann", "bob":
        journal.messages.send("mailer", body)
    assert drain.run(None, timeout=PATIENCE_S) == "ann"
    assert (effects.without("end"), bodies(journal, "mailer")) == ({"ann": 1}, ["bob"])


def test_a_claim_that_found_nothing_finds_nothing_on_a_replay(journal, effects):
    @journal.operation("drain", retry=AT_ONCE)
    def drain(intent, _):
        with journal.messages.claim("mailer", timeout=0) as message:
            found = message and message.body
        journal.messages.send("mailer", "late")
        effects.do("end", fails=1)
        return found

    assert (drain.run(None, timeout=PATIENCE_S), bodies(journal, "mailer")) == (None, ["late"])


def test_a_claim_whose_block_fails_the_attempt_loses_no_message(journal, effects):
    @journal.operation("drain", retry=AT_ONCE)
    def drain(intent, _):
        with journal.messages.claim("mailer", timeout=PATIENCE_S) as message:
            return intent.step("send", effects.do, message.body, 1)

    for body in "ann", "bob":
        journal.messages.send("mailer", body)
    assert drain.run(None, timeout=PATIENCE_S) == "ann"
    assert (effects, bodies(journal, "mailer")) == ({"ann": 2}, ["bob"])
