"""retry, cancel and resolve on all that a filter matches."""

import itertools
import os
import subprocess
import sys

import pytest
from incidents.outages import ONCE, fail, shop
from operating import scenes
from support import eventually, running_python, sql
from worker.tools import states

from journal import InvalidInput, Journal, admin
from journal.admin import Filter

WHY = "--reason=the provider is back"


def what_matters(target):
    tables = scenes.contents(target)
    return [tables[f"journal_{name}"] for name in ("intents", "history", "lines")]


@pytest.mark.slow
def test_an_outage_is_repaired_in_three_commands_beside_a_worker(cli, journal, target):
    provider = shop(journal)
    charges = fail(journal, provider.charge, 120)
    fail(journal, provider.mail, 30)
    worker = """
        import logging, sys
        from journal import Journal
        logging.basicConfig(level=logging.WARNING, stream=sys.stdout)
        journal = Journal(sys.argv[1])
        journal.operation("charge")(lambda intent, _: intent.step("pay", print, "paid twice"))
        journal.work(poll=0.05)
    """
    with running_python(worker, target) as child:
        assert cli("status", target).out.startswith("150 intents failed in the last hour")
        group = cli("errors", target, "--json").json[0]["id"]
        ran = cli("retry", target, "--error", group, WHY, "--yes")
        assert (ran.code, ran.out) == (0, "retried 120 intents\n  120 failed: charge\n")
        eventually(lambda: states(target) == {"done": 120, "failed": 30}, 120)
        child.kill()
        assert child.stdout.read() == ""
    reasons = "SELECT intent_id FROM journal_history WHERE detail = 'the provider is back'"
    assert sorted(each for (each,) in sql(target, reasons)) == charges


@pytest.mark.slow
@pytest.mark.parametrize(
    ("action", "single", "arguments"),
    [
        (admin.retry_all, admin.retry, ()),
        (admin.cancel_all, admin.cancel, ()),
        (admin.resolve_all, admin.resolve, ("failed",)),
    ],
)
def test_a_preview_foretells_it_and_it_follows_the_single_rules(
    target, ids, action, single, arguments
):
    journal, where = (
        Journal(target),
        Filter(state=["open", "done", "failed", "rejected", "cancelled"]),
    )
    before = what_matters(target)
    preview = action(journal, where, *arguments, dry_run=True)
    for refusal in preview.refused:
        with pytest.raises(admin.Refused) as refused:
            single(journal, refusal.id, *arguments, reason="x")
        assert str(refused.value) == refusal.why
    assert what_matters(target) == before
    done = action(journal, where, *arguments, reason="x")
    assert (done.ids, done.groups, done.refused) == (preview.ids, preview.groups, preview.refused)
    assert sorted([*done.ids, *(each.id for each in done.refused)]) == sorted(ids.values())
    touched = (
        "SELECT intent_id FROM journal_history WHERE detail = 'x' AND event < 'p' AND event > 'o'"
    )
    assert sorted(each for (each,) in sql(target, touched)) == done.ids != []
    journal.close()


@pytest.mark.slow
def test_retry_leaves_what_did_not_fail_unless_its_state_is_named(cli, target, ids):
    ran = cli("retry", target, "--kind=job", WHY, "--yes", "--json")
    assert (ran.code, ran.json["ids"]) == (1, [ids["failed"], ids["running"]])
    refused = {each["id"]: each["why"] for each in ran.json["refused"]}
    assert refused.keys() == {ids[key] for key in ("rejected", "cancelled", "blocked", "pending")}
    assert "name the state cancelled" in refused[ids["cancelled"]]
    ran = cli("retry", target, "--state=cancelled", WHY, "--yes", "--json")
    assert (ran.code, ran.json["ids"]) == (0, [ids["cancelled"]])


def test_only_the_last_on_a_subject_is_retried_and_a_live_owner_keeps_its_row(cli, journal, target):
    provider = shop(journal)
    fail(journal, provider.charge, 3, subject="account")

    @journal.operation("busy")
    def busy(intent, _):
        return cli("retry", target, "--state=failed", "--state=running", WHY, "--yes").out

    lines = busy.run(None).splitlines()
    assert lines[:3] == ["retried 1 intent", "  1 failed: charge", "refused 3"]
    assert "could overwrite intent 2" in lines[3]
    assert "intent 4 (busy) is held by pid" in lines[5]


@pytest.mark.usefixtures("with_tables")
def test_cancel_reports_what_stays_open(cli, target):
    scenes.killed_in(lambda: scenes.operations(Journal(target)).charge.run("die"))
    ran = cli("cancel", target, "--kind=charge", WHY, "--yes", "--json")
    assert (ran.code, ran.json["left_open"], states(target)) == (1, [1], {"uncertain": 1})


def test_resolve_refuses_each_row_that_the_result_does_not_fit(journal):
    @journal.operation("count", at_most_once=True)
    def count(intent, _) -> int:
        raise TimeoutError

    fail(journal, count, 1)
    fail(journal, shop(journal, at_most_once=True).charge, 2)
    done = admin.resolve_all(journal, Filter(since=60), "done", result="sent", reason="asked")
    assert (done.ids, [each.id for each in done.refused]) == ([2, 3], [1])
    assert admin.show(journal, 3).intent.result == "sent"


def test_spread_paces_them_and_keeps_a_deadline(journal):
    provider = shop(journal)
    fail(journal, provider.charge, 4)
    fail(journal, provider.charge, 1, deadline=600)
    admin.retry_all(journal, Filter(state="failed"), reason="back", spread=5000)
    due = [admin.show(journal, each).intent.next_attempt_at for each in range(1, 6)]
    assert [round((each - due[0]).total_seconds()) for each in due] == [0, 1000, 2000, 3000, 0]
    provider.down = False
    assert sorted(each.id for each in journal.recover().settled) == [1, 5]


@pytest.mark.slow
def test_children_are_reopened_before_the_parent_that_reads_them(journal):
    provider = shop(journal)
    parent = journal.operation("parent", retry=ONCE)(lambda intent, _: provider.charge.run(0))
    parent.submit(None, key="k")
    for number in range(100):
        provider.mail.submit(number)
    journal.recover()
    provider.down = False
    admin.retry_all(
        journal, Filter(state="failed"), reason="back", progress=lambda *_: journal.recover()
    )
    assert journal.get("parent", "k").result == "sent"


@pytest.mark.slow
def test_a_kill_midway_leaves_each_whole_and_a_second_run_does_the_rest(cli, journal, target):
    job = scenes.operations(journal).job
    for _ in range(150):
        job.submit("ok")

    def cancel_and_die():
        commits = []
        scenes.die_at(
            lambda label: (
                "before committing an operator's" in label
                and (commits.append(label) or len(commits) == 2)
            )
        )
        admin.cancel_all(Journal(target), Filter(kind="job"), reason="x")

    scenes.killed_in(cancel_and_die)
    assert states(target) == {"cancelled": 100, "pending": 50}
    assert cli("cancel", target, "--kind=job", WHY, "--yes").out.startswith("cancelled 50 intents")
    noted = "SELECT count(*), count(DISTINCT intent_id) FROM journal_history"
    assert sql(target, f"{noted} WHERE event = 'operator cancel'") == [(150, 150)]


BAD_INPUT = [
    ([WHY, "--yes"], "say which intents"),
    (["--dry-run"], "say which intents"),
    (["--kind=", WHY, "--yes"], "non-empty"),
    (["--state=", WHY, "--yes"], "there is no state"),
    (["--state=faild", WHY, "--yes"], "there is no state"),
    (["--error=OSError", WHY, "--yes"], "not the id of a failure group"),
    (["--parent=", WHY, "--yes"], "not an intent's id"),
    (["--payload=id", WHY, "--yes"], "customer.id=7"),
    (["--payload=id=", WHY, "--yes"], "customer.id=7"),
    (["--since=2", WHY, "--yes"], "like 45s"),
    (["--kind=job", "--yes"], "give a reason"),
    (["--kind=job", WHY], "pass --yes"),
    ([3, "--kind=job", WHY, "--yes"], "not both"),
]


@pytest.mark.slow
def test_bad_input_changes_nothing(cli):
    scenes.every_state("journal.db")
    before = what_matters("journal.db")
    commands = ["retry"], ["cancel"], ["resolve", "--as=done"], ["erase"]
    for command, (options, hint) in itertools.product(commands, BAD_INPUT):
        ran = cli(command[0], "journal.db", *command[1:], *options)
        assert (ran.code, ran.out, hint in ran.err) == (2, "", True), (command, options)
    assert what_matters("journal.db") == before


@pytest.mark.parametrize("where", [Filter(), Filter(state=[]), Filter(before_id=9), None, {}])
def test_the_library_never_takes_no_filter_for_everything(where):
    with pytest.raises(InvalidInput, match="say which intents"):
        admin.cancel_all(Journal("journal.db"), where, reason="x")


@pytest.mark.slow
def test_a_lone_number_is_an_id_and_a_dry_run_of_it_changes_nothing(cli, monkeypatch):
    ids = scenes.every_state("journal.db")
    monkeypatch.setenv("JOURNAL_DB", "journal.db")
    assert cli("retry", ids["rejected"], "--dry-run").out.startswith("would retry 1 intent")
    assert scenes.states("journal.db")["rejected"] == "rejected"
    assert cli("retry", ids["rejected"], WHY).out.startswith("intent 2 is now pending")
    assert cli("retry", "--state=failed", WHY, "--yes").out.startswith("retried 1 intent")
    assert admin.cancel_all(Journal("journal.db"), Filter(ids=[]), dry_run=True).ids == []


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "code", "after"), [("y", 0, "cancelled"), ("n", 2, "pending")])
def test_a_terminal_is_asked_and_only_what_was_shown_is_touched(answer, code, after):
    keyboard, terminal = os.openpty()
    command = [sys.executable, "-m", "journal", "cancel", "journal.db", "--kind=job", WHY]
    with Journal("journal.db") as journal:
        job = scenes.operations(journal).job
        job.submit("ok", key="shown")
        with subprocess.Popen(command, stdin=terminal, stderr=subprocess.PIPE, text=True) as child:
            assert child.stderr.readline() == "would cancel 1 intent\n"
            job.submit("ok", key="meanwhile")
            os.write(keyboard, f"{answer}\n".encode())
            assert child.wait(120) == code
    os.close(keyboard)
    os.close(terminal)
    assert scenes.states("journal.db") == {"shown": after, "meanwhile": "pending"}


@pytest.mark.parametrize("flag", ["--kind", "--key", "--key-like", "--subject"])
def test_a_filter_that_is_given_twice_is_refused(cli, journal, target, flag):
    journal.submit("b", None, key="b", subject="b")
    ran = cli("cancel", target, flag, "a", flag, "b", WHY, "--yes")
    assert (ran.code, ran.err) == (2, f"error: {flag} is given twice; keep one\n")
    assert states(target) == {"pending": 1}


@pytest.mark.parametrize("words", ["erase --yes", "retry --dry-run", "cancel --dry-run"])
def test_an_unknown_id_does_not_pass_for_nothing_to_do(cli, journal, target, words):
    journal.submit("job", None)
    command, flag = words.split()
    ran = cli(command, target, 99, WHY, flag)
    assert (ran.code, ran.out) == (2, "")
    assert "there is no intent 99" in ran.err
