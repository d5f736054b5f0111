import asyncio
import contextlib

import pytest
from messages.helpers import (
    bodies,
    drain,
    in_background,
    in_killed_process,
    in_other_process,
    succeeds,
)
from support import die, sql

from journal import InvalidInput, KeyConflict, Rejected, StorageError
from journal.messages import Sender
from journal.model import crash_points


def recreate(journal):
    messages = journal.messages
    assert messages.delete_sender(messages.get_sender("cron"))
    messages.send("inbox", "new", sender=messages.create_sender("cron"))


def with_cleanup(journal, cleaned):
    @journal.operation("forget")
    def forget(intent, sender: Sender):
        cleaned.append((sender, journal.messages.get_sender(sender.name)))

    return forget


def test_a_recreated_sender_does_not_inherit_a_waiting_message(target, journal):
    old = journal.messages.create_sender("cron")
    journal.messages.send("inbox", "old", sender=old, key="old")
    in_other_process(target, recreate)
    [message] = drain(journal, "inbox")
    assert (message.body, message.sender) == ("new", journal.messages.get_sender("cron"))
    assert message.sender != old
    assert journal.get("messages.deliver", "old").error == "its sender was deleted"


def test_a_stale_handle_neither_sends_as_nor_deletes_its_successor(target, journal):
    old = journal.messages.create_sender("cron")
    in_other_process(target, recreate)
    with pytest.raises(Rejected, match="is deleted"):
        journal.messages.send("inbox", "late", sender=old)
    assert journal.messages.delete_sender(old) is False
    assert bodies(journal, "inbox") == ["new"]


def test_a_sender_recreated_during_delivery_is_noticed_after_it(target, journal):
    old = journal.messages.create_sender("cron")
    sent = journal.messages.send("inbox", "old", sender=old)
    with journal.messages.claim("inbox") as message:
        in_other_process(target, recreate)
        assert message.sender == old != journal.messages.get_sender("cron")
    events = sql(target, f"SELECT event FROM journal_history WHERE intent_id = {sent.id}")
    assert ("sender deleted",) in events
    assert bodies(journal, "inbox") == ["new"]


def test_a_failed_delivery_is_not_repeated_once_its_sender_is_deleted(target, journal):
    journal.messages.send("inbox", "old", sender=journal.messages.create_sender("cron"))
    with pytest.raises(OSError), journal.messages.claim("inbox"):
        in_other_process(target, recreate)
        raise OSError
    assert bodies(journal, "inbox") == ["new"]


def test_the_last_message_outlives_a_sender_that_used_up_its_budget(target, journal):
    def spend(other):
        sender, body = other.messages.create_sender("cron", budget=2), {"run": 1}
        other.messages.send("inbox", body, sender=sender)
        body["run"] = 2
        other.messages.send("inbox", body, sender=sender)
        body["run"] = 3
        with pytest.raises(Rejected, match="is spent"):
            other.messages.send("inbox", body, sender=sender)
        assert other.messages.delete_sender(sender) is False
        die()

    in_killed_process(target, spend)
    assert journal.messages.get_sender("cron") is None
    successor = journal.messages.create_sender("cron")
    assert journal.messages.delete_sender(successor)
    journal.recover()
    received = drain(journal, "inbox")
    assert [each.body for each in received] == [{"run": 1}, {"run": 2}]
    assert all(each.sender.name == "cron" and each.sender != successor for each in received)


def test_a_known_key_spends_no_budget_and_is_answered_after_retirement(journal):
    sender = journal.messages.create_sender("cron", budget=2)
    for key in "a", "a", "b", "b":
        journal.messages.send("inbox", key, key=key, sender=sender)
    assert bodies(journal, "inbox") == ["a", "b"]


def test_racing_processes_share_one_sender_and_keep_to_its_budget(target, journal):
    sender = journal.messages.create_sender("cron", budget=10)

    def spend(other):
        other.messages.create_sender("contested")
        with pytest.raises(Rejected):
            for number in range(11):
                other.messages.send(f"inbox {number % 2}", number, sender=sender)

    with contextlib.ExitStack() as stack:
        assert all(
            map(succeeds, [stack.enter_context(in_background(target, spend)) for _ in "abc"])
        )
    assert sql(target, "SELECT count(*) FROM journal_messages") == [(10,)]
    assert sql(target, "SELECT count(*) FROM journal_senders") == [(2,)]


def test_cleanup_runs_once_even_if_the_retiring_process_lacks_its_code(target, journal):
    cleaned = []
    forget = with_cleanup(journal, cleaned)
    spent = journal.messages.create_sender("spent", budget=1, cleanup=forget)
    deleted = journal.messages.create_sender("deleted", cleanup=forget)
    journal.recover()
    assert cleaned == []

    def retire(other):
        other.messages.send("inbox", "last", sender=spent)
        other.messages.delete_sender(deleted)
        other.messages.delete_sender(deleted)
        die()

    in_killed_process(target, retire)
    journal.recover()
    journal.recover()
    assert cleaned == [(spent, None), (deleted, None)]


def test_a_retirement_that_does_not_commit_cleans_up_nothing(journal, monkeypatch):
    def fail(label):
        if label.startswith("before committing the deletion"):
            raise OSError("I/O error")

    cleaned = []
    sender = journal.messages.create_sender("cron", cleanup=with_cleanup(journal, cleaned))
    journal.messages.send("inbox", "kept", sender=sender)
    monkeypatch.setattr(crash_points, "watcher", fail)
    with pytest.raises(StorageError):
        journal.messages.delete_sender(sender)
    journal.recover()
    assert (cleaned, journal.messages.get_sender("cron")) == ([], sender)
    assert bodies(journal, "inbox") == ["kept"]


def test_creating_an_active_sender_again_returns_it_unless_its_terms_differ(journal):
    sender = journal.messages.create_sender("cron", budget=3)
    assert journal.messages.create_sender("cron", budget=3) == sender
    with pytest.raises(KeyConflict, match="delete it first"):
        journal.messages.create_sender("cron", budget=4)


def test_a_sender_made_in_a_step_is_the_same_on_a_replay(target, journal):
    def define(journal):
        @journal.operation("remind")
        def remind(intent, _):
            sender = intent.step("sender", journal.messages.create_sender, "once", budget=1)
            journal.messages.send("inbox", "now", sender=sender)
            if intent.attempt == 1:
                die()

        return remind

    in_killed_process(target, lambda other: define(other).run(None))
    define(journal)
    assert [each.state for each in journal.recover().settled] == ["done"]
    assert bodies(journal, "inbox") == ["now"]


def test_bad_senders_are_refused(target, journal):
    @journal.operation("wants a number")
    def wants_a_number(intent, number: int):
        pass

    for options in {"name": ""}, {"budget": 0}, {"cleanup": print}, {"cleanup": wants_a_number}:
        with pytest.raises(InvalidInput):
            journal.messages.create_sender(**{"name": "cron"} | options)
    with pytest.raises(InvalidInput):
        journal.messages.delete_sender("cron")
    with pytest.raises(Rejected, match="not in this domain"):
        journal.messages.send("inbox", 1, sender=Sender(1, "made up"))
    assert sql(target, "SELECT id FROM journal_senders UNION SELECT id FROM journal_intents") == []


def test_senders_have_asyncio_twins(journal):
    async def main():
        messages = journal.messages
        sender = await messages.acreate_sender("cron")
        await messages.asend("inbox", 1, sender=sender)
        assert await messages.aget_sender("cron") == sender
        assert await messages.adelete_sender(sender)
        return await messages.aundelivered("inbox")

    assert asyncio.run(main()) == []
