"""A SIGKILL, and an I/O error, at every write of sending, acknowledging and retiring."""

import contextlib

import pytest
from messages.helpers import drain
from support import once_for_each_commit

from journal import Journal
from journal.messages import Sender
from journal.testing import crash_test

pytestmark = pytest.mark.slow


@pytest.fixture
def opened(target, with_tables):
    """Opens a trial's own journal: a file in its directory, or a domain named after it."""
    if target.startswith("postgresql"):
        return lambda directory: Journal(target, str(directory))
    return lambda directory: Journal(directory / "journal.db")


def note(directory, name, *words):
    with (directory / name).open("a") as file:
        print(*words, file=file)


def noted(directory, name):
    with contextlib.suppress(FileNotFoundError):
        return (directory / name).read_text().splitlines()
    return []


def is_about_messages(label):
    return "owner" not in label and "dropped" not in label


@pytest.fixture
def crash_everywhere(tmp_path):
    def sweep(scenario, recover, check, *, setup=None, kills=is_about_messages):
        # Once in this process, so that no child has to import or compile what it needs.
        for function in filter(None, (setup, scenario, recover)):
            function(tmp_path)
        points = []
        for fault, where in ("kill", kills), ("error", is_about_messages):
            options = {"setup": setup, "faults": [fault], "where": where}
            points += crash_test(scenario, recover, check, **options)
        return "\n".join(points)

    return sweep


def recovering(opened):
    def recover(directory):
        with opened(directory) as journal:
            journal.recover()

    return recover


def test_a_send_that_returned_arrives_and_its_slot_is_never_left_empty(opened, crash_everywhere):
    def scenario(directory):
        with opened(directory) as journal:
            for body in "old", "new":
                journal.messages.send("inbox", body, slot="s")
                note(directory, "returned", body)

    def check(directory):
        with opened(directory) as journal:
            received = [message.body for message in drain(journal, "inbox")]
        legal = [[[], ["old"]], [["old"], ["new"]], [["new"]]]
        assert received in legal[len(noted(directory, "returned"))]

    made = crash_everywhere(scenario, recovering(opened), check)
    assert made.count("committing a message to 'inbox'") == 8


def test_no_message_is_lost_reordered_or_repeated_after_its_acknowledgement(
    opened, crash_everywhere
):
    def setup(directory):
        with opened(directory) as journal:
            for body in "a", "b":
                journal.messages.send("inbox", body)

    def receive(directory):
        with opened(directory) as journal:
            while journal.messages.undelivered("inbox"):
                with journal.messages.claim("inbox") as message:
                    note(directory, "events", message.body, message.id, "handled")
                    journal.messages.send("replies", message.body)
                note(directory, "events", message.body, message.id, "over")

    def check(directory):
        events = noted(directory, "events")
        assert events == sorted(events)
        assert [each[0] for each in sorted({e for e in events if "handled" in e})] == ["a", "b"]
        with opened(directory) as journal:
            assert [message.body for message in drain(journal, "replies")] == ["a", "b"]
            assert journal.messages.undelivered("inbox") == []

    made = crash_everywhere(receive, receive, check, setup=setup)
    assert made.count("committing the claim of a message") == 8
    assert made.count("committing the outcome of 'messages.deliver'") == 8


def test_a_waiting_operation_gets_its_message_exactly_once(opened, crash_everywhere):
    def scenario(directory):
        with opened(directory) as journal:

            @journal.operation("approval")
            def approval(intent, _):
                return intent.receive("boss")

            approval.submit(None, key="k")
            journal.recover()
            for body in "first", "second":
                journal.messages.send("boss", body, key=body)
            approval.run(None, key="k", timeout=30)

    def check(directory):
        with opened(directory) as journal:
            assert journal.get("approval", "k").result == "first"
            assert [message.body for message in drain(journal, "boss")] == ["second"]

    made = crash_everywhere(scenario, scenario, check, kills=once_for_each_commit)
    for fault in "kill", "error":
        assert f"{fault}: before committing the receipt of a message" in made


@pytest.mark.parametrize("ending", ["spent", "deleted"])
def test_retirement_backlog_and_cleanup_stand_or_fall_together(opened, crash_everywhere, ending):
    @contextlib.contextmanager
    def application(directory):
        with opened(directory) as journal:

            @journal.operation("forget")
            def forget(intent, sender: Sender):
                note(directory, "cleaned", journal.messages.get_sender("cron"))

            yield journal, forget

    def setup(directory):
        with application(directory) as (journal, forget):
            sender = journal.messages.create_sender("cron", budget=2, cleanup=forget)
            journal.messages.send("inbox", "first", sender=sender)

    def scenario(directory):
        with application(directory) as (journal, _):
            sender = journal.messages.get_sender("cron")
            if ending == "spent":
                journal.messages.send("inbox", "last", sender=sender)
            else:
                journal.messages.delete_sender(sender)

    def recover(directory):
        with application(directory) as (journal, _):
            journal.recover()

    def check(directory):
        with opened(directory) as journal:
            is_active = journal.messages.get_sender("cron") is not None
            found = [each.body for each in drain(journal, "inbox")], noted(directory, "cleaned")
        retired = ["first", "last"] if ending == "spent" else []
        assert found == ((["first"], []) if is_active else (retired, ["None"]))

    assert crash_everywhere(scenario, recover, check, setup=setup).count("committing") == 4
