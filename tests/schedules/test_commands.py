"""`journal schedules`, `limits`, `pause` and `resume`, and the views that say the same."""

import re
import threading
from datetime import timedelta

import pytest
from support import eventually, sql

from journal import Defer, Journal, Step, Uncertain, admin


@pytest.fixture
def cli(cli, target):
    """Gives the exit code, and the output with each gap between columns as a bar."""

    def run(command, *arguments):
        ran = cli(command, target, *arguments)
        if "--json" in arguments:
            return ran.json
        return ran.code, re.sub("  +", "|", ran.out + ran.err).splitlines()

    return run


def test_schedules_shows_words_runs_and_what_holds_one_up(journal, clock, cli, target):
    @journal.operation("report")
    def report(intent, payload):
        if intent.scheduled_for.day == 7:
            raise Uncertain("who knows")

    assert cli("schedules") == (0, ["no schedules"])
    journal.schedule("night\x1b", report, cron="30 2 * * *", zone="Europe/Berlin", payload="secret")
    row = "night\\x1b|report|At 02:30 every day, Europe/Berlin|"
    assert cli("schedules")[1][1] == row + "2031-01-06 01:30:00|-|0"

    clock.advance(2 * 3600)
    code, lines = cli("schedules")
    assert code == 1 and "start a worker that has the handler of 'report'" in lines[2]
    journal.recover()
    code, lines = cli("schedules")
    assert (code, lines[1]) == (
        0,
        row + "2031-01-07 01:30:00|2031-01-06 01:30:00 done (intent 2)|0",
    )

    for _ in range(2):
        clock.advance(86_400)
        journal.recover()
    code, lines = cli("schedules")
    assert code == 1 and "while intent 4 is uncertain" in lines[2]
    [listed] = cli("schedules", "--json")
    assert (listed["next_tick"], listed["skipped"]) == ("2031-01-09T01:30:00Z", 1)
    [in_view] = sql(target, "SELECT last_run_id, last_run_state, skipped FROM journal_scheduled")
    assert in_view == (4, "uncertain", 1)
    assert "secret" not in f"{listed} {sql(target, 'SELECT * FROM journal_scheduled')}"


def test_a_paused_schedule_is_no_trouble(journal, clock, cli, target):
    clock.set(clock.now - timedelta(days=20 * 365))  # The views go by the real time.
    journal.schedule("s", journal.operation("op")(lambda *_: None), every=60)
    assert cli("pause", "op") == (0, ["op is paused: 0 waiting, 0 still running"])
    clock.advance(3600)
    assert cli("schedules")[1][1] == "s|op|Every minute|paused|-|0"
    assert sql(target, "SELECT name FROM journal_scheduled WHERE paused") == [("s",)]
    assert admin.health(journal, max_age=60).problems == []


def test_limits_shows_use_waiting_deferrals_and_names_never_defined(target, cli):
    holding, release = threading.Event(), threading.Event()
    with Journal(target) as journal:
        assert cli("limits") == (0, ["no limits"])
        journal.limit("llm", concurrency=1, rate=10, per=3600, per_group=1)
        journal.limit("mail")

        @journal.operation("ask", limit="llm")
        def ask(intent, _):
            holding.set()
            release.wait(120)

        @journal.operation("in a step")
        def in_a_step(intent, _):
            intent.step(Step("ask", limit="llm"), list)

        @journal.operation("send", limit="mail")
        def send(intent, _):
            raise Defer(3600, limit="mail", why="429")

        typo = journal.operation("typo", limit="lml")(lambda *_: None)
        holder = threading.Thread(target=ask.run, args=[None])
        holder.start()
        try:
            eventually(holding.is_set)
            for op in ask, ask, in_a_step, send, typo:
                op.submit(None)
            ask.submit(None, delay=3600)
            journal.recover()
            code, lines = cli("limits")
            listed = cli("limits", "--json")["limits"]
            columns = "name, defined, in_use, recent_starts, waiting, deferred_why"
            in_view = sql(target, f"SELECT {columns} FROM journal_limited ORDER BY name")
        finally:
            release.set()
            holder.join()
    assert (code, lines[1]) == (1, "llm|1 of 1|1|1 of 10 in 1 hour|3")
    assert lines[2].startswith("lml|0|-|-|1|not defined")
    assert re.fullmatch(r"mail\|0\|-\|-\|0\|deferred until .* UTC: 429", lines[3])
    assert in_view == [tuple(each[name] for name in columns.split(", ")) for each in listed]


def test_a_limit_that_only_a_workers_code_names_is_reported(target, cli):
    with Journal(target) as journal:
        journal.operation("op", limit="typo")(lambda *_: None)
        journal.work(until_idle=True)
    code, lines = cli("limits")
    assert code == 1 and lines[1].startswith("typo|0|-|-|0|not defined")


def test_pause_and_resume_bind_another_journal_and_say_what_they_did(journal, cli, target):
    journal.operation("op")(lambda *_: None).submit(None)
    assert cli("pause", "op", "--reason", "it's down") == (
        0,
        ["op is paused: 1 waiting, 0 still running"],
    )
    assert cli("pause", "op", "--json")["changed"] is False
    assert [each.reason for each in journal.recover().waiting] == ["paused: it's down"]
    assert cli("limits")[1][-1] == "op|2031-01-06 00:30:00|1|0|it's down"
    assert sql(target, "SELECT kind, why, waiting FROM journal_paused") == [("op", "it's down", 1)]
    assert cli("resume", "po") == (0, ["po was not paused", "still paused: op"])
    assert cli("resume", "op") == (0, ["op is resumed"])
    assert len(journal.recover().settled) == 1
    assert "check its spelling" in cli("pause", "po")[1][1]
    code, [line] = cli("pause", "schedules.timer")
    assert code == 2 and "the kind that a schedule runs" in line
