"""Cancelling an intent whose handler has started runs its undo."""

import asyncio
import signal

import pytest
from replay.replaying import PATIENCE_S, forever, working
from replay.tools import from_outside, rows
from support import die, eventually, in_child

from journal import Cancelled, Journal, RetryPolicy, admin


def booking(journal, effects, release=None):
    @journal.operation("book", retry=RetryPolicy(attempts=2, delay=0))
    def book(intent, _):
        intent.step("hold", effects.do, "hold")
        return intent.receive("paid")

    @book.undo
    def undo(intent, _):
        intent.step("release", release or (lambda: effects.do("release")))

    return book


def started(journal, operation):
    record = operation.submit(None, key="job")
    journal.recover()
    return record


def state_at_rest(journal, kind="book"):
    journal.work(until_idle=True, poll=0.01)
    return journal.get(kind, "job").state


@pytest.mark.parametrize("by", ["cancel", "acancel", "an operator"])
def test_a_parked_intent_is_undone_once(journal, effects, by):
    record = started(journal, booking(journal, effects))
    for _ in range(2):
        if by == "cancel":
            journal.cancel(record.id)
        elif by == "acancel":
            asyncio.run(journal.acancel(record.id))
        elif not effects["release"]:
            admin.cancel(journal, record.id, reason="withdrawn")
        assert (state_at_rest(journal), effects) == ("cancelled", {"hold": 1, "release": 1})


def test_a_running_intent_is_undone_before_its_caller_hears(journal, effects):
    @journal.operation("book")
    def book(intent, _):
        intent.step("hold", effects.do, "hold")
        from_outside(journal.cancel, intent.id)
        intent.step("pay", effects.do, "pay")

    book.undo(lambda intent, _: intent.step("release", effects.do, "release"))
    with pytest.raises(Cancelled):
        book.run(None, timeout=PATIENCE_S)
    assert effects == {"hold": 1, "release": 1}


def test_an_interrupted_intent_is_undone(journal, effects):
    @journal.operation("book")
    async def book(intent, _):
        await intent.astep("hold", effects.do, "hold")
        await forever()

    @book.undo
    async def undo(intent, _):
        await intent.astep("release", effects.slowly, "release")

    with working(journal):
        record = book.submit(None)
        eventually(lambda: effects["hold"], PATIENCE_S)
        journal.cancel(record.id, interrupt=True)
        with pytest.raises(Cancelled):
            journal.result(record.id, timeout=PATIENCE_S)
        assert effects == {"hold": 1, "release": 1}


def test_an_intent_that_never_started_is_not_undone(journal, effects):
    assert journal.cancel(booking(journal, effects).submit(None, key="job").id).state == "cancelled"
    assert (state_at_rest(journal), effects) == ("cancelled", {})


def test_a_child_that_is_cancelled_with_its_parent_is_undone(journal, effects):
    book = booking(journal, effects)
    trip = journal.operation("trip")(lambda intent, _: book.run(None, key="job"))
    journal.cancel(started(journal, trip).id)
    assert [state_at_rest(journal, kind) for kind in ("trip", "book")] == ["cancelled"] * 2
    assert effects == {"hold": 1, "release": 1}


def test_without_its_undo_a_cancelled_intent_can_be_retried(journal, effects):
    record = started(journal, booking(journal, effects))
    assert journal.cancel(record.id, undo=False).state == "cancelled"
    assert state_at_rest(journal) == "cancelled"
    admin.retry(journal, record.id, reason="cancelled by mistake")
    journal.messages.send("paid", "yes")
    assert (state_at_rest(journal), effects) == ("done", {"hold": 1})


def test_a_process_without_the_code_leaves_the_undo_to_one_that_has_it(journal, database, effects):
    record = started(journal, booking(journal, effects))
    with Journal(*database) as web:
        assert web.cancel(record.id).state == "pending"
        web.recover()
    assert rows(database, "book", "state, ending") == [("pending", "cancelled")]
    assert (state_at_rest(journal), effects) == ("cancelled", {"hold": 1, "release": 1})


def test_an_intent_with_no_undo_is_cancelled_at_once_from_anywhere(journal, database):
    record = started(journal, journal.operation("wait")(lambda intent, _: intent.receive("never")))
    with Journal(*database) as web:
        assert web.cancel(record.id).state == "cancelled"


def test_the_undo_of_a_cancellation_outlasts_a_kill(database, effects):
    def cancel_and_die():
        journal = Journal(*database)
        journal.cancel(started(journal, booking(journal, effects, die)).id)
        journal.recover()

    assert in_child(cancel_and_die) == -signal.SIGKILL
    with Journal(*database) as journal:
        booking(journal, effects)
        assert (state_at_rest(journal), effects) == ("cancelled", {"release": 1})


def test_an_undo_that_keeps_failing_leaves_the_intent_uncertain(journal, effects):
    book = booking(journal, effects, lambda: effects.do("release", fails=99))
    journal.cancel(started(journal, book).id)
    assert (state_at_rest(journal), effects) == ("uncertain", {"hold": 1, "release": 2})


def test_a_cancellation_between_attempts_undoes_what_the_first_did(journal, effects):
    @journal.operation("book", retry=RetryPolicy(delay=3600, max_delay=3600))
    def book(intent, _):
        effects.do("hold", fails=1)

    book.undo(lambda intent, _: effects.do("release"))
    journal.cancel(started(journal, book).id)
    journal.recover()
    assert (journal.get("book", "job").state, effects) == ("cancelled", {"hold": 1, "release": 1})
