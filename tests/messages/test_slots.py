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
from support import die, sql

from journal import Journal


def test_a_newer_message_supersedes_only_its_own_slot_and_recipient(journal):
    send = journal.messages.send
    send("inbox", "10%", slot="progress", key="old")
    send("inbox", "plain")
    send("inbox", "warm", slot="weather")
    send("other", "5%", slot="progress")
    newer = send("inbox", "90%", slot="progress")
    assert bodies(journal, "inbox") == ["plain", "warm", "90%"]
    assert bodies(journal, "other") == ["5%"]
    old = journal.get("messages.deliver", "old")
    assert (old.state, old.error) == ("cancelled", f"superseded by message {newer.id}")


@pytest.mark.parametrize("delivered_first", [False, True])
def test_version_1_admitted_late_never_arrives_after_2(target, journal, delivered_first):
    begun, admit = FORK.Event(), FORK.Event()

    def slow_sender(other):
        write = other._engine.database.write

        def late(*arguments):
            begun.set()
            admit.wait(120)
            return write(*arguments)

        other._engine.database.write = late
        assert other.messages.send("inbox", 1, slot="s", version=1).state == "cancelled"

    with in_background(target, slow_sender) as child:
        assert begun.wait(120)
        in_other_process(target, lambda other: other.messages.send("inbox", 2, slot="s", version=2))
        received = bodies(journal, "inbox") if delivered_first else []
        admit.set()
        assert succeeds(child)
    assert received + bodies(journal, "inbox") == [2]


def test_within_a_process_the_call_that_began_later_wins(target, journal, monkeypatch):
    begun, admit = threading.Event(), threading.Event()
    journal.messages.send("other", "makes this process an owner")
    write = journal._engine.database.write

    def late_for_one_thread(*arguments):
        if threading.current_thread() is slow:
            begun.set()
            admit.wait(120)
        return write(*arguments)

    slow = threading.Thread(target=lambda: journal.messages.send("inbox", 1, slot="s"))
    monkeypatch.setattr(journal._engine.database, "write", late_for_one_thread)
    slow.start()
    assert begun.wait(120)
    journal.messages.send("inbox", 2, slot="s")
    assert bodies(journal, "inbox") == [2]
    in_other_process(target, lambda other: other.messages.send("inbox", 3, slot="s"))
    admit.set()
    slow.join(120)
    assert bodies(journal, "inbox") == [3]


def test_a_message_without_a_version_does_not_lower_the_slots(journal):
    journal.messages.send("inbox", "five", slot="s", version=5)
    journal.messages.send("inbox", "plain", slot="s")
    journal.messages.send("inbox", "four", slot="s", version=4)
    assert bodies(journal, "inbox") == ["plain"]


def test_repeating_an_old_key_does_not_supersede_the_newer_message(journal):
    journal.messages.send("inbox", 1, slot="s", key="one")
    journal.messages.send("inbox", 2, slot="s")
    journal.messages.send("inbox", 1, slot="s", key="one")
    assert bodies(journal, "inbox") == [2]


def test_a_message_in_hand_is_acknowledged_before_its_successor_arrives(target, journal):
    journal.messages.send("inbox", 1, slot="s", key="one")

    def supersede(other):
        other.messages.send("inbox", 2, slot="s")
        with other.messages.claim("inbox", timeout=0) as message:
            assert message is None

    with journal.messages.claim("inbox"):
        in_other_process(target, supersede)
    assert journal.get("messages.deliver", "one").state == "done"
    assert bodies(journal, "inbox") == [2]


def test_a_message_superseded_in_hand_is_not_redelivered_after_a_crash(target, journal):
    def receive(other):
        with other.messages.claim("inbox"):
            other.messages.send("inbox", 2, slot="s")
            die()

    journal.messages.send("inbox", 1, slot="s")
    in_killed_process(target, receive)
    assert bodies(journal, "inbox") == [2]


def test_a_superseded_message_that_is_reopened_still_does_not_arrive(target, journal):
    old = journal.messages.send("inbox", 1, slot="s")
    journal.messages.send("inbox", 2, slot="s")
    assert bodies(journal, "inbox") == [2]
    reopened = "state = 'pending', settled_at = NULL, next_attempt_at = created_at"
    sql(target, f"UPDATE journal_intents SET {reopened} WHERE id = {old.id}")
    entry = f"{old.id}, 'messages:inbox', 'default', '000000000001', NULL"
    sql(target, f"INSERT INTO journal_lines VALUES ({entry})")
    assert len(journal.messages.undelivered("inbox")) == 1
    assert bodies(journal, "inbox") == []


def test_two_domains_with_the_same_slot_never_meet(target, journal):
    mine = journal.messages.create_sender("cron")
    journal.messages.send("inbox", "mine", slot="s", version=9, key="k", sender=mine)

    def neighbour(other):
        assert other.messages.undelivered("inbox") == []
        assert other.messages.delete_sender(mine) is False
        sender = other.messages.create_sender("cron")
        other.messages.send("inbox", "dropped", slot="s", version=1, key="k", sender=sender)
        assert other.messages.delete_sender(sender)
        other.messages.send("inbox", "theirs", slot="s", version=2)
        assert len(other.recover().waiting) == 1

    in_other_process(target, neighbour, domain="neighbour")
    assert bodies(journal, "inbox") == ["mine"]
    with Journal(target, "neighbour") as other:
        assert bodies(other, "inbox") == ["theirs"]
