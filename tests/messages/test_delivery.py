import asyncio
import contextlib
import threading

import pytest
from messages.helpers import (
    FORK,
    bodies,
    drain,
    in_background,
    in_killed_process,
    in_other_process,
    succeeds,
)
from support import die, eventually, sql

from journal import (
    Closed,
    Defer,
    InvalidInput,
    Journal,
    KeyConflict,
    Rejected,
    RetryPolicy,
    Unsettled,
)
from journal.model import crash_points


def stored(journal, key):
    return journal.get("messages.deliver", key)


def die_with_a_claimed_message(journal):
    with journal.messages.claim("inbox"):
        die()


def test_messages_arrive_in_order_and_once(target, journal):
    in_other_process(target, lambda other: [other.messages.send("inbox", n) for n in range(5)])
    journal.messages.send("other", "not mine")
    assert bodies(journal, "inbox") == [0, 1, 2, 3, 4]
    with journal.messages.claim("inbox", timeout=0) as message:
        assert message is None


def test_the_body_is_a_snapshot(journal):
    body = {"items": [1]}
    journal.messages.send("inbox", body)
    body["items"].append(2)
    assert bodies(journal, "inbox") == [{"items": [1]}]


def test_a_known_key_sends_nothing_even_after_delivery(journal):
    first = journal.messages.send("inbox", "hello", key="k")
    assert journal.messages.send("inbox", "hello", key="k").id == first.id
    assert bodies(journal, "inbox") == ["hello"]
    assert journal.messages.send("inbox", "hello", key="k").state == "done"
    for to, body in ("inbox", "changed"), ("other", "hello"):
        with pytest.raises(KeyConflict):
            journal.messages.send(to, body, key="k")
        assert drain(journal, to) == []


def test_a_crash_before_the_acknowledgement_redelivers_the_same_id(target, journal):
    sent = journal.messages.send("inbox", "first")
    journal.messages.send("inbox", "second")
    in_killed_process(target, die_with_a_claimed_message)
    first, second = drain(journal, "inbox")
    assert (first.id, first.body, first.attempt) == (sent.id, "first", 2)
    assert (second.body, second.attempt) == ("second", 1)


def test_a_message_that_kills_every_receiver_fails_and_frees_the_queue(target, journal):
    journal.messages.send("inbox", "poison", key="poison", attempts=2)
    journal.messages.send("inbox", "fine")
    in_killed_process(target, die_with_a_claimed_message)
    in_killed_process(target, die_with_a_claimed_message)
    assert bodies(journal, "inbox") == ["fine"]
    poison = stored(journal, "poison")
    assert (poison.state, poison.attempt, poison.payload["body"]) == ("failed", 2, "poison")


@pytest.mark.slow
def test_an_error_in_the_block_redelivers_after_a_backoff_and_nothing_overtakes(journal):
    journal.messages.send("inbox", 1, key="k")
    journal.messages.send("inbox", 2)
    with pytest.raises(OSError, match="printer"), journal.messages.claim("inbox"):
        raise OSError("printer on fire")
    returned = stored(journal, "k")
    assert (returned.state, returned.error) == ("pending", "OSError: printer on fire")
    assert returned.backoff_s > 0
    assert bodies(journal, "inbox") == [1, 2]


def test_rejected_is_final_and_defer_spends_no_attempt(journal):
    journal.messages.send("inbox", "bad", key="bad")
    journal.messages.send("inbox", "early", attempts=1)
    with pytest.raises(Rejected), journal.messages.claim("inbox"):
        raise Rejected("malformed")
    with journal.messages.claim("inbox"):
        raise Defer(0.01)
    assert [(each.body, each.attempt) for each in drain(journal, "inbox")] == [("early", 1)]
    assert stored(journal, "bad").state == "rejected"


def test_ctrl_c_in_the_block_spends_no_attempt(journal):
    journal.messages.send("inbox", "kept", attempts=1)
    with pytest.raises(KeyboardInterrupt), journal.messages.claim("inbox"):
        raise KeyboardInterrupt
    assert bodies(journal, "inbox") == ["kept"]


def test_a_live_receiver_keeps_its_message_and_the_queue(target, journal):
    journal.messages.send("inbox", 1)
    journal.messages.send("inbox", 2)
    claimed, go_on = FORK.Event(), FORK.Event()

    def hold(other):
        with other.messages.claim("inbox"):
            claimed.set()
            go_on.wait(120)

    with in_background(target, hold) as child:
        assert claimed.wait(120)
        assert journal.recover().ok
        with journal.messages.claim("inbox", timeout=0.05) as message:
            assert message is None
        go_on.set()
        assert succeeds(child)
    assert bodies(journal, "inbox") == [2]


def test_competing_receivers_keep_each_senders_order(target, journal, tmp_path):
    log = tmp_path / "handled"

    def send(name):
        return lambda other: [other.messages.send("inbox", f"{name}{n:02}") for n in range(20)]

    def receive(other):
        while True:
            with other.messages.claim("inbox") as message, log.open("a") as file:
                print(message.body, file=file)

    with contextlib.ExitStack() as stack:
        work = send("a"), send("b"), receive, receive
        a, b, *_ = (stack.enter_context(in_background(target, each)) for each in work)
        assert succeeds(a) and succeeds(b)
        eventually(lambda: not journal.messages.undelivered("inbox"), 120)
    by_sender = sorted(log.read_text().split(), key=lambda body: body[0])
    assert by_sender == [f"{name}{n:02}" for name in "ab" for n in range(20)]


def test_recovery_leaves_waiting_messages_alone(journal):
    for n in range(3):
        journal.messages.send("inbox", n)
    report = journal.recover()
    assert report.ok and not report.settled
    assert report.waiting[0].reason == "waiting for its receiver"
    assert [each.attempt for each in journal.messages.undelivered("inbox")] == [0, 0, 0]


def test_a_cancelled_message_is_not_delivered(journal):
    journal.cancel(journal.messages.send("inbox", "recalled").id)
    journal.messages.send("inbox", "kept")
    assert bodies(journal, "inbox") == ["kept"]


def test_a_message_edited_into_nonsense_fails_and_the_rest_arrive(target, journal):
    damaged = journal.messages.send("inbox", 1, key="k")
    journal.messages.send("inbox", 2)
    sql(target, f"UPDATE journal_intents SET payload = '{{oops' WHERE id = {damaged.id}")
    assert bodies(journal, "inbox") == [2]
    assert stored(journal, "k").state == "failed"


def test_an_acknowledgement_that_is_fenced_off_is_not_reported_as_success(target, journal):
    journal.messages.send("inbox", 1)
    with pytest.raises(Unsettled, match="not acknowledged"), journal.messages.claim("inbox"):
        sql(target, "UPDATE journal_intents SET fence = fence + 1")
    assert bodies(journal, "inbox") == [1]


def test_a_failed_acknowledgement_raises_and_the_same_process_writes_it_later(journal, monkeypatch):
    def fail(label):
        if label.startswith("before committing the outcome of 'messages.deliver'"):
            raise OSError("I/O error")

    journal.messages.send("inbox", 1, key="k")
    monkeypatch.setattr(crash_points, "watcher", fail)
    with pytest.raises(Unsettled), journal.messages.claim("inbox"):
        pass
    eventually(lambda: stored(journal, "k").state == "done")
    assert stored(journal, "k").attempt == 1


def test_a_step_that_sends_and_raises_leaves_one_message(journal):
    tries = []

    def notify():
        journal.messages.send("inbox", "shipped")
        tries.append(1)
        if len(tries) < 3:
            raise OSError("after the send")

    @journal.operation("ship", retry=RetryPolicy(delay=0))
    def ship(intent, _):
        intent.step("notify", notify)

    ship.run(None)
    assert len(tries) == 3
    assert bodies(journal, "inbox") == ["shipped"]


def test_a_replay_after_a_kill_doubles_no_send_and_merges_none(target, journal):
    def define(journal):
        @journal.operation("ship")
        def ship(intent, _):
            journal.messages.send("inbox", "same")
            journal.messages.send("inbox", "same")
            if intent.attempt == 1:
                die()

        return ship

    in_killed_process(target, lambda other: define(other).run(None))
    define(journal)
    assert [each.state for each in journal.recover().settled] == ["done"]
    assert bodies(journal, "inbox") == ["same", "same"]


def test_a_reply_is_not_doubled_by_a_redelivery(target, journal):
    def reply(journal):
        with journal.messages.claim("inbox") as message:
            journal.messages.send("replies", message.body + 1)
            if message.attempt == 1:
                die()

    journal.messages.send("inbox", 1)
    in_killed_process(target, reply)
    reply(journal)
    assert bodies(journal, "replies") == [2]


def test_claiming_behind_ones_own_claim_is_refused(journal):
    journal.messages.send("inbox", 1)
    with (
        journal.messages.claim("inbox"),
        pytest.raises(InvalidInput, match="still holds"),
        journal.messages.claim("inbox"),
    ):
        pass


def test_close_ends_a_receivers_wait(target):
    journal, errors = Journal(target), []

    def wait():
        with pytest.raises(Closed) as error, journal.messages.claim("inbox"):
            pass
        errors.append(error.value)

    waiter = threading.Thread(target=wait)
    waiter.start()
    eventually(lambda: journal._engine.owner.notifier.waiters)
    journal.close()
    waiter.join(120)
    assert len(errors) == 1


def test_a_waiting_asyncio_receiver_gets_what_is_sent_later(journal):
    async def receive():
        async with journal.messages.aclaim("inbox") as message:
            await journal.messages.asend("replies", message.body)

    async def main():
        receiver = asyncio.create_task(receive())
        await asyncio.to_thread(eventually, lambda: journal._engine.owner.notifier.waiters)
        await journal.messages.asend("inbox", "hello")
        await receiver
        return [await journal.messages.aundelivered(to) for to in ("inbox", "replies")]

    left, [reply] = asyncio.run(main())
    assert (left, reply.body) == ([], "hello")
    assert reply.key.startswith("intent:")


def test_cancelling_an_asyncio_receiver_at_any_await_loses_nothing(journal):
    handled = []

    async def receive():
        async with journal.messages.aclaim("inbox") as message:
            await asyncio.sleep(0)
            handled.append(message.body)

    async def main():
        for number in range(40):
            await journal.messages.asend("inbox", number, attempts=1)
            receiver = asyncio.create_task(receive())
            await asyncio.sleep(number * 0.0002)
            receiver.cancel()
            await asyncio.wait([receiver])
            handled.extend(await asyncio.to_thread(bodies, journal, "inbox"))

    asyncio.run(main())
    assert handled == list(range(40))


@pytest.mark.parametrize(
    "arguments",
    [
        {"to": ""},
        {"to": 7},
        {"to": "a\0b"},
        {"to": "x" * 513},
        {"body": object()},
        {"body": b"bytes"},
        {"body": float("nan")},
        {"body": "x" * 2000},
        {"key": ""},
        {"slot": ""},
        {"version": 1},
        {"slot": "s", "version": -1},
        {"slot": "s", "version": True},
        {"slot": "s", "version": 2**63},
        {"sender": "name"},
        {"attempts": 0},
    ],
    ids=lambda arguments: str(arguments)[:30],
)
def test_a_bad_send_is_refused_before_anything_is_written(tmp_path, arguments):
    journal = Journal(tmp_path / "journal.db", max_payload=1000)
    with pytest.raises(InvalidInput):
        journal.messages.send(**{"to": "inbox", "body": 1} | arguments)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("to", "timeout"), [("", 0), (None, 0), ("inbox", -1), ("inbox", "1")])
def test_a_bad_claim_is_refused_before_anything_is_written(tmp_path, to, timeout):
    with (
        pytest.raises(InvalidInput),
        Journal(tmp_path / "j.db").messages.claim(to, timeout=timeout),
    ):
        pass
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("to", ["'; DROP TABLE x; --", "%(a)s :b ?", "é" * 256])
def test_any_name_is_a_recipient(journal, to):
    journal.messages.send(to, "nul \0 inside", slot=to)
    assert bodies(journal, to) == ["nul \0 inside"]
