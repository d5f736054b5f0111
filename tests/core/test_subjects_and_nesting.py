"""Subjects and nesting: one at a time, in order, and never a deadlock."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import eventually, sql

from journal import Cancelled, Failed, Journal, Rejected, RetryPolicy, Uncertain, Unsettled


def test_a_caller_first_runs_the_due_rows_ahead_of_it(use):
    order = []
    note = use.operation()(lambda intent, payload: order.append(payload))
    for number in range(3):
        note.submit(number, subject="s")
    note.submit("elsewhere", subject="t")
    use.run(note, 3, subject="s")
    assert order == [0, 1, 2, 3]


def test_a_row_in_backoff_keeps_its_position(use):
    order = []

    @use.operation()
    def note(intent, payload):
        if payload == "old" and intent.attempt < 3:
            raise OSError
        order.append(payload)

    note.submit("old", subject="s")
    use.run(note, "new", subject="s")
    assert order == ["old", "new"]


def test_threads_on_one_subject_never_overlap_and_run_in_recorded_order(use):
    inside, order = threading.Lock(), []

    @use.operation(retry=RetryPolicy(attempts=1))
    def exclusive(intent, payload):
        assert inside.acquire(blocking=False)
        order.append(intent.id)
        time.sleep(0.001)
        inside.release()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: use.run(exclusive, subject="s"), range(30)))
    assert order == sorted(set(order))
    assert len(order) == 30


def test_a_delayed_intent_does_not_hold_up_its_subject(use):
    order = []
    note = use.operation()(lambda intent, payload: order.append(payload))
    note.submit("tomorrow", subject="s", delay=86_400)
    use.run(note, "now", subject="s")
    assert order == ["now"]


def test_a_delayed_intent_joins_the_queue_when_it_falls_due(use):
    order = []
    note = use.operation()(lambda intent, payload: order.append(payload))
    note.submit("delayed", subject="s", delay=0.01)
    time.sleep(0.02)  # Until it is due, by the clock of either database.
    use.run(note, "later", subject="s")
    assert order == ["delayed", "later"]


def test_an_uncertain_row_blocks_its_subject_and_no_other(use):
    @use.operation(at_most_once=True)
    def charge(intent, payload):
        if payload == "lost":
            raise TimeoutError
        return payload

    with pytest.raises(Uncertain):
        use.run(charge, "lost", subject="s")
    with pytest.raises(Unsettled, match=r"behind intent 1 .*journal resolve"):
        use.run(charge, "next", subject="s")
    assert use.run(charge, "unrelated", subject="t") == "unrelated"


def test_the_next_on_a_subject_waits_until_a_cancelled_row_really_stops(use, journal):
    release, order = threading.Event(), []

    @use.operation()
    def job(intent, payload):
        order.append(f"{payload} starts")
        if payload == "first":
            assert release.wait(30)
            order.append("first stops")
            raise Cancelled("asked to")

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(use.run, job, "first", key="1", subject="s")
        eventually(lambda: order)
        journal.cancel(journal.get("op", "1").id)
        with pytest.raises(Unsettled):
            use.run(job, "second", key="2", subject="s", timeout=0.1)
        release.set()
        use.run(job, "second", key="2", subject="s")
        assert isinstance(first.exception(), Cancelled)
    assert order == ["first starts", "first stops", "second starts"]


def test_a_handler_may_run_another_operation_on_its_own_subject(use):
    order = []

    @use.operation()
    def dig(intent, depth):
        if depth == 0:
            dig.submit("waiting", subject="s")
        if depth in (0, 1):
            dig.run(depth + 1, subject="s")
        order.append(depth)

    use.run(dig, 0, subject="s")
    use.recover()
    assert order == [2, 1, 0, "waiting"]


def test_a_replay_does_not_double_nested_operations(use):
    sent = []
    send = use.operation("send")(lambda intent, payload: sent.append(payload))

    @use.operation()
    def parent(intent, payload):
        intent.step("greet", send.run, "in a step")
        send.run("twice")
        send.run("twice")
        send.submit("later")
        if intent.attempt < 3:
            raise OSError

    use.run(parent)
    use.recover()
    assert sent == ["in a step", "twice", "twice", "later"]


def test_a_replay_that_changes_a_nested_payload_fails_instead_of_doubling(use):
    sent = []
    send = use.operation("send")(lambda intent, payload: sent.append(payload))

    @use.operation()
    def parent(intent, payload):
        send.run(intent.attempt)
        raise OSError

    with pytest.raises(Failed, match=r"compute what varies in intent\.step"):
        use.run(parent)
    assert sent == [1]


def test_two_handlers_that_each_need_the_others_subject_do_not_hang(use):
    both_started = threading.Barrier(2)
    inner = use.operation("inner")(lambda intent, payload: None)

    @use.operation(retry=RetryPolicy(attempts=1))
    def outer(intent, other):
        both_started.wait(30)
        inner.run(None, subject=other)

    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(use.run, outer, b, subject=a) for a, b in ("ab", "ba")]
        errors = [str(call.exception(60)) for call in calls]
    assert any("neither could go on" in error for error in errors)
    assert not use.recover().waiting


def test_a_handler_that_waits_for_its_own_key_gets_an_error(use):
    @use.operation()
    def selfish(intent, payload):
        selfish.run(None, key="k")

    with pytest.raises(Failed, match="neither could go on"):
        use.run(selfish, key="k")


@pytest.mark.parametrize(
    ("how", "expected"), [("run", ["release", "reserve"]), ("submit", ["reserve", "release"])]
)
def test_an_undo_comes_after_what_its_handler_submitted_only_if_it_submits_too(use, how, expected):
    order = []
    stock = use.operation("stock")(lambda intent, move: order.append(move))

    @use.operation("order")
    def place(intent, payload):
        stock.submit("reserve", subject="item")
        raise Rejected("no payment")

    place.undo(lambda intent, payload: getattr(stock, how)("release", subject="item"))
    with pytest.raises(Rejected):
        use.run(place, subject="item")
    use.recover()
    assert order == expected


def nesting(journal, is_async):
    def plain(intent, depth):
        return 1 + level.run(depth - 1) if depth else 0

    async def awaited(intent, depth):
        return 1 + await level.arun(depth - 1) if depth else 0

    level = journal.operation("level")(awaited if is_async else plain)
    return level


@pytest.mark.parametrize("is_async", [False, True])
def test_operations_nest_300_deep(journal, target, is_async):
    assert nesting(journal, is_async).run(300) == 300
    assert sql(target, "SELECT DISTINCT state, attempt FROM journal_intents") == [("done", 1)]


@pytest.mark.slow
@pytest.mark.parametrize("is_async", [False, True])
def test_nesting_past_the_limit_is_refused_and_leaves_no_row_open(tmp_path, is_async):
    target = tmp_path / "journal.db"
    with Journal(target) as journal, pytest.raises(Rejected, match="nest at most 1,000 deep"):
        nesting(journal, is_async).run(5000)
    states = sql(target, "SELECT state, count(*) FROM journal_intents GROUP BY state")
    assert states == [("rejected", 1000)]
