"""A wait that can never end is refused, or shown as stuck."""

import threading

import pytest
from replay.replaying import PATIENCE_S, working
from support import eventually

from journal import RetryPolicy, admin

ONCE = RetryPolicy(attempts=1)


def is_refused_or_stuck(journal, records):
    """Whether all of them have ended, or an operator is told of one."""
    stuck = {entry.id for entry in admin.status(journal).stuck}
    now = [journal.get(record.kind, record.key) for record in records]
    return all(each.state == "failed" for each in now) or any(each.id in stuck for each in now)


@pytest.mark.parametrize("delay", [0, pytest.param(1.5, marks=pytest.mark.slow), 3600])
def test_a_wait_for_an_intent_behind_the_waiters_own_subject(journal, delay):
    follow_up = journal.operation("follow-up")(lambda intent, _: None)

    @journal.operation("holder", retry=ONCE)
    def holder(intent, _):
        return intent.result(follow_up.submit(None, subject="account", delay=delay).id)

    record = holder.submit(None, key="holder", subject="account")
    with working(journal):
        assert eventually(lambda: is_refused_or_stuck(journal, [record]), PATIENCE_S / 2)


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize("start", ["one by one", "at the same moment"])
def test_a_ring_of_intents_that_each_wait_for_the_next(journal, size, start):
    together, arrived = threading.Barrier(size if start != "one by one" else 1), set()

    @journal.operation("peer", retry=ONCE)
    def peer(intent, number):
        following = journal.get("peer", str((number + 1) % size)).id
        if number not in arrived:
            arrived.add(number)
            together.wait(PATIENCE_S)
        return intent.result(following)

    ring = [peer.submit(number, key=str(number)) for number in range(size)]
    with working(journal, concurrency=together.parties):
        assert eventually(lambda: is_refused_or_stuck(journal, ring), PATIENCE_S / 2)


def test_a_chain_that_ends_in_a_message_is_not_stuck(journal):
    listen = journal.operation("listen")(lambda intent, _: intent.receive("approval"))
    follow = journal.operation("follow", retry=ONCE)(lambda intent, id: intent.result(id))
    last = follow.submit(follow.submit(listen.submit(None).id).id)
    assert journal.recover().ok and admin.status(journal).ok
    journal.messages.send("approval", "yes")
    with working(journal):
        assert journal.result(last.id, timeout=PATIENCE_S) == "yes"
