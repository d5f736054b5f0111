"""Each failure records one hook, in its own transaction, whoever makes it."""

import json
import os
from collections import Counter
from pathlib import Path

import pytest
from docs.pages import examples
from support import sql

from journal import (
    Failed,
    InvalidInput,
    Journal,
    Record,
    Rejected,
    RetryPolicy,
    Uncertain,
    admin,
)
from journal.model.codec import MAX_DEPTH
from journal.testing import FakeClock, crash_test

ONCE = RetryPolicy(attempts=1)


def fail(intent, payload):
    raise OSError(f"no route to {payload}")


def doubt(intent, payload):
    raise Uncertain("it may have been sent")


def hearing(journal):
    heard = []
    journal.on_failure(lambda intent, record: heard.append(record))
    return heard


def hooks(target):
    query = "SELECT parent_id FROM journal_intents WHERE kind = 'on_failure' ORDER BY id"
    return [each for (each,) in sql(target, query)]


def test_a_hook_hears_of_failed_and_uncertain_intents_and_of_no_others(journal):
    heard = hearing(journal)

    def reject(intent, payload):
        raise Rejected("no")

    handlers = {"fail": fail, "doubt": doubt, "reject": reject, "fine": lambda intent, _: None}
    ops = [journal.operation(kind, retry=ONCE)(each) for kind, each in handlers.items()]
    records = [op.submit({"host": "db"}, key="k") for op in ops]
    journal.cancel(ops[0].submit(None, delay=60).id)
    journal.recover()
    assert heard == [journal.get(each.id) for each in records[:2]]
    assert [(type(each), each.state) for each in heard] == [
        (Record, "failed"),
        (Record, "uncertain"),
    ]
    journal.recover()
    assert len(heard) == 2


def test_each_failure_of_a_retried_intent_has_a_hook_with_the_record_of_that_moment(journal):
    heard, errors = hearing(journal), ["first", "second"]

    @journal.operation("flaky", retry=ONCE)
    def flaky(intent, _):
        intent.step("before", int)
        if errors:
            raise OSError(errors.pop(0))

    for _ in range(2):
        with pytest.raises(Failed):
            flaky.run(None, key="k")
        admin.retry(journal, 1, reason="again")
    flaky.run(None, key="k")
    journal.recover()
    assert [(each.id, each.state, each.error.split()[-1]) for each in heard] == [
        (1, "failed", "first"),
        (1, "failed", "second"),
    ]


def test_a_process_without_the_code_records_the_hook(journal, target, cli):
    heard = hearing(journal)
    with pytest.raises(Uncertain):
        journal.operation("doubt")(doubt).run(None)
    assert cli("resolve", target, 1, "--as", "failed", "--reason", "it was lost").code == 0
    assert hooks(target) == [1, 1]
    journal.recover()
    assert [each.state for each in heard] == ["uncertain", "failed"]


def test_a_deadline_that_passes_records_the_hook_and_recover_runs_it(journal):
    heard = hearing(journal)
    journal.operation("late")(fail).submit(None, deadline=0)
    journal.recover()
    assert [each.error for each in heard] == ["its deadline passed"]


def test_a_hook_that_is_declared_late_is_stored_and_can_be_removed(journal, target):
    journal.pause("anything")
    hearing(journal)
    with Journal(target) as other:
        op = other.operation("fail", retry=ONCE)(fail)
        op.submit(1)
        other.recover()
        assert (other.remove_failure_hook(), other.remove_failure_hook()) == (True, False)
        op.submit(2)
        other.recover()
    assert hooks(target) == [1]


def test_a_hook_is_retried_and_neither_it_nor_its_descendants_trigger_one(tmp_path):
    with FakeClock(), Journal(tmp_path / "j.db") as journal:
        op, attempts = journal.operation("fail", retry=ONCE)(fail), Counter()
        relay = journal.operation("relay")(lambda intent, _: op.submit("grandchild").id)

        def hook(intent, record):
            attempts[intent.id] += 1
            relay.submit(None)
            op.run("child")

        journal.on_failure(retry=RetryPolicy(attempts=3))(hook)
        journal.on_failure(kind="second", retry=RetryPolicy(attempts=2))(fail)
        op.submit("first")
        journal.work(until_idle=True)
        found = admin.list_intents(journal, state="failed")
        assert Counter(each.kind for each in found) == {"fail": 3, "on_failure": 1, "second": 1}
        assert journal.get(3).attempt == 2
        assert len(attempts) == 1


def test_a_second_hook_needs_a_name_and_a_handler_takes_two_arguments(journal):
    hearing(journal)
    with pytest.raises(InvalidInput, match="choose another name"):
        hearing(journal)
    with pytest.raises(InvalidInput, match="takes"):
        journal.on_failure(kind="other")(lambda record: None)


def test_a_hook_does_not_wait_behind_the_backlog(journal):
    order = []
    journal.on_failure(lambda intent, record: order.append("hook"))
    op = journal.operation("job", retry=ONCE)(lambda intent, n: order.append(n) or 1 / n)
    for n in range(3):
        op.submit(n, priority=5)
    journal.work(concurrency=1, until_idle=True)
    assert order.index("hook") < order.index(2)


def test_a_hook_obeys_redaction_and_erasure(journal, target):
    heard = hearing(journal)
    op = journal.operation("login", retry=ONCE, redact=["password"])(fail)
    with pytest.raises(Failed):
        op.run({"user": "ada.lovelace", "password": "hunter2-hunter2"})
    assert admin.erase(journal, admin.Filter(ids=[1]), reason="asked", vacuum=False).refused
    journal.recover()
    assert "ada.lovelace" in heard[0].error
    assert heard[0].payload["user"] == "ada.lovelace"
    assert "hunter2" not in repr(heard)
    admin.erase(journal, admin.Filter(ids=[1]), reason="asked", vacuum=False)
    assert "ada.lovelace" not in repr(sql(target, "SELECT * FROM journal_intents"))


def test_a_hook_outlives_the_intent_that_it_is_about(journal):
    heard = hearing(journal)
    with pytest.raises(Failed):
        journal.operation("fail", retry=ONCE)(fail).run("db")
    admin.prune(journal, older_than=0)
    assert journal.get(1) is None
    journal.recover()
    assert [each.payload for each in heard] == ["db"]


def test_the_largest_and_the_deepest_payloads_still_fail_with_a_hook(tmp_path):
    with Journal(tmp_path / "j.db", max_payload=5000) as journal:
        heard, op = hearing(journal), journal.operation("fail", retry=ONCE)(doubt)
        op.submit("x" * 4998)
        deep = op.submit(json.loads("[" * MAX_DEPTH + "]" * MAX_DEPTH))
        journal.recover()
        assert [each.id for each in heard] == [1, deep.id]
        assert heard[0].payload == "x" * 4998


def app(directory):
    journal = Journal(directory / "j.db")

    @journal.on_failure
    def tell(intent, record):
        (directory / f"told {intent.id} of {record.id} {record.state}").touch()

    child = journal.operation("child", retry=ONCE)(fail)
    parent = journal.operation("parent", retry=ONCE)(lambda intent, _: child.run(None))
    return journal, parent, journal.operation("send", at_most_once=True)(doubt)


@pytest.mark.slow
def test_under_a_kill_at_every_point_each_failure_has_exactly_one_hook():
    def scenario(directory):
        journal, parent, send = app(directory)
        parent.submit(None)
        send.submit(None)
        journal.recover()

    def check(directory):
        path = directory / "j.db"
        ended = sql(path, "SELECT id, state FROM journal_intents WHERE kind <> 'on_failure'")
        assert {state for _, state in ended} <= {"failed", "uncertain", "cancelled"}
        failures = sorted(each for each in ended if each[1] != "cancelled")
        told = [each.name.split()[-2:] for each in directory.glob("told *")]
        assert sorted((int(id), state) for id, state in told) == failures
        assert sorted(hooks(path)) == [id for id, _ in failures]

    assert len(crash_test(scenario, lambda directory: app(directory)[0].recover(), check)) > 15


@pytest.mark.slow
def test_the_runbook_turns_many_failures_into_one_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [recipe] = examples((Path(__file__).parents[2] / "docs" / "runbook.md").read_text("utf-8"))
    names, pages, count = {"__name__": "recipe"}, [], int(os.environ.get("JOURNAL_FAILURES", 300))
    with FakeClock() as clock:
        exec(recipe.code, names)
        names["send_page"] = pages.append
        with names["journal"] as journal:
            charge = journal.operation("charge", retry=ONCE)(fail)
            for n in range(count):
                charge.submit(n)
            journal.work(until_idle=True)
            assert pages == []
            clock.advance(61)
            journal.work(until_idle=True)
    assert pages == [f"{count} charge: OSError"]
