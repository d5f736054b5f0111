"""Tracebacks, their groups, and what monitors see."""

import asyncio
import traceback

import pytest
from incidents.outages import ONCE, fail, shop
from operating import scenes
from support import sql, throw

from journal import InvalidInput, Journal, Rejected, RetryPolicy, admin

LONG_AGO = "'2020-01-01 00:00:00.000'"


def failure_of(tmp_path, raising):
    with Journal(tmp_path / "journal.db") as journal:
        scenes.attempt(journal.operation("job", retry=ONCE)(lambda intent, _: raising()), None)
        details = admin.show(journal, 1)
    assert details.intent.state == "failed"
    [failure] = details.failures
    return failure


def test_status_says_first_how_many_failed_and_keeps_its_exit_code(cli, journal, target):
    fail(journal, shop(journal).charge, 4)
    sql(target, f"UPDATE journal_intents SET settled_at = {LONG_AGO} WHERE id = 1")
    ran = cli("status", target)
    assert ran.code == 0
    assert ran.out.startswith("3 intents failed in the last hour; see `journal errors`\n")


def test_each_failed_attempt_keeps_its_traceback_and_causes_without_locals(cli, journal, target):
    @journal.operation("job", retry=RetryPolicy(attempts=2, delay=0))
    def job(intent, _):
        password = "hunter" + "2"
        try:
            {}[len(password)]
        except KeyError as error:
            raise RuntimeError(f"attempt {intent.attempt}") from error

    scenes.attempt(job, None)
    first, second = admin.show(Journal(target), 1).failures
    assert (first.message, second.message) == ("RuntimeError: attempt 1", "RuntimeError: attempt 2")
    assert (first.attempt, second.attempt, first.error_group) == (1, 2, second.error_group)
    assert "KeyError: 7\n\nThe above exception was the direct cause" in first.traceback
    assert "hunter2" not in repr(scenes.contents(target))
    assert "{}[len(password)]" in cli("show", target, 1).out
    tracebacks = [cli("show", target, 1, *o).out.count("direct cause") for o in ([], ["--full"])]
    assert tracebacks == [1, 2]


def test_groups_are_by_kind_type_and_site_in_the_command_and_in_the_view(cli, journal, target):
    provider = shop(journal)

    @journal.operation("parse", retry=ONCE)
    def parse(intent, number):
        if number == 0:
            raise ValueError("here")
        if number == 1:
            raise Rejected("an answer")
        raise ValueError(f"there, with {number}")

    fail(journal, provider.charge, 4)
    fail(journal, provider.mail, 2)
    fail(journal, parse, 5)
    scenes.attempt(provider.mail, 0, deadline=0)
    groups = admin.errors(Journal(target))
    assert sorted((g.kind, g.failed, g.error_type or "") for g in groups) == [
        ("charge", 4, "ConnectionError"),
        ("mail", 1, ""),
        ("mail", 2, "ConnectionError"),
        ("parse", 1, "ValueError"),
        ("parse", 3, "ValueError"),
    ]
    assert groups[0].site == "incidents.outages:12 in post"
    in_view = sql(target, "SELECT error_group, site, intents, example_id FROM journal_errors")
    assert set(in_view) == {(g.id, g.site, g.count, g.example_id) for g in groups}
    for group in groups:
        for since in [], ["--since=1h"]:
            listed = cli("list", target, "--error", group.id, *since, "--json").json
            assert (len(listed), listed[0]["id"]) == (group.count, group.example_id)
    assert f"journal retry DB --error {groups[0].id} --since 24h" in cli("errors", target).out
    assert len(cli("errors", target, "--kind=parse", "--json").json) == 2


def test_a_child_that_fails_in_a_task_group_is_attributed_to_the_line_of_the_group(journal):
    child = journal.operation("child", retry=ONCE)(lambda intent, _: 1 / 0)

    @journal.operation("parent", retry=ONCE)
    async def parent(intent, _):
        async with asyncio.TaskGroup() as group:
            group.create_task(child.arun(None))

    parent.submit(None)
    journal.recover()
    [site] = [group.site for group in admin.errors(journal) if group.kind == "parent"]
    assert site.startswith(f"{__name__}:") and site.endswith(" in parent")


def test_an_intent_counts_once_under_its_latest_failure_until_it_succeeds(journal, target):
    raised = [OSError("first"), ValueError("second")]

    @journal.operation("job", retry=RetryPolicy(delay=3600, max_delay=3600))
    def job(intent, _):
        if raised:
            raise raised.pop(0)

    job.submit(None)
    seen = []
    for _ in range(3):
        journal.recover()
        seen.append([(g.error_type, g.retrying) for g in admin.errors(journal)])
        assert sql(target, "SELECT error_type, retrying FROM journal_errors") == seen[-1]
        admin.retry_all(journal, admin.Filter(kind="job"), reason="now")
    assert seen == [[("OSError", 1)], [("ValueError", 1)], []]


@pytest.mark.slow
def test_old_failures_are_outside_the_window_and_crashes_have_a_group(target, ids):
    sql(target, f"UPDATE journal_intents SET settled_at = {LONG_AGO} WHERE state = 'failed'")
    admin.retry(Journal(target), ids["running"], reason="its owner died")
    lately = {(g.kind, g.error_type, g.uncertain) for g in admin.errors(Journal(target))}
    assert lately == {("charge", "OSError", 1), ("job", "crash", 0)}
    assert len(admin.errors(Journal(target), since=50 * 365 * 86_400)) == 3


def recurse(depth):
    return ping(depth - 1) if depth else 1 / 0


def ping(depth):
    return recurse(depth)


def long_chain():
    error = OSError("the first cause")
    for number in range(3000):
        error, error.__cause__ = ValueError(f"link {number}"), error
    raise error


class Hostile(Exception):
    def __str__(self):
        raise RuntimeError("no text")

    @property
    def __notes__(self):
        raise RuntimeError("no notes")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("raising", "error_type", "kept"),
    [
        (lambda: recurse(200), "ZeroDivisionError", "1 / 0"),
        (lambda: throw(OSError("x" * 5_000_000)), "OSError", "OSError: xxx"),
        (lambda: throw(OSError("a\0b\ud800")), "OSError", r"a\x00b\ud800"),
        (long_chain, "ValueError", "the first cause"),
        (lambda: throw(ExceptionGroup("all", [KeyError(1), OSError(2)])), "KeyError", "OSError: 2"),
        (lambda: throw(Hostile()), f"{__name__}.Hostile", "Hostile"),
    ],
)
def test_a_traceback_is_bounded_whatever_is_raised(
    tmp_path, monkeypatch, raising, error_type, kept
):
    monkeypatch.setattr(traceback, "print_exception", lambda *_, **__: None)  # pytest's log capture
    failure = failure_of(tmp_path, raising)
    assert (failure.error_type, kept in failure.traceback) == (error_type, True)
    assert len(failure.traceback) <= 16_000


def test_a_traceback_cannot_drive_the_terminal(cli, tmp_path):
    failure_of(tmp_path, lambda: throw(OSError("\x1b]0;title\x07\r[bold]x")))
    for command in ["errors"], ["show", 1]:
        out = cli(command[0], "journal.db", *command[1:]).out
        assert r"\x1b]0;title\x07\r[bold]x" in out
        assert out.replace("\n", "").isprintable()


def test_health_exits_with_1_past_a_limit_and_with_2_when_it_cannot_tell(cli, journal, target):
    provider = shop(journal)
    fail(journal, provider.charge, 3)
    journal.messages.send("nobody", "hello")
    provider.mail.submit(0, delay=3600)

    def code(*options):
        return cli("health", target, *options).code

    assert [code(), code("--max-failed=3"), code("--max-failed=2")] == [0, 0, 1]
    assert code("--max-age=0s") == 0
    assert cli("health", target, "--max-failed=2").out == "not ok: 3 failed, and the limit is 2\n"
    sql(target, f"UPDATE journal_intents SET settled_at = {LONG_AGO} WHERE id = 1")
    assert [code("--max-failed=2"), code("--max-failed=2", "--since=2000w")] == [0, 1]
    sql(target, f"UPDATE journal_intents SET next_attempt_at = {LONG_AGO} WHERE kind = 'mail'")
    assert [code(), code("--max-stuck=1"), code("--max-stuck=1", "--max-age=5m")] == [1, 0, 1]
    assert [code("--max-age=5"), code("--max-failed=-1"), cli("health", "no.db").code] == [2] * 3


def test_activity_counts_what_came_and_went_and_what_waits(journal):
    provider = shop(journal)
    fail(journal, provider.charge, 3)
    provider.down = False
    provider.charge.run(9)
    provider.mail.submit(1)
    provider.mail.submit(2, delay=3600)
    found = admin.activity(journal, span=3600, buckets=6)
    totals = [
        sum(getattr(b, name) for b in found.buckets) for name in ("recorded", "done", "failed")
    ]
    assert (totals, len(found.buckets), found.exact_since) == ([6, 1, 3], 6, None)
    assert {bucket.at.timestamp() % 600 for bucket in found.buckets} == {0}
    assert [(b.kind, b.due, b.waiting, b.running) for b in found.backlog] == [("mail", 1, 1, 0)]
    with pytest.raises(InvalidInput, match="buckets"):
        admin.activity(journal, buckets=0)


def test_a_schedule_is_backlog_only_while_its_tick_is_due(tmp_path, fake_clock):
    with Journal(tmp_path / "clock.db") as journal:
        journal.schedule("hourly", journal.operation("job")(lambda intent, _: None), every=3600)
        assert admin.activity(journal).backlog == []
        fake_clock.advance(3600)
        assert [each.due for each in admin.activity(journal).backlog] == [1]
