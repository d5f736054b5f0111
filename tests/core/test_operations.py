"""Record, act, settle: results, keys, retries, steps, probes and undo."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest
from support import eventually, sql

from journal import (
    Cancelled,
    Defer,
    Failed,
    Happened,
    InvalidInput,
    Journal,
    KeyConflict,
    Rejected,
    RetryPolicy,
    Uncertain,
    Unsettled,
)


@dataclass
class Report:
    title: str
    pages: tuple[int, ...] = ()


def test_the_intent_and_its_attempt_are_committed_before_the_effect(use, target):
    @use.operation()
    def look(intent, payload):
        return sql(target, "SELECT id, state, attempt, payload FROM journal_intents")

    assert use.run(look, {"a": 1}) == [[1, "running", 1, '{"a":1}']]
    assert sql(target, "SELECT state FROM journal_intents") == [("done",)]
    assert sql(target, "SELECT * FROM journal_history") == []


def test_a_known_key_returns_the_stored_result_and_runs_nothing(use):
    calls = []

    @use.operation()
    def echo(intent, report: Report) -> Report:
        calls.append(report)
        return report

    first = use.run(echo, {"title": "q3", "pages": [1, 2]}, key="k")
    assert first == use.run(echo, Report("q3", (1, 2)), key="k") == Report("q3", (1, 2))
    assert calls == [first]


def test_a_key_with_another_payload_conflicts_but_the_order_of_fields_does_not(use):
    echo = use.operation()(lambda intent, payload: payload)
    use.run(echo, {"a": 1, "b": 2}, key="k")
    assert use.run(echo, {"b": 2, "a": 1}, key="k") == {"a": 1, "b": 2}
    with pytest.raises(KeyConflict, match="another payload"):
        use.run(echo, {"a": True, "b": 2}, key="k")


def test_without_a_key_each_call_is_new(use):
    own_id = use.operation()(lambda intent, payload: intent.id)
    assert use.run(own_id) < use.run(own_id)


def test_callers_of_one_key_wait_for_its_live_owner(use):
    release, calls = threading.Event(), []

    @use.operation()
    def slow(intent, payload):
        calls.append(intent.attempt)
        assert release.wait(30)
        return "ready"

    with ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(use.run, slow, key="k") for _ in range(4)]
        eventually(lambda: calls)
        with pytest.raises(Unsettled, match="timeout"):
            use.run(slow, key="k", timeout=0.05)
        release.set()
        assert [caller.result() for caller in callers] == ["ready"] * 4
    assert calls == [1]


def test_errors_are_retried_until_the_budget_is_spent(use, journal, target, caplog):
    caplog.set_level("CRITICAL", "journal")  # pytest-xdist cannot carry a logged surrogate.
    attempts = []

    @use.operation()
    def broken(intent, payload):
        attempts.append(intent.attempt)
        raise OSError("no route \0 \udcff")

    for _ in range(2):
        with pytest.raises(Failed, match=r"gave up after 3 attempts.*no route") as failure:
            use.run(broken, key="k")
    assert attempts == [1, 2, 3]
    assert failure.value.intent_id == journal.get("op", "k").id
    events = sql(target, "SELECT event FROM journal_history ORDER BY id")
    assert events == [("attempt failed",)] * 3 + [("failed",)]


def test_the_backoff_is_in_the_row(use, journal):
    @use.operation(retry=RetryPolicy(attempts=5, delay=100, max_delay=3600))
    def broken(intent, payload):
        raise OSError

    broken.submit(None, key="k")
    assert len(use.recover().waiting) == 1
    record = journal.get("op", "k")
    assert (record.state, record.attempt, record.max_attempts) == ("pending", 1, 5)
    assert 50 <= record.backoff_s <= 100
    assert record.next_attempt_at - record.created_at >= timedelta(seconds=49)


def test_a_rejection_is_final(use):
    calls = []

    @use.operation()
    def refuse(intent, payload):
        calls.append(1)
        raise Rejected("no such account")

    for _ in range(2):
        with pytest.raises(Rejected, match=r"^no such account$"):
            use.run(refuse, key="k")
    assert calls == [1]


def test_deferring_spends_no_attempt(use):
    attempts = []

    @use.operation(retry=RetryPolicy(attempts=1))
    def patient(intent, payload):
        attempts.append(intent.attempt)
        if len(attempts) < 4:
            raise Defer(0.002)

    use.run(patient)
    assert attempts == [1, 1, 1, 1]


def test_a_deadline_ends_an_operation_that_is_waiting(use):
    @use.operation()
    def never(intent, payload):
        raise Defer(3600)

    with pytest.raises(Failed, match="deadline"):
        use.run(never, deadline=0.05)


def test_an_operation_whose_deadline_has_passed_never_starts(use):
    calls = []
    late = use.operation()(lambda intent, payload: calls.append("effect"))
    late.undo(lambda intent, payload: calls.append("undo"))
    with pytest.raises(Failed, match="deadline"):
        use.run(late, deadline=datetime(2001, 1, 1, tzinfo=UTC))
    assert calls == []


def test_a_finished_step_is_not_run_again_and_replays_with_its_type(use):
    made, seen = [], []

    def make(title) -> Report:
        made.append(title)
        return Report(title, (1,))

    @use.operation()
    def flaky(intent, payload):
        seen.append((intent.step("make", make, "q3"), intent.step("pair", lambda: (1, 2))))
        if len(seen) < 3:
            raise OSError

    use.run(flaky)
    assert made == ["q3"]
    assert seen == [(Report("q3", (1,)), (1, 2))] * 3


def test_a_finished_step_restarts_the_attempt_count(use):
    failed = set()

    def fails_once(name):
        if name not in failed:
            failed.add(name)
            raise OSError

    @use.operation(retry=RetryPolicy(attempts=2, delay=0))
    def long(intent, payload):
        for name in "abcde":
            intent.step(name, fails_once, name)
        return "finished"

    assert use.run(long) == "finished"


def test_a_step_name_used_twice_is_an_error(use):
    @use.operation()
    def twice(intent, payload):
        intent.step("same", int)
        intent.step("same", int)

    with pytest.raises(Failed, match="'same' is used twice"):
        use.run(twice)


def test_an_at_most_once_effect_that_times_out_is_uncertain_and_not_repeated(use, journal):
    calls = []

    @use.operation(at_most_once=True)
    def charge(intent, payload):
        calls.append(1)
        raise TimeoutError("no reply")

    for _ in range(2):
        with pytest.raises(Uncertain, match="no reply"):
            use.run(charge, key="k")
    assert [entry.state for entry in use.recover().stuck] == ["uncertain"]
    assert calls == [1]

    charge.probe(lambda intent, payload: Happened("receipt"))
    assert use.recover().ok
    assert use.run(charge, key="k") == "receipt"
    assert calls == [1]


@pytest.mark.parametrize(
    ("answer", "calls", "state"),
    [(Happened(7), 1, "done"), (False, 3, "failed"), (None, 1, "uncertain")],
)
def test_the_probe_decides_whether_an_at_most_once_effect_runs_again(
    use, journal, answer, calls, state
):
    made = []

    @use.operation(at_most_once=True, retry=RetryPolicy(attempts=3, delay=0))
    def charge(intent, payload):
        made.append(1)
        raise TimeoutError

    charge.probe(lambda intent, payload: answer)
    charge.submit(None, key="k")
    use.recover()
    assert (len(made), journal.get("op", "k").state) == (calls, state)


def test_the_probe_is_asked_before_giving_up(use):
    @use.operation(retry=RetryPolicy(attempts=1))
    def lost_reply(intent, payload):
        raise TimeoutError

    lost_reply.probe(lambda intent, payload: Happened("it worked"))
    assert use.run(lost_reply) == "it worked"


@pytest.mark.parametrize(("error", "ending"), [(Rejected, Rejected), (OSError, Failed)])
def test_undo_runs_durably_before_the_caller_hears(use, error, ending):
    undone = []

    @use.operation()
    def book(intent, payload):
        intent.step("seat", str, "12A")
        raise error("full")

    @book.undo
    def release(intent, payload):
        intent.step("seat", undone.append, "released")
        if intent.attempt == 1:
            raise OSError("try again")

    with pytest.raises(ending, match="full"):
        use.run(book)
    assert undone == ["released"]


def test_an_undo_that_keeps_failing_ends_uncertain(use):
    undos = []

    @use.operation()
    def book(intent, payload):
        raise Rejected("full")

    @book.undo
    def release(intent, payload):
        undos.append(intent.attempt)
        raise OSError

    with pytest.raises(Uncertain, match="undo failed 3 times"):
        use.run(book)
    assert undos == [1, 2, 3]


def test_a_cancelled_pending_row_never_runs(use, journal):
    calls = []
    job = use.operation()(lambda intent, payload: calls.append(1))
    assert journal.cancel(job.submit(None, key="k", delay=3600).id).state == "cancelled"
    with pytest.raises(Cancelled):
        use.run(job, key="k")
    assert calls == []


def test_a_cancelled_running_row_stops_at_its_next_step(use, journal):
    steps = []

    @use.operation()
    def job(intent, payload):
        intent.step("first", steps.append, intent.cancelled)
        assert journal.cancel(intent.id).state == "running"
        steps.append(intent.cancelled)
        intent.step("second", steps.append, "too far")

    with pytest.raises(Cancelled):
        use.run(job)
    assert steps == [False, True]


def test_run_many_returns_results_in_order_and_retries_each_alone(use):
    @use.operation()
    def double(intent, number: int) -> int:
        if number == 2 and intent.attempt == 1:
            raise OSError
        return number * 2

    assert use.run_many(double, [1, 2, 3, 1], keys="abca") == [2, 4, 6, 2]
    assert use.run_many(double, range(300)) == list(range(0, 600, 2))
    assert use.run_many(double, []) == []


def test_run_many_finishes_the_others_before_it_raises(use, target):
    @use.operation()
    def picky(intent, number):
        if number == 0:
            raise Rejected("zero")

    with pytest.raises(Rejected, match="zero"):
        use.run_many(picky, [0, 1, 2])
    states = sql(target, "SELECT state FROM journal_intents ORDER BY id")
    assert states == [("rejected",), ("done",), ("done",)]


def test_run_many_records_nothing_if_one_payload_is_refused(use, target):
    echo = use.operation()(lambda intent, payload: payload)
    use.run(echo, 1, key="a")
    with pytest.raises(InvalidInput):
        use.run_many(echo, [1, object()])
    with pytest.raises(KeyConflict):
        use.run_many(echo, [5, 2], keys=["b", "a"])
    assert sql(target, "SELECT key FROM journal_intents") == [("a",)]


def test_a_handler_in_a_batch_may_wait_for_its_neighbours(use):
    @use.operation()
    def square(intent, number):
        if number == 2:
            return square.run(1, key="1") + square.run(3, key="3")
        return number * number

    assert use.run_many(square, [1, 2, 3], keys="123") == [1, 10, 9]


def test_domains_share_a_database_and_nothing_else(journal, target):
    mine = journal.operation("op")(lambda intent, payload: "mine")
    record = mine.submit(1, key="k", subject="s")
    with Journal(target, domain="other") as other:
        theirs = other.operation("op")(lambda intent, payload: "theirs")
        assert other.get("op", "k") is None
        assert str(other.recover()) == "no open intents"
        assert theirs.run(2, key="k", subject="s") == "theirs"
        with pytest.raises(InvalidInput, match="no intent"):
            other.cancel(record.id)
    assert journal.get("op", "k").state == "pending"
