"""An operator's cancellation, with its undo and without."""

import re

import pytest
from starlette.testclient import TestClient

from journal import admin, console
from journal.admin import Filter


@pytest.fixture
def released(journal):
    """Intent 1 is a trip, parked on intent 2, a booking with an undo. Lists the undos that ran."""
    released = []
    book = journal.operation("book")(lambda intent, _: intent.receive("paid"))
    book.undo(lambda intent, _: released.append(intent.id))
    journal.operation("trip")(lambda intent, _: book.run(None)).submit(None)
    journal.recover()
    return released


def states_at_rest(journal):
    journal.work(until_idle=True, poll=0.01)
    return [admin.show(journal, each).intent.state for each in (1, 2)]


def test_the_command_says_that_the_undo_is_still_to_run(cli, journal, target, released):
    ran = cli("cancel", target, 2, "--reason=withdrawn")
    assert (ran.code, "runs its undo" in ran.out) == (1, True)
    assert (states_at_rest(journal)[1], released) == ("cancelled", [2])


def test_a_child_whose_undo_began_with_its_parents_cancellation_is_no_refusal(
    cli, journal, target, released
):
    done = cli("cancel", target, "--state=pending", "--reason=withdrawn", "--yes", "--json").json
    assert (done["ids"], done["refused"], 2 in done["left_open"]) == ([1, 2], [], True)
    [again] = admin.cancel_all(journal, Filter(kind="book"), reason="again").refused
    assert "its undo is under way" in again.why
    assert (states_at_rest(journal), released) == (["cancelled"] * 2, [2])


@pytest.mark.parametrize("which", [[1], ["--state=pending", "--yes"]])
def test_without_the_undo_it_can_be_retried(cli, journal, target, released, which):
    assert cli("cancel", target, *which, "--no-undo", "--reason=not now").code == 0
    assert states_at_rest(journal) == ["cancelled"] * 2
    admin.retry(journal, 1, reason="now")
    journal.messages.send("paid", "yes")
    assert (states_at_rest(journal), released) == (["done"] * 2, [])


@pytest.mark.parametrize("dialog", ["/intents/1/cancel", "/bulk/cancel?state=pending"])
@pytest.mark.parametrize(("ticked", "undone"), [({}, [2]), ({"no_undo": "on"}, [])])
def test_the_consoles_dialogs_can_leave_out_the_undo(journal, released, dialog, ticked, undone):
    home = "http://127.0.0.1:8642"
    client = TestClient(console.app(journal, authorize=lambda *_: True), base_url=home)
    shown = client.get(dialog).text
    assert 'name="no_undo"' in shown
    form = {
        "reason": "withdrawn",
        "preview": re.search('"preview" value="(.*?)"', shown)[1],
    } | ticked
    assert client.post(dialog, data=form, headers={"Origin": home}).is_success
    assert (states_at_rest(journal), released) == (["cancelled"] * 2, undone)
