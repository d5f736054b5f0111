"""retry, cancel and resolve."""

from pathlib import Path

import pytest
from operating import scenes
from support import sql

from journal import InvalidInput, Journal, RetryPolicy, Uncertain, admin


def recover_fixed(target):
    with Journal(target) as journal:
        scenes.operations(journal, fixed=True)
        journal.recover()
    return scenes.states(target)


def recorded(target, intent_id):
    return sql(
        target,
        "SELECT event, detail FROM journal_timeline"
        f" WHERE intent_id = {intent_id} AND substr(event, 1, 8) = 'operator' ORDER BY seq",
    )


def test_retry_reopens_what_did_not_succeed_and_records_why(cli, target, ids):
    for key in "failed", "rejected", "cancelled", "running":
        assert cli("retry", target, ids[key], "--reason", "fixed", "--json").json["attempt"] == 0
        assert recorded(target, ids[key]) == [("operator retry", "fixed")]
    after = recover_fixed(target)
    assert {after[key] for key in ("failed", "rejected", "cancelled", "running")} == {"done"}


def test_retry_ends_a_wait_and_lifts_a_deadline_that_has_passed(journal, target):
    job = scenes.operations(journal).job
    scenes.attempt(job, "ok", key="late", deadline=0)
    delayed = job.submit("ok", key="delayed", delay=86_400, subject="s")
    for record in journal.get("job", "late"), delayed:
        admin.retry(journal, record.id, reason="now")
    journal.recover()
    assert scenes.states(target) == {"late": "done", "delayed": "done"}


def test_what_is_refused_changes_nothing(cli, target, ids):
    before = scenes.contents(target)
    for key, command, hint in [
        ("done", ["retry"], "is done"),
        ("uncertain", ["retry"], "journal resolve"),
        ("uncertain", ["cancel"], "journal resolve"),
        ("failed", ["cancel"], "already failed"),
        ("pending", ["resolve", "--as=done"], "not uncertain"),
        ("running", ["resolve", "--as=done"], "not uncertain"),
    ]:
        ran = cli(command[0], target, ids[key], *command[1:], "--reason=x")
        assert ran.code == 2
        assert hint in ran.err
    after = scenes.contents(target)
    for table in "journal_intents", "journal_history", "journal_lines":
        assert after[table] == before[table]


def test_each_is_refused_while_a_live_owner_holds_the_row(cli, journal, target):
    @journal.operation("busy")
    def busy(intent, _):
        commands = ["retry"], ["cancel"], ["resolve", "--as=done"]
        return [cli(c[0], target, intent.id, *c[1:], "--reason=x").err for c in commands]

    assert ["is held by pid" in error for error in busy.run(None)] == [True] * 3
    assert sql(target, "SELECT count(*) FROM journal_history") == [(0,)]


def test_cancel_ends_a_pending_row_and_a_dead_owners(cli, target, ids):
    for key in "pending", "running":
        assert cli("cancel", target, ids[key], "--reason", "not wanted").code == 0
        assert recorded(target, ids[key]) == [("operator cancel", "not wanted")]
    after = recover_fixed(target)
    assert after["pending"] == after["running"] == "cancelled"


@pytest.mark.usefixtures("with_tables")
def test_cancel_does_not_claim_that_an_interrupted_charge_did_not_happen(cli, target):
    scenes.killed_in(lambda: scenes.operations(Journal(target)).charge.run("die"))
    ran = cli("cancel", target, 1, "--reason=x", "--json")
    assert (ran.code, ran.json["state"]) == (1, "uncertain")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "state", "result"),
    [
        (["--as=done", '--result="ch_1"'], "done", "ch_1"),
        (["--as=retry"], "done", "ran"),
        (["--as=failed"], "failed", None),
    ],
)
def test_resolving_frees_the_queue(cli, target, ids, options, state, result):
    assert cli("resolve", target, ids["uncertain"], *options, "--reason=asked the bank").code == 0
    assert recorded(target, ids["uncertain"])[0][1] == "asked the bank"
    assert recover_fixed(target)["blocked"] == "done"
    record = admin.show(Journal(target), ids["uncertain"]).intent
    assert (record.state, record.result) == (state, result)


def test_a_result_must_have_the_handlers_type(journal):
    @journal.operation("count", at_most_once=True)
    def count(intent, _) -> int:
        raise TimeoutError

    scenes.attempt(count, None, key="k")
    with pytest.raises(InvalidInput, match="result"):
        admin.resolve(journal, 1, "done", result="three", reason="counted")
    admin.resolve(journal, 1, "done", result=3, reason="counted")
    assert count.run(None, key="k") == 3


@pytest.mark.parametrize("later", ["ok", "fail", "waiting"])
def test_retry_never_overwrites_something_newer(journal, later):
    job = scenes.operations(journal).job
    scenes.attempt(job, "fail", subject='a "é"')
    if later == "waiting":
        job.submit("ok", subject='a "é"')
    else:
        scenes.attempt(job, later, subject='a "é"')
    with pytest.raises(admin.Refused, match="could overwrite intent 2"):
        admin.retry(journal, 1, reason="x")


def test_a_delayed_intent_that_ran_later_counts_as_newer(journal, target):
    job = scenes.operations(journal).job
    delayed = job.submit("ok", subject="s", delay=86_400)
    scenes.attempt(job, "fail", subject="s")
    admin.retry(journal, delayed.id, reason="now")
    journal.recover()
    with pytest.raises(admin.Refused, match="could overwrite intent 1"):
        admin.retry(journal, 2, reason="x")


def test_a_reopened_intent_rejoins_its_queue_and_ignores_what_is_not_newer(journal):
    order, fixed = [], []
    inner = journal.operation("inner")(lambda intent, name: order.append(name))

    @journal.operation("outer", retry=RetryPolicy(attempts=1))
    def outer(intent, _):
        inner.run("nested", subject="s")
        order.append(fixed[0])

    inner.run("earlier", subject="s")
    scenes.attempt(outer, None, key="k", subject="s")
    inner.run("elsewhere", subject='x"s')
    journal.cancel(inner.submit("never ran", subject="s").id)
    fixed.append("reopened")
    admin.retry(journal, journal.get("outer", "k").id, reason="fixed")
    inner.run("behind", subject="s")
    assert order == ["earlier", "nested", "elsewhere", "reopened", "behind"]


def test_what_was_undone_is_not_retried_with_its_old_steps(journal):
    job = scenes.operations(journal).job
    job.undo(lambda intent, payload: None)
    scenes.attempt(job, "fail")
    with pytest.raises(admin.Refused, match="was undone"):
        admin.retry(journal, 1, reason="x")


def test_a_stuck_undo_resumes_as_an_undo(journal, target):
    job, undone = scenes.operations(journal).job, []

    @job.undo
    def undo(intent, payload):
        undone.append(payload)
        if len(undone) == 1:
            raise Uncertain("the refund timed out")

    scenes.attempt(job, "reject", key="k")
    admin.resolve(journal, 1, "retry", reason="no refund was made")
    journal.recover()
    assert (scenes.states(target), len(undone)) == ({"k": "rejected"}, 2)


def test_an_ended_file_write_is_not_reopened(journal, target):
    def crash_before_the_file():
        scenes.die_at(lambda label: label.startswith("after committing the intent"))
        Journal(target).files.write({"a": "new"})

    scenes.killed_in(crash_before_the_file)
    Path("a").write_text("an edit")
    journal.recover()
    admin.resolve(journal, 1, "failed", reason="the edit stays")
    assert sql(target, "SELECT * FROM journal_file_changes") == []
    with pytest.raises(admin.Refused, match="make that call again"):
        admin.retry(journal, 1, reason="x")


@pytest.mark.slow
@pytest.mark.usefixtures("with_tables")
def test_a_file_write_goes_on_once_the_edit_in_its_way_is_moved(cli, target, tmp_path):
    def crash_between_the_files():
        scenes.die_at(lambda _: (tmp_path / "a").exists())
        Journal(target).files.write({"a": "new", "b": "new"})

    scenes.killed_in(crash_between_the_files)
    assert "half-way" in cli("cancel", target, 1, "--reason=x").err
    (tmp_path / "b").write_text("an edit")
    for _ in range(2):
        assert cli("recover", target).code == 1
        assert (tmp_path / "b").read_text() == "an edit"
        cli("resolve", target, 1, "--as=retry", "--reason=try again")
    (tmp_path / "b").rename(tmp_path / "b.mine")
    assert cli("recover", target).code == 0
    assert (tmp_path / "b").read_text() == "new"
