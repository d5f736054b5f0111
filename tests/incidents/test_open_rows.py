"""What operators see of, and can do to, rows that wait with no due time, are held, or are undone.

The rows are put into those conditions by hand, so that each tool meets exactly the stored form.
"""

import pytest
from support import sql

from journal import admin
from journal.admin import Filter
from journal.store.operator import report
from journal.testing import rows

LONG_AGO = "'2020-01-01 00:00:00.000'"


def change(target, intent_id, assignments):
    sql(target, f"UPDATE journal_intents SET {assignments} WHERE id = {intent_id}")


def viewed(target, intent_id):
    return sql(target, f"SELECT reason, trouble FROM journal_open WHERE id = {intent_id}")[0]


def hold(target, intent_id, event, why):
    change(target, intent_id, f"error = '{why}'")
    sql(
        target,
        "INSERT INTO journal_history (intent_id, at, event, attempt, detail)"
        f" VALUES ({intent_id}, {LONG_AGO}, '{event}', 0, '{why}')",
    )


def test_a_row_with_no_due_time_is_waiting_and_never_overdue(cli, journal, target):
    parked = journal.submit("job", None).id
    change(
        target, parked, f"next_attempt_at = NULL, waiting_on = 'a sign', created_at = {LONG_AGO}"
    )
    assert viewed(target, parked) == ("waiting for a sign", None)
    assert admin.health(journal, max_age=1).ok
    assert [(each.due, each.waiting) for each in admin.activity(journal).backlog] == [(0, 1)]
    assert admin.show(journal, parked).intent.next_attempt_at is None
    gauges = journal._engine.read(lambda tx: report.backlog(tx, "default"))
    assert gauges == ({"pending": 1}, 0.0)
    for command in ["status"], ["list"], ["show", parked], ["explain", parked], ["report"]:
        assert cli(command[0], target, *command[1:]).code == 0, command

    journal.submit("job", None)
    journal.pause("job")
    assert sql(target, "SELECT waiting FROM journal_paused") == [(2,)]
    assert [each.count for each in admin.status(journal).held] == [1]
    assert admin.retry(journal, parked, reason="look again").next_attempt_at is not None


@pytest.mark.parametrize(
    ("event", "remedy"),
    [("diverged", "makes the recorded calls again, then journal retry"), ("unreadable", "read it")],
)
@pytest.mark.parametrize("in_bulk", [False, True])
def test_a_held_row_is_stuck_until_it_is_retried(journal, target, event, remedy, in_bulk):
    held, failing = (journal.submit("job", None).id for _ in range(2))
    hold(target, held, event, "it does not fit")
    hold(target, failing, "attempt failed", "the line is down")
    [entry] = admin.status(journal).stuck
    assert (entry.id, entry.trouble, entry.reason) == (held, event, "it does not fit")
    assert remedy in entry.remedy
    assert admin.show(journal, held).reason == "it does not fit"

    if in_bulk:
        assert admin.retry_all(journal, Filter(kind="job"), reason="fixed").ids == [held, failing]
    else:
        for each in held, failing:
            admin.retry(journal, each, reason="fixed")
    errors = sql(target, "SELECT error FROM journal_intents ORDER BY id")
    assert (errors, admin.status(journal).ok) == ([(None,), ("the line is down",)], True)


def test_records_that_only_serve_a_replay_are_not_steps(cli, journal, target):
    journal.operation("job")(lambda intent, _: intent.step("real", str)).run(None)
    hidden = {"in flight": ("step", "begun"), "waiting": ("receive", "begun")}
    hidden |= {"link": ("child", "done"), "unfinished link": ("child", "begun")}
    for name, (sort, state) in hidden.items():
        sql(
            target,
            "INSERT INTO journal_steps (intent_id, name, sort, state, result, finished_at, began)"
            f" VALUES (1, 'hidden {name}', '{sort}', '{state}', '2', {LONG_AGO}, 1)",
        )
    details = admin.show(journal, 1)
    assert ([step.name for step in details.steps], details.step_count) == (["real"], 1)
    drawn = journal._engine.read(lambda tx: report.last_steps(tx, 1, 10))
    for shown in details.timeline, drawn, rows.describe(target), cli("show", target, 1).out:
        assert ("real" in str(shown), "hidden" in str(shown)) == (True, False)


def test_a_cancellation_whose_undo_is_under_way_is_explained_and_not_repeated(cli, journal, target):
    undoing = journal.submit("job", None).id
    change(target, undoing, "ending = 'cancelled', error = 'cancelled on request'")
    assert viewed(target, undoing)[0].startswith("it was cancelled, and its undo is due")
    for how in [], ["--no-undo"], ["--interrupt"]:
        ran = cli("cancel", target, undoing, "--reason=again", *how)
        assert (ran.code, "cancelled already, and its undo is under way" in ran.err) == (2, True)


@pytest.mark.parametrize("state", ["cancelled", "uncertain"])
def test_a_retry_forgets_that_the_undo_was_to_be_skipped(cli, journal, target, state):
    job = journal.submit("job", None).id
    if state == "cancelled":
        assert cli("cancel", target, job, "--no-undo", "--reason=not now").code == 0
        change(target, job, "skip_undo = true")
        admin.retry(journal, job, reason="now")
    else:
        change(target, job, "skip_undo = true, state = 'uncertain', error = 'who knows'")
        admin.resolve(journal, job, "retry", reason="it did not happen")
    assert sql(target, "SELECT state, skip_undo FROM journal_intents") == [("pending", False)]
