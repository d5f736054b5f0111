"""A step takes units of several limits at once, and corrects its estimate when it ends."""

import asyncio
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from flow.test_limits import WAYS, under_recovery
from flow.tools import Gate, Log
from support import eventually, sql
from worker.tools import working

from journal import Failed, InvalidInput, Journal, RetryPolicy, Step, admin, step
from journal.testing import FakeClock

ONCE = RetryPolicy(attempts=1)


def asking(journal, work=lambda units: None):
    """An operation with one step, whose payload is that step's `limit`."""
    return journal.operation("ask")(
        lambda intent, units: intent.step(Step("call", limit=units), work, units)
    )


def limits(journal):
    return {each.name: each for each in admin.limits(journal)}


def recovered(journal, *records):
    journal.recover()
    return [journal.get(each.id).state for each in records]


@pytest.mark.parametrize(
    "units", [{}, {"a": 0}, {"a": -1}, {"a": 1.5}, {"a": float("nan")}, {"a": True}, {"": 1}]
)
def test_bad_units_are_refused_where_they_are_declared(units):
    with pytest.raises(InvalidInput):
        Step("call", limit=units)
    with pytest.raises(InvalidInput):
        step(limit=units)


def test_a_step_keeps_its_own_copy_of_the_units():
    units = {"tokens": 5}
    declared = Step("call", limit=units)
    units["tokens"] = -1
    assert {declared} == {Step("call", limit={"tokens": 5})}


@pytest.mark.slow
@pytest.mark.parametrize("way", [each for each in WAYS if each is not under_recovery])
def test_no_limit_is_exceeded_in_whichever_order_steps_name_them(journal, way):
    log = Log()
    journal.limit("a", concurrency=5)
    journal.limit("b", concurrency=5)
    asked = [{"a": 3, "b": 2}, {"b": 4, "a": 1}, {"a": 5}, {"b": 1}] * 3
    assert way(journal, asking(journal, log.work), asked) == asked
    for at, _, _ in log.spans:
        running = [units for began, end, units in log.spans if began <= at < end]
        assert all(sum(each.get(name, 0) for each in running) <= 5 for name in "ab")


def test_a_step_takes_all_its_limits_or_none(tmp_path):
    with FakeClock() as clock, Journal(tmp_path / "j.db") as journal:
        journal.limit("requests", rate=10, per=60)
        journal.limit("tokens", rate=1000, per=60)
        ask = asking(journal)
        records = [ask.submit({"requests": 1, "tokens": 600}) for _ in range(2)]
        records.append(ask.submit({"requests": 1}))
        assert recovered(journal, *records) == ["done", "pending", "done"]
        assert [(each.recent_starts, each.waiting) for each in admin.limits(journal)] == [
            (2, 1),
            (600, 1),
        ]
        clock.advance(62)
        assert recovered(journal, records[1]) == ["done"]
        assert [each.recent_starts for each in admin.limits(journal)] == [1, 600]


def test_a_row_that_waits_for_two_limits_holds_up_none_that_needs_one(journal):
    journal.limit("requests", rate=100, per=3600)
    journal.limit("tokens", rate=10, per=3600)
    ask = asking(journal)
    ask.run({"tokens": 10})
    both = ask.submit({"requests": 2, "tokens": 1})
    assert recovered(journal, both) == ["pending"]
    with working(journal):
        journal.result(ask.submit({"requests": 99}).id, timeout=30)


@pytest.mark.parametrize(("used", "counted"), [([100], 100), ([0], 0), ([400, 500.5], 901)])
@pytest.mark.parametrize("fails", [False, True])
def test_what_a_try_spends_replaces_its_estimate(journal, target, used, counted, fails):
    journal.limit("requests", rate=10, per=3600)
    journal.limit("tokens", rate=1000, rate_per_group=800, per=3600)

    @journal.operation("ask", retry=ONCE)
    def ask(intent, _):
        @step(limit={"requests": 1, "tokens": 600})
        def call():
            assert limits(journal)["tokens"].recent_starts == 600
            for each in used:
                intent.spend(tokens=each)
            if fails:
                raise OSError

        call()

    assert recovered(journal, ask.submit(None, group="acme")) == ["failed" if fails else "done"]
    assert [each.recent_starts for each in admin.limits(journal)] == [1, counted]
    viewed = sql(target, "SELECT recent_starts FROM journal_limited ORDER BY name")
    assert viewed == [(1,), (counted,)]


def test_an_amount_corrects_only_the_innermost_step_under_its_limit(journal):
    journal.limit("tokens", rate=1000, per=3600)

    @journal.operation("ask")
    def ask(intent, _):
        def agent():
            intent.step("plain", intent.spend, tokens=7)
            intent.step(Step("own", limit={"tokens": 50}), intent.spend, tokens=20)
            intent.step("plain again", intent.spend, tokens=3)

        intent.step(Step("agent", limit={"tokens": 500}), agent)

    ask.run(None)
    assert limits(journal)["tokens"].recent_starts == 30


def test_each_group_has_a_rate_of_its_own(journal, target):
    journal.limit("tokens", rate=1000, rate_per_group=300, per=3600)
    ask = asking(journal)
    groups = "acme", "acme", "zeta", None, None
    records = [ask.submit({"tokens": 200}, group=each) for each in groups]
    assert recovered(journal, *records) == ["done", "pending", "done", "done", "done"]
    words = "waiting: limit tokens, 200 of 300 used in {} by group 'acme', and it needs 200"
    assert sql(target, "SELECT reason, held_by, trouble FROM journal_open") == [
        (words.format("3600 s"), "limit tokens", None)
    ]
    assert journal.recover().waiting[0].reason.endswith(words.partition("{}")[2])
    with working(journal):  # Nothing is kept from the others for a group that is over its share.
        journal.result(ask.submit({"tokens": 200}, group="other").id, timeout=30)


def test_a_rate_for_each_group_binds_whole_operations(journal):
    journal.limit("api", rate_per_group=1, per=3600)
    op = journal.operation("call", limit="api")(lambda intent, _: None)
    records = [op.submit(None, group=each) for each in "aab"]
    assert recovered(journal, *records) == ["done", "pending", "done"]


@pytest.mark.parametrize("bound", ["concurrency", "rate", "per_group", "rate_per_group"])
def test_a_step_that_could_never_fit_is_refused(journal, bound):
    journal.limit("tokens", **{bound: 100})
    with pytest.raises(Failed, match=f"101 units of limit 'tokens', which has {bound}=100"):
        asking(journal).run({"tokens": 101}, group="acme")
    assert journal.get(1).attempt == 1


def test_a_lowered_limit_fails_what_can_no_longer_fit_and_lets_the_rest_by(journal):
    journal.limit("tokens", rate=1000, per=3600)
    ask = asking(journal)
    ask.run({"tokens": 400})
    large = ask.submit({"tokens": 900})
    assert recovered(journal, large) == ["pending"]
    journal.limit("tokens", rate=500, per=3600)
    with working(journal):
        journal.result(ask.submit({"tokens": 100}).id, timeout=30)
        with pytest.raises(Failed, match="900 units of limit 'tokens', which has rate=500"):
            journal.result(large.id, timeout=30)
        journal.limit("tokens", rate=2000, per=3600)
        admin.retry(journal, large.id, reason="it fits again")
        journal.result(large.id, timeout=30)


def test_an_undefined_limit_among_several_is_named(journal, target):
    journal.limit("a", rate=10)
    asking(journal).submit({"a": 2, "b": 3})
    assert "limit 'b' is not defined" in journal.recover().stuck[0].reason
    assert sql(target, "SELECT reason FROM journal_stuck") == [("limit 'b' is not defined",)]
    viewed = sql(target, "SELECT name, defined, waiting FROM journal_limited ORDER BY name")
    assert viewed == [("a", True, 1), ("b", False, 1)]
    assert [(each.name, each.defined, each.waiting) for each in admin.limits(journal)] == viewed


@pytest.mark.slow
@pytest.mark.parametrize("under_worker", [False, True])
@pytest.mark.parametrize(("crowd", "one"), [(1, 4), (4, 1)])
def test_no_size_is_starved_by_an_endless_stream_of_another(
    journal, target, crowd, one, under_worker
):
    """The stream overlaps itself, so that left alone it never leaves the limit idle."""
    journal.limit("gpu", concurrency=4)
    has_run, calls = threading.Event(), itertools.count(1)
    ask = asking(journal, lambda units: time.sleep(0.02 + next(calls) % 5 / 100))

    def stream():
        while not has_run.is_set():
            ask.run({"gpu": crowd})

    with ThreadPoolExecutor(5) as pool:
        streams = [pool.submit(stream) for _ in range(5)]
        try:
            eventually(lambda: journal.get(8))
            if under_worker:
                other = Journal(target)
                alone = other.operation("alone")(ask.__wrapped__)
                with working(other):
                    other.result(alone.submit({"gpu": one}).id, timeout=60)
            else:
                ask.run({"gpu": one}, timeout=60)
        finally:
            has_run.set()
    assert [each.exception() for each in streams] == [None] * 5


def test_a_reservation_that_no_one_renews_lapses(tmp_path):
    with FakeClock() as clock, Journal(tmp_path / "j.db") as journal:
        journal.limit("tokens", rate=1000, per=3600)
        ask = asking(journal)
        small = journal.operation("small", limit="tokens")(lambda intent, _: None)
        ask.run({"tokens": 500})
        large = ask.submit({"tokens": 900})
        journal.recover()
        assert (limits(journal)["tokens"].reserved, large.id) == (
            900,
            limits(journal)["tokens"].reserved_for,
        )
        journal.pause(ask)
        clock.advance(1)
        behind = small.submit(None)
        assert recovered(journal, behind) == ["pending"]
        clock.advance(5)
        assert recovered(journal, large, behind) == ["pending", "done"]


def test_an_intent_that_lacks_its_operations_permit_keeps_no_other_units_reserved(journal):
    journal.limit("jobs", concurrency=1)
    journal.limit("tokens", rate=1000, per=3600)
    turnstile = Gate()
    job = journal.operation("job", limit="jobs")(
        lambda intent, n: intent.step(Step("call", limit={"tokens": n}), int) if n else turnstile()
    )
    job.run(500)
    large = job.submit(900)
    assert recovered(journal, large) == ["pending"]
    with ThreadPoolExecutor(1) as pool:
        pool.submit(job.run, 0)
        try:
            eventually(lambda: turnstile.inside)
            journal.recover()
            assert limits(journal)["tokens"].reserved == 0
        finally:
            turnstile.open()


def test_siblings_that_have_each_reserved_what_the_other_needs_both_run(tmp_path):
    with FakeClock(), Journal(tmp_path / "j.db") as journal, ThreadPoolExecutor(2) as pool:
        journal.limit("a", concurrency=4)
        journal.limit("b", concurrency=4)
        steps = Step("one", limit={"a": 4, "b": 2}), Step("two", limit={"a": 2, "b": 4})
        turnstile = Gate()

        @journal.operation("both", at_most_once=True)  # So that it waits in place.
        async def both(intent, _):
            return await asyncio.gather(*(intent.astep(each, int) for each in steps))

        pool.submit(asking(journal, turnstile).run, {"a": 1, "b": 1})
        try:
            eventually(lambda: turnstile.inside)
            ran = pool.submit(both.run, None)
            eventually(lambda: all(each.reserved for each in admin.limits(journal)))
        finally:
            turnstile.open()
        try:
            assert ran.result(30) == [0, 0]
        finally:
            journal.cancel(2)


def test_nested_steps_may_each_need_a_whole_limit(journal):
    journal.limit("gpu", concurrency=4)
    inner = step(name="inner", limit={"gpu": 4})(lambda n: n)
    outer = step(name="outer", limit={"gpu": 4})(lambda n: inner(n))
    train = journal.operation("train", limit="gpu")(lambda intent, n: outer(n))
    assert train.run_many([1, 2, 3]) == [1, 2, 3]
    assert limits(journal)["gpu"].in_use == 0


@pytest.mark.slow
def test_the_command_and_the_views_count_units(journal, target, cli):
    journal.limit("gpu", concurrency=8, rate=50, per_group=7, rate_per_group=40, per=100)
    turnstile = Gate()
    ask = asking(journal, turnstile)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(ask.run, {"gpu": 6})
        try:
            eventually(lambda: turnstile.inside)
            waiting = ask.submit({"gpu": 3})
            journal.recover()
            words = "waiting: limit gpu, 6 of 8 in use, and it needs 3"
            query = f"SELECT reason FROM journal_open WHERE id = {waiting.id}"
            assert sql(target, query) == [(words,)]
            for command in ["status"], ["list"], ["explain", waiting.id]:
                assert words in cli(command[0], target, *command[1:]).out
            line = " ".join(cli("limits", target).out.splitlines()[1].split())
            assert line.startswith("gpu 6 of 8 7 at once, 40 in 100 s 6 of 50 in 100 s 1")
            columns = "in_use, recent_starts, waiting, rate_per_group"
            assert sql(target, f"SELECT {columns} FROM journal_limited") == [(6, 6, 1, 40)]
        finally:
            turnstile.open()
