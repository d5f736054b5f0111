"""Operations that wait for a message, or sleep."""

import asyncio
import contextvars
import threading

import pytest
from messages.helpers import (
    FORK,
    bodies,
    in_background,
    in_killed_process,
    in_other_process,
    succeeds,
)
from support import die, eventually

from journal import Failed, Journal, RetryPolicy
from journal.model import crash_points
from journal.testing import FakeClock

DAY = 86_400
ONCE = RetryPolicy(attempts=1)


def approval(journal, timeout=None):
    @journal.operation("approval", retry=ONCE)
    def wait(intent, name):
        return intent.receive(name, timeout=timeout)

    return wait


def recovered(journal, kind, key="k"):
    journal.recover()
    return journal.get(kind, key)


def test_a_wait_outlives_processes_holding_no_owner_and_spending_no_attempt(target, journal):
    def start(other):
        approval(other).submit("boss", key="k")
        other.recover()
        die()

    in_killed_process(target, start)
    approval(journal)
    [waiting] = journal.recover().waiting
    assert waiting.reason == "waiting for a message to 'boss'"
    row = journal.get("approval", "k")
    assert (row.state, row.attempt) == ("pending", 0)
    in_other_process(target, lambda other: other.messages.send("boss", {"ok": True}))
    assert recovered(journal, "approval").result == {"ok": True}
    assert journal.messages.undelivered("boss") == []


def test_a_message_sent_before_the_wait_is_received(journal):
    journal.messages.send("boss", "early")
    assert approval(journal).run("boss") == "early"


def test_a_message_sent_while_the_operation_is_being_parked_is_not_missed(journal):
    @journal.operation("approval")
    def wait(intent, _):
        try:
            return intent.receive("boss")
        finally:
            sender = threading.Thread(target=lambda: journal.messages.send("boss", "yes", key="k"))
            contextvars.Context().run(sender.start)  # So that it does not belong to the handler.
            sender.join()

    assert wait.run(None, timeout=60) == "yes"


def test_a_blocked_caller_gets_a_message_from_another_process(target, journal):
    def answer(other):
        eventually(lambda: (row := other.get("approval", "k")) and row.state == "pending")
        other.messages.send("boss", "yes")

    with in_background(target, answer) as child:
        assert approval(journal).run("boss", key="k", timeout=120) == "yes"
        assert succeeds(child)


def test_a_replay_gets_the_same_messages_and_takes_no_more(target, journal):
    def define(journal, then=lambda: None):
        @journal.operation("pair")
        def pair(intent, _):
            both = [intent.receive("inbox"), intent.receive("inbox")]
            then()
            return both

        return pair

    for body in 0, False, "left":
        journal.messages.send("inbox", body)
    in_killed_process(target, lambda other: define(other, die).run(None, key="k"))
    define(journal)
    assert recovered(journal, "pair").result == [0, False]
    assert bodies(journal, "inbox") == ["left"]


def test_each_message_goes_to_one_of_several_waiting_operations(journal):
    wait = approval(journal)
    for key in "abc":
        wait.submit("boss", key=key)
    journal.recover()
    journal.messages.send("boss", 1)
    journal.messages.send("boss", 2)
    journal.recover()
    assert [journal.get("approval", key).result for key in "abc"] == [1, 2, None]


def test_a_timeout_gives_none_and_a_late_message_does_not_change_the_replay(journal):
    seen = []

    @journal.operation("approval", retry=RetryPolicy(delay=0))
    def wait(intent, _):
        seen.append(intent.receive("boss", timeout=0.02))
        journal.messages.send("boss", "late")
        if len(seen) == 1:
            raise OSError

    wait.run(None)
    assert seen == [None, None]
    assert bodies(journal, "boss") == ["late"]


@pytest.mark.parametrize("ending", ["acknowledges", "raises", "dies"])
def test_a_wait_behind_another_receiver_ends_however_that_one_does(target, journal, ending):
    journal.messages.send("boss", "first")
    journal.messages.send("boss", "second")
    claimed, go_on = FORK.Event(), FORK.Event()

    def hold(other):
        with other.messages.claim("boss"):
            claimed.set()
            go_on.wait(120)
            {"acknowledges": lambda: None, "raises": lambda: 1 / 0, "dies": die}[ending]()

    with in_background(target, hold) as child:
        assert claimed.wait(120)
        approval(journal).submit("boss", key="k")
        assert recovered(journal, "approval").state == "pending"
        go_on.set()
        child.join(120)
    if ending == "dies":
        journal.recover()
    expected = "second" if ending == "acknowledges" else "first"
    assert recovered(journal, "approval").result == expected


def test_a_cancelled_wait_takes_no_message(journal):
    waiting = approval(journal).submit("boss", key="k")
    journal.recover()
    assert journal.cancel(waiting.id).state == "cancelled"
    journal.messages.send("boss", "yes")
    assert recovered(journal, "approval").state == "cancelled"
    assert bodies(journal, "boss") == ["yes"]


def test_a_deadline_ends_a_wait(journal):
    with pytest.raises(Failed, match="deadline"):
        approval(journal).run("boss", deadline=0.05)


def test_a_receipt_that_is_not_recorded_leaves_the_message(journal, monkeypatch):
    def fail(label):
        if label.startswith("before committing the receipt"):
            raise OSError("I/O error")

    journal.messages.send("boss", "yes")
    monkeypatch.setattr(crash_points, "watcher", fail)
    with pytest.raises(Failed):
        approval(journal).run("boss")
    assert bodies(journal, "boss") == ["yes"]


def test_days_of_sleep_and_timeout_are_counted_across_restarts(tmp_path):
    effects = []

    def restart():
        with Journal(tmp_path / "journal.db") as journal:

            @journal.operation("trial", retry=ONCE)
            def trial(intent, _):
                intent.step("welcome", effects.append, "welcome")
                intent.sleep("trial period", 3 * DAY)
                intent.step("remind", effects.append, "remind")
                return intent.receive("payment", timeout=2 * DAY) or "expired"

            trial.submit(None, key="k")
            return recovered(journal, "trial").result, len(effects)

    with FakeClock() as clock:
        days = []
        for _ in range(6):
            days.append(restart())
            clock.advance(DAY)
    assert days == [(None, 1)] * 3 + [(None, 2)] * 2 + [("expired", 2)]


def test_an_async_handler_sleeps_and_receives(journal):
    @journal.operation("approval", retry=ONCE)
    async def wait(intent, _):
        await intent.asleep("cool off", 0.02)
        await journal.messages.asend("questions", "may I?")
        return await intent.areceive("boss")

    async def boss():
        async with journal.messages.aclaim("questions") as question:
            await journal.messages.asend("boss", f"{question.body} yes")

    async def main():
        return await asyncio.gather(wait.arun(None, timeout=120), boss())

    assert asyncio.run(main())[0] == "may I? yes"
    assert journal.messages.undelivered("questions") == []
