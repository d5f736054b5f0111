"""What the commands and the views say of intents that a pause or a limit holds back."""

import contextlib
import threading

import pytest
from operating import scenes
from support import eventually, sql
from worker.tools import working

from journal import Defer, Journal, Step, admin


def age(target):
    """As if what is due had been due for years."""
    long_ago = "'2020-01-01 00:00:00.000'"
    sql(target, f"UPDATE journal_intents SET next_attempt_at = {long_ago} WHERE state = 'pending'")


def viewed(target, intent_id):
    query = f"SELECT reason, trouble, held_by FROM journal_open WHERE id = {intent_id}"
    return sql(target, query)[0]


def assert_all_say(cli, target, intent_id, words):
    assert words in viewed(target, intent_id)[0]
    for command in ["status"], ["list"], ["show", intent_id], ["explain", intent_id]:
        assert words in cli(command[0], target, *command[1:]).out, command


def test_a_pause_is_shown_and_alarms_no_one(cli, journal, target):
    journal.pause("mail")
    assert admin.status(journal).held[0].count == 0
    journal.submit("mail", None)
    age(target)
    assert_all_say(cli, target, 1, "paused")
    assert viewed(target, 1)[1:] == (None, "pause")
    assert cli("status", target).code == cli("health", target, "--max-age=1m").code == 0
    journal.resume("mail")
    assert viewed(target, 1)[1:] == ("overdue", None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bounds", "on_step", "words"),
    [
        ({"concurrency": 1}, False, "1 of 1 in use"),
        ({"concurrency": 1}, True, "1 of 1 in use"),
        ({"per_group": 1}, False, "1 of 1 in use by group 'acme'"),
        ({"rate": 1, "per": 100}, False, "1 of 1 used in 100 s"),
    ],
)
def test_a_full_limit_is_named_without_the_app(cli, journal, target, bounds, on_step, words):
    started, release = threading.Event(), threading.Event()
    step = Step("ask", limit="llm" if on_step else None)
    journal.limit("llm", **bounds)
    journal.operation("ask", limit=None if on_step else "llm")(
        lambda intent, _: intent.step(step, lambda: started.set() or release.wait(120))
    )
    with Journal(target) as web, working(journal), contextlib.ExitStack() as stack:
        stack.callback(release.set)
        web.submit("ask", 1, group="acme")
        assert started.wait(60)
        web.submit("ask", 2, group="acme")
        eventually(lambda: viewed(target, 2)[2])
        if on_step:
            eventually(
                lambda: sql(target, "SELECT 1 FROM journal_intents WHERE awaited_limit > ''")
            )
        age(target)
        assert_all_say(cli, target, 2, f"waiting: limit llm, {words}")
        assert viewed(target, 2)[1:] == (None, "limit llm")
        assert cli("status", target).code == 0


def test_a_shared_deferral_gives_its_reason(cli, journal, target):
    journal.limit("llm", concurrency=5)

    @journal.operation("ask", limit="llm")
    def ask(intent, _):
        raise Defer(3600, limit="llm", why="429")

    ask.submit(1)
    journal.recover()
    ask.submit(2)
    assert_all_say(cli, target, 2, "waiting: limit llm, deferred for")
    assert viewed(target, 2)[0].endswith("min (429)")


@pytest.mark.slow
@pytest.mark.parametrize("on_step", [False, True])
def test_a_limit_that_was_never_defined_is_stuck(cli, journal, target, on_step):
    step = Step("ask", limit="lml" if on_step else None)
    ask = journal.operation("ask", limit=None if on_step else "lml")(
        lambda intent, _: intent.step(step, str)
    )
    ask.submit(None)
    journal.recover()
    assert_all_say(cli, target, 1, "limit 'lml' is not defined")
    assert [entry.trouble for entry in admin.status(journal).stuck] == ["undefined limit"]
    assert admin.explain(journal, 1).needs_attention
    journal.limit("lml", concurrency=1)
    assert admin.status(journal).ok


@pytest.mark.slow
@pytest.mark.usefixtures("with_tables")
def test_a_limit_with_room_does_not_hide_that_the_workers_are_gone(target):
    def work():
        journal = Journal(target)
        journal.limit("llm", concurrency=1)
        journal.operation("ask", limit="llm")(lambda intent, _: None)
        threading.Thread(target=journal.work, daemon=True).start()
        eventually(lambda: admin.workers(journal))
        scenes.die()

    scenes.killed_in(work)
    with Journal(target) as web:
        web.submit("ask", None)
        age(target)
        assert [entry.trouble for entry in admin.status(web).stuck] == ["overdue"]


def test_a_wait_with_no_end_shows_no_date(journal):
    ask = journal.operation("ask")(lambda intent, timeout: intent.receive("ok", timeout=timeout))
    journal.operation("all")(lambda intent, _: intent.map("m", ask, [None, 60], concurrency=1))
    parent, timed = journal.submit("all", None), ask.submit(60)
    journal.recover()
    for each in admin.list_intents(journal, state="pending"):
        shown = admin.show(journal, each.id).intent.next_attempt_at
        assert admin.explain(journal, each.id).evidence["next_attempt_at"] == shown
        assert (shown is not None) == (each.id == timed.id)
    assert admin.show(journal, parent.id).child_counts == {"pending": 2}


def test_pausing_a_kind_whose_intents_have_all_ended_is_no_typo(cli, journal, target):
    journal.operation("mail")(lambda intent, _: None).run(None)
    assert "spelling" not in cli("pause", target, "mail").out
    assert "spelling" in cli("pause", target, "mial").out
